"""Turns a staged log's times into numbers that sort as they do."""

import re
from typing import NamedTuple

import numpy as np

from seqrec_jax.data.sessions import UNIX_SECONDS, unix_ticks
from seqrec_jax.data.staging import Staged
from seqrec_jax.errors import UsageError

# SQL for each way to spell a time `{t}`: NULL where it does not fit.
# Whole numbers stay integers, since a float64 would merge close nanoseconds.
_WHOLE = r"CASE WHEN regexp_full_match({t}, '-?\d+') THEN TRY_CAST({t} AS BIGINT) END"
_NUMBER = "TRY_CAST(replace({t}, ',', '.') AS DOUBLE)"
_FRACTION = (
    r"CASE WHEN regexp_full_match({t}, '-?\d+([.,]\d*)?([eE][-+]?\d+)?')"
    f" AND isfinite({_NUMBER}) THEN {_NUMBER} END"
)
# Only a time with a zone takes the slow cast.
_ISO = (
    r"CASE WHEN regexp_full_match({t}, '\d\d\d\d-\d\d-\d\d([ T]\d\d:\d\d:[\d.]+Z?)?')"
    " THEN epoch_us(TRY_CAST({t} AS TIMESTAMP))"
    r" WHEN regexp_matches({t}, '^\d\d\d\d\D') THEN epoch_us(coalesce("
    "TRY_CAST({t} AS TIMESTAMPTZ), TRY_CAST({t} || ':00' AS TIMESTAMPTZ))) END"
)
_PLAIN = {"whole numbers": _WHOLE, "numbers": _FRACTION, "ISO 8601": _ISO}
_CLOCKS = [
    joint + clock
    for joint in (" ", ", ")
    for clock in ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
]
_DATES = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d.%m.%Y", "%d.%m.%y", "%Y.%m.%d", "%Y-%m-%d", "%Y/%m/%d", "%d %b %Y"),
    *("%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
)
_STAMPS = (
    *("%a, %d %b %Y %H:%M:%S GMT", "%a, %d %b %Y %H:%M:%S %z", "%d/%b/%Y:%H:%M:%S %z"),
    *("%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y", "%Y%m%d %H:%M:%S"),
)
_SAMPLE = 2000
_DAY = 86_400e6  # Microseconds.
_FEW, _FEW_SHARE = 10, 0.01  # So many times may be mistyped; more are a spelling.
_CURE = "give the spelling, as in --data.time_format='%d/%m/%Y %H:%M'."


class Times(NamedTuple):
    """A number for each row of `log`, and its unit if that is known."""

    values: np.ndarray
    ticks_per_second: float | None


def read_times(log: Staged, time_format: str | None) -> Times:
    """Skips the rows whose time is unreadable. A `date` completes a time of day."""
    sample = log.value("SELECT time FROM log LIMIT 1")
    if "date" in log.columns and re.match(r"\d\d?:\d\d", sample):
        log.skip(f"with no {log.columns['date']}", "date IS NULL")
        log.run("UPDATE log SET time = date || ' ' || time")
    times, log.receipt.times = _read(log, "time", time_format)
    if times.ticks_per_second:
        return times
    if unix_ticks(float(np.median(times.values[:: 1 + log.size() // _SAMPLE]))):
        log.receipt.times = "Unix times"
        return times._replace(values=_in_one_unit(times.values))
    if "date" not in log.columns or _follows_dates(log):
        return times
    log.skip(f"with no {log.columns['date']}", "date IS NULL")
    days, spelling = _read(log, "date", time_format)
    log.receipt.times = f"{spelling}, then {log.columns['time']} within a day"
    return _with_offsets(days, _read(log, "time", None)[0].values)


def _with_offsets(days: Times, offsets: np.ndarray) -> Times:
    """The offsets are taken for seconds, or else the longest unit that fits a day."""
    ticks = days.ticks_per_second or unix_ticks(days.values.max())
    starts = days.values * (1e6 / ticks if ticks else _DAY)
    if (starts % (_DAY / 96)).any():  # They have a time of day already, and not a zone.
        return days
    offsets = offsets - min(offsets.min(), 0)
    unit = next(x for x in 1e6 * 0.001 ** np.arange(110) if offsets.max() * x < _DAY)
    values = starts.astype(np.int64) + (offsets * unit).astype(np.int64)
    return Times(values, 1e6 if ticks else None)


def _follows_dates(log: Staged) -> bool:
    """Whether the numbers run on from day to day: no two dates' ranges overlap."""
    number = _FRACTION.format(t="time")
    return not log.value(
        f"""SELECT count(*) FROM (
            SELECT min({number}) AS first,
                lag(max({number})) OVER (ORDER BY min({number})) AS before
            FROM log WHERE date IS NOT NULL GROUP BY date
        ) WHERE first < before"""
    )


def _in_one_unit(values: np.ndarray) -> np.ndarray:
    """Logs that were joined may mix Unix seconds with milliseconds, or finer."""
    finest = unix_ticks(values.max())
    if not finest or unix_ticks(values.min()) in (None, finest):
        return values
    ticks = 1000 ** (np.log10(values / UNIX_SECONDS[0]) // 3).astype(np.int64)
    if (values / ticks > UNIX_SECONDS[1]).any():
        return values
    return values * (int(finest) // ticks)


def _read(log: Staged, column: str, time_format: str | None) -> tuple[Times, str]:
    log.run(
        f"""CREATE OR REPLACE TABLE sample AS SELECT {column} FROM log
        WHERE hash(rowid) % {max(log.size() // _SAMPLE, 1)} = 0"""
    )
    spellings = _spellings(log, column, time_format)
    fits = {
        name: log.value(f"SELECT count({sql}) FROM sample")
        for name, sql in spellings.items()
    }
    likely = [name for name in fits if fits[name] == max(fits.values())]
    found: dict[str, np.ndarray] = {}
    for name in likely:
        (found[name],) = log.arrays(f"SELECT {spellings[name]} FROM log")
        if name in _PLAIN and not np.ma.is_masked(found[name]):
            break
    most = max(map(np.ma.count, found.values()))
    best, *rivals = (name for name in found if np.ma.count(found[name]) == most)
    for rival in rivals if best not in _PLAIN else ():
        differ = f"({spellings[best]}) <> ({spellings[rival]})"
        if doubtful := log.value(f"SELECT {column} FROM log WHERE {differ} LIMIT 1"):
            raise UsageError(
                f"{log.name} has ambiguous dates such as {doubtful!r}, whose day or "
                f"month may come first; {_CURE}"
            )
    if np.ma.is_masked(found[best]):
        _skip_misfits(log, column, f"({spellings[best]}) IS NULL", most)
    ticks = 1e6 if "epoch_us" in spellings[best] else None
    return Times(np.ma.compressed(found[best]), ticks), best


def _spellings(log: Staged, column: str, time_format: str | None) -> dict[str, str]:
    """By name, the SQL of each spelling that may fit."""
    if time_format:
        return {time_format: _by_format(column, [time_format])}
    found = {name: sql.format(t=column) for name, sql in _PLAIN.items()}
    families = {x: [x, *(x + clock for clock in _CLOCKS)] for x in _DATES}
    readable = ", ".join(f"({sql})::DOUBLE" for sql in found.values())
    if not log.value(f"SELECT count(*) FROM sample WHERE coalesce({readable}) IS NULL"):
        return found
    for name, formats in (families | {x: [x] for x in _STAMPS}).items():
        counts = ", ".join(f"count(try_strptime({column}, '{x}'))" for x in formats)
        (fits,) = log.run(f"SELECT {counts} FROM sample")
        if any(fits):  # The commonest first, as each miss costs time.
            ranked = sorted(formats, key=lambda x: -fits[formats.index(x)])
            found[name] = _by_format(column, ranked)
    return found


def _by_format(column: str, formats: list[str]) -> str:
    quoted = ", ".join("'{}'".format(each.replace("'", "''")) for each in formats)
    # %Y would read the year 24 in 09/03/24, and not 2024. The bound is the year 1000.
    parsed = f"epoch_us(try_strptime({column}, [{quoted}]))"
    return f"nullif(greatest({parsed}, -306e14::BIGINT), -306e14::BIGINT)"


def _skip_misfits(log: Staged, column: str, misfit: str, readable: int) -> None:
    """Words and a few slips are skipped. Many, or a second spelling, stop the run."""
    log.run(
        f"""CREATE OR REPLACE TABLE misfits AS SELECT rowid AS row, {column} FROM log
        WHERE {misfit} AND ({not readable} OR regexp_matches({column}, '\\d'))"""
    )
    log.run(f"CREATE OR REPLACE TABLE sample AS FROM misfits LIMIT {_SAMPLE}")
    count = log.value("SELECT count(*) FROM misfits")
    others = _spellings(log, column, None).values()
    wrong = " OR ".join(f"({sql}) IS NOT NULL" for sql in others)
    if count > min(max(_FEW, _FEW_SHARE * readable), readable):
        wrong = "true"
    query = f"SELECT row, {column} FROM misfits WHERE {wrong} ORDER BY row LIMIT 1"
    for row, text in log.run(query):
        raise UsageError(
            f"{log.name} has the unreadable time {text[:80]!r} at {log.place(row)}; "
            f"spell all times alike, or {_CURE}"
        )
    log.skip(f"with an unreadable {log.columns[column]}", misfit)
