"""Mangled input is read or refused by a `UsageError`; tidy variants are read alike.

`pytest tests/test_fuzz.py --fuzz=2000` tries more.
"""

import contextlib
import csv
import datetime
import random

import numpy as np
import pytest

from seqrec_jax.cli.flags import parse_flags
from seqrec_jax.config import settings
from seqrec_jax.config.resolve import check
from seqrec_jax.config.schema import FLAGS
from seqrec_jax.config.studies import limits_of
from seqrec_jax.data.sources import load_dataset
from seqrec_jax.errors import UsageError
from tests.data.test_catalogue import CLEAN, features_of
from tests.data.test_reader import ODD_IDS, sequences

PIECES = [
    *",;|\t\"' \n\r\0-+.:/%[]{}\\é²٣\ufeff",
    *("::", "\r\n", "", "0", "-1", "1e400", "1e-400", "nan", "inf", "NA", "none"),
    *("9" * 19, "9" * 400, "0.5", "infinity", "2024-02-30", "[0.5, 1]", "item_id"),
]
STAMPS = [
    *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%dT%H:%M:%S+02:00", "%s"),
    *("%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%y %H:%M:%S", "%s000"),
    *("%b %d, %Y %H:%M:%S", "%a, %d %b %Y %H:%M:%S GMT", "%s.25"),
]


@pytest.fixture
def rngs(request):
    return map(random.Random, range(request.config.getoption("fuzz")))


def mangled(text, rng):
    for _ in range(rng.choice([1, 1, 2, 6])):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(PIECES) + text[at + rng.choice([0, 1, 4, 19]) :]
    return text


@contextlib.contextmanager
def read_or_refused(given):
    try:
        yield
    except UsageError:
        pass
    except Exception as error:
        error.add_note(repr(given))
        raise


def random_log(rng, size):
    """Rows whose dates go past the 12th, so that no spelling is ambiguous."""
    start = datetime.datetime(2024, 3, 13)
    times = [start + datetime.timedelta(0, rng.randrange(10**6)) for _ in range(size)]
    return [(f"s{rng.randrange(4)}", rng.choice(ODD_IDS), time) for time in times]


def test_any_dialect_gives_the_same_events(rngs, tmp_path):
    for rng in rngs:
        rows, stamp = random_log(rng, rng.randrange(1, 20)), rng.choice(STAMPS)
        header = map(rng.choice([str, str.upper]), ("session_id", "item_id", "time"))
        table = [list(header), *([s, i, time.strftime(stamp)] for s, i, time in rows)]
        order = rng.sample(range(3), 3)
        table = [[row[at] for at in order] for row in table]
        table.insert(rng.randrange(len(table) + 1), [""] * rng.choice([0, 3]))
        encoding, path = rng.choice(["utf-8", "utf-8-sig"]), tmp_path / "log.csv"
        with path.open("w", encoding=encoding, newline="") as file:
            csv.writer(
                file,
                delimiter=rng.choice(",;|\t"),
                lineterminator=rng.choice(["\n", "\r\n", "\r"]),
                quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
            ).writerows([["Export of March"]] * rng.randrange(2) + table)
        expected = {}
        for session, item, _ in sorted(rows, key=lambda row: row[2]):
            expected.setdefault(session, []).append(item)
        assert sequences(path) == expected, path.read_bytes()


def test_a_mangled_log(rngs, tmp_path):
    for rng in rngs:
        stamp, path = rng.choice(STAMPS), tmp_path / "log.csv"
        rows = (
            f"u{at % 2},{session},i{at % 3},{time.strftime(stamp.replace(',', ''))},"
            f"{rng.choice(['view', 'cart'])},{at % 5}\n"
            for at, (session, _, time) in enumerate(random_log(rng, 6))
        )
        header = "user_id,session_id,item_id,timestamp,event,rating\n"
        text = mangled(header + "".join(rows), rng)
        path.write_text(text, encoding="utf-8", newline="")
        more = rng.choice([{}, {"model": "u-autorec"}, {"data.session_gap": "1h"}])
        with read_or_refused((text, more)):
            events = load_dataset(settings.build({"data": path} | more)).split.events
            assert all(item.strip() for item in events.item_ids)
            assert np.isfinite(0 if events.times is None else events.times).all()


def test_a_mangled_catalogue(rngs, tmp_path):
    vectors = "item_id,vector\n007,[0.5 1.5]\n7,[1. 2.]\nb,\nc,[-0.5 3.]\n"
    for rng in rngs:
        text = mangled(rng.choice([CLEAN, vectors]), rng)
        (tmp_path / "items.csv").write_text(text, encoding="utf-8", newline="")
        with read_or_refused(text):
            traits, _ = features_of(tmp_path / "items.csv")
            assert all(np.isfinite(each).all() for each in traits.present().values())


def test_mangled_flags(rngs):
    for rng in rngs:
        name = rng.choice(sorted(FLAGS))
        value = rng.choice([rng.choice(PIECES), mangled("30m", rng)])
        flag = rng.choice([f"--{name}={value}", mangled(f"--{name}=1", rng)])
        with read_or_refused(flag):
            check(settings.build(parse_flags("train", [flag])[1]))
        with read_or_refused(value):
            assert limits_of(None, value)[1] > 0
