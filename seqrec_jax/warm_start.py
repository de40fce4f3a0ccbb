"""`--warm_start`: fine-tuning from another run's pre-trained weights."""

from seqrec_jax.config import settings
from seqrec_jax.config.schema import Config
from seqrec_jax.errors import UsageError
from seqrec_jax.run_folder import Run, RunFolder

# They made the weights, so they cannot change afterwards.
_INHERITED = (
    "pretrain.",
    "model.dim",
    "model.layers",
    "model.heads",
    "model.inner_dim",
    "model.max_length",
)


def open_source(asked: Config) -> tuple[Run, Config]:
    """The run to start from, and `asked` with the settings that it fixes."""
    assert asked.warm_start
    source = RunFolder(asked.warm_start).read()
    if source.states.pretrained is None:
        raise UsageError(
            f"{asked.warm_start} has no pre-trained weights; pass an s3rec run that "
            "has, or remove --warm_start."
        )
    saved, given = settings.flatten(source.config), settings.flatten(asked)
    fixed = {name: saved[name] for name in saved if name.startswith(_INHERITED)}
    for name, value in fixed.items():
        if given.get(name, value) != value:
            raise UsageError(
                f"{asked.warm_start} was pre-trained with --{name}={value}; remove "
                f"--{name}={given[name]}, or --warm_start."
            )
    return source, settings.replace(asked, fixed)


def refuse_other_events(source: Run, config: Config, data_hash: str) -> None:
    """On another split, the source may have learned this run's test events."""
    if (source.data_hash, source.config.cuts) != (data_hash, config.cuts):
        raise UsageError(
            f"{config.warm_start} was pre-trained on other data or another split; pass "
            "the same --data and --split flags, or remove --warm_start."
        )
