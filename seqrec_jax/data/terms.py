"""Turns a catalogue's column into sparse weights: categories, amounts or TF-IDF.

Rows are items. The first `known` of them are in the training events, and they alone
decide a column's kind, its terms and their rarity.
"""

from __future__ import annotations

import collections
import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import numpy as np
import scipy

from seqrec_jax.data.sequences import Sequences

Kind = Literal["categories", "numbers", "text"]

_MISSING = {"", "na", "n/a", "nan", "null", "none", "-"}
_KNOTS = 16
# Chinese and Japanese have no spaces, so there each character is a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_BREAK = re.compile(rf"\s+|[{_UNSPACED}]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?")
# A comma that cannot be a separator of thousands.
_DECIMAL_COMMA = re.compile(r",(?!\d{3}\b)\d|\b0,")


def column_terms(
    cells: Sequence[list[str]], known: int
) -> tuple[Kind, scipy.sparse.csr_array]:
    """The column's kind, and a row of unit length, or of zeros, for each item."""
    # Each distinct cell is read once: most columns have few.
    values = list(map(functools.cache(_values), map("|".join, cells)))
    fitted = collections.Counter(itertools.chain.from_iterable(values[:known]))
    number = _number_reader(fitted)
    kind = _kind(fitted, number)
    if kind == "text":
        weights = _tf_idf([" ".join(each) for each in values], known)
    elif kind == "numbers":
        weights = _amounts([list(map(number, row)) for row in values], known)
    else:
        weights = _counts(_numbered(values), known)
    norms = np.sqrt(weights.power(2).sum(1))
    return kind, scipy.sparse.diags_array(1 / np.maximum(norms, 1e-12)) @ weights


def _values(cell: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", cell).casefold()
    pieces = {piece.strip() for piece in plain.split("|")}
    return sorted(pieces - _MISSING)


def _number_reader(values: Iterable[str]) -> Callable[[str], float | str]:
    """Reads numbers as the column spells them, and leaves any other value as it is."""
    comma = any(map(_DECIMAL_COMMA.search, values))
    marks = (
        str.maketrans(",", ".", " $€£%.") if comma else str.maketrans("", "", " $€£%,")
    )

    @functools.cache
    def number(value: str) -> float | str:
        plain = value.translate(marks)
        return float(plain) if len(plain) < 99 and _NUMBER.fullmatch(plain) else value

    return number


def _kind(
    values: collections.Counter[str], number: Callable[[str], float | str]
) -> Kind:
    def mean(measure: Callable[[str], int]) -> float:
        return sum(n * measure(value) for value, n in values.items()) / values.total()

    if not values:
        return "categories"
    if mean(lambda value: isinstance(number(value), float)) >= 0.9:
        return "numbers"
    words = 1 + mean(lambda value: len(_BREAK.findall(value)))
    mostly_distinct = 2 * len(values) > values.total()
    return "text" if words > (1.5 if mostly_distinct else 5) else "categories"


def _numbered(rows: Iterable[Iterable[object]]) -> Sequences:
    """Tokens by first appearance, so that later rows cannot renumber earlier ones."""
    numbers: dict[object, int] = collections.defaultdict(itertools.count().__next__)
    return Sequences.from_lists([list(map(numbers.__getitem__, row)) for row in rows])


def _counts(
    tokens: Sequences, known: int, min_items: int = 1
) -> scipy.sparse.csr_array:
    """How often each item has each token that at least `min_items` known ones have."""
    shape = len(tokens), int(tokens.items.max(initial=-1)) + 1
    ones = np.ones(len(tokens.items), np.float32)
    counts = scipy.sparse.csr_array(
        (ones, tokens.items, tokens.offsets), shape, copy=True
    )
    counts.sum_duplicates()
    return counts[:, _items_with(counts, known) >= min_items]


def _items_with(counts: scipy.sparse.csr_array, known: int) -> np.ndarray:
    return np.bincount(counts[:known].indices, minlength=counts.shape[1])


def _amounts(values: list[list[float | str]], known: int) -> scipy.sparse.csr_array:
    """Weights on the two quantiles around each number, so no scale or outlier matters.

    A whole number may as well be a code, and any other value a word such as `free`, so
    those are categories too.
    """
    numbers = [[x for x in row if isinstance(x, float)] for row in values]
    rows = np.flatnonzero(list(map(len, numbers)))
    amounts = np.array([sum(row) / len(row) for row in numbers if row])
    shares = np.linspace(0, 1, _KNOTS)
    knots = np.unique(np.quantile(amounts[rows < known], shares, method="nearest"))
    place = np.interp(amounts, knots, np.arange(len(knots)))
    lower, onward = place.astype(int), place % 1
    places = np.tile(rows, 2), np.append(lower, lower + 1)
    between = scipy.sparse.csr_array(
        (np.append(1 - onward, onward), places), (len(values), len(knots) + 1)
    )
    codes = [[x for x in row if isinstance(x, str) or x.is_integer()] for row in values]
    return scipy.sparse.hstack(
        [between, _counts(_numbered(codes), known)], format="csr"
    )


def _tf_idf(texts: list[str], known: int) -> scipy.sparse.csr_array:
    """`(1 + log(count)) * (1 + log(items / items with it))`, for words and pairs.

    Most pairs occur in one item alone, and would only crowd out the others.
    """
    words = _numbered(map(_WORD.findall, texts))
    later = words.positions() > 0
    seconds = words.keep(later)
    firsts = words.items[np.flatnonzero(later) - 1].astype(np.int64)
    _, pairs = np.unique(firsts << 32 | seconds.items, return_inverse=True)
    counts = scipy.sparse.hstack(
        [
            _counts(words, known),
            _counts(Sequences(pairs, seconds.offsets), known, min_items=2),
        ],
        format="csr",
    )
    rarity = 1 + np.log(known / _items_with(counts, known))
    counts.data = (1 + np.log(counts.data)) * rarity[counts.indices]
    return counts
