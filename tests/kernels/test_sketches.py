"""Products with thin matrices, and the bounds on distances that are made of them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.cluster import kmeans_plusplus

from fastml.kernels.products import product
from fastml.kernels.unsupervised import kmeans, neighbours
from fastml.kernels.unsupervised.assignment import assignment
from fastml.kernels.unsupervised.seeding import Seeding
from fastml.kernels.unsupervised.sketch import Sketcher, sketcher_for
from fastml.reference.unsupervised import neighbours as reference
from fastml.unsupervised._clusters import ClusteredRows
from fastml.unsupervised._lloyd import draw_start


def nearly_flat(rows=4300, columns=131, dtype="f4", offset=0):
    """Whole numbers, so that distances are exact and some tie."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 6)) @ rng.normal(size=(6, columns)) + rng.random((rows, columns))
    return (X.round() + offset).astype(dtype)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (25, 7, 3), (193, 385, 17), (700, 191, 70)])
@pytest.mark.parametrize("transposed", [False, True])
def test_products_agree_with_numpy(isa, eager_threads, dtype, shape, transposed):
    rng = np.random.default_rng(0)
    X, origin = rng.normal(100, size=shape[:2]).astype(dtype), np.full(shape[1], 100, dtype)
    Z = (X.astype(float) - 100) / 4
    Z = Z.T if transposed else Z
    thin = rng.normal(size=(Z.shape[1], shape[2]))
    one, three = (
        product(X, thin, n, origin=origin, scale=0.25, transposed=transposed) for n in (1, 3)
    )
    np.testing.assert_allclose(one, Z @ thin, atol=400 * np.finfo(dtype).eps)
    np.testing.assert_array_equal(one, three)


@given(st.integers(0, 99), st.sampled_from([0, 1e-4, 1]), st.sampled_from([1e-20, 1, 1e12]))
def test_products_of_sketches_are_never_too_low(seed, remainder, unit):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(100, 15)))[0]
    X = rng.normal(size=(60, 15)) @ axes.T + remainder * rng.normal(size=(60, 100))
    X = (unit * X).astype("f4")
    exact = X.astype(float)
    sketches = Sketcher.of(np.c_[axes, np.zeros(100)].astype("f4")).sketch_few(X).astype(float)
    assert (sketches @ sketches.T >= exact @ exact.T).all()
    twin = reference.sketches(exact, axes)
    np.testing.assert_allclose(sketches[:, :-1], twin[:, :-1], atol=1e-5 * unit)
    if unit >= 1:
        np.testing.assert_allclose(sketches[:, -1], twin[:, -1], atol=0.1 * unit)


def test_noise_is_not_sketched():
    assert sketcher_for(nearly_flat(), 1) is not None
    assert sketcher_for(np.random.default_rng(0).normal(size=(4300, 131)), 1) is None


@pytest.mark.parametrize(("dtype", "offset"), [("f4", 0), ("f4", 1e6), ("f8", 0)])
def test_sketched_labels_are_the_nearest_centres(isa, eager_threads, dtype, offset):
    X, rng = nearly_flat(dtype=dtype, offset=offset), np.random.default_rng(1)
    points = X[rng.integers(len(X), size=203)].astype(float)
    frame = kmeans.Frame.around(points, X.dtype)
    sketches = kmeans.sketches_of(X, frame, 3)
    assert sketches
    clusters = assignment(X, len(points), frame, None, 3, sketches)
    for share in (0, 0.5, 0.02, 0.002):
        points += rng.choice([-0.25, 0.25], points.shape) * (rng.random(points.shape) < share)
        clusters.assign(frame.enter(points))
        np.testing.assert_array_equal(clusters.labels, cdist(X, points, "sqeuclidean").argmin(1))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("count", "exactly"), [(4, True), (7, True), (9, False)])
def test_pruned_trials_give_the_true_inertias(isa, eager_threads, dtype, count, exactly):
    X, rng = nearly_flat(dtype=dtype), np.random.default_rng(1)
    frame, weights = kmeans.Frame.around(X, X.dtype), rng.integers(3, size=len(X)).astype(float)
    seeding = Seeding(X, frame, weights, lambda: kmeans.sketches_of(X, frame, 3), 3)
    closest = np.full(len(X), np.inf)
    for _ in range(15):
        candidates = X[rng.integers(len(X), size=count)]
        trials = np.minimum(cdist(candidates, X, "sqeuclidean"), closest)
        inertias, expected = seeding.try_out(frame.enter(candidates), exactly), trials @ weights
        assert (inertias == expected if exactly else inertias <= expected).all()
        best = expected.argmin()
        assert (inertias.argmin(), inertias.min()) == (best, expected.min())
        seeding.admit(best)
        closest, ends = trials[best], np.cumsum(trials[best] * weights)
        draws = np.r_[0, rng.random(20) * ends[-1]]
        np.testing.assert_array_equal(seeding.locate(draws), ends.searchsorted(draws, "right"))
    assert seeding._floors
    assert (seeding._coarse is not None) == (count > 4)


@pytest.mark.parametrize("outlier", [0, 1e-30, 1e12, 1e16])
def test_pruned_seeding_draws_scikit_learns_start(isa, outlier):
    X = nearly_flat(4200, 97, "f8") + np.random.default_rng(0).random((4200, 97))
    X[:3] *= outlier
    ours = draw_start(ClusteredRows(X, None, 1), "k-means++", 160, np.random.RandomState(0))
    if outlier > 1:  # whose squares swamp scikit-learn's products
        assert {*X[:3, 0]} < {*ours[:, 0]}
        assert len(np.unique(ours, axis=0)) == 160
    else:
        np.testing.assert_array_equal(ours, kmeans_plusplus(X, 160, random_state=0)[0])


@pytest.mark.parametrize("offset", [0, 1e6])
def test_sketched_neighbours_are_the_nearest(isa, eager_threads, offset):
    A, B = np.split(nearly_flat(4600, offset=offset), [300])
    index = neighbours.Index(B, False, 3)
    squares = cdist(A, B, "sqeuclidean")
    expected = np.argsort(squares, axis=1, kind="stable")[:, :5]
    for rows in (slice(300), slice(1)):
        found, distances = index.nearest(A[rows], 5, 3)
        np.testing.assert_array_equal(found, expected[rows])
        np.testing.assert_allclose(distances**2, np.take_along_axis(squares, expected, 1)[rows])
    assert index._searches[B.dtype]._sketched
