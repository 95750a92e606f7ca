import numpy as np
import pytest


@pytest.fixture(scope="session")
def planted():
    """Pairs and ratings of rank 3 with biases and no noise: to train on, and to test on."""
    rng = np.random.default_rng(0)
    full = rng.normal(size=(150, 3)) @ rng.normal(size=(3, 90)) + rng.normal(3, size=(150, 1))
    cells = rng.permutation(np.argwhere(rng.random(full.shape) < 0.5))
    pairs, ratings = cells * [7, 10**15] + 3, full[tuple(cells.T)]
    return pairs[1000:], ratings[1000:], pairs[:1000], ratings[:1000]
