"""Small event logs, and settings that make every model quick on them."""

import csv

import numpy as np
import pytest

import seqrec_jax as seqrec
from seqrec_jax.config.defaults.common import Statistics
from seqrec_jax.config.models import MODELS

ITEMS = 60
RATED_HEADER = ("user_id", "item_id", "rating")
_SMALL = {
    "model.dim": 16,
    "model.inner_dim": 32,
    "model.max_length": 8,
    "train.epochs": 6,
    "pretrain.epochs": 2,
}


def walks(sessions=600, seed=0, follow=0.9, length=(3, 9)):
    """Sessions in which item i is followed by item i + 7, or else by any item."""
    rng = np.random.default_rng(seed)
    found = []
    for _ in range(sessions):
        walk = [int(rng.integers(ITEMS))]
        for _ in range(rng.integers(*length) - 1):
            step = 7 if rng.random() < follow else int(rng.integers(ITEMS))
            walk.append((walk[-1] + step) % ITEMS)
        found.append([f"i{item}" for item in walk])
    return found


def tastes(users=200, items=40):
    """Shuffled ratings from -2 to 2: even users like even items, and odd ones odd."""
    rng = np.random.default_rng(0)
    pairs = rng.permutation(np.argwhere(rng.random((users, items)) < 0.6))
    signs = 1 - 2 * (pairs.sum(1) % 2)
    ratings = signs * rng.choice([0, 1, 2], len(pairs), p=[0.05, 0.15, 0.8])
    rows = np.column_stack([pairs, ratings]).tolist()
    return [(f"u{user}", f"i{item}", rating) for user, item, rating in rows]


def write_rows(path, rows, header=("session_id", "item_id", "timestamp")):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def write_log(path, sessions, times=False, users=None):
    """`users` has each session's user."""
    columns = {
        "session_id": [f"s{n}" for n, each in enumerate(sessions) for _ in each],
        "item_id": [item for session in sessions for item in session],
    }
    if times:
        columns["timestamp"] = 1_700_000_000 + np.arange(len(columns["item_id"]))
    if users is not None:
        columns["user_id"] = np.repeat(users, [len(each) for each in sessions])
    return write_rows(path, zip(*columns.values(), strict=True), tuple(columns))


def write_catalogue(path):
    rows = [(f"i{item}", f"c{item % 10}", item / 7) for item in range(ITEMS)]
    return write_rows(path, rows, ("item_id", "category", "price"))


def quick_settings(model):
    taken = MODELS[model].defaults(Statistics(ITEMS, 1000, 8, 8, 0.0), {})
    small = {k: v for k, v in _SMALL.items() if k in taken}
    if "model.heads" in taken:  # One block compiles in half the time.
        small["model.layers"] = 1
    if model == "lessr":  # One layer of each kind.
        small["model.layers"] = 2
    if "train.mask_share" in taken:  # An epoch has a quarter of the targets.
        small["train.epochs"] *= 4
    return {"model": model} | small


def train(data, model, **options):
    return seqrec.train(data, quiet=True, **quick_settings(model) | options)


def slow(*values):
    """A further case of a test, for `pytest -m slow`."""
    return pytest.param(*values, marks=pytest.mark.slow)


def ids(recommendations):
    return [item for item, _ in recommendations]
