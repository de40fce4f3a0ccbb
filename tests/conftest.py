import os

import pytest

from seqrec_jax.cli.main import main
from tests.logs import walks, write_log

# The models here are tiny, so compiling them is most of the time.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")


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
