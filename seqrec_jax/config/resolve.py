"""Completes a configuration, and refuses settings that would have no effect."""

from seqrec_jax.config import settings
from seqrec_jax.config.defaults import LOSSES, Statistics
from seqrec_jax.config.models import find_model
from seqrec_jax.config.schema import FLAGS, Config
from seqrec_jax.config.settings import Settings
from seqrec_jax.errors import UsageError, suggest

_MODEL_SPECIFIC = [
    name
    for name, flag in FLAGS.items()
    if flag.path[0] in ("model", "loss", "train") and flag.default is None
]
_ANY_DATA = Statistics(1000, 100_000, 50, 20, 0.0)
_RARE_REPEATS = 0.01


def check(config: Config) -> None:
    """Raises the mistakes that show without reading any data."""
    _model_settings(config, _ANY_DATA, {})


def resolve(config: Config, data: Statistics, protocol: Settings) -> Config:
    """Fills in the model's settings. The user's win, then a benchmark's `protocol`."""
    chosen = _model_settings(config, data, protocol)
    if config.eval.exclude_seen == "auto":
        usual = excludes_seen(data.repeat_share)
        chosen["eval.exclude_seen"] = protocol.get("eval.exclude_seen", usual)
    return settings.replace(config, chosen)


def excludes_seen(repeat_share: float) -> str:
    """What `--eval.exclude_seen=auto` comes to."""
    return "true" if repeat_share < _RARE_REPEATS else "false"


def _model_settings(config: Config, data: Statistics, protocol: Settings) -> Settings:
    given = {k: v for k, v in settings.flatten(config).items() if k in _MODEL_SPECIFIC}
    chosen = find_model(config.model.name).defaults(data, protocol | given)
    owner = f"--model={config.model.name}"
    if "loss" in chosen:
        loss = config.loss.name or _fitting_loss(chosen["loss"], given)
        chosen = LOSSES[loss] | chosen | {"loss": loss}
        owner += f" with --loss={loss}"
    for name in given:
        if name not in chosen:
            hint = suggest(name, chosen, "--") if chosen else ""
            raise UsageError(f"{owner} ignores --{name}; remove it. {hint}".strip())
    chosen |= {k: v for k, v in protocol.items() if k in chosen} | given

    if chosen.get("model.dim", 0) % chosen.get("model.heads", 1):
        raise UsageError(
            f"--model.dim={chosen['model.dim']} must be a multiple of "
            f"--model.heads={chosen['model.heads']}."
        )
    if chosen.get("loss.negatives") == 0 and not chosen["loss.in_batch"]:
        raise UsageError(
            f"{owner} has no negatives; raise --loss.negatives or --loss.in_batch."
        )
    return chosen


def _fitting_loss(usual: str, given: Settings) -> str:
    """The model's usual loss, or the first that takes the loss settings given."""
    wanted = {name for name in given if name.startswith("loss.")}
    return next((x for x in (usual, *LOSSES) if wanted <= LOSSES[x].keys()), usual)
