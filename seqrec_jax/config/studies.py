"""The options of `compare` and `tune`, checked before JAX is imported."""

import math
from collections.abc import Sequence
from typing import Any

from seqrec_jax.config import settings
from seqrec_jax.config.schema import RANKING_METRICS, Config, parse_duration
from seqrec_jax.config.settings import Settings
from seqrec_jax.errors import UsageError

USUAL_SEEDS, USUAL_TRIALS = 3, 30
USUAL_METRICS = ("ndcg@10", "recall@10", "mrr@20", "recall@20")


def require_count(flag: str, value: Any) -> None:
    if type(value) is not int or value < 1:
        raise UsageError(f"--{flag} is {value!r}; it must be a whole number above 0.")


def limits_of(trials: int | None, budget: str | None) -> tuple[float, float]:
    """A search's most trials and seconds."""
    if trials is not None:
        require_count("trials", trials)
    if budget is None:
        return trials or USUAL_TRIALS, math.inf
    amount, unit = parse_duration(str(budget).strip()) or (0, None)
    if not (amount and unit):
        raise UsageError(
            f"--budget is {budget!r}; it must be a time such as 90s or 2h."
        )
    return trials or math.inf, amount * unit


def metrics_named(names: str | Sequence[str] | None, rated: bool) -> tuple[str, ...]:
    known = ("rmse",) if rated else RANKING_METRICS
    if isinstance(names, str):
        names = names.split(",")
    chosen = tuple({name.strip().lower(): None for name in names or () if name.strip()})
    for name in chosen:
        if name not in known:
            raise UsageError(f"--metrics has {name!r}; take some of {','.join(known)}.")
    return chosen or (known if rated else USUAL_METRICS)


def refuse_in_experiments(given: Settings, command: str) -> None:
    if "warm_start" in given:
        raise UsageError(f"{command} trains every run afresh; remove --warm_start.")
    if given.get("train.refit") == "all":
        raise UsageError(
            f"{command} never learns test events; remove --train.refit=all."
        )


def without_test(config: Config) -> Config:
    """With a refit that stops before the test events."""
    if config.train.refit != "all":
        return config
    return settings.replace(config, {"train.refit": "validation"})
