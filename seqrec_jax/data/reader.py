"""Reads a user's event log: CSV, TSV, Parquet, or a table in memory."""

import functools
import logging
from typing import Any

import duckdb

from seqrec_jax.config.schema import DataConfig
from seqrec_jax.data.columns import Columns, Ratings, find_columns, roles_named
from seqrec_jax.data.events import Events
from seqrec_jax.data.tables import OpenTable, open_table
from seqrec_jax.data.text_files import refuse_broken_lines
from seqrec_jax.data.times import ticks_per_second, time_expression
from seqrec_jax.errors import UsageError

_log = logging.getLogger(__name__)

_NOTHING = r"'na', 'n/a', 'nan', 'null', 'none', '\n'"
_RATING = "try_cast(replace(r, ',', '.') AS DOUBLE)"
# Beside a session, these stand for nobody. As one user, they would join all strangers.
_NOBODY = f"{_NOTHING}, 'anonymous', 'guest', '-1'"


def read_events(
    source: Any, config: DataConfig, ratings: Ratings = "ignored"
) -> Events:
    """The events of a file, a pandas or Polars frame, or an Arrow table.

    Ids are kept as typed, less surrounding spaces. Events are put in time order, and
    equal times stay in file order.
    """
    with open_table(source, functools.partial(roles_named, config=config)) as table:
        columns = find_columns(table.header, config, table.name, ratings)
        if columns.user == columns.sequence:
            return _read(table, columns._replace(user=None), config).as_users()
        return _read(table, columns, config)


def _read(table: OpenTable, columns: Columns, config: DataConfig) -> Events:
    _stage(table, columns)
    _list_sequences(table.connection)
    if _numbered_by_user(table.connection):
        table.connection.execute("UPDATE events SET s = concat(u, '/', s)")
        _list_sequences(table.connection)
    time = None
    if columns.time is not None:
        time = time_expression(table.connection, config.time_format, table.name)
    if columns.rating is not None:
        _refuse_unreadable_ratings(table, table.header[columns.rating])
    return _fetch(table.connection, time, columns)


def _stage(table: OpenTable, columns: Columns) -> None:
    """Makes the table `events(s, i, t, u, r)` of text."""
    connection, name, header, rows = table
    sequence, item, time, user, rating = map(table.text, columns)
    user = f"CASE WHEN lower({user}) NOT IN ({_NOBODY}) THEN {user} END"
    rating = f"CASE WHEN lower({rating}) NOT IN ({_NOTHING}) THEN {rating} END"
    rows.project(
        f"{sequence} AS s, {item} AS i, {time} AS t, {user} AS u, {rating} AS r"
    ).filter("coalesce(s, i, t) IS NOT NULL").to_table("events")
    refuse_broken_lines(connection, name)
    if _is_empty(connection):
        raise UsageError(f"{name} has no events; it needs one event a row.")
    for short, at in zip("sitr", (*columns[:3], columns.rating), strict=True):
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


def _refuse_unreadable_ratings(table: OpenTable, column: str) -> None:
    # The comma of 1,000 may as well separate thousands as decimals.
    wrong = table.connection.execute(
        rf"""SELECT r FROM events WHERE NOT coalesce(abs({_RATING}) < 1e30, false)
        OR regexp_full_match(r, '[-+]?[1-9]\d{{0,2}},\d{{3}}') LIMIT 1"""
    ).fetchone()
    if wrong:
        raise UsageError(
            f"{table.name} has {wrong[0]!r} in {column}; write ratings as plain "
            "numbers, or name another --data.rating_column."
        )


def _is_empty(connection: duckdb.DuckDBPyConnection) -> bool:
    return not connection.execute("FROM events LIMIT 1").fetchall()


def _list_sequences(connection: duckdb.DuckDBPyConnection) -> None:
    """Makes the table `s_ids`: each one's first user, and whether it has others."""
    connection.execute(
        """CREATE OR REPLACE TABLE s_ids AS
        SELECT s, arg_min(u, rowid) AS u, min(u) <> max(u) AS shared
        FROM events GROUP BY s"""
    )


def _numbered_by_user(connection: duckdb.DuckDBPyConnection) -> bool:
    """Whether session 1 of one user is not session 1 of another.

    It is not if most users share one id, or most events are under shared ids. Otherwise
    a session with two users is just a shared computer.
    """
    if not connection.execute("FROM s_ids WHERE shared LIMIT 1").fetchall():
        return False
    found = connection.execute(
        """SELECT 2 * max(users) > (SELECT count(DISTINCT u) FROM events)
            OR 2 * sum(size) > (SELECT count(*) FROM events)
        FROM (
            SELECT count(*) AS size, count(DISTINCT u) AS users FROM events
            WHERE s IN (SELECT s FROM s_ids WHERE shared) GROUP BY s
        )"""
    )
    return bool(found.fetchall()[0][0])


def _fetch(
    connection: duckdb.DuckDBPyConnection, time: str | None, columns: Columns
) -> Events:
    connection.execute("CREATE TABLE i_ids AS SELECT DISTINCT i FROM events")

    def ids(column: str, table: str) -> list[Any]:
        query = f"SELECT {column} FROM {table} ORDER BY rowid"
        return connection.execute(query).fetchnumpy()[column].tolist()

    rated, has_users = columns.rating is not None, columns.user is not None
    found: Any = connection.execute(
        f"""SELECT s_ids.rowid::INT AS owners, i_ids.rowid::INT AS items,
            {time or 0} AS times {f", {_RATING} AS ratings" if rated else ""}
        FROM events JOIN s_ids USING (s) JOIN i_ids USING (i) ORDER BY events.rowid"""
    ).fetchnumpy()
    return Events.from_rows(
        found["owners"],
        found["items"],
        found["times"] if time else None,
        sequence_ids=ids("s", "s_ids"),
        item_ids=ids("i", "i_ids"),
        user_ids=ids("u", "s_ids") if has_users else None,
        ticks_per_second=ticks_per_second(time) if time else None,
        ratings=found.get("ratings"),
    )
