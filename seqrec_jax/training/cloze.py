"""BERT4Rec's objective: predict the items that are hidden, from both sides."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from seqrec_jax.data import packing
from seqrec_jax.data.packing import Batch, Windows
from seqrec_jax.data.sequences import Sequences
from seqrec_jax.data.timelines import Track
from seqrec_jax.models.transformer import same_sequence
from seqrec_jax.training.next_item import NextItemObjective, Sampler
from seqrec_jax.training.objective import Epoch


class ClozeBatch(NamedTuple):
    """A batch whose weights say how many items each sequence hides, but not yet which.

    Attributes:
      pinned: True for an item that must be among them.
    """

    batch: Batch
    pinned: Any

    @property
    def weights(self) -> Any:
        return self.batch.weights


def mask_counts(lengths: np.ndarray, share: float, most: int = 0) -> np.ndarray:
    """`max(1, round(share * length))`, and at most `most` unless that is 0."""
    return np.clip(np.round(share * lengths).astype(int), 1, most or None)


def hide(cloze: ClozeBatch, key: jax.Array) -> Batch:
    """Moves each sequence's weights to random items, which become the targets."""
    batch, length = cloze.batch, cloze.pinned.shape[-1]
    # The column settles ties, so exactly as many are hidden as the weights say.
    lots_BxT = jax.random.randint(key, batch.items.shape, 0, 2**31 // length - 1)
    lots_BxT = jnp.where(cloze.pinned, -1, lots_BxT) * length + jnp.arange(length)
    same_BxTxT = same_sequence(batch.positions)
    # Its place in the draw, less the number to hide; one sum gives both.
    lower_BxTxT = lots_BxT[:, None] < lots_BxT[..., None]
    late_BxT = jnp.where(same_BxTxT, lower_BxTxT - batch.weights[:, None], 0).sum(-1)
    return batch._replace(targets=batch.items, weights=(late_BxT < 0).astype(float))


def _jittered(
    windows: Windows,
    sequences: Sequences,
    length: int,
    stride: int,
    rng: np.random.Generator,
) -> tuple[Windows, np.ndarray]:
    """Moves the cuts in long histories at random; and says which windows end at one.

    Ranking asks only for the item after a history. Hiding the item at each cut
    rehearses that for free, on other items in each epoch.
    """
    owners = np.searchsorted(sequences.offsets, windows.starts, side="right") - 1
    first, last = sequences.offsets[owners], sequences.offsets[owners + 1]
    ends = windows.starts + windows.lengths
    inner = ends < last
    moves = rng.integers(stride, size=len(ends)) - stride // 2
    ends = np.clip(ends + inner * moves, first + 2, last)
    lengths = np.minimum(ends - first, length)
    return Windows(ends - lengths, lengths, lengths), inner


@dataclass(frozen=True)
class ClozeObjective(NextItemObjective):
    def windows(self, sequences: Sequences, where: np.ndarray | None = None) -> Windows:
        assert self.config.train.stride
        stride = self.config.train.stride
        return packing.whole_windows(sequences, self.shape[1], stride, where)

    def epoch(self, track: Track, windows: Windows, rng: np.random.Generator) -> Epoch:
        train, size = self.config.train, len(windows.starts)
        assert train.mask_share is not None and train.last_item_share is not None
        assert train.stride
        windows, inner = _jittered(
            windows, track.sequences, self.shape[1], train.stride, rng
        )
        again = rng.choice(size, round(train.last_item_share * size), replace=False)
        order = np.append(np.arange(size), again)
        last_only = np.arange(len(order)) >= size
        turns = rng.permutation(len(order)) if train.shuffle else order.argsort()
        order, last_only = order[turns], last_only[turns]
        windows, ends_hidden = windows.take(order), last_only | inner[order]
        counts = mask_counts(windows.lengths, train.mask_share, train.max_masks or 0)
        windows = windows._replace(counted=np.where(last_only, 1, counts))
        layout = packing.packed(windows, *self.shape, rng if train.shuffle else None)
        pinned_at = np.append(np.where(ends_hidden, windows.lengths - 1, -1), -1)

        def batches(steps: slice, rows: slice) -> ClozeBatch:
            window, position = layout.locate(steps, rows)
            batch = layout.fill(track.sequences.items, steps, rows)
            return ClozeBatch(batch, position == pinned_at[window])

        return Epoch(len(layout.row_starts), int(windows.counted.sum()), batches)

    def task(self, batch: ClozeBatch, sampler: Sampler, key: jax.Array) -> Batch:
        return hide(batch, key)

    def _in_batch(self, batch: Batch) -> jax.Array:
        """Hidden or not, any item can serve: only padding has no neighbour."""
        return (batch.positions > 0) | (jnp.roll(batch.positions, -1, axis=1) > 0)
