"""Recommends from an export. It needs jax, numpy and flatbuffers, and nothing else.

Each export holds a copy of this file, as `exported.py`.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import jax.export
import numpy as np

EXPORT_VERSION = 1


def inputs_of(
    history: np.ndarray, length: int, items: int, exclude_seen: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Its newest item numbers, newest first and then -1; and which items are seen."""
    recent, seen = np.full(length, -1, np.int32), np.zeros(items, bool)
    recent[: len(history)] = history[::-1][:length]
    seen[history] = exclude_seen
    return recent, seen


class Exported:
    """The model in an export's folder; by default, in the folder of this file."""

    def __init__(self, folder: str | Path = Path(__file__).parent) -> None:
        folder = Path(folder)
        self.settings = json.loads((folder / "export.json").read_bytes())
        if (version := self.settings["format_version"]) > EXPORT_VERSION:
            raise ValueError(
                f"{folder} has format version {version}, and this file reads up to "
                f"version {EXPORT_VERSION}; use the folder's own exported.py."
            )
        vocabulary = json.loads((folder / "vocabulary.json").read_bytes())
        self.item_ids, self._counts = vocabulary["ids"], vocabulary["counts"]
        self._numbers = {item: number for number, item in enumerate(self.item_ids)}
        with np.load(folder / "weights.npz") as arrays:
            self._weights = jax.device_put(list(arrays.values()))
        self._functions = {
            path.stem: jax.jit(
                jax.export.deserialize(bytearray(path.read_bytes())).call
            )
            for path in folder.glob("*.jax")
        }

    def recommend(
        self,
        items: Iterable[Any],
        k: int = 10,
        *,
        allow: Iterable[Any] | None = None,
        deny: Iterable[Any] = (),
    ) -> list[tuple[str, float]]:
        """Ids and scores after a history, oldest first. Unknown ids are skipped."""
        if not 1 <= k <= self.settings["k"]:
            raise ValueError(f"k is {k}; this export takes 1 to {self.settings['k']}.")
        barred = np.full(len(self.item_ids), allow is not None)
        barred[self._known(() if allow is None else allow)] = False
        barred[self._known(deny)] = True
        recent, seen = self._inputs(items)
        if recent[0] < 0:  # No item is known, so the most popular ones are listed.
            best = np.flatnonzero(~barred)[:k].tolist()
            return [(self.item_ids[n], float(self._counts[n])) for n in best]
        found = self._functions["recommend"](self._weights, recent, seen, barred)
        scores, best = (np.asarray(each)[:k].tolist() for each in found)
        pairs = zip(best, scores, strict=True)
        return [(self.item_ids[n], score) for n, score in pairs if score > -np.inf]

    def query_vector(self, items: Iterable[Any]) -> np.ndarray:
        """What to look for, by inner product, among the rows of `vectors.npy`."""
        recent, _ = self._inputs(items)
        if recent[0] < 0:
            raise ValueError("The history has no known item.")
        return np.asarray(self._functions["query"](self._weights, recent))

    def _inputs(self, items: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
        length, exclude_seen = self.settings["length"], self.settings["exclude_seen"]
        return inputs_of(self._known(items), length, len(self.item_ids), exclude_seen)

    def _known(self, ids: Iterable[Any]) -> np.ndarray:
        if isinstance(ids, str):
            raise ValueError(f"Pass a list of item ids, such as [{ids!r}].")
        numbers = (self._numbers.get(as_id(each)) for each in ids)
        return np.array([number for number in numbers if number is not None], np.int32)


def as_id(value: Any) -> str:
    """Ids are text. pandas makes floats of whole numbers when a column has a gap."""
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if whole else value).strip()
