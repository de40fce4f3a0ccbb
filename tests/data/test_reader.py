import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from seqrec_jax.config.schema import DataConfig
from seqrec_jax.data.reader import read_events
from seqrec_jax.errors import UsageError
from tests.logs import ids, train, write_rows

CLEAN = "session_id,item_id,timestamp\n1,b,20\n2,c,15\n1,a,10\n"
EXPECTED = {"1": ["a", "b"], "2": ["c"]}
ODD_IDS = [
    "007",
    "7",
    "7.0",
    "NA",
    "null",
    "0",
    "9007199254740993",
    "café",
    "a,b",
    "#1",
    "it's",
    '5" disk',
    "=SUM(A1)",
]


def sequences(source, **columns):
    events = read_events(source, DataConfig(**columns))
    items = np.array(events.item_ids)[events.sequences.items]
    lists = np.split(items, events.sequences.offsets[1:-1])
    return {
        name: each.tolist()
        for name, each in zip(events.sequence_ids, lists, strict=True)
    }


@pytest.fixture
def read(tmp_path):
    def read(text, name="log.csv", **columns):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return sequences(tmp_path / name, **columns)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace("\n", "\n  \n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.rstrip(),
        '"A title\n' + CLEAN,
        "\ufeff" + CLEAN,
        "Clicks by item, March\n\n" + CLEAN,
        "Item,,\n" + CLEAN,
        CLEAN.replace("session_id,item_id,timestamp", "Session ID,ITEM-ID,Time"),
        CLEAN.replace("session_id,item_id", "userId,movieId"),
        "\n".join(
            ",".join(f'"{x}"' for x in line.split(",")) for line in CLEAN.split()
        ),
    ],
)
def test_ordinary_ways_to_save_a_file_give_the_same_events(read, text):
    assert read(text) == EXPECTED


def test_gzip_and_names_that_look_like_patterns(read):
    read(gzip.compress(b"session_id,item_id\n9,z\n"), "x1.csv.gz")
    assert read(gzip.compress(CLEAN.encode()), "x[1].csv.gz") == EXPECTED


def test_parquet_and_tables_in_memory(tmp_path):
    frame = pd.DataFrame(
        {
            "session_id": [1.0, 2.0, 1.0, None],
            "item_id": ["b", "c", "a", "x"],
            "timestamp": pd.to_datetime([20, 15, 10, 5], unit="s"),
        }
    )
    frame.to_parquet(tmp_path / "log.parquet")
    for source in (frame, pa.table(frame), tmp_path / "log.parquet"):
        assert sequences(source) == EXPECTED


def test_ids_are_distinct_and_returned_as_typed(tmp_path):
    rows = [
        (user, item) for user in ("1", "01", "1.0") for item in [*ODD_IDS, "y", "z"]
    ]
    path = write_rows(tmp_path / "log.csv", rows, ("user_id", "item_id"))
    assert sequences(path) == {
        user: [*ODD_IDS, "y", "z"] for user in ("1", "01", "1.0")
    }
    train(path, "pop").save(tmp_path / "run")
    assert (
        ids(train(path, "pop", workdir=tmp_path / "run").recommend([], 99)) == ODD_IDS
    )


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("1700000001", "1700000002"),
        ("1700000000001", "1700000000002"),
        ("1700000000000000001", "1700000000000000002"),
        ("1700000000.001", "1700000000.002"),
        ("1700000000,001", "1700000000,002"),
        ("9", "10"),
        ("9.5", "10"),
        ("2024-01-02T10:00:00+02:00", "2024-01-02T09:00:00Z"),
        ("2024-01-02 09:59", "2024-01-02 10:00"),
        ("2024/9/30", "2024/10/1"),
        ("31/01/2024 10:00", "01/02/2024 09:00"),
        ("12/31/2023", "1/1/2024"),
        ("1/31/2024 9:00 AM", "1/31/2024 1:00 PM"),
        ("02.01.2024", "01.02.2024"),
        ("2 Jan 2024", "1 Feb 2024"),
    ],
)
def test_times_keep_their_order(read, earlier, later):
    assert read(f"user;item;time\nu;b;{later}\nu;a;{earlier}\n") == {"u": ["a", "b"]}


def test_equal_times_keep_file_order_in_a_large_file(read):
    items = np.random.default_rng(0).integers(1000, size=400_000).astype(str).tolist()
    lines = (f"{at % 2},{item},5\n" for at, item in enumerate(items))
    assert read("user,item,time\n" + "".join(lines)) == {
        "0": items[::2],
        "1": items[1::2],
    }


def test_a_time_format_settles_ambiguous_dates(read):
    text = "user,item,date\nu,a,03/04/2024\nu,b,04/03/2024\n"
    with pytest.raises(UsageError, match=r"ambiguous.*time_format"):
        read(text)
    assert read(text, time_format="%d/%m/%Y") == {"u": ["b", "a"]}
    assert read(text, time_format="%m/%d/%Y") == {"u": ["a", "b"]}


def test_sessions_are_the_sequences_unless_switched_off(read):
    text = "user_id,session_id,item_id\nu,1,a\nu,2,b\n"
    assert read(text) == {"1": ["a"], "2": ["b"]}
    assert read(text, session_column="none") == {"u": ["a", "b"]}


def test_unusual_columns_can_be_named(read):
    text = "who,what,when\nu,b,2\nu,a,1\n"
    named = {"user_column": "who", "item_column": "What", "time_column": "when"}
    assert read(text, **named) == {"u": ["a", "b"]}


def test_incomplete_rows_are_skipped_and_counted(read, caplog):
    assert read(CLEAN + "1,,30\n,d,30\n,e,30\n") == EXPECTED
    assert "2 rows with no session_id" in caplog.text
    assert "1 rows with no item_id" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("user,item\n", "has no events"),
        ("user,thing\n1,2\n", "--data.item_column"),
        ("user,item\n1,\n", "no values in item"),
        (CLEAN + '1,"a,30\n1,b,40\n', "line 5"),
        ("who,item\n1,2\n", "--data.user_column"),
        ("user,item_id,ItemId\n1,2,3\n", "several item columns"),
        ("user,item,clickTime\n1,2,3\n", "--data.time_column"),
        (CLEAN + "1,a,soon\n", "unreadable time 'soon'"),
        (CLEAN + "1,a,b,30\n", "(?i)line:? 5"),
        (CLEAN + "1,a\n", "(?i)line:? 5"),
        (CLEAN.replace("a", "é").encode("cp1252"), "UTF-8"),
    ],
)
def test_bad_files_are_refused_by_cause(read, text, message):
    with pytest.raises(UsageError, match=message):
        read(text)
