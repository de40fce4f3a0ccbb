"""A user's own encoder, between SASRec's item table and head."""

import dataclasses
from typing import Any

from seqrec_jax.models.attention import sasrec
from seqrec_jax.models.next_item import Encoder, NextItemModel
from seqrec_jax.models.tables import NO_BLOOM, Bloom


def own(
    items: int,
    encoder: type[Encoder],
    dim: int,
    max_length: int,
    bloom: Bloom = NO_BLOOM,
    **options: Any,
) -> NextItemModel:
    fields = {field.name for field in dataclasses.fields(encoder)}
    sizes = {"dim": dim, "max_length": max_length}
    options |= {name: size for name, size in sizes.items() if name in fields}
    model = sasrec(items, dim, bloom, max_length=max_length)
    return model.clone(encoder=encoder(**options))
