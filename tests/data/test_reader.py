import bz2
import gzip
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from seqrec_jax import limits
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
        CLEAN.replace(",", "::"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("_id", "_id:token").replace("stamp", "stamp:float"),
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
    for source in (
        frame,
        pa.table(frame),
        pl.DataFrame(frame),
        tmp_path / "log.parquet",
    ):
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
        ("1700000000999", "1700000001"),
        ("2024-01-02 10:00:00.25", "2024-01-02 10:00:00.5 UTC"),
        ("2024-01-02 9:00 AM", "2024-01-02 1:00 PM"),
        ("1/31/2024, 9:00:00 AM", "1/31/2024, 1:00:00 PM"),
        ("Wed, 31 Jan 2024 10:00:00 GMT", "Thu, 01 Feb 2024 09:00:00 GMT"),
        ("31/Jan/2024:10:00:00 +0200", "31/Jan/2024:09:00:00 +0000"),
        ("Tue Apr 03 18:00:09 +0000 2012", "Fri Apr 06 08:00:09 +0000 2012"),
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


@pytest.mark.parametrize("kind", ["frame", "parquet", "csv"])
def test_a_log_that_threads_share_keeps_its_order(kind, tmp_path, caplog):
    items = np.arange(700_000) * 7919 % 1009
    same = {"user_id": "u", "session_id": "s", "timestamp": 1_700_000_000}
    source = frame = pd.DataFrame(same | {"item_id": pd.array(items)})
    frame.loc[500_000, "item_id"] = None
    if kind == "parquet":
        frame.to_parquet(source := tmp_path / "log.parquet", row_group_size=100_000)
    if kind == "csv":
        pl.from_pandas(frame).write_csv(source := tmp_path / "log.csv")
    (found,) = sequences(source).values()
    assert np.array_equal(np.array(found, int), np.delete(items, 500_000))
    assert ("line 500002" if kind == "csv" else "row 500001") in caplog.text


def test_incomplete_rows_are_skipped_and_counted(read, caplog):
    faults = '\n  \n"1\n",,30\n,d,30\n,e,30\n1,f,NaT\n1,g,soon\n1,h,3x\n'
    assert read("A title\n" + CLEAN + faults + CLEAN.split()[0]) == EXPECTED
    for note in (
        "1 rows with no item_id, the first at line 9",
        "2 rows with no session_id, the first at line 10",
        "1 rows with no timestamp, the first at line 12",
        "2 rows with an unreadable timestamp, the first at line 13",
        "1 rows that repeat the header, the first at line 15",
    ):
        assert note in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("user,item\n", "has no events"),
        ("user,thing\n1,2\n", "--data.item_column"),
        ("user,item\n1,\n", "only rows with no item"),
        (CLEAN + '1,"a,30\n1,b,40\n', "line 5"),
        ("who,item\n1,2\n", "--data.user_column"),
        ("user,item_id,ItemId\n1,2,3\n", "several item columns"),
        ("user,item,clickTime\n1,2,3\n", "--data.time_column"),
        ("user,item,time\n1,a,soon\n", "unreadable time 'soon' at line 2"),
        (CLEAN + "1,a,2024-01-01\n", "'2024-01-01' at line 5; spell all times alike"),
        (CLEAN + "1,a,1h\n" * 4, "unreadable time '1h' at line 5"),
        ("7,8,1700000000\n7,9,1700000001\n", "--data.columns=user,item,time"),
        (CLEAN + f"1,{'x' * 4097},30\n", "over 4,096 characters.*line 5"),
        pytest.param(CLEAN + "x" * 5_000_000, "over 2,000,000 bytes", id="long line"),
        (CLEAN + "1,a,b,30\n", "(?i)line:? 5"),
        (CLEAN + "1,a\n", "(?i)line:? 5"),
        (CLEAN.replace("a", "é").encode("cp1252"), "UTF-8"),
    ],
)
def test_bad_files_are_refused_by_cause(read, text, message):
    with pytest.raises(UsageError, match=message):
        read(text)


@pytest.mark.parametrize("name", ["log.jsonl", "log.json", "log.ndjson.bz2"])
def test_json_keeps_long_ids_and_takes_keys_in_any_order(read, name):
    rows = [
        {"user": 1, "item": 2**53 + 1, "time": 20, "more": {"a": [1]}},
        {"time": 10, "item": 0.5, "user": "1"},
        {"user": 1, "time": 30},
    ]
    text = json.dumps(rows) if name == "log.json" else "\n".join(map(json.dumps, rows))
    pack = bz2.compress if name.endswith("bz2") else bytes
    assert read(pack(text.encode()), name) == {"1": ["0.5", "9007199254740993"]}


def test_a_glob_or_a_folder_is_read_in_natural_order(tmp_path, caplog):
    (tmp_path / "day-10.csv").write_text("item;user\nc;u\n;u\n")
    (tmp_path / "day-2.csv").write_text("user,item\nu,a\nu,b\n")
    (tmp_path / "_SUCCESS").touch()
    assert sequences(tmp_path / "day-*.csv") == sequences(tmp_path) == {"u": [*"abc"]}
    assert f"line 3 of {tmp_path / 'day-10.csv'}" in caplog.text
    (tmp_path / "day-11.csv").write_text("user,item,time\nu,d,1\n")
    with pytest.raises(UsageError, match=r"day-11.csv has the columns"):
        sequences(tmp_path)


@pytest.mark.parametrize("mark", ["\t", "::"])
def test_movielens_files_need_no_header(read, mark):
    text = "1,20,5,881250950\n1,10,3,881250949\n".replace(",", mark)
    assert read(text, "u.data") == {"1": ["10", "20"]}


def test_other_files_without_a_header_have_their_columns_named(read):
    assert read("b u 2\na u 1\n", columns="item, user, time") == {"u": ["a", "b"]}
    with pytest.raises(UsageError, match="has a header"):
        read(CLEAN, columns="user,item,time")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(read, encoding):
    text = "user,item\nu,café €\n".encode(encoding)
    assert read(text, encoding=encoding) == {"u": ["café €"]}


def test_ids_that_a_gap_made_floats_are_whole_numbers(read):
    frame = pd.DataFrame({"user": [1, 1, 1], "item": [12, None, 7]})
    assert read(frame.to_csv()) == {"1": ["12", "7"]}
    assert read(frame.to_json(orient="records"), "log.json") == {"1": ["12", "7"]}
    assert read("user,item\n1,7.0\n1,\n1,7\n") == {"1": ["7.0", "7"]}


@pytest.mark.parametrize(
    ("header", "times"),
    [
        ("date,time", ["2024-01-02,9:00", "2024-01-01,23:00", "2024-01-02,10:00"]),
        ("Date,Time", ["2/1/24,9:00 AM", "31/12/23,1:00 PM", "2/1/24,1:00 PM"]),
        ("eventdate,timeframe", ["2024-01-02,9", "2024-01-01,50", "2024-01-02,100"]),
        ("date,time", ["2024-01-02,1704200000", "x,1704100000", ",1704200001"]),
    ],
)
def test_a_date_completes_a_time_within_the_day(read, header, times):
    rows = [f"u,{item},{time}" for item, time in zip("bac", times, strict=True)]
    assert read("\n".join([f"user,item,{header}", *rows[::-1]])) == {"u": [*"abc"]}


def test_strangers_are_never_one_giant_user(read, caplog):
    known = "user,item\nu,a\nu,b\nv,c\n"
    assert read(known + "NA,x\n" * 2)["NA"] == ["x", "x"]
    assert read(known + "NA,x\n" * 5).keys() == {"u", "v"}
    assert "5 rows whose user is NA, the first at line 5" in caplog.text


def test_a_view_a_cart_and_a_purchase_of_one_item_are_one_step(read):
    steps = "a view,a cart,a purchase,b view,c play,c play,a View,b cart,a purchase"
    rows = [f"u,{x.replace(' ', ',')},{n}" for n, x in enumerate(steps.split(","))]
    text = "\n".join(["user,item,Event Type,time", "v,a,cart,99", *rows[::-1]])
    assert read(text) == {"u": [*"abccaba"], "v": ["a"]}
    assert read(text, events="VIEW, purchase") == {"u": [*"aba"]}
    assert read(text, event_column="none")["u"] == [*"aaabccaba"]
    with pytest.raises(UsageError, match=r"no event 'buy' .*'purchase'"):
        read(text, events="buy")
    with pytest.raises(UsageError, match=r"--data.event_column"):
        read(CLEAN, events="view")


@pytest.mark.parametrize(("limit", "message"), [("ROWS", "rows"), ("ITEMS", "items")])
def test_a_log_past_a_limit_is_refused(read, monkeypatch, limit, message):
    monkeypatch.setattr(limits, limit, 3)
    assert read(CLEAN) == EXPECTED
    with pytest.raises(UsageError, match=f"over 3 {message}, the limit"):
        read(CLEAN + "1,d,30\n")
