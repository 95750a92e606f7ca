import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.metrics import pairwise_distances
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastml
from fastml import KNeighborsClassifier, NearestNeighbors

METRICS = ["euclidean", "cosine"]


def table(rows, columns, density=1.0, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < density)


@parametrize_with_checks([NearestNeighbors(), KNeighborsClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@given(
    seed=st.integers(0, 99),
    shape=st.sampled_from([(1, 1, 1), (300, 2, 1), (300, 3, 0.5), (517, 37, 1), (700, 200, 0.01)]),
    metric=st.sampled_from(METRICS),
    forms=st.tuples(*[st.sampled_from([np.asarray, np.float32, sp.csr_array, sp.coo_matrix])] * 2),
    k=st.integers(1, 40),
)
def test_distances_are_the_least_there_are(seed, shape, metric, forms, k):
    """Sparse tables have rows of zeros, and with the cosine hundreds of ties."""
    X, queries = (table(n, *shape[1:], seed + n).astype("f4").astype(float) for n in (shape[0], 30))
    k, model = min(k, len(X)), NearestNeighbors(metric=metric).fit(forms[0](X))
    distances, rows = model.kneighbors(forms[1](queries), k)
    every = cdist(queries, X) if metric == "euclidean" else pairwise_distances(queries, X, metric)
    assert_allclose(distances, np.sort(every)[:, :k], atol=1e-12)
    assert_allclose(distances, np.take_along_axis(every, rows, 1), atol=1e-12)
    assert (np.diff(np.sort(rows)) > 0).all()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("offset", [1e3, 1e6])
def test_float32_far_from_the_origin(metric, offset):
    X = (table(900, 30) + offset).astype(np.float32)
    exact = X.astype(np.longdouble)
    if metric == "cosine":
        exact /= np.sqrt((exact**2).sum(1, keepdims=True))
    squares = ((exact[:50, None] - exact[50:]) ** 2).sum(2)
    distances, rows = NearestNeighbors(metric=metric).fit(X[50:]).kneighbors(X[:50])
    expected = np.sort(squares)[:, :5].astype(float)
    assert_allclose(np.take_along_axis(squares, rows, 1).astype(float), expected, 1e-8)
    assert_allclose(distances, expected / 2 if metric == "cosine" else np.sqrt(expected), 1e-8)


@pytest.mark.parametrize(("fitted", "asked"), [(1e-200, 1e-200), (1e-30, 1), (1, 1e30), (1e30, 1)])
@pytest.mark.parametrize("metric", METRICS)
def test_any_magnitudes(fitted, asked, metric):
    X, queries, unit = table(200, 9), table(20, 9, seed=1), max(fitted, asked)
    distances = NearestNeighbors(metric=metric).fit(X * fitted).kneighbors(queries * asked)[0]
    expected = cdist(queries, X, metric)
    if metric == "euclidean":
        expected = unit * cdist(queries * (asked / unit), X * (fitted / unit))
    assert_allclose(distances, np.sort(expected)[:, :5], 1e-10)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("queries", [None, table(40, 5, seed=1)])
def test_graphs_and_radii_are_scikit_learns(metric, queries):
    options = {"metric": metric, "radius": 2 if metric == "euclidean" else 0.3}
    both = NearestNeighbors(**options), neighbors.NearestNeighbors(**options)
    ours, theirs = (model.fit(table(400, 5)) for model in both)
    for name in ("kneighbors_graph", "radius_neighbors_graph"):
        for mode in ("connectivity", "distance"):
            graphs = (getattr(m, name)(queries, mode=mode).toarray() for m in (ours, theirs))
            assert_allclose(*graphs, atol=1e-12)
    found, expected = (m.radius_neighbors(queries, sort_results=True) for m in (ours, theirs))
    assert [*map(len, found[1])] == [*map(len, expected[1])]
    for part, other in zip(found, expected, strict=True):
        assert_allclose(np.concatenate(part), np.concatenate(other), atol=1e-12)


def test_a_row_is_not_its_own_neighbour_among_its_copies():
    distances, rows = NearestNeighbors().fit(np.ones((50, 7))).kneighbors()
    assert not distances.any()
    assert (rows != np.arange(50)[:, None]).all()


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
@pytest.mark.parametrize("outputs", [1, 2])
def test_votes_are_scikit_learns(weights, outputs):
    X, y = table(300, 6), np.random.default_rng(0).choice(["b", "a", "c"], (300, outputs)).squeeze()
    both = KNeighborsClassifier, neighbors.KNeighborsClassifier
    ours, theirs = (kind(4, weights=weights).fit(X, y) for kind in both)
    for queries in (np.r_[X[:9], table(90, 6, seed=1)], None):
        assert_array_equal(ours.predict(queries), theirs.predict(queries))
        assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "manhattan"}, "metric='manhattan'; choose one of"),
        ({"metric": "precomputed"}, "metric='precomputed'"),
        ({"p": 1}, "p=1"),
        ({"metric_params": {"w": [1, 2]}}, "metric_params="),
        ({"n_neighbors": 21}, "n_neighbors = 21, n_samples_fit = 20"),
        ({"weights": lambda d: 0 * d}, "not all 0"),
        ({"weights": lambda d: d[0]}, "shape"),
    ],
)
def test_refusals_name_their_cause(options, message):
    X = table(20, 2)
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier(**options).fit(X, np.arange(20) % 2).predict(X)


@pytest.mark.parametrize("form", [np.float32, sp.csr_array])
def test_no_matrix_of_queries_by_rows(form):
    X = form(table(6000, 120, 0.04))
    model = NearestNeighbors().fit(X)
    model.kneighbors(X[:9])
    tracemalloc.start()
    model.kneighbors(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2


def test_sparse_rows_survive_a_file(tmp_path):
    X = sp.csr_array(table(80, 200, 0.03))
    model = KNeighborsClassifier(metric="cosine").fit(X, np.arange(160).reshape(80, 2) % 3)
    fastml.save(model, tmp_path / "model")
    assert_array_equal(fastml.load(tmp_path / "model").predict(X), model.predict(X))


def test_fashion_mnist(fashion):
    X, X_test = fashion[0][:20_000], fashion[1][:300]
    distances = NearestNeighbors().fit(X).kneighbors(X_test)[0]
    assert_allclose(distances[:40], np.sort(cdist(X_test[:40], X))[:, :5])


def test_rows_with_nothing_in_common_are_at_a_cosine_distance_of_exactly_one():
    X = sp.random(500, 300, 0.01, format="csr", random_state=0)
    model = NearestNeighbors(metric="cosine").fit(X)
    assert model.radius_neighbors_graph(X[:50]).nnz == 50 * 500
    rows = [[0, 1, 1, 1, 0], [0, 1, 0, 0, 0], [0, 1, 1, 0, 0], [0, 1, 1, 1, 1]]
    distances, nearest = model.fit(rows).kneighbors([[1, 0, 0, 0, 0]], 4)
    assert (distances.tolist(), nearest.tolist()) == ([[1] * 4], [[0, 1, 2, 3]])
