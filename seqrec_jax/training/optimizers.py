"""Optimisers. Each works element by element, so it can update a few rows of a table."""

import re

import jax
import numpy as np
import optax

from seqrec_jax.config.schema import TrainConfig
from seqrec_jax.models.knobs import is_on
from seqrec_jax.models.tables import ALL_TABLES


def adagrad(momentum: float = 0.0, eps: float = 1e-6) -> optax.GradientTransformation:
    """GRU4Rec's Adagrad, before the learning rate: momentum follows the scaling."""
    scale = optax.scale_by_rss(initial_accumulator_value=0.0, eps=eps)
    return optax.chain(scale, optax.trace(momentum)) if is_on(momentum) else scale


def make_optimizer(
    config: TrainConfig, pace: jax.Array | float = 1.0
) -> optax.GradientTransformation:
    """The configured optimiser, with its learning rate multiplied by `pace`."""
    assert config.momentum is not None and config.learning_rate is not None
    if config.optimizer == "adam":
        parts = [optax.scale_by_adam(b1=config.momentum, b2=0.98)]
    elif config.optimizer == "sgd":
        parts = [optax.trace(config.momentum)]
    else:
        # A rare item's gradient is tiny, as the loss is a mean over many targets.
        parts = [adagrad(config.momentum, eps=1e-10)]
    if config.clip_norm:
        parts.insert(0, optax.clip_by_global_norm(config.clip_norm))
    if is_on(config.weight_decay):
        parts.append(
            optax.add_decayed_weights(
                config.weight_decay,
                mask=lambda weights: jax.tree.map(lambda w: w.ndim > 1, weights),
            )
        )
    boost = optax.masked(
        optax.scale(1.0 if config.table_boost is None else config.table_boost),
        lambda tree: {k: k in ALL_TABLES for k in tree},
    )
    return optax.chain(*parts, boost, optax.scale(-config.learning_rate * pace))


def paces(config: TrainConfig, steps: np.ndarray, epochs: np.ndarray) -> np.ndarray:
    """Factors on the learning rate, after so many steps and (fractions of) epochs."""
    found = np.minimum((steps + 1) / (config.warmup_steps or 1), 1)
    if config.linear_decay:
        found *= 1 - epochs / config.epochs
    for halving in re.findall(r"\d+", config.halvings or ""):
        found[epochs >= int(halving)] /= 2
    return found
