import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest

from seqrec_jax.cli.main import main
from seqrec_jax.cli.startup import spare_the_collector
from tests.logs import walks, write_catalogue, write_log

# The models here are tiny, so compiling them is most of the time.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
# Nor does any test need the source lines that each traced operation would record.
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
os.environ.setdefault("FLAX_PROFILE", "false")
spare_the_collector()


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=3, help="of a run, at random moments")
    parser.addoption("--fuzz", type=int, default=40, help="inputs for each parser")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share fixtures and traced programs, so they share a process."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """Many tests differ in their settings but not in the programs that they compile."""
    import jax

    own = tmp_path_factory.getbasetemp()
    folder = str((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "jax")
    # For the commands that tests start.
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    jax.config.update("jax_compilation_cache_dir", folder)
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.02"
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)


@pytest.fixture
def optimized():
    """For the few tests that train for longer than they compile."""
    import jax

    usual = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", usual)


def _simulate_devices():
    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 8)


@pytest.fixture(scope="session")
def on_eight_devices():
    """Calls a function in another process, which has eight simulated devices."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, _simulate_devices) as process:
        yield lambda *call, **options: process.submit(*call, **options).result()


@pytest.fixture(scope="session")
def catalogue(tmp_path_factory):
    return write_catalogue(tmp_path_factory.mktemp("logs") / "items.csv")


@pytest.fixture(scope="session")
def log(tmp_path_factory):
    """Sessions with a planted pattern, without times."""
    return write_log(tmp_path_factory.mktemp("logs") / "log.csv", walks())


@pytest.fixture(scope="session")
def timed_log(tmp_path_factory):
    return write_log(tmp_path_factory.mktemp("logs") / "timed.csv", walks(), times=True)


@pytest.fixture
def cli(capsys):
    """Runs `seqrec` in this process, and returns its status, output and errors."""

    def run(*arguments):
        status = main([str(each) for each in arguments])
        return status, *capsys.readouterr()

    return run
