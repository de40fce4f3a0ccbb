import jax
import numpy as np
import pytest

import seqrec_jax as seqrec
from seqrec_jax.data.traits import Traits
from seqrec_jax.training.inheritance import joined_traits
from tests.logs import ITEMS, ids, train, walks, write_log, write_rows

LAST_WEEK = walks()
NEWS = [["i1", "i8", "new-a", "new-b"]] * 60


@pytest.fixture(scope="module")
def folder(tmp_path_factory, catalogue):
    folder = tmp_path_factory.mktemp("warm")
    log = write_log(folder / "old.csv", LAST_WEEK, times=True)
    train(log, "blend", workdir=folder / "old", **{"data.items": catalogue})
    write_log(folder / "new.csv", LAST_WEEK + NEWS, times=True)
    return folder


@pytest.fixture(scope="module")
def warm(folder):
    options = {"warm_start": folder / "old", "workdir": folder / "new", "quiet": True}
    return seqrec.train(folder / "new.csv", **options)


def test_it_keeps_what_was_learned_and_recommends_the_new_items(warm):
    assert ids(warm.recommend(["i2", "i9"], k=1)) == ["i16"]
    assert ids(warm.recommend(["i1", "i8", "new-a"], k=1)) == ["new-b"]
    assert {entry["stage"] for entry in warm.run.log} == {"refit-test"}


def test_it_is_tested_only_on_what_the_earlier_run_had_not_seen(warm, folder):
    assert warm.metrics["test"]["queries"] == 3 * len(NEWS)
    assert warm.metrics["data"]["unknown_test_targets"] == 2 * len(NEWS)
    earlier, history = seqrec.load(folder / "old"), ["i2", "i9"]
    tested = warm.run.states.tested
    assert tested.vocabulary.ids == earlier.item_ids
    jax.tree.map(
        np.testing.assert_array_equal, tested.weights, earlier.run.states.served.weights
    )
    assert warm.recommend(history) != earlier.recommend(history)
    assert seqrec.load(folder / "new").evaluate()["test"] == warm.metrics["test"]


def test_its_flagfile_names_the_same_run(warm, folder, cli):
    flags = f"--flagfile={folder}/new/config.cfg", f"--workdir={folder}/new"
    status, _, notes = cli("train", *flags)
    assert status == 0 and "already finished" in notes


@pytest.mark.slow
def test_a_log_of_only_the_new_week_keeps_the_other_items(warm, folder):
    rows = [(n, x, 1_800_000_000 + n) for n in range(40) for x in ("i1", "c", "d")]
    later = seqrec.train(
        write_rows(folder / "week.csv", rows), warm_start=folder / "new", quiet=True
    )
    assert len(later.item_ids) == ITEMS + 4
    assert ids(later.recommend(["i2", "i9"], k=1)) == ["i16"]
    assert ids(later.recommend(["c"], k=1)) == ["d"]


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        ("old.csv", {}, "has learned all events"),
        ("new.csv", {"model": "sasrec"}, "trained with --model=blend"),
        ("new.csv", {"model.dim": 8}, "trained with --model.dim=16"),
    ],
)
def test_what_would_not_continue_the_run_is_refused(folder, log, options, message):
    with pytest.raises(seqrec.UsageError, match=message):
        seqrec.train(folder / log, warm_start=folder / "old", **options)


def test_without_times_it_validates_and_refuses_learned_targets(log, tmp_path):
    options = {"model.bloom": "both", "train.epochs": 2}
    first = train(log, "gru4rec", workdir=tmp_path / "old", **options)
    longer = write_log(tmp_path / "longer.csv", NEWS + LAST_WEEK)
    second = seqrec.train(longer, warm_start=tmp_path / "old", quiet=True)
    assert all("validation" in entry for entry in second.run.log)
    rows = second.run.states.served.vocabulary.encode(first.item_ids)
    codes = second.run.states.served.traits.codes[rows]
    assert (codes == first.run.states.served.traits.codes).all()
    shorter = write_log(tmp_path / "shorter.csv", [each[:-2] for each in LAST_WEEK])
    with pytest.raises(seqrec.UsageError, match="has learned about 100%"):
        seqrec.train(shorter, warm_start=tmp_path / "old")


def test_a_new_item_gets_its_traits_in_the_earlier_terms():
    terms, vectors = np.array([[0], [0], [1], [2]]), np.arange(4.0)[:, None]
    earlier = Traits(terms, np.ones((4, 1)), vectors)
    own = Traits(
        np.array([[2], [2], [0], [1], [0], [3]]),
        np.full((6, 1), 0.5),
        2 * np.arange(6.0)[:, None] + 1,
    )
    joined = joined_traits(earlier, own, np.array([0, 1, 2, 3, -1, -1]), np.arange(6))
    assert joined.terms.ravel().tolist() == [0, 0, 1, 2, 1, 0]
    assert joined.term_weights.ravel().tolist() == [1, 1, 1, 1, 0.5, 0]
    np.testing.assert_allclose(joined.vectors.ravel(), range(6))
