"""Opens a user's tables in DuckDB: text, Parquet, JSON, or a frame in memory."""

import contextlib
import csv
import functools
import glob
import lzma
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from seqrec_jax.data import text_files
from seqrec_jax.data.paths import files_of
from seqrec_jax.data.text_files import Sought
from seqrec_jax.errors import NO_ROOM, UsageError, lacks_memory

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # It turns a long `IN (...)` into a join, after which rows come in any order.
    "disabled_optimizers": "in_clause",
}
_MEMORY_MB = 600  # Or 24 bytes a row, if that is more. The rest goes to disk.
_JSON_KEYS_WITHIN = 20_000
_UNREADABLE = duckdb.Error, csv.Error, EOFError, lzma.LZMAError, zlib.error, OSError


class OpenTable(NamedTuple):
    """One file or frame.

    Attributes:
      name: For messages.
      format: In words.
      header: The column names as the user wrote them.
      place: Where the user finds a row, given how many come before it.
    """

    connection: duckdb.DuckDBPyConnection
    name: str
    format: str
    header: list[str]
    rows: duckdb.DuckDBPyRelation
    place: Callable[[int], str] = lambda before: f"row {before + 1}"

    def text(self, at: int) -> str:
        """SQL for a column as text, less surrounding spaces; NULL where empty."""
        value = f"#{at + 1}::VARCHAR"
        if str(self.rows.types[at]) in ("DOUBLE", "FLOAT"):
            # pandas makes floats of whole numbers when a column has a gap.
            value = rf"regexp_replace(nullif({value}, 'nan'), '\.0$', '')"
        return f"nullif(trim({value}), '')"


def name_of(source: Any) -> str:
    return str(source) if isinstance(source, str | Path) else "The table"


@contextlib.contextmanager
def open_tables(source: Any, sought: Sought) -> Iterator[Iterator[OpenTable]]:
    """Each file in turn. Within the block, a failure to read is a `UsageError`."""
    name = name_of(source)

    def each(connection: Any, scratch: Path) -> Iterator[OpenTable]:
        nonlocal name
        if not isinstance(source, str | Path):
            connection.register("frame", source)
            yield _counted(connection, name, "a table", connection.table("frame"))
            return
        if not (paths := files_of(source)):
            raise UsageError(f"There is no file {source}; check the path.")
        for number, path in enumerate(paths):
            name = str(path)
            yield _open(connection, path, sought, scratch / f"{number}.txt")
        name = name_of(source)

    try:
        with (
            tempfile.TemporaryDirectory() as scratch,
            duckdb.connect(config={"temp_directory": scratch, **_SETTINGS}) as database,
        ):
            database.execute("SET TimeZone = 'UTC'")
            # In a notebook without ipywidgets the bar is off, and setting it fails.
            with contextlib.suppress(duckdb.InvalidInputException):
                database.execute("SET enable_progress_bar = false")
            limit_memory(database, 0)
            yield each(database, Path(scratch))
    except UnicodeError:
        raise UsageError(
            f"{name} is not {sought.encoding or 'UTF-8'} text; save it as CSV UTF-8, "
            "or name its encoding, as in --data.encoding=cp1252 or utf-16."
        ) from None
    except _UNREADABLE as error:
        if lacks_memory(error):
            raise MemoryError(f"to read {name}") from None
        for code in NO_ROOM:
            if os.strerror(code) in str(error):
                raise OSError(code, os.strerror(code), tempfile.gettempdir()) from None
        cause = re.split(r"Possible (?:fixes|Solution)|\n\n", str(error))[0]
        raise UsageError(
            f"{name} cannot be read; mend it and try again. {cause[:400]}"
        ) from None


def limit_memory(connection: duckdb.DuckDBPyConnection, rows: int) -> None:
    threads = connection.execute("SELECT current_setting('threads')").fetchall()[0][0]
    megabytes = max(_MEMORY_MB, 200 * threads, 24 * rows // 10**6)
    connection.execute(f"SET memory_limit = '{megabytes}MB'")


def _open(
    connection: duckdb.DuckDBPyConnection, path: Path, sought: Sought, plain: Path
) -> OpenTable:
    inner = path.with_suffix("") if path.suffix.lower() in text_files.OPENERS else path
    name, kind = str(path), inner.suffix.lower()
    if kind in (".xlsx", ".xls", ".ods", ".zip"):
        raise UsageError(f"{name} is a workbook or an archive; save its table as CSV.")
    if kind in (".parquet", ".pq"):
        file = glob.escape(str(path.absolute()))
        rows = connection.read_parquet(file, hive_partitioning=False)
        return _counted(connection, name, "Parquet", rows)
    if kind in (".jsonl", ".ndjson", ".json"):
        with (
            text_files.decoded(path, sought) as text,
            plain.open("w", encoding="utf-8") as copy,
        ):
            shutil.copyfileobj(text, copy, 2**20)
        return _counted(connection, name, "JSON", _read_json(connection, name, plain))
    layout = text_files.plain_copy(path, sought, plain)
    return OpenTable(
        connection,
        name,
        f"text separated by {layout.separator!r}",
        layout.header,
        text_files.read_text(connection, plain, layout),
        functools.partial(text_files.line_of, plain, layout),
    )


def _counted(
    connection: duckdb.DuckDBPyConnection,
    name: str,
    format: str,
    rows: duckdb.DuckDBPyRelation,
) -> OpenTable:
    text_files.refuse_many_rows(len(rows), name)
    return OpenTable(connection, name, format, rows.columns, rows)


def _read_json(
    connection: duckdb.DuckDBPyConnection, name: str, plain: Path
) -> duckdb.DuckDBPyRelation:
    """Every value as text: inferred types would round long ids."""
    file = glob.escape(str(plain))
    found = connection.execute(
        f"""SELECT json_keys(json) FROM read_json_objects(?, format='auto',
            hive_partitioning=false) LIMIT {_JSON_KEYS_WITHIN}""",
        [file],
    ).fetchall()
    columns = {key: "VARCHAR" for (keys,) in found for key in keys if key}
    if not columns:
        raise UsageError(f"{name} is empty; it needs one JSON object a line.")
    return connection.read_json(
        file, columns=columns, format="auto", records="true", hive_partitioning=False
    )
