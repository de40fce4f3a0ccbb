"""Which split the `--split` flags and the data call for."""

import numpy as np

from seqrec_jax.config import settings
from seqrec_jax.config.schema import Config
from seqrec_jax.config.settings import Settings
from seqrec_jax.data import ratings, splits
from seqrec_jax.data.benchmark_formats import Published
from seqrec_jax.data.sessions import require_returning_users
from seqrec_jax.data.splits import Split
from seqrec_jax.errors import UsageError


def usual_refit(read: Published, method: str | None) -> str:
    if read.test is not None and read.validation is None:
        return "validation"
    return "all" if method == "time" else "none"


def choose_split(read: Published, config: Config) -> tuple[Split, Settings]:
    """The split, and the `--split` settings that it used."""
    given = {
        k: v for k, v in settings.flatten(config).items() if k.startswith("split.")
    }
    given.pop("split.after", None)  # It applies to any split.
    seed = given.get("split.seed", config.seed)

    def use(kind: str, usual: Settings) -> Settings:
        for name in given.keys() - usual.keys():
            raise UsageError(f"{kind} ignores --{name}; remove it.")
        return usual | given

    train, validation, test = read
    if test is not None and train.ratings is not None:
        given.pop("split.seed", None)
        chosen = use("A ready test set", {"split.validation_share": 0.05})
        share = chosen["split.validation_share"]
        return splits.at_random(*ratings.merged(train, test), share, seed), chosen
    if test is not None:
        sequences = len(train.sequences)
        if validation is not None:
            events = read.whole()
            bounds = sequences, sequences + len(validation.sequences)
            return splits.by_sequence(events, *bounds), use("This benchmark", {})
        chosen = use("A ready test set", {"split.validation_share": 0.05})
        held_out = min(
            int(np.ceil(sequences * chosen["split.validation_share"] - 1e-9)),
            sequences - 1,
        )
        events = read.whole()
        return splits.by_sequence(events, sequences - held_out, sequences), chosen

    untimed = "leave-one-out" if train.ratings is None else "random"
    method = config.split.method or (untimed if train.times is None else "time")
    if method == "random":
        usual: Settings = {"split.test_share": 0.1, "split.validation_share": 0.05}
        given.pop("split.seed", None)
        chosen = use("A random split", usual | {"split.method": method})
        shares = chosen["split.test_share"], chosen["split.validation_share"]
        return splits.at_random(train, *shares, seed), chosen
    if method == "leave-one-out":
        return splits.leave_one_out(train), use(
            "Leave-one-out", {"split.method": method}
        )
    if method == "last-session":
        require_returning_users(train, "--split.method=last-session")
        chosen = use("A last-session split", {"split.method": method})
        return splits.last_session(train), chosen
    if train.times is None:
        raise UsageError(
            "--split.method=time needs times; name their column with "
            f"--data.time_column, or pass --split.method={untimed}."
        )
    usual = {
        "split.method": method,
        "split.validation_share": 0.1,
        "split.test_share": 0.1,
    }
    chosen = use("A time split", usual)
    shares = chosen["split.validation_share"], chosen["split.test_share"]
    if sum(shares) >= 1:
        raise UsageError(
            "--split.validation_share and --split.test_share leave nothing to train "
            "on; lower one."
        )
    return splits.by_time(train, *shares), chosen
