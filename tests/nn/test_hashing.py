import jax
import numpy as np
from scipy import stats

from nearhop.nn.hashing import hashed_key


def test_draws_are_uniform_and_related_keys_give_unrelated_ones():
    @jax.jit
    def draws():
        key = hashed_key(np.uint32(0))
        folded = [jax.random.fold_in(key, i) for i in range(3)]
        keys = [key, hashed_key(np.uint32(1)), *jax.random.split(key, 3), *folded]
        return [jax.random.uniform(key, (100_000,)) for key in keys]

    rows = np.array(draws())
    assert min(stats.kstest(row, "uniform").pvalue for row in rows) > 1e-3
    shifted = [np.roll(rows[0], lag) for lag in (1, 2, 64, 256)]
    correlations = np.corrcoef([*rows, *shifted]) - np.eye(len(rows) + len(shifted))
    assert abs(correlations).max() < 4.5 / np.sqrt(rows.shape[1])
