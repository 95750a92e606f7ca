import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastml.kernels.linear import logistic
from fastml.reference.linear import logistic as reference


def problem(rows, columns, classes, dtype, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(1, size=(rows, columns)) * (rng.random((rows, columns)) < 0.6)).astype(dtype)
    theta = rng.normal(size=(1 if classes == 2 else classes, columns + 1)) * 3 / columns**0.5
    return X, rng.integers(classes, size=rows), rng.random(rows), theta


def run(X, labels, weights, theta, n_jobs=None, chances=None):
    return logistic.LogLoss(X, labels, weights, len(theta), X.mean(0), n_jobs)(theta, chances)


def assert_matches(X, labels, weights, theta):
    chances = np.empty((X.shape[0], len(theta)), X.dtype)
    value, gradient = run(X, labels, weights, theta, chances=chances)
    weights = np.ones(len(labels)) if weights is None else weights
    expected, slopes = reference.loss(X.astype(float), labels, weights, theta)
    p, tol = np.exp(reference.log_probabilities(X, theta)), 100 * np.finfo(X.dtype).eps
    assert_allclose(value, expected, rtol=tol, atol=tol)
    assert_allclose(gradient, slopes, atol=tol * max(1, np.abs(slopes).max()), rtol=0)
    assert_allclose(chances, p if len(theta) > 1 else p.min(1, keepdims=True), atol=tol, rtol=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "shape", [(1, 1, 2), (1301, 37, 2), (131, 3, 3), (700, 333, 10), (530, 64, 35), (47, 700, 2)]
)
def test_dense_matches_the_reference(isa, dtype, shape):
    assert_matches(*problem(*shape, dtype))


@given(st.integers(1, 300), st.integers(1, 70), st.integers(2, 20), st.booleans(), st.booleans())
def test_any_shape(rows, columns, classes, sparse, weighted):
    X, labels, weights, theta = problem(rows, columns, classes, np.float64, seed=rows)
    assert_matches(sp.csr_array(X) if sparse else X, labels, weights if weighted else None, theta)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("classes", [2, 5])
def test_parts_give_the_same_bits_on_any_threads(layout, classes, eager_threads, monkeypatch):
    monkeypatch.setattr(logistic, "VALUES_PER_PART", 1)
    X, *rest = problem(1001, 21, classes, np.float64)
    assert_matches(layout(X), *rest)
    one, *others = (run(layout(X), *rest, n_jobs=n) for n in (1, 3, 17, 64))
    for other in others:
        assert one[0] == other[0]
        assert_array_equal(one[1], other[1])


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("classes", [2, 4])
def test_huge_scores(layout, classes):
    X, labels, weights, theta = problem(50, 5, classes, np.float64)
    assert_matches(layout(X), labels, weights, theta * 30)
    expected = reference.loss(X, labels, weights, theta * 1e6)[0]
    assert_allclose(run(layout(X), labels, weights, theta * 1e6)[0], expected)


@pytest.mark.parametrize("classes", [2, 4])
def test_reference_gradient_by_finite_differences(classes):
    *data, theta = problem(40, 3, classes, np.float64)
    step = 1e-6 * np.random.default_rng(1).normal(size=theta.shape)
    rise = reference.loss(*data, theta + step)[0] - reference.loss(*data, theta - step)[0]
    assert_allclose(rise / 2, np.vdot(reference.loss(*data, theta)[1], step), rtol=1e-6)


def test_sparse_products_with_repeated_and_unsorted_entries():
    X = sp.csr_array(([1.0, 2, 3, 4, 5], [2, 0, 2, 1, 0], [0, 3, 3, 5]), shape=(3, 3))
    weights, dense = np.array([2.0, 7, 3]), X.toarray()
    sums, products = logistic.sparse_products(X, weights)
    assert_allclose(sums, weights @ dense)
    assert_allclose(products, dense.T * weights @ dense)
