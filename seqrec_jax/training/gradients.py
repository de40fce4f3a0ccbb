"""A batch's loss and gradients, from devices that each have some of its rows."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.sharding import PartitionSpec

from seqrec_jax.data.traits import Traits
from seqrec_jax.parallel.mesh import AXES, DATA_AXIS, MODEL_AXIS
from seqrec_jax.parallel.random import for_share
from seqrec_jax.training.objective import Objective

_ROWS, _WHOLE = PartitionSpec(DATA_AXIS), PartitionSpec()
_SMALL = 2**16  # Up to this size, an array is quicker to copy than to send by itself.


class Given(NamedTuple):
    """The arguments of `Objective.loss`, after the weights."""

    traits: Traits
    rows: Any
    ids: Any
    task: Any
    carry: Any
    sampler: Any
    key: jax.Array


def loss_and_gradients(objective: Objective, weights: Any, given: Given) -> Any:
    """`((loss, outcome), gradients)`. Left to the compiler, it takes many exchanges."""
    both, mesh = jax.value_and_grad(objective.loss, has_aux=True), objective.mesh
    if mesh.shape[DATA_AXIS] == 1 or not objective.separable:
        return both(weights, *given)

    def on_device(weights: Any, own: Given) -> Any:
        key = for_share(own.key, jax.lax.axis_index(DATA_AXIS))
        (loss, outcome), gradients = both(weights, *own._replace(key=key))
        targets = own.task.weights.sum()
        sums = jax.tree.map(lambda mean: mean * targets, (loss, gradients))
        targets, sums = _summed((targets, sums))
        loss, gradients = jax.tree.map(lambda x: x / jnp.maximum(targets, 1), sums)
        return (loss, outcome), gradients

    ids = jax.tree.map(lambda each: _ROWS if each.ndim > 1 else _WHOLE, given.ids)
    # Only then is the model axis left to the compiler, which must split cuDNN's calls.
    has_split_tables = mesh.shape[MODEL_AXIS] > 1 and not objective.sparse_items
    specs = Given._make((_WHOLE, ids, ids, _ROWS, _ROWS, _WHOLE, _WHOLE))
    return jax.shard_map(
        on_device,
        mesh=mesh,
        axis_names={DATA_AXIS} if has_split_tables else set(AXES),
        in_specs=(_WHOLE, specs),
        out_specs=((_WHOLE, _ROWS), _WHOLE),
        check_vma=False,  # With it, each weight's gradient is summed by itself.
    )(weights, given)


def _summed(tree: Any) -> Any:
    """Over the data axis. Each array costs a round trip, so the small travel as one."""
    small = jax.tree.map(lambda x: x if x.size <= _SMALL else None, tree)
    flat, unravel = ravel_pytree(small)
    return jax.tree.map(
        lambda own, total: jax.lax.psum(own, DATA_AXIS) if total is None else total,
        tree,
        unravel(jax.lax.psum(flat, DATA_AXIS)),
    )
