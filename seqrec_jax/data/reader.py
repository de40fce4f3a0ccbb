"""Reads a user's event log: CSV, TSV, Parquet, or a table in memory."""

import csv
import glob
import gzip
import logging
import re
import tempfile
from pathlib import Path
from typing import Any

import duckdb

from seqrec_jax.config.schema import DataConfig
from seqrec_jax.data.columns import find_columns
from seqrec_jax.data.events import Events
from seqrec_jax.data.text_files import open_text, refuse_broken_lines
from seqrec_jax.data.times import time_expression
from seqrec_jax.errors import UsageError

_log = logging.getLogger(__name__)


def read_events(source: Any, config: DataConfig) -> Events:
    """The events of a file, a pandas or Polars frame, or an Arrow table.

    Ids are kept as typed, less surrounding spaces. Events are put in time order, and
    equal times stay in file order.
    """
    name = str(source) if isinstance(source, str | Path) else "The table"
    settings: Any = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
    }
    try:
        with (
            tempfile.TemporaryDirectory() as scratch,
            duckdb.connect(config=settings | {"temp_directory": scratch}) as connection,
        ):
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            header, rows = _open(connection, source, config, Path(scratch))
            timed = _stage(connection, header, rows, config, name)
            return _fetch(connection, timed, config, name)
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not UTF-8 text; save it as CSV UTF-8.") from None
    except (duckdb.Error, csv.Error, gzip.BadGzipFile, EOFError) as error:
        cause = re.split(r"Possible (?:fixes|Solution)|\n\n", str(error))[0]
        raise UsageError(
            f"{name} cannot be read; mend it and try again. {cause[:400]}"
        ) from None


def _open(
    connection: duckdb.DuckDBPyConnection,
    source: Any,
    config: DataConfig,
    scratch: Path,
) -> tuple[list[str], duckdb.DuckDBPyRelation]:
    """The column names as the user wrote them, and the rows."""
    if not isinstance(source, str | Path):
        connection.register("frame", source)
        rows = connection.table("frame")
        return rows.columns, rows
    path = Path(source).expanduser().absolute()
    if not path.is_file():
        raise UsageError(f"There is no file {source}; check the path.")
    if path.suffix.lower() in (".parquet", ".pq"):
        rows = connection.read_parquet(glob.escape(str(path)), hive_partitioning=False)
        return rows.columns, rows
    return open_text(connection, path, config, scratch)


def _stage(
    connection: duckdb.DuckDBPyConnection,
    header: list[str],
    rows: duckdb.DuckDBPyRelation,
    config: DataConfig,
    name: str,
) -> bool:
    """Makes the table `events(s, i, t)` of text; says whether there are times."""
    columns = find_columns(header, config, name)

    def text(at: int | None) -> str:
        if at is None:
            return "NULL::VARCHAR"
        value = f"#{at + 1}::VARCHAR"
        if str(rows.types[at]) in ("DOUBLE", "FLOAT"):
            # pandas makes floats of whole numbers when a column has a gap.
            value = rf"regexp_replace(nullif({value}, 'nan'), '\.0$', '')"
        return f"nullif(trim({value}), '')"

    sequence, item, time = map(text, columns)
    rows.project(f"{sequence} AS s, {item} AS i, {time} AS t").filter(
        "coalesce(s, i, t) IS NOT NULL"
    ).to_table("events")
    refuse_broken_lines(connection, name)
    if _is_empty(connection):
        raise UsageError(f"{name} has no events; it needs one event a row.")
    for short, at in zip("sit", columns, strict=True):
        if at is None:
            continue
        emptied = connection.execute(f"DELETE FROM events WHERE {short} IS NULL")
        count = emptied.fetchall()[0][0]
        if _is_empty(connection):
            raise UsageError(
                f"{name} has no values in {header[at]}; fill them in, or name another "
                "column."
            )
        if count:
            _log.warning("%s: skipped %d rows with no %s.", name, count, header[at])
    return columns.time is not None


def _is_empty(connection: duckdb.DuckDBPyConnection) -> bool:
    return not connection.execute("FROM events LIMIT 1").fetchall()


def _fetch(
    connection: duckdb.DuckDBPyConnection, timed: bool, config: DataConfig, name: str
) -> Events:
    time = time_expression(connection, config.time_format, name) if timed else "0"
    ids = {}
    for short in "si":
        connection.execute(
            f"CREATE TABLE {short}_ids AS SELECT DISTINCT {short} FROM events"
        )
        listed = connection.execute(f"FROM {short}_ids ORDER BY rowid").fetchnumpy()
        ids[short] = listed[short].tolist()
    found: Any = connection.execute(
        f"""SELECT s_ids.rowid::INT AS owners, i_ids.rowid::INT AS items,
            {time} AS times
        FROM events JOIN s_ids USING (s) JOIN i_ids USING (i) ORDER BY events.rowid"""
    ).fetchnumpy()
    return Events.from_rows(
        found["owners"],
        found["items"],
        found["times"] if timed else None,
        sequence_ids=ids["s"],
        item_ids=ids["i"],
    )
