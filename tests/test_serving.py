import json
import os
import re
import socket
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import jax
import numpy as np
import pytest

import seqrec_jax as seqrec
from seqrec_jax import limits
from tests.logs import RATED_HEADER, ids, tastes, train, write_rows


@pytest.fixture(scope="module")
def run(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("serving")
    train(log, "sasrec", workdir=folder, **{"train.epochs": 1})
    return folder


def test_the_documented_endpoint_answers_without_this_package(run, cli, tmp_path):
    assert cli("export", f"--workdir={run}", f"--out={tmp_path}/shop_model")[0] == 0
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    page = (Path(__file__).parents[1] / "docs/serving.md").read_text(encoding="utf-8")
    code = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0]
    code = code.replace("8000", str(port)).replace(
        "app).serve_forever()", "app).serve_forever(print(flush=True) or 0.5)"
    )
    hidden = "import sys; sys.modules.update(seqrec_jax=None, flax=None, orbax=None)\n"
    command = sys.executable, "-c", hidden + code
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline()
            connection = HTTPConnection("127.0.0.1", port, timeout=60)
            connection.request("GET", "/?item=i1&item=never&item=i8")
            found = json.load(connection.getresponse())
        finally:
            server.kill()
    assert ids(found) == ids(seqrec.load(run).recommend(["i1", "i8"]))


def test_an_export_never_replaces_other_files(run, cli, tmp_path):
    (tmp_path / "mine.txt").write_text("kept")
    status, _, notes = cli("export", f"--workdir={run}", f"--out={tmp_path}")
    assert status == 2 and "is in use" in notes
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_an_export_holds_no_path_of_this_machine(run, tmp_path):
    limit = "jax_traceback_in_locations_limit"
    found = jax.config.values[limit]
    jax.config.update(limit, 10)  # JAX's default.
    try:
        seqrec.load(run).export(tmp_path / "export", k=7)
    finally:
        jax.config.update(limit, found)
    contents = b"".join(path.read_bytes() for path in (tmp_path / "export").iterdir())
    for package in seqrec, jax:
        assert str(Path(package.__file__).parent).encode() not in contents


def test_similar_items_are_the_nearest_by_cosine(run, cli):
    recommender = seqrec.load(run)
    vectors = recommender.item_vectors()[:, :-1]
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = vectors @ vectors[recommender.item_ids.index("i1")]
    _, first, *rest = (recommender.item_ids[n] for n in np.argsort(-cosines)[:5])
    assert ids(recommender.similar("i1", 3, deny=[first])) == rest
    output = cli("recommend", f"--workdir={run}", "--similar=i1", "--k=1")[1]
    assert output.splitlines()[1].startswith(f"1,{first},")
    assert cli("recommend", f"--workdir={run}", "--similar=never")[0] == 2


def test_a_query_vector_scores_the_item_vectors(run):
    recommender = seqrec.load(run)
    scores = recommender.item_vectors() @ recommender.query_vector(["i1", "?", "i8"])
    ((item, score),) = recommender.recommend(["i1", "i8"], k=1)
    assert scores[recommender.item_ids.index(item)] == pytest.approx(score, abs=1e-5)


def test_nothing_is_compiled_after_the_first_list(run, caplog):
    recommender = seqrec.load(run)
    with jax.log_compiles():
        recommender.recommend(["i1"])
        caplog.clear()
        for size in 2, 8, 500:
            recommender.recommend(["i1", "i2"] * size, k=size, deny=["i3"])
    assert "Compiling" not in caplog.text


def test_the_command_keeps_its_programs_in_the_users_cache(run, tmp_path):
    environment = os.environ | {"HOME": str(tmp_path)}
    del environment["JAX_COMPILATION_CACHE_DIR"]
    flags = f"--workdir={run}", "--items=i1"
    command = sys.executable, "-m", "seqrec_jax", "recommend", *flags
    first, second = (
        subprocess.run(command, env=environment, capture_output=True, check=True)
        for _ in range(2)
    )
    assert first.stdout == second.stdout and not second.stderr
    assert list(tmp_path.glob(".cache/seqrec/programs/jit_compiled-*"))


def test_a_list_past_the_limit_is_refused(run, monkeypatch):
    monkeypatch.setattr(limits, "LIST_LENGTH", 5)
    with pytest.raises(seqrec.UsageError, match="from 1 to 5"):
        seqrec.load(run).recommend(["i1"], k=6)


def test_a_rating_model_has_similar_items_but_no_export(tmp_path):
    path = write_rows(tmp_path / "ratings.csv", tastes(), RATED_HEADER)
    recommender = train(path, "u-autorec", **{"train.epochs": 30})
    assert all(int(item[1:]) % 2 for item in ids(recommender.similar("i1", 5)))
    with pytest.raises(seqrec.UsageError, match="reads ratings"):
        recommender.export(tmp_path / "export")
