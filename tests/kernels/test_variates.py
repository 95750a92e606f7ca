import numpy as np
import pytest
from numba import njit
from scipy import stats

from fastml.kernels import variates
from fastml.kernels.streams import draw


@njit
def normals(count):
    return np.array([variates.normal(draw(1, i)) for i in range(count)])


@njit
def gammas(shape, count):
    return np.array([variates.gamma(draw(2, i), shape) for i in range(count)])


def test_the_ziggurat_closes():
    areas = variates._WIDTHS[1:-1] * np.diff(variates._HEIGHTS[1:])
    np.testing.assert_allclose(areas, areas[0], rtol=1e-9)


def test_normal_in_body_and_tail():
    x = normals(8_000_000)
    observed, edges = np.histogram(x, 180, (-4.5, 4.5))
    expected = np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(observed, expected / expected.sum() * observed.sum()).pvalue > 0.001
    tail = abs(x[abs(x) > variates._TAIL])
    assert stats.kstest(tail, stats.truncnorm(variates._TAIL, np.inf).cdf).pvalue > 0.001


@pytest.mark.parametrize("shape", [0.05, 0.5, 1.0, 1.7, 12.0, 1e9])
def test_gamma(shape):
    assert stats.kstest(gammas(shape, 400_000), stats.gamma(shape).cdf).pvalue > 0.001


def test_gamma_of_nan_ends():
    assert np.isnan(gammas(np.nan, 3)).all()
