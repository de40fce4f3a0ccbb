import math

import numpy as np
import pytest
from scipy import stats

from seqrec_jax.experiments.uncertainty import Scores, against_best, half_width, p_value

ALONE = np.arange(40)


def drawn(rng, sizes, seeds, of_seeds, of_sequences, mean=0.0):
    """Each sequence's queries share all their noise."""
    shape = seeds, len(sizes)
    values = rng.normal(mean, of_seeds, (seeds, 1)) + rng.normal(0, 0.3, shape)
    return Scores(sizes * (values + rng.normal(0, of_sequences, len(sizes))), sizes)


def test_without_seed_noise_it_is_the_paired_t_test():
    a, b = np.random.default_rng(0).normal([[0], [0.5]], size=(2, 40))
    one, other = (Scores.of([x], ALONE, seeded=False) for x in (a, b))
    assert p_value(one, other) == pytest.approx(stats.ttest_rel(a, b).pvalue)
    high = stats.ttest_1samp(a, 0).confidence_interval().high
    assert one.mean + half_width(one) == pytest.approx(high)


def test_without_query_noise_it_is_welchs_test():
    a, b = [0.30, 0.32, 0.35], [0.36, 0.38, 0.37, 0.375]
    one, other = (Scores.of(np.outer(x, np.ones(40)), ALONE) for x in (a, b))
    welch = stats.ttest_ind(a, b, equal_var=False).pvalue
    assert p_value(one, other) == pytest.approx(welch)


def test_copies_of_a_query_add_no_certainty():
    values = np.random.default_rng(0).random((3, 40))
    copied = Scores.of(values.repeat(10, axis=1), ALONE.repeat(10))
    assert half_width(copied) == pytest.approx(half_width(Scores.of(values, ALONE)))


@pytest.mark.parametrize("seeds", [2, 3, 5])
@pytest.mark.parametrize(("of_seeds", "of_sequences"), [(0.2, 0), (0, 0), (0.1, 1)])
def test_equal_models_seldom_differ_and_intervals_cover(seeds, of_seeds, of_sequences):
    rng, different, missed = np.random.default_rng(0), [], []
    for _ in range(600):
        sizes = rng.geometric(0.3, 100)
        a, b = (drawn(rng, sizes, seeds, of_seeds, of_sequences) for _ in "ab")
        different.append(p_value(a, b) < 0.05)
        missed.append(abs(a.mean) > half_width(a))
    assert np.mean(different) <= 0.05
    # With seed noise alone the interval is exact, so chance puts it on either side.
    assert stats.binomtest(sum(missed), 600, 0.05, "greater").pvalue > 0.01


def test_a_real_difference_is_found():
    rng, sizes = np.random.default_rng(0), np.ones(1000)
    pairs = [[drawn(rng, sizes, 3, 0.01, 0.1, x) for x in (0, 0.1)] for _ in range(50)]
    assert np.mean([p_value(*pair) < 0.05 for pair in pairs]) > 0.9


def test_holm_counts_every_pair():
    values = np.random.default_rng(0).normal([[1], [0.3], [-0.3]], size=(3, 40))
    scores = [Scores.of([x], ALONE, seeded=False) for x in values]
    raw = [stats.ttest_rel(values[a], values[b]).pvalue for a, b in ((0, 1), (0, 2))]
    own, second, third = against_best(scores, 0)
    assert math.isnan(own)
    assert (second, third) == pytest.approx((raw[0], 3 * raw[1]), rel=1e-6, abs=0)


def test_the_best_of_many_equal_models_seldom_wins():
    rng, wins = np.random.default_rng(0), []
    for _ in range(150):
        scores = [drawn(rng, np.ones(50), 8, 0.2, 0) for _ in range(6)]
        best = int(np.argmax([each.mean for each in scores]))
        wins.append(np.nanmin(against_best(scores, best)) < 0.05)
    assert np.mean(wins) <= 0.05


def test_one_seed_or_one_sequence_gives_no_verdict():
    values = np.random.default_rng(0).random((2, 40))
    for scores in (Scores.of(values[:1], ALONE), Scores.of(values, 0 * ALONE)):
        assert math.isnan(half_width(scores)) and math.isnan(p_value(scores, scores))
    same = Scores.of(values, ALONE)
    assert p_value(same, same) == 1
