import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from fastml import PCA
from fastml.unsupervised import _axes, pca
from fastml.unsupervised._lanczos import lanczos

SPECTRA = {
    "largest repeated": np.r_[[9.0] * 5, np.linspace(5, 1, 195)],
    "two repeated": np.r_[12, [9.0] * 3, [7.0] * 3, np.linspace(5, 1, 193)],
    "repeated past the last": np.r_[12, [9.0] * 20, np.linspace(5, 1, 179)],
    "repeated beside a close one": np.r_[[5.01] * 4, np.linspace(5, 1, 196)],
    "repeated far below the largest": np.r_[1e4, [9.0] * 4, np.linspace(5, 1, 195)],
    "low rank": np.r_[[2.0] * 3, np.zeros(197)],
    "flat": np.ones(200),
}


@pytest.fixture(params=["passes", "products"])
def route(request, monkeypatch):
    """Sends a small table to Lanczos, on the rows themselves or on their Gram matrix."""
    monkeypatch.setattr(_axes, "_LANCZOS", [(0, 1)])
    gram = lambda X: "rows" if X.shape[0] < X.shape[1] else "scatter"  # noqa: E731
    chosen = gram if request.param == "products" else lambda X: "lanczos"
    monkeypatch.setattr(pca.PCA, "_route", lambda self, X, last=False: chosen(X))


def assert_leading(values, vectors, matrix, tolerance):
    """Of a repeated eigenvalue, any orthonormal vectors are right."""
    expected = np.linalg.eigvalsh(matrix)[::-1][: len(values)]
    assert_allclose(values, expected, atol=tolerance * expected[0], rtol=0)
    assert_allclose(matrix @ vectors, vectors * values, atol=tolerance * expected[0], rtol=0)
    assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=tolerance, rtol=0)


def assert_principal(X, form, dtype, count):
    X = X.astype(dtype)
    model, covariance = PCA(count).fit(form(X)), np.cov(X - X[0].astype(float), rowvar=False)
    tolerance = max(20 * np.finfo(dtype).eps, 1e-9)
    assert_leading(model.explained_variance_, model.components_.T, covariance, tolerance)
    return model


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("count", [1, 4, 8])
@pytest.mark.parametrize("resolution", [0, 1e-7])
def test_every_copy_of_an_eigenvalue_is_found(spectrum, count, resolution):
    matrix = np.diag(SPECTRA[spectrum])  # a rotation's rounding would give the copies away
    values, vectors = lanczos(matrix.dot, len(matrix), count, matrix.trace(), resolution)
    assert_leading(values, vectors, matrix, max(10 * resolution, 1e-9))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [3, 7, 10])
def test_one_hot_columns_of_equal_counts(route, form, dtype, count, monkeypatch):
    monkeypatch.setattr(pca, "_TALL", np.inf)  # a float32 Gram matrix would blur the copies
    counts = np.r_[[45] * 8, np.arange(1, 41), [1] * 60]
    assert_principal(np.repeat(np.eye(len(counts)), counts, 0), form, dtype, count)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(300, 60), (50, 90)])
@pytest.mark.parametrize("constant", [1.7e9, -1.7e18])
def test_a_large_constant_column_changes_nothing(route, form, dtype, shape, constant):
    X = np.random.default_rng(0).normal(size=shape)
    X[:, 7] = constant
    model = assert_principal(X, form, dtype, 4)
    assert_allclose(model.components_[:, 7], 0, atol=1e-7)
    scores = model.transform(form(X.astype(dtype)))
    assert_allclose(scores.var(0, ddof=1), model.explained_variance_, rtol=1e-5)
