"""Splits, windows, lists and metrics of random inputs, against plain loops."""

import collections
import math
import random

import jax
import numpy as np
import pytest

from seqrec_jax.data import packing, splits
from seqrec_jax.data.events import Events
from seqrec_jax.data.sequences import Sequences
from seqrec_jax.ranking.metrics import metrics_of, ranks_in
from seqrec_jax.ranking.top_k import pack_mask, top_k

seeded = pytest.mark.parametrize("rng", range(5), indirect=True)


@pytest.fixture
def rng(request):
    return random.Random(request.param)


def held_out(earlier, later):
    """Of a sequence's events or a user's sessions, by how many surround it."""
    return 2 - later if earlier and later < 2 else 0


@seeded
def test_each_split_gives_each_event_its_part(rng):
    size, shares = rng.randrange(1, 200), (rng.random() / 2, rng.random() / 2)
    rows = [(rng.randrange(40), item, rng.randrange(30)) for item in range(size)]
    sessions = sorted({session for session, _, _ in rows})
    owners, items, times = np.array(rows).T
    events = Events.from_rows(
        owners=np.searchsorted(sessions, owners),
        items=items,
        times=times,
        sequence_ids=list(map(str, sessions)),
        item_ids=list(map(str, range(size))),
        user_ids=[f"u{session % 7}" for session in sessions],
    )
    rows.sort(key=lambda row: row[2])
    begun = list(dict.fromkeys(session for session, _, _ in rows))
    tested, validated = round(size * shares[1]), round(size * shares[0])
    expected, scored = collections.defaultdict(dict), {}
    for at, (session, item, _) in enumerate(rows):
        own = [row[1] for row in rows if row[0] == session]
        same_user = [each for each in begun if each % 7 == session % 7]
        place, turn, left = own.index(item), same_user.index(session), size - at
        expected["time"][item] = (left <= tested) + (left <= tested + validated)
        expected["event"][item] = held_out(place, len(own) - 1 - place)
        expected["session"][item] = held_out(turn, len(same_user) - 1 - turn)
        scored[item] = place > 0
    found = {
        "time": splits.by_time(events, *shares),
        "event": splits.leave_one_out(events),
        "session": splits.last_session(events),
    }
    names = [int(events.item_ids[item]) for item in events.sequences.items]
    for kind, split in found.items():
        assert dict(zip(names, split.parts.tolist(), strict=True)) == expected[kind]
        assert dict(zip(names, split.scored.tolist(), strict=True)) == scored


@seeded
@pytest.mark.parametrize("cut", [packing.training_windows, packing.fragments])
def test_each_target_is_packed_once_behind_its_own_history(rng, cut):
    lists = [rng.choices(range(9), k=rng.randrange(25)) for _ in range(30)]
    length, expected = rng.randrange(1, 12), collections.Counter()
    for items in lists:
        for at in range(1, len(items)):
            # Windows are cut from a sequence's end; a fragment ends at its target.
            spare = 0 if cut is packing.fragments else (len(items) - 1 - at) % length
            expected[*items[max(at + spare - length, 0) : at + 1]] += 1
    sequences, shuffler = Sequences.from_lists(lists), np.random.default_rng(0)
    windows, rows = cut(sequences, length), rng.randrange(1, 6)
    batch, _ = packing.packed_batches(sequences.items, windows, rows, length, shuffler)
    found = collections.Counter()
    for step, row, column in np.argwhere(batch.weights):
        first = column - batch.positions[step, row, column]
        history = batch.items[step, row, first : column + 1]
        found[*history.tolist(), int(batch.targets[step, row, column])] += 1
    assert found == expected


@seeded
def test_lists_and_their_metrics(rng):
    items, queries, k = rng.randrange(20, 700), 30, 20
    values = [-1e30, -1.5, -0.0, 0.0, 1e-30, 1e30, *(rng.random() for _ in range(9))]
    scores = np.float32([rng.choices(values, k=items) for _ in range(queries)])
    seen = [rng.sample(range(items), rng.randrange(items - k + 1)) for _ in scores]
    lists = [
        sorted(set(range(items)) - set(own), key=lambda item: (-row[item], item))
        for row, own in zip(scores.tolist(), seen, strict=True)
    ]
    targets = [rng.choice(each[:30]) for each in lists]
    mask = np.array([pack_mask(np.isin(np.arange(items), own)) for own in seen])
    _, found = jax.jit(top_k, static_argnums=2)(scores, mask, k)
    assert found.tolist() == [each[:k] for each in lists]

    expected = collections.Counter(queries=queries)
    for each, target in zip(lists, targets, strict=True):
        rank = each.index(target) + 1
        for cutoff in 5, 10, 20:
            share = (rank <= cutoff) / queries
            expected[f"recall@{cutoff}"] += share
            expected[f"mrr@{cutoff}"] += share / rank
            expected[f"ndcg@{cutoff}"] += share / math.log2(rank + 1)
    ranks = ranks_in(np.asarray(found), np.array(targets))
    assert metrics_of(ranks) == pytest.approx(dict(expected))
