import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from fastml.kernels.unsupervised import neighbours
from fastml.kernels.unsupervised.points import Points, pair_distances
from fastml.kernels.unsupervised.propagation import propagate
from fastml.reference.unsupervised import neighbours as reference
from fastml.reference.unsupervised import propagation


def by_differences(A, B, k):
    return np.argsort(cdist(A, B, "sqeuclidean"), axis=1, kind="stable")[:, :k]


@pytest.mark.parametrize("columns", [1, 3, 7, 37])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_nearest_agrees_with_its_twin(columns, n_jobs, eager_threads, monkeypatch):
    monkeypatch.setattr(neighbours, "_VALUES_AT_ONCE", 10_000)
    A, B = np.split(np.random.default_rng(0).normal(size=(1700, columns)), [1100])
    found = neighbours.nearest(A, B, 5, n_jobs)
    np.testing.assert_array_equal(found, reference.nearest(A, B, 5))
    np.testing.assert_allclose(
        pair_distances(Points.scaled(A, 0.5), Points.scaled(B, 0.5), found, n_jobs),
        reference.pair_distances(A, B, found, 0.5),
    )


@pytest.mark.parametrize("gap", [1e3, 1e7, 1e12])
def test_tight_clusters_far_apart(gap):
    X = np.random.default_rng(0).normal(size=(300, 9))
    X[::2] += gap
    np.testing.assert_array_equal(neighbours.nearest(X, X, 4), by_differences(X, X, 4))


@pytest.mark.parametrize("columns", [2, 9])
@pytest.mark.parametrize("scale", [1e-200, 1e-30, 1e30, 1e140])
def test_scale_changes_nothing(columns, scale):
    X = np.random.default_rng(0).normal(size=(100, columns))
    found = neighbours.nearest(X * scale, X * scale, 4)
    np.testing.assert_array_equal(found, by_differences(X, X, 4))


@given(st.integers(0, 99), st.integers(1, 80), st.sampled_from([2, 8, 200]), st.booleans())
def test_ties_go_to_the_earliest_row(seed, rows, columns, sparse):
    rng = np.random.default_rng(seed)
    X = np.unique(rng.random((rows, columns)) < 4 / (columns + 6), axis=0).astype(np.float64)
    k, given = rng.integers(1, len(X) + 1), sp.csr_array(X) if sparse else X
    np.testing.assert_array_equal(neighbours.nearest(given, given, k), by_differences(X, X, k))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 10, 67])
def test_propagate_agrees_with_its_twin(dtype, width, eager_threads):
    rng = np.random.default_rng(0)
    graph = sp.random_array((70_000, 900), density=0.004, format="csr", dtype=dtype, rng=rng)
    values = rng.random((900, width), dtype)
    out = propagate(graph, values, 3)
    np.testing.assert_allclose(out, propagation.propagate(graph, values), 20 * np.finfo(dtype).eps)
    np.testing.assert_array_equal(out, propagate(graph, values, 1))
