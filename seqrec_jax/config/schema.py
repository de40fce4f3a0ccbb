"""Every setting of a run. The flags and their reference page come from here.

`None` means "not set". `resolve` then picks a value from the model and the training
data, and leaves `None` where the setting does not apply.
"""

import dataclasses
import functools
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from seqrec_jax.errors import UsageError

CUTOFFS = (5, 10, 20)


class Rule(NamedTuple):
    wording: str
    holds: Callable[[Any], bool]


COUNT = Rule("at least 1", lambda value: 1 <= value < 2**31)
SIZE = Rule("at least 0", lambda value: 0 <= value < 2**31)
POSITIVE = Rule("above 0", lambda value: 0 < value < float("inf"))
SHARE = Rule("at least 0 and below 1", lambda value: 0 <= value < 1)
SEED = Rule("between 0 and 4294967295", lambda value: 0 <= value < 2**32)
ONE_LINE = Rule("one line of text", lambda value: len(value.splitlines()) == 1)


def setting(
    help: str, rule: Rule | None = None, default: Any = None, *, main: bool = False
) -> Any:
    """A documented field. The `main` one takes its section's name, as `--model`."""
    return field(default=default, metadata={"help": help, "rule": rule, "main": main})


@dataclass(frozen=True)
class DataConfig:
    source: str = setting(
        "A CSV, TSV or Parquet event log, a benchmark's name, or `shop` (synthetic).",
        ONE_LINE,
        "shop",
        main=True,
    )
    test: str | None = setting(
        "A ready test file: every event after the first of a sequence is a query.",
        ONE_LINE,
    )
    user_column: str | None = setting("The column of user ids.")
    session_column: str | None = setting(
        "The column of session ids; `none` makes each user one sequence."
    )
    item_column: str | None = setting("The column of item ids.")
    time_column: str | None = setting("The column of times; `none` keeps file order.")
    time_format: str | None = setting("How times are spelt, such as `%d/%m/%Y %H:%M`.")
    min_item_count: int = setting("Drop items with fewer events.", COUNT, 1)
    min_length: int = setting("Then drop sequences with fewer events.", COUNT, 1)


@dataclass(frozen=True)
class SplitConfig:
    method: Literal["time", "leave-one-out"] | None = setting(
        "How events are held out: by time where the data has times."
    )
    test_share: float | None = setting(
        "The share of events that a time split tests on (0.1).", SHARE
    )
    validation_share: float | None = setting(
        "The share of events that a time split validates on (0.1), or of training "
        "sequences beside a ready test set (0.05).",
        SHARE,
    )


@dataclass(frozen=True)
class ModelConfig:
    name: str = setting("The model's name.", default="sasrec", main=True)
    dim: int | None = setting("The width of item vectors and states.", COUNT)
    layers: int | None = setting("Attention blocks or recurrent layers.", COUNT)
    heads: int | None = setting("Attention heads.", COUNT)
    inner_dim: int | None = setting("The width of a feed-forward layer.", COUNT)
    max_length: int | None = setting("The most recent items that are encoded.", COUNT)
    dropout: float | None = setting("Dropout on hidden states.", SHARE)
    input_dropout: float | None = setting("Dropout on the input vectors.", SHARE)
    attention_dropout: float | None = setting("Dropout on attention weights.", SHARE)
    neighbours: int | None = setting("Neighbours kept for each item.", COUNT)
    shrinkage: float | None = setting(
        "Added to item counts, so that rare items are not similar by chance.", SIZE
    )


@dataclass(frozen=True)
class LossConfig:
    name: Literal["softmax", "sampled-softmax", "bpr-max"] | None = setting(
        "The training loss.", main=True
    )
    negatives: int | None = setting("Negatives drawn and shared in each step.", SIZE)
    in_batch: int | None = setting(
        "How many of the batch's own targets also serve as negatives.", SIZE
    )
    alpha: float | None = setting(
        "Negatives are drawn by training count to this power; 0 is uniform.",
        Rule("between 0 and 2", lambda value: 0 <= value <= 2),
    )
    log_q: float | None = setting(
        "The strength of the sampled softmax's logQ correction.", SIZE
    )
    penalty: float | None = setting("BPR-max's pull of negative scores to zero.", SIZE)
    elu: float | None = setting("BPR-max's ELU on the scores; 0 for none.", SIZE)


@dataclass(frozen=True)
class TrainConfig:
    epochs: int | None = setting("The most epochs.", COUNT)
    patience: int | None = setting(
        "Stop after this many epochs without a better validation score; 0 never does.",
        SIZE,
    )
    monitor: Literal["ndcg@10", "recall@10", "recall@20", "mrr@20"] | None = setting(
        "The validation metric that picks the best epoch."
    )
    batch_size: int | None = setting("Rows in a step, over all devices.", COUNT)
    window: int | None = setting(
        "Time steps in a session-parallel batch; gradients span as many.", COUNT
    )
    shuffle: bool | None = setting(
        "Shuffle the sequences each epoch, instead of taking the oldest first."
    )
    optimizer: Literal["adam", "adagrad"] | None = setting("The optimiser.")
    learning_rate: float | None = setting("The step size.", POSITIVE)
    table_boost: float | None = setting(
        "Item tables take steps this many times as long as other weights.", POSITIVE
    )
    momentum: float | None = setting("Adagrad's momentum, or Adam's beta1.", SHARE)
    weight_decay: float | None = setting(
        "Decoupled weight decay, on matrices and on the table rows in use.", SIZE
    )
    averaging: float | None = setting(
        "Keep a moving average of the weights over this many epochs; 0 for none.", SIZE
    )
    refit: Literal["auto", "none", "validation", "all"] = setting(
        "Which held-out events are learned after early stopping.", default="auto"
    )
    refit_epochs: int | None = setting(
        "The most passes over held-out events. The best epoch's number also caps it.",
        COUNT,
    )


@dataclass(frozen=True)
class EvalConfig:
    exclude_seen: Literal["auto", "true", "false"] = setting(
        "Leave a sequence's own items out of its list; `auto` does where under 1% of "
        "the training targets repeat one.",
        default="auto",
    )


@dataclass(frozen=True)
class MeshConfig:
    data: int = setting("Devices along the batch; 0 takes every local one.", SIZE, 0)
    model: int = setting(
        "Devices along the item table.",
        Rule("1, as tables are not split over devices", lambda value: value == 1),
        1,
    )


@dataclass(frozen=True)
class Config:
    """All that determines a run."""

    seed: int = setting("The one source of all randomness.", SEED, 0)
    data: DataConfig = DataConfig()
    split: SplitConfig = SplitConfig()
    model: ModelConfig = ModelConfig()
    loss: LossConfig = LossConfig()
    train: TrainConfig = TrainConfig()
    eval: EvalConfig = EvalConfig()
    mesh: MeshConfig = MeshConfig()

    def __post_init__(self) -> None:
        for flag in FLAGS.values():
            flag.check(flag.value(self))


class Flag(NamedTuple):
    """One field of `Config`, under its dotted name."""

    name: str
    path: tuple[str, ...]
    kind: type
    choices: tuple[str, ...]
    default: Any
    help: str
    rule: Rule | None

    def value(self, config: Config) -> Any:
        return functools.reduce(getattr, self.path, config)

    def check(self, value: Any) -> None:
        if value is None:
            return
        if self.choices and value not in self.choices:
            wanted = f"one of {', '.join(self.choices)}"
        elif self.rule and not self.rule.holds(value):
            wanted = self.rule.wording
        else:
            return
        raise UsageError(f"--{self.name} is {value!r}; it must be {wanted}.")


def _flags(section: type, above: tuple[str, ...] = ()) -> Iterator[Flag]:
    for each in dataclasses.fields(section):
        path, hint = (*above, each.name), each.type
        if isinstance(hint, type) and dataclasses.is_dataclass(hint):
            yield from _flags(hint, path)
            continue
        if type(None) in typing.get_args(hint):
            hint = typing.get_args(hint)[0]
        choices = typing.get_args(hint)
        yield Flag(
            name=".".join(above if each.metadata["main"] else path),
            path=path,
            kind=str if choices else typing.cast(type, hint),
            choices=choices,
            default=each.default,
            help=each.metadata["help"],
            rule=each.metadata["rule"],
        )


FLAGS = {flag.name: flag for flag in _flags(Config)}
