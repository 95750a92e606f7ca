import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import semi_supervised
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.neighbors import NearestNeighbors

from fastml import LabelSpreading
from fastml.reference.unsupervised import neighbours, propagation
from fastml.semisupervised import _affinities


@pytest.fixture(scope="module")
def blobs():
    X, y = make_blobs(700, 9, centers=4, cluster_std=5, random_state=0)
    y[np.arange(700) % 3 > 0] = -1
    return X[:600] / 10, y[:600], X[600:] / 10


def five_nearest(X, Y):
    return NearestNeighbors(n_neighbors=5).fit(X).kneighbors_graph(Y).T


@pytest.mark.filterwarnings("ignore:No label reached")
@pytest.mark.parametrize("kernel", ["knn", "rbf", laplacian_kernel, five_nearest])
@pytest.mark.parametrize("alpha", [0.2, 0.6])
def test_agrees_with_scikit_learn(blobs, kernel, alpha, monkeypatch):
    monkeypatch.setattr(_affinities, "_VALUES_PER_CALL", 40_000)
    X, y, new = blobs
    settings = {"alpha": alpha, "gamma": 3, "max_iter": 200}
    ours = LabelSpreading(kernel, **settings).fit(X, y)
    theirs = semi_supervised.LabelSpreading(kernel, **settings).fit(X, y)
    assert ours.n_iter_ == theirs.n_iter_
    np.testing.assert_allclose(ours.label_distributions_, theirs.label_distributions_, atol=1e-10)
    np.testing.assert_array_equal(ours.transduction_, theirs.transduction_)
    np.testing.assert_allclose(ours.predict_proba(new), theirs.predict_proba(new), atol=1e-10)


def test_agrees_with_its_twin(blobs):
    X, y, _ = blobs
    F = propagation.spread(
        neighbours.nearest(X, X, 7), 1.0 * (y[:, None] == range(4)), 0.2, 30, 1e-3
    )
    ours = LabelSpreading().fit(X, y).label_distributions_
    np.testing.assert_allclose(ours, F / F.sum(axis=1, keepdims=True), atol=1e-12)


def test_reaches_the_closed_form(blobs):
    X, y = blobs[0][:80], blobs[1][:80]
    W = np.exp(-2 * np.square(X[:, None] - X).sum(axis=2)) - np.eye(80)
    S = W / np.sqrt(np.outer(W.sum(axis=0), W.sum(axis=0)))
    F = np.linalg.solve(np.eye(80) - 0.5 * S, y[:, None] == range(4))
    model = LabelSpreading("rbf", gamma=2, alpha=0.5, tol=1e-13, max_iter=99).fit(X, y)
    np.testing.assert_allclose(model.label_distributions_, F / F.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("kernel", ["knn", "rbf"])
def test_very_sparse_rows_give_the_dense_answer(kernel):
    X = sp.random_array((600, 400), density=0.03, format="csr", rng=0)
    y = np.arange(600) % 4 - 1
    sparse, dense = (LabelSpreading(kernel, gamma=1).fit(rows, y) for rows in (X, X.toarray()))
    np.testing.assert_allclose(sparse.label_distributions_, dense.label_distributions_)
    np.testing.assert_allclose(sparse.predict_proba(X[:9].toarray()), dense.predict_proba(X[:9]))


def test_a_distant_row_takes_the_nearest_label():
    model = LabelSpreading("rbf").fit([[0.0], [0.1], [1], [1.1]], [0, -1, 1, -1])
    np.testing.assert_array_equal(model.predict([[-500], [500]]), [0, 1])


def test_warns_of_rows_that_no_label_reaches():
    X, y = [[0.0], [1], [5], [6], [50], [51]], [0, -1, 1, -1, -1, -1]
    with pytest.warns(ConvergenceWarning, match="No label reached 2 of 6"):
        model = LabelSpreading(n_neighbors=2).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="equal probabilities"):
        np.testing.assert_array_equal(model.predict_proba([[52]]), [[0.5, 0.5]])


def test_warns_at_max_iter(blobs):
    with pytest.warns(ConvergenceWarning, match="max_iter=5"):
        assert LabelSpreading(max_iter=5, alpha=0.9).fit(*blobs[:2]).n_iter_ == 5


def test_refuses_a_kernel_of_the_wrong_shape(blobs):
    with pytest.raises(ValueError, match="The kernel's result has shape"):
        LabelSpreading(lambda A, B: np.ones((3, 3))).fit(*blobs[:2])
