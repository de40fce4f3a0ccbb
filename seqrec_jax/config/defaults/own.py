"""A user's own encoder is trained as SASRec is, or as BERT4Rec if it is not causal."""

import dataclasses
from typing import Any

from seqrec_jax.config.defaults import attention
from seqrec_jax.config.defaults.common import Statistics
from seqrec_jax.config.own_code import code_of
from seqrec_jax.config.settings import Settings
from seqrec_jax.errors import UsageError

# An encoder that has a field of one of these names takes the flag.
_OPTIONAL = (
    *("layers", "heads", "inner_dim"),
    *("dropout", "input_dropout", "attention_dropout"),
)
FIELDS = ("dim", "max_length", *_OPTIONAL)
_OF_OUR_BLOCKS = ("block", "positions", "feed_forward", "layer_norm", "residuals")


def own(name: str, data: Statistics, given: Settings) -> Settings:
    encoder = code_of("model", name)
    fields = _fields(name, encoder)
    declared = {
        f"model.{each}": fields[each]
        for each in FIELDS
        if fields.get(each, dataclasses.MISSING) is not dataclasses.MISSING
    }
    like = attention.sasrec if getattr(encoder, "causal", True) else attention.bert4rec
    chosen = like(data, declared | given) | declared
    for each in (*_OF_OUR_BLOCKS, *(x for x in _OPTIONAL if x not in fields)):
        chosen.pop(f"model.{each}", None)
    return chosen


def _fields(name: str, encoder: Any) -> dict[str, Any]:
    """Each field's default."""
    if not (isinstance(encoder, type) and hasattr(encoder, "initial_carry")):
        raise UsageError(f"--model={name} must be a subclass of seqrec_jax.Encoder.")
    found = {each.name: each.default for each in dataclasses.fields(encoder)}
    for each in dataclasses.fields(encoder):
        needed = each.default is each.default_factory is dataclasses.MISSING
        if needed and each.name not in FIELDS:
            raise UsageError(
                f"--model={name} has a field {each.name} that no flag sets; give it a "
                f"default. Flags set {', '.join(FIELDS)}."
            )
    return found
