"""Predicts ratings with an autoencoder, as a product of user and item vectors.

Everything here is on the models' own scale, 1 to 5.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import scipy

from seqrec_jax.data.ratings import RatingMatrix, Scale
from seqrec_jax.data.sequences import offsets_of, ranges
from seqrec_jax.data.vocabulary import UNKNOWN
from seqrec_jax.models.autoencoder import Autoencoder
from seqrec_jax.models.knobs import without_dropout
from seqrec_jax.models.tables import TABLES
from seqrec_jax.parallel.mesh import padded
from seqrec_jax.ranking.histories import Histories

SUMMARY = "summary"  # Beside the weights: what a state keeps of its ratings.
_ROWS_AT_ONCE = 512
_SHRINKAGE = 5.0  # A bias is estimated as if it had this many more ratings, of no bias.
_NOISE = 0.7  # The variance of a rating around its prediction.


def with_summary(
    model: Autoencoder,
    weights: Any,
    learned: RatingMatrix,
    by_item: scipy.sparse.csr_array | None,
) -> Any:
    """The weights, with the scale, the baseline and I-AutoRec's encoded items."""
    weights = jax.tree.map(np.asarray, weights)
    summary = {"scale": np.array(learned.scale)} | _baseline(learned.matrix)
    if by_item is not None:
        summary["item_states"] = _hidden(model, weights, by_item)
    return weights | {SUMMARY: summary}


def _baseline(matrix: scipy.sparse.csr_array) -> dict[str, np.ndarray]:
    """`mean + user bias + item bias`, by alternating least squares."""
    mean, rated = matrix.data.mean(dtype=float), matrix > 0
    of_users, of_items = (matrix.sum(k, float) - mean * rated.sum(k) for k in (1, 0))
    user_counts, item_counts = (rated.sum(k) + _SHRINKAGE for k in (1, 0))
    rated, user_bias = rated.astype(float), np.zeros(len(of_users))
    for _ in range(10):
        item_bias = (of_items - user_bias @ rated) / item_counts
        user_bias = (of_users - rated @ item_bias) / user_counts
    return {"mean": np.array(mean), "item_bias": item_bias}


@functools.partial(jax.jit, static_argnums=0)
def _after_first_layer(model: Autoencoder, weights: Any, sums: jax.Array) -> Any:
    return model.apply(weights, sums, method="hidden")


def _hidden(
    model: Autoencoder, weights: Any, rows: scipy.sparse.csr_array
) -> np.ndarray:
    """What the last layer reads, with a 1 for its bias. The ratings stay sparse."""
    plain = without_dropout(model)
    found = np.ones((rows.shape[0], model.sizes[0] + 1), np.float32)
    # Past the first layer, a row of each table stands in for the whole.
    rest = weights | {TABLES: jax.tree.map(lambda x: x[:1], weights[TABLES])}
    for start in range(0, len(found), _ROWS_AT_ONCE):
        some = np.s_[start : start + _ROWS_AT_ONCE]
        inputs = rows[some].copy()
        # For wider ratings, SciPy would convert the whole table.
        inputs.data = model.centred(inputs.data).astype(np.float32)
        sums = inputs @ weights[TABLES]["inputs"]
        hidden = _after_first_layer(plain, rest, padded(sums, _ROWS_AT_ONCE))
        found[some, :-1] = np.asarray(hidden)[: len(sums)]
    return found


@dataclass(frozen=True)
class _Scores:
    model: Autoencoder

    def __call__(
        self, arrays: Any, users_BxH: jax.Array, seen: Any = None
    ) -> jax.Array:
        items_HxV, scale = arrays
        return scale.outward(self.model.last_activation(users_BxH @ items_HxV))


class Predictor:
    """A scorer whose scores are predicted ratings, in the user's own scale."""

    reader = None

    def __init__(self, model: Autoencoder, weights: Any) -> None:
        self._model, self._summary = model, weights[SUMMARY]
        self._weights = {k: v for k, v in weights.items() if k != SUMMARY}
        tables, self.scale = weights[TABLES], Scale(*self._summary["scale"])
        last_layer = tables.get("outputs", tables["inputs"]), tables["bias"]
        self._columns_CxH = np.column_stack(last_layer)
        self._items_VxH = self._summary.get("item_states", self._columns_CxH)
        self.scores = _Scores(model)

    @functools.cached_property
    def arrays(self) -> Any:
        return jax.tree.map(jax.numpy.asarray, (self._items_VxH.T, self.scale))

    def queries(self, histories: Histories) -> np.ndarray:
        """A vector for each history's user."""
        if "item_states" not in self._summary:
            return _hidden(self._model, self._weights, self._rows(histories))
        assert histories.users is not None
        vectors = self._columns_CxH[histories.users]
        strangers = np.flatnonzero(histories.users == UNKNOWN)
        rows = self._rows(histories.take(strangers))
        for at, start, end in zip(
            strangers, rows.indptr, rows.indptr[1:], strict=False
        ):
            vectors[at] = self._fitted_user(
                rows.indices[start:end], rows.data[start:end]
            )
        return vectors

    def predict(
        self, histories: Histories, owners: np.ndarray, items: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The model's and the baseline's rating of each item, after its own history.

        The baseline stands in for the model where the item or the history is unknown.
        """
        rows, mean = self._rows(histories), self._summary["mean"]
        item_bias, counts = self._summary["item_bias"], np.diff(rows.indptr)
        unexplained = rows.sum(1, float) - (rows > 0) @ (mean + item_bias)
        user_bias = unexplained / (counts + _SHRINKAGE)
        baseline = mean + user_bias[owners] + np.append(item_bias, 0)[items]
        users_QxH = self.queries(histories)[owners]
        sums = np.einsum("qh,qh->q", users_QxH, self._items_VxH[items])
        own = np.asarray(self._model.last_activation(sums))
        own = np.where((items != UNKNOWN) & (counts[owners] > 0), own, baseline)
        return self.scale.outward(own), self.scale.outward(baseline)

    def _rows(self, histories: Histories) -> scipy.sparse.csr_array:
        """An item that comes without a rating counts as rated highest."""
        lengths = histories.ends - histories.starts
        at, given = ranges(histories.starts, lengths), histories.ratings
        ratings = np.full(len(at), self.scale.high) if given is None else given[at]
        entries = self.scale.inward(ratings), histories.items[at], offsets_of(lengths)
        return scipy.sparse.csr_array(entries, (len(lengths), len(self._items_VxH)))

    def _fitted_user(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        """I-AutoRec has no weights for a new user, so they are found by regression.

        It is Bayesian, with the known users' weights as the prior.
        """
        typical_H, spread_HxH, items_VxH = self._prior
        x, errors = items_VxH[items], ratings - self._items_VxH[items] @ typical_H
        noise = _NOISE * np.eye(min(x.shape))
        if len(x) < x.shape[1]:  # The smaller of two equivalent systems.
            return typical_H + spread_HxH @ (
                np.linalg.solve(x @ x.T + noise, errors) @ x
            )
        return typical_H + spread_HxH @ np.linalg.solve(x.T @ x + noise, errors @ x)

    @functools.cached_property
    def _prior(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        variances, axes = np.linalg.eigh(np.cov(self._columns_CxH.T, bias=True))
        spread_HxH = (axes * np.sqrt(variances.clip(0))).astype(np.float32)
        return self._columns_CxH.mean(0), spread_HxH, self._items_VxH @ spread_HxH
