"""The figures of `docs/experiments.md`.

python benchmarks/experiments.py false-alarms
python benchmarks/experiments.py compiles
python benchmarks/experiments.py study --workdir=DIR --data=lastfm --models=a,b
python benchmarks/experiments.py tuning --workdir=DIR
"""

import argparse
import json
from pathlib import Path

import numpy as np
from harness import machine, print_row, run_command
from scipy import special, stats

from seqrec_jax.experiments.uncertainty import LEVEL, Scores, p_value

STUDIES, SEQUENCES = 4000, 1000
# The spread of a seed's effect on all queries, and on one sequence's, in log odds.
NOISES = {"seeds": (0.2, 0.3), "both": (0.05, 1.0), "sequences": (0.0, 1.0)}


def false_alarms(_: argparse.Namespace, flags: list[str]) -> None:
    """Hits of two copies of one model, on sequences that differ in difficulty."""
    rng = np.random.default_rng(0)
    print_row("noise", "seeds", "compare", "t-test over queries", header=True)
    for name, (of_seeds, of_sequences) in NOISES.items():
        for seeds in (2, 3, 5, 10):
            alarms = []
            for _study in range(STUDIES):
                owners = np.arange(SEQUENCES).repeat(rng.geometric(0.25, SEQUENCES))
                odds = rng.normal(-1, 1, SEQUENCES) + rng.normal(
                    0, of_seeds, (2, seeds, 1)
                )
                odds += rng.normal(0, of_sequences, odds.shape)
                chances = special.expit(odds)[..., owners]
                hits = rng.random(chances.shape) < chances
                ours = p_value(*(Scores.of(each, owners) for each in hits))
                alarms.append([ours, stats.ttest_rel(*hits.mean(1)).pvalue])
            rates = np.mean(np.array(alarms) < LEVEL, axis=0)
            print_row(name, seeds, *(f"{rate:.1%}" for rate in rates))


def compiles(options: argparse.Namespace, flags: list[str]) -> None:
    """Counts the programs of a first run, a second seed, and a trial of its shape."""
    import jax
    import optuna

    import seqrec_jax
    from seqrec_jax.config import settings
    from seqrec_jax.config.models import MODELS
    from seqrec_jax.experiments.search_space import KNOBS, free

    events: list[str] = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, _, **details: events.append(event)
    )
    search = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    print_row("model", "first run", "second seed", "other knobs", header=True)
    for model in options.only.split(",") if options.only else MODELS:
        entry = MODELS[model]
        given = {"model": model} | ({} if entry.counts else {"train.epochs": 1})
        given |= {"pretrain.epochs": 1} if entry.pretrains else {}
        given |= {"split.seed": 0, "split.method": "random"} if entry.encodes else {}
        counts, changes, trial = [], {}, search.ask()
        for seed in (0, 1, 2):
            events.clear()
            config = seqrec_jax.train(quiet=True, seed=seed, **given | changes).config
            counts.append(sum(x.endswith("backend_compile_duration") for x in events))
            usual = settings.flatten(config)
            changes = {
                name: KNOBS[name].draw(trial, name, usual[name])
                for name in free(KNOBS, usual, given)
                if seed and usual[name] and type(usual[name]) is float
            }
        print_row(model, *counts)


def study(options: argparse.Namespace, flags: list[str]) -> None:
    """The whole command, with its start-up, tables and report, beside its runs."""
    done = run_command("compare", f"--workdir={options.workdir}", *flags)
    files = options.workdir.glob("runs/*/*/metrics.json")
    times = [json.loads(file.read_text())["timing"]["total_s"] for file in files]
    print_row("runs", "their total_s", "the command", "more by", header=True)
    more = f"{done.seconds / sum(times) - 1:.1%}"
    print_row(len(times), f"{sum(times):.0f} s", f"{done.seconds:.0f} s", more)


def tuning(options: argparse.Namespace, flags: list[str]) -> None:
    """Searches, and then compares the winner with the defaults over other seeds."""
    given, folder = ["--data=rsc15-100k", "--model=gru4rec"], options.workdir
    search = run_command("tune", *given, "--budget=20m", f"--workdir={folder}/search")
    usual = run_command("train", *given, f"--workdir={folder}/defaults")
    names = "mrr@20", "recall@20"
    print_row(
        "", *(f"{x} {y}" for x in ("validation", "test") for y in names), header=True
    )
    for name, found in (
        ("defaults", usual.metrics),
        ("best", search.metrics["metrics"]),
    ):
        print_row(
            name, *(f"{found[x][y]:.4f}" for x in ("validation", "test") for y in names)
        )
    run_command(
        "compare",
        *(given[0], f"--models=gru4rec,{folder}/search/best.cfg", "--seed=1"),
        *(f"--metrics={','.join(names)}", f"--workdir={folder}/seeds"),
    )
    print((folder / "seeds/results.md").read_text())


def main() -> None:
    works = {
        x.__name__.replace("_", "-"): x for x in (false_alarms, compiles, study, tuning)
    }
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("work", choices=works)
    parser.add_argument("--workdir", type=Path, default=Path("experiment"))
    parser.add_argument("--only", help="the models whose programs are counted")
    options, flags = parser.parse_known_args()
    works[options.work](options, flags)
    print(machine())


if __name__ == "__main__":
    main()
