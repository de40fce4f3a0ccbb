import tracemalloc

import numpy as np
import scipy

from seqrec_jax.models.autoencoder import autorec
from seqrec_jax.ranking.predictor import _hidden


def test_encoding_a_few_users_copies_no_table():
    model = autorec(200_000, 16, centre=3.0)
    table = np.random.default_rng(0).normal(size=(200_000, 16)).astype(np.float32)
    weights = {
        "params": {"bias_0": np.zeros(16, np.float32)},
        "tables": {"inputs": table, "outputs": table, "bias": table[:, 0]},
    }
    rows = scipy.sparse.csr_array(([5.0, 2.0], [7, 9], [0, 2]), (1, 200_000))
    _hidden(model, weights, rows)  # Compiling takes memory too.
    tracemalloc.start()
    found = _hidden(model, weights, rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    wanted = scipy.special.expit(2 * table[7] - table[9])
    np.testing.assert_allclose(found[0], [*wanted, 1], atol=1e-6)
    assert peak < table.nbytes / 10
