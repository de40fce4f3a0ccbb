"""An objective says what is predicted, and from which batches. A step asks it this."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from seqrec_jax.config import settings
from seqrec_jax.config.schema import Config
from seqrec_jax.data.traits import Traits
from seqrec_jax.models.knobs import turned

# Only the loop, the batchers and the samplers read these.
_OF_THE_HOST = (
    *("train.epochs", "train.patience", "train.monitor", "train.averaging"),
    *("train.refit", "train.refit_epochs", "train.shuffle", "train.halvings"),
    *("train.warmup_steps", "train.linear_decay", "train.last_item_share"),
    *("train.mask_share", "loss.alpha", "pretrain.epochs", "pretrain.learning_rate"),
    *("model.neighbours", "model.shortlist"),
)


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


def without_knobs(objective: Objective) -> tuple[Objective, np.ndarray]:
    """The objective that a step is compiled for, and the values of its knobs.

    Runs that differ only in their seed, their length or their knobs get the same.
    """
    own, values = objective.config, []

    def take(value: float) -> float:
        values.append(value)
        return 0.5

    config = Config(
        model=own.model, loss=own.loss, train=own.train, pretrain=own.pretrain
    )
    config = settings.replace(config, dict.fromkeys(_OF_THE_HOST))
    return turned(replace(objective, config=config), take), np.array(values, np.float32)


def with_knobs(objective: Objective, values: jax.Array) -> Objective:
    each = iter(values)
    return turned(objective, lambda _: next(each))
