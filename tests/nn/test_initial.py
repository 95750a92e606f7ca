"""Large matrices are drawn in blocks."""

import numpy as np
import pytest
from scipy import stats

from fastml import nn


@pytest.mark.parametrize("shape", [(700, 409), (9, 30_011), (40_000, 7)])
def test_blocks_make_one_sample_whatever_the_threads(shape, eager_threads):
    networks = [
        nn.Network([nn.Dense(shape[1], "relu")], shape[0], random_state=0, n_jobs=n) for n in (1, 3)
    ]
    first, second = (network.get_weights()["0.weight"] for network in networks)
    np.testing.assert_array_equal(first, second)
    assert stats.kstest(first.ravel() / np.sqrt(2 / shape[0]), "norm").pvalue > 1e-3
    assert len(np.unique(first)) > 0.98 * first.size
    assert np.count_nonzero(networks[0]._weights.flat) == np.count_nonzero(first)  # the padding
