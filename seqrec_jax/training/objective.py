"""An objective says what is predicted, and from which batches. A step asks it this."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
from jax.sharding import Mesh

from seqrec_jax.config.schema import Config
from seqrec_jax.data.traits import Traits


class Epoch(NamedTuple):
    """`batches(steps, rows)` builds only those slices, as arrays of `[steps, rows]`."""

    steps: int
    targets: int
    batches: Callable[[slice, slice], Any]


class Outcome(NamedTuple):
    """What an update leaves for the next batch, and for this batch's next update."""

    carry: Any
    task: Any


@dataclass(frozen=True)
class Objective:
    """It is static in a compiled step. Its arrays are in `sampler`, whatever that is.

    A batch is any tree of arrays whose first axis is rows. The sum of its `weights`
    counts its targets, and a row of zeros is padding.

    It is `separable` if a device can take the loss of its own rows alone. Then the loss
    is a mean over the task's `weights`, and the first axis is rows in the task, in the
    dropout masks, and in all ids that have more than one axis.
    """

    separable: ClassVar[bool] = False

    model: Any
    config: Config
    mesh: Mesh

    @property
    def rows(self) -> int:
        """The rows of a batch, whatever the mesh."""
        assert self.config.train.batch_size
        return self.config.train.batch_size

    @property
    def sparse_items(self) -> int | None:
        """The number of items, if a step needs only the table rows of its `ids`."""
        raise NotImplementedError

    def initial(self, key: jax.Array, traits: Traits, sampler: Any) -> tuple[Any, Any]:
        """The first weights, and the first carry."""
        raise NotImplementedError

    def task(self, batch: Any, sampler: Any, key: jax.Array) -> Any:
        """The batch, with whatever is built or drawn afresh on the device."""
        return batch

    def ids(self, task: Any, sampler: Any, key: jax.Array) -> Any:
        """A tree of the items that the step reads or scores."""
        raise NotImplementedError

    def loss(
        self,
        weights: Any,
        traits: Traits,
        rows: Any,
        ids: Any,
        task: Any,
        carry: Any,
        sampler: Any,
        key: jax.Array,
    ) -> tuple[jax.Array, Outcome]:
        """The mean loss. `rows` locate `ids` in the tables."""
        raise NotImplementedError
