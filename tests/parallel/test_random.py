import jax
import numpy as np
from scipy import stats

from seqrec_jax.parallel.random import for_share, hashed_key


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


def test_a_share_draws_its_own_rows_of_the_whole():
    def drawn(key, rows):
        return jax.random.bits(
            jax.random.split(jax.random.fold_in(key, 7))[1], (rows, 3)
        )

    shares = [drawn(for_share(hashed_key(1), share), 2) for share in range(3)]
    np.testing.assert_array_equal(np.vstack(shares), drawn(hashed_key(1), 6))
