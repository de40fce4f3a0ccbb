import jax
import numpy as np
from scipy import stats

from seqrec_jax.parallel.random import hashed_key


def test_numbers_are_uniform_and_unrelated_across_keys_and_neighbours():
    keys = [hashed_key(seed, step) for seed in range(4) for step in range(4)]
    keys += list(jax.random.split(hashed_key(0), 4))
    numbers = np.array([jax.random.uniform(key, (40_000,)) for key in keys])
    assert stats.kstest(numbers.ravel(), "uniform").pvalue > 1e-3
    shifted = [np.roll(numbers[0], lag) for lag in (1, 2, 64, 256)]
    correlations = np.corrcoef(np.vstack([numbers, *shifted]))
    assert np.abs(np.triu(correlations, 1)).max() < 0.025


def test_rows_added_at_the_end_change_no_earlier_number():
    small, large = (jax.random.bits(hashed_key(1), (rows, 5, 3)) for rows in (2, 4))
    np.testing.assert_array_equal(small, large[:2])
