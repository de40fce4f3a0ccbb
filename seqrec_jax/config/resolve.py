"""Completes a configuration, and refuses settings that would have no effect."""

from collections.abc import Callable

from seqrec_jax.config import settings
from seqrec_jax.config.defaults.common import Statistics, lean
from seqrec_jax.config.losses import fitting_loss, loss_defaults
from seqrec_jax.config.models import MODELS, ModelEntry, find_model, reads_ratings
from seqrec_jax.config.schema import FLAGS, Config
from seqrec_jax.config.settings import Settings
from seqrec_jax.errors import IgnoredFlagError, UsageError, suggest

_MODEL_SPECIFIC = [
    name
    for name, flag in FLAGS.items()
    if flag.path[0] in ("model", "loss", "train", "pretrain")
    and flag.default is None
    and name != "train.precision"  # It follows the device, and is not resolved.
]
# The settings that decide whether another one applies, for messages to name.
_DECIDED_BY = {
    **{name: ("loss", "loss.sampling") for name in FLAGS if name.startswith("loss.")},
    "loss.elu": ("loss", "loss.activation"),
    "model.input_dropout": ("model.embedding",),
    "model.embedding_dim": ("model.embedding",),
    "model.feature_weight": ("model.form",),
    **{name: ("model.bloom",) for name in FLAGS if name.startswith("model.bloom_")},
    "model.temperature": ("model.decoder",),
    "model.candidate_dropout": ("model.decoder",),
    "model.session_dropout": ("model.encoding",),
    "model.neighbours": ("model.shortlist",),
    "model.user_dropout": ("model.users",),
    "model.mixture": ("model.encoding",),
    "model.inner_dim": ("model.feed_forward",),
    "model.code_dim": ("model.layers",),
    **{name: ("pretrain.epochs",) for name in FLAGS if name.startswith("pretrain.")},
    "train.window": ("train.fragments",),
    "train.schedule": ("model.form",),
}
_READ_BY: dict[str, Callable[[ModelEntry], object]] = {
    "data.items": lambda entry: entry.catalogue,
    "warm_start": lambda entry: not (entry.encodes or entry.counts),
    "train.precision": lambda entry: not (entry.encodes or entry.counts),
    "data.rating_column": lambda entry: entry.encodes,
    "data.session_column": lambda entry: not entry.encodes,
    "data.session_gap": lambda entry: not entry.encodes,
}
_OF_TERMS = ("model.max_terms", "model.term_weight")
_SWITCHED_OFF = ("data.session", "data.items")  # By the value `none`.
_ANY_DATA = Statistics(1000, 100_000, 50, 20, 0.0, has_catalogue=True)
_RARE_REPEATS = 0.01
_USUAL_NEGATIVES = {"uniform": 99, "popular": 100}


def check(config: Config) -> None:
    """Raises the mistakes that show without reading any data."""
    refuse_unread(config)
    _model_settings(config, _ANY_DATA, {})
    eval_settings(config)


def resolve(config: Config, data: Statistics, protocol: Settings) -> Config:
    """Fills in the model's settings. The user's win, then a benchmark's `protocol`."""
    chosen = _model_settings(config, data, protocol) | eval_settings(config)
    if config.eval.exclude_seen == "auto":
        usual = excludes_seen(data.repeat_share)
        chosen["eval.exclude_seen"] = protocol.get("eval.exclude_seen", usual)
    return settings.replace(config, chosen)


def excludes_seen(repeat_share: float) -> str:
    """What `--eval.exclude_seen=auto` comes to."""
    return "true" if repeat_share < _RARE_REPEATS else "false"


def eval_settings(config: Config) -> Settings:
    """The number of negatives, where the protocol samples them."""
    own, model = config.eval, config.model
    if reads_ratings(model) and (own.candidates != "all" or own.probes):
        flag = "--eval.probes" if own.probes else "--eval.candidates"
        raise UsageError(f"--model={model.name} is scored by RMSE; remove {flag}.")
    if own.candidates != "all":
        return {"eval.negatives": own.negatives or _USUAL_NEGATIVES[own.candidates]}
    if own.negatives:
        raise UsageError(
            "--eval.candidates=all ignores --eval.negatives; remove it, or pass "
            "--eval.candidates=uniform or popular."
        )
    return {}


def refuse_unread(config: Config) -> None:
    """Refuses the inputs that only other models read."""
    given, entry = settings.flatten(config), find_model(config.model.name)
    for name, reads in _READ_BY.items():
        off = name.startswith(_SWITCHED_OFF) and given.get(name, "").lower() == "none"
        if name in given and not (reads(entry) or off):
            readers = [model for model, each in MODELS.items() if reads(each)]
            cure = f", or use {', '.join(readers)}" if len(readers) < 5 else ""
            raise IgnoredFlagError(
                f"--model={config.model.name} ignores --{name}; remove it{cure}.", name
            )
    if config.split.method == "random" and not entry.encodes:
        raise UsageError(
            f"--split.method=random would let --model={config.model.name} learn from "
            "the future; use time or leave-one-out."
        )


def _model_settings(config: Config, data: Statistics, protocol: Settings) -> Settings:
    given = {k: v for k, v in settings.flatten(config).items() if k in _MODEL_SPECIFIC}
    entry, owner = find_model(config.model.name), f"--model={config.model.name}"
    if entry.brief:
        protocol = dict(protocol)
        most = protocol.pop("model.max_length", data.longest_history)
        data = data._replace(longest_history=min(data.longest_history, most))
    if entry.blends:  # It has its own monitor.
        protocol = {}
    chosen = entry.defaults(data, protocol | given)
    if "loss" in chosen:
        # The model's other defaults follow the loss, so that is settled first.
        loss = config.loss.name or fitting_loss(chosen["loss"], given)
        suited = entry.defaults(data, protocol | given | {"loss": loss})
        chosen = loss_defaults(loss, suited | given) | suited | {"loss": loss}
        chosen |= lean(data, given, chosen)
    for name in given:
        if entry.blends and name in _OF_TERMS and not data.has_catalogue:
            raise UsageError(f"--{name} needs a catalogue; pass --data.items=FILE.")
        if name not in chosen:
            raise _ignored(owner, name, chosen | given, chosen)
    chosen |= {k: v for k, v in protocol.items() if k in chosen} | given
    _refuse_contradictions(chosen, entry.has_encoder)
    return chosen


def _ignored(owner: str, name: str, values: Settings, taken: Settings) -> UsageError:
    for each in _DECIDED_BY.get(name, ()):
        if each in taken:
            owner += f" {settings.as_flags({each: values[each]})[0]}"
    hint = suggest(name, taken, "--") if taken and name not in _DECIDED_BY else ""
    message = f"{owner} ignores --{name}; remove it. {hint}"
    return IgnoredFlagError(message.strip(), name)


def _refuse_contradictions(chosen: Settings, has_encoder: bool) -> None:
    get = chosen.get
    width = "model.encoder_dim" if "model.encoder_dim" in chosen else "model.dim"
    if get(width, 0) % get("model.heads", 1):
        raise UsageError(
            f"--{width}={chosen[width]} must be a multiple of "
            f"--model.heads={chosen['model.heads']}."
        )
    if get("loss.negatives") == 0 and not get("loss.in_batch"):
        cure = " or --loss.in_batch" if "loss.in_batch" in chosen else ""
        raise UsageError(
            f"--loss={chosen['loss']} has no negatives; raise --loss.negatives{cure}."
        )
    if get("model.bloom_hashes", 0) >= get("model.bloom_rows", 1):
        raise UsageError(
            f"--model.bloom_rows={chosen['model.bloom_rows']} gives all items one "
            f"code; raise it above --model.bloom_hashes={chosen['model.bloom_hashes']}."
        )
    length = get("model.max_length", 2)
    if length < 2 and (get("train.stride") or get("pretrain.epochs")):
        raise UsageError(
            "--model.max_length must be at least 2, to hold an item and a mask."
        )
    if length < get("train.stride", 0):
        raise UsageError(
            f"--train.stride would skip items; lower it to --model.max_length={length}."
        )
    if not has_encoder and get("model.encoding", "consistent") != "consistent":
        raise UsageError(
            f"--model.encoding={chosen['model.encoding']} needs an encoder's state; "
            "use --model=core-trm."
        )
    form, embedding = get("model.form"), get("model.embedding")
    if (form, embedding) == ("shared-output", "constrained"):
        raise UsageError(
            "--model.form=shared-output has an output table of its own; remove "
            "--model.embedding=constrained."
        )
    bloom = get("model.bloom")
    if form == "features-only" and (
        bloom == "input" or (bloom != "none" and embedding == "constrained")
    ):
        raise UsageError(
            f"--model.form=features-only has no item table for --model.bloom={bloom} "
            "to compress; pass --model.bloom=output --model.embedding=separate."
        )
