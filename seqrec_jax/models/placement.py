"""Where weights live: tables split by row along the model axis, the rest everywhere."""

from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding

from seqrec_jax.data.traits import Traits
from seqrec_jax.models.tables import ALL_TABLES
from seqrec_jax.parallel.mesh import MODEL_AXIS, split, to_devices
from seqrec_jax.parallel.shards import table_rows


def map_tables(
    function: Any, tree: Any, *others: Any, kinds: tuple[str, ...] = ALL_TABLES
) -> Any:
    """Maps the leaves of tables, in weights or in an optimiser's state.

    Every other leaf is taken from the last of the trees.
    """

    def visit(path: Any, *leaves: Any) -> Any:
        in_table = any(getattr(step, "key", None) in kinds for step in path)
        return function(*leaves) if in_table else leaves[-1]

    return jax.tree.map_with_path(visit, tree, *others)


def layout_of(tree: Any, mesh: Mesh) -> Any:
    """Each array's padded shape, type and sharding on the mesh."""

    def table(like: Any) -> jax.ShapeDtypeStruct:
        shape = table_rows(like.shape[0], mesh), *like.shape[1:]
        return like.update(shape=shape, sharding=split(mesh, MODEL_AXIS))

    def whole(like: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(like.shape, like.dtype, sharding=split(mesh))

    return map_tables(table, jax.tree.map(whole, tree))


def laid_out(array: Any, layout: jax.ShapeDtypeStruct) -> jax.Array:
    """One that is on the mesh already stays as it is."""
    sharding = layout.sharding
    assert isinstance(sharding, NamedSharding)
    if isinstance(array, jax.Array) and array.committed:
        return array
    return to_devices(array, sharding, layout.shape[0] if layout.shape else None)


def on_mesh(weights: Any, mesh: Mesh) -> Any:
    return jax.tree.map(laid_out, weights, layout_of(weights, mesh))


def traits_on_mesh(traits: Traits, mesh: Mesh) -> Traits:
    """Whole on every device, with a row for each of the padded table's."""
    return jax.tree.map(
        lambda each: to_devices(each, split(mesh), table_rows(len(each), mesh)), traits
    )
