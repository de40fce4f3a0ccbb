import functools
import hashlib
import http.server
import io
import pickle
import threading
import zipfile

import pytest

from seqrec_jax.config import settings
from seqrec_jax.data.benchmarks import BENCHMARKS
from seqrec_jax.data.download import Pinned, fetch
from seqrec_jax.data.sources import load_dataset
from seqrec_jax.data.splits import Part
from seqrec_jax.errors import UsageError
from tests.data.test_splits import targets


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Puts a file on a loopback server, and returns its pin."""
    served = tmp_path / "served"
    served.mkdir()
    monkeypatch.setenv("SEQREC_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "*")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)

    def publish(name, contents):
        (served / name).write_bytes(contents)
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        return Pinned(url, hashlib.sha256(contents).hexdigest())

    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield publish
        server.shutdown()


def test_a_download_is_kept_and_not_repeated(publish, tmp_path):
    pin = publish("a.txt", b"contents")
    assert fetch("set", pin) == b"contents"
    (tmp_path / "served/a.txt").unlink()
    assert (
        fetch("set", pin) == (tmp_path / "data/set/a.txt").read_bytes() == b"contents"
    )


def test_a_wrong_or_missing_download_leaves_nothing(publish, tmp_path):
    pin = publish("a.txt", b"contents")
    publish("a.txt", b"cont")
    with pytest.raises(UsageError, match="SHA-256"):
        fetch("set", pin)
    (tmp_path / "served/a.txt").unlink()
    with pytest.raises(UsageError, match=r"404.*save it as"):
        fetch("set", pin)
    assert not (tmp_path / "data").exists()


def test_a_changed_local_file_does_not_pass_for_the_benchmark(publish, tmp_path):
    pin = publish("a.txt", b"contents")
    fetch("set", pin)
    (tmp_path / "data/set/a.txt").write_bytes(b"edited")
    with pytest.raises(UsageError, match="not the published file"):
        fetch("set", pin)


def tmall_archive():
    archive = io.BytesIO()
    parts = {
        "train": ["1 2\t3", "1\t2"],
        "valid": ["2\t1"],
        "test": ["3 3\t1", "3\t3", "1\t2"],
    }
    with zipfile.ZipFile(archive, "w") as opened:
        for part, rows in parts.items():
            lines = ["header", *(f"{at}\t{row}" for at, row in enumerate(rows))]
            opened.writestr(f"tmall.{part}.inter", "\n".join(lines))
    return archive.getvalue()


def clicks(*rows):
    return "\n".join(["SessionId\tItemId\tTime", *rows]).replace(" ", "\t").encode()


@pytest.mark.parametrize(
    ("name", "files", "validation", "test", "seen", "refit"),
    [
        ("beauty", [b"1 5 6 7 8\n2 8 7 6\n"], "77", "86", "true", "none"),
        ("ml-1m", [b"1 5\n1 6\n1 7\n2 7\n2 5\n"], "6", "75", "true", "none"),
        (
            "diginetica",
            [
                pickle.dumps([[1, 2], [2, 3, 1]]),
                pickle.dumps(([[1, 2], [1], [3]], [3, 2, 1])),
            ],
            "31",
            "231",
            "false",
            "validation",
        ),
        ("core-tmall", [tmall_archive()], "1", "312", "false", "none"),
        (
            "rsc15-100k",
            [
                clicks("1 4 1.5", "1 5 2"),
                clicks("2 5 3", "2 4 4"),
                clicks("3 5 6.2", "3 4 6.1"),
            ],
            "4",
            "5",
            "false",
            "none",
        ),
    ],
)
def test_each_format_gives_its_published_split(
    publish, monkeypatch, name, files, validation, test, seen, refit
):
    pins = tuple(publish(f"{at}.bin", contents) for at, contents in enumerate(files))
    monkeypatch.setitem(BENCHMARKS, name, BENCHMARKS[name]._replace(files=pins))
    split, config, protocol, _ = load_dataset(settings.build({"data": name}))
    assert targets(split, Part.VALIDATION) == list(validation)
    assert targets(split, Part.TEST) == list(test)
    assert (protocol["eval.exclude_seen"], config.train.refit) == (seen, refit)


def test_a_pickle_cannot_run_code():
    with pytest.raises(pickle.UnpicklingError, match="refusing"):
        BENCHMARKS["diginetica"].parse(pickle.dumps(print), b"")
