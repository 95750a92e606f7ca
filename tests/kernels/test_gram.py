from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

from fastml.kernels.summaries.gram import centred, gram, rough_centre, row_products
from fastml.kernels.summaries.residuals import residual_sums, sparse_residual_sums
from fastml.reference.linear import least_squares
from fastml.reference.summaries import gram as twin

SHAPES = [(1, 1, 0), (5, 29, 2), (150, 31, 1), (700, 70, 3), (9000, 5, 1), (4500, 131, 1)]


def problem(rows, columns, targets, dtype):
    rng = np.random.default_rng(rows)
    X, Y = rng.normal(3, size=(rows, columns)).astype(dtype), rng.normal(size=(rows, targets))
    weights = rng.uniform(-0.5, 2, rows).clip(0) + (np.arange(rows) == 0)
    return X, Y, rng.integers(4, size=columns + targets) * 1.0, weights


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("stored", "computed"), [("f4", "f4"), ("f4", "f8"), ("f8", "f8")])
def test_gram_agrees_with_its_twin(isa, eager_threads, shape, stored, computed):
    X, Y, origin, weights = problem(*shape, stored)
    dtype = np.dtype(computed)
    for given, meant in ((weights, weights), (None, np.ones(len(X)))):
        expected, found = twin.gram(X, Y, origin, meant), gram(X, Y, origin, given, dtype, 1)
        tolerance = {"f4": 2e-6, "f8": 1e-13}[computed] * expected.max()
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)
        assert np.array_equal(found, gram(X, Y, origin, given, dtype, 3))


@pytest.mark.parametrize("shape", [(40, 500, 2), (2400, 70, 50), (16000, 40, 1)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_bands_do_not_change_a_bit(isa, eager_threads, monkeypatch, shape, dtype):
    X, Y, origin, weights = problem(*shape, dtype)
    whole = gram(X, Y, origin, weights, X.dtype, 1)
    for n_jobs in (3, 17, 64):
        assert np.array_equal(whole, gram(X, Y, origin, weights, X.dtype, n_jobs))
    monkeypatch.setattr("fastml.kernels.summaries.gram._BAND_ITEMS", 300)
    for n_jobs in (1, 3, 17):
        assert np.array_equal(whole, gram(X, Y, origin, weights, X.dtype, n_jobs))


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_rows_of_no_weight_do_not_change_a_bit(eager_threads, layout):
    X, Y, origin, weights = problem(9000, 21, 1, "f4")
    kept = weights > 0
    expected = gram(X[kept], Y[kept], origin, weights[kept], X.dtype, 1)
    assert np.array_equal(expected, gram(layout(X), Y, origin, weights, X.dtype, 3))
    assert not gram(layout(X), Y, origin, 0 * weights, X.dtype, 3).any()


def test_centring_agrees_with_its_twin(isa, eager_threads):
    rows, _, shift, _ = problem(70, 38, 0, "f8")
    found = centred(rows, shift[1:], 0.3, 1)
    np.testing.assert_allclose(found, twin.centred(rows, shift[1:], 0.3), atol=1e-14)
    assert np.array_equal(found, centred(rows, shift[1:], 0.3, 17))


@pytest.mark.parametrize("shape", [(1, 1), (7, 5000), (33, 301), (450, 35)])
@pytest.mark.parametrize(("stored", "computed"), [("f4", "f8"), ("f8", "f4")])
def test_row_products_agree_with_their_twin(isa, eager_threads, shape, stored, computed):
    X, _, centre, _ = problem(*shape, 0, stored)
    expected, dtype = twin.row_products(X, centre), np.dtype(computed)
    found, tolerance = row_products(X, centre, dtype, 1), {"f4": 3e-6, "f8": 1e-13}[computed]
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * expected.max())
    inside, backwards = np.pad(X, 3)[3:-3, 3:-3], X[::-1].copy()[::-1]
    for same in (np.asfortranarray(X), sp.csr_array(X), inside, backwards):
        assert np.array_equal(found, row_products(same, centre, dtype, 3))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_residual_sums_agree_with_their_twin(isa, eager_threads, shape, dtype):
    X, Y, origin, weights = problem(*shape, dtype)
    models = np.random.default_rng(0).normal(size=(3, 1 + len(origin)))
    expected = [least_squares.residual_sums(X, Y, origin, weights, model) for model in models]
    found = residual_sums(X, Y, origin, weights, models, 1)
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    assert np.array_equal(found, residual_sums(X, Y, origin, weights, models, 3))


def test_a_residual_survives_the_cancellation_of_its_terms(isa):
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(1, 37)), rng.normal(size=37)
    Y = (X @ coef)[:, None]
    exact = sum(Fraction(a) * Fraction(b) for a, b in zip(X[0], coef, strict=True))
    found = residual_sums(X, Y, np.zeros(38), None, np.r_[0, coef, -1][None])
    assert exact != Fraction(Y[0, 0])
    assert found[0, 0] == pytest.approx(float(exact - Fraction(Y[0, 0])), rel=1e-10, abs=0)


def test_sparse_residual_sums_agree_with_the_twin(eager_threads, monkeypatch):
    monkeypatch.setattr("fastml.kernels.summaries.residuals._MIN_ENTRIES", 100)
    X, Y, _, weights = problem(900, 20, 1, "f8")
    X[X < 3.5] = 0
    coef, y = np.linspace(-1, 1, 20), Y[:, 0].copy()
    sums = least_squares.residual_sums(X, Y, np.zeros(21), weights, np.r_[0.5, coef, -1])
    found = [sparse_residual_sums(sp.csr_array(X), y, weights, coef, 0.5, n) for n in (1, 3)]
    np.testing.assert_allclose(found[0], np.r_[sums[1:21], sums[0], sums[-1]])
    assert np.array_equal(*found)


def test_the_rough_centre_of_a_constant_is_exact():
    X = np.c_[np.full(999, 0.1), np.arange(999.0)]
    X[7, 0] = 5
    centre = rough_centre(X, (np.arange(999) != 7) * 1.0)
    assert centre[0] == 0.1
    assert centre[1] == pytest.approx(499, abs=5)
