import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastml.kernels.summaries import moments
from fastml.kernels.summaries.moments import column_moments
from fastml.reference.summaries import moments as reference

LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch, eager_threads):
    monkeypatch.setattr(moments, "VALUES_PER_PIECE", 500)
    monkeypatch.setattr(moments, "VALUES_PER_SUM", 2)


@LAYOUTS
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(st.integers(1, 300), st.integers(1, 40), st.booleans(), st.booleans(), st.booleans())
def test_matches_twin_at_any_thread_count(layout, dtype, rows, columns, weighted, classed, gaps):
    rng = np.random.default_rng(rows)
    X = (rng.normal(3, 2, (rows, columns)) * (rng.random((rows, columns)) < 0.6)).astype(dtype)
    X[rng.random(X.shape) < 0.1 * gaps] = np.nan
    weights = rng.integers(4, size=rows) / 4 if weighted else None
    given = (layout(X), weights, *((rng.integers(3, size=rows), 4) if classed else ()))
    found = column_moments(*given, n_jobs=1)
    assert_allclose(found, reference.column_moments(*given), rtol=1e-12, atol=1e-14)
    assert_array_equal(found, column_moments(*given, n_jobs=3))


@LAYOUTS
def test_constant_and_distant_columns(layout):
    rng = np.random.default_rng(0)
    noise, weights = rng.integers(-9, 9, 2000), rng.random(2000)
    X = np.column_stack([np.full(2000, 0.1), np.full(2000, 1e200), 1e9 + noise])
    found = column_moments(layout(X), weights)
    assert_array_equal(found.means[:2], [0.1, 1e200])
    assert_allclose(found.variances, [0, 0, np.cov(noise, aweights=weights, ddof=0)], rtol=1e-8)


@LAYOUTS
def test_a_column_of_nan_counts_nothing(layout):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.full(900, np.nan), np.ones(900)])
    assert not np.array(column_moments(layout(X), rng.random(900)))[:, 0].any()


@LAYOUTS
def test_a_constant_with_gaps_has_no_variance(layout):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((900, 9)) < 0.3, np.nan, 7.0)
    assert not column_moments(layout(X), rng.random(900)).variances.any()


@LAYOUTS
@pytest.mark.parametrize("gap", [1.0, np.nan])
@pytest.mark.parametrize("cut", [1, 2, 3])
def test_only_a_constant_has_a_variance_of_zero(layout, gap, cut):
    faint = np.array([[0, 0, 1, -1], [0, 1, -1, 0], [1, 1, 2, 2], [3, 3, 3, 3], [0, 0, 0, 0]]).T
    X = np.c_[faint * 1e-200, [1, gap, 1, 1]]
    whole, head, tail = (column_moments(layout(A), round_up=True) for A in (X, X[:cut], X[cut:]))
    for found in (whole, head.merge(tail)):
        assert (found.variances > 0).tolist() == [True] * 3 + [False] * 3


def test_merge_equals_the_whole():
    X = np.random.default_rng(0).normal(5, size=(50, 3))
    merged = column_moments(X[:7]).merge(column_moments(X[7:]))
    assert_allclose(merged, [[50] * 3, X.mean(0), X.var(0)])


def test_repeated_sparse_entries_are_summed():
    X = sp.csr_array(([1.0, 2, 3, 4], [1, 0, 1, 0], [0, 3, 4]), shape=(2, 2))
    assert_allclose(column_moments(X), [[2, 2], [3, 2], [1, 4]])
    assert X.nnz == 4


@LAYOUTS
@pytest.mark.parametrize("row", [0, 2])
def test_infinity_shows_in_the_variance(layout, row):
    X = np.ones((3, 2))
    X[row, 1] = np.inf
    assert np.isfinite(column_moments(layout(X)).variances).tolist() == [True, False]
