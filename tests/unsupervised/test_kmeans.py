import tracemalloc
from functools import reduce

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from fastml import KMeans
from fastml.kernels.unsupervised.kmeans import Frame
from fastml.reference.unsupervised import kmeans as reference
from fastml.unsupervised._clusters import ClusteredRows, Strays, Tally


def blobs(rows=600, columns=5, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, columns)) + 2 * rng.normal(size=(6, columns))[np.arange(rows) % 6]


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    check_estimator(KMeans(2), expected_failed_checks=dict.fromkeys(checks, "random starts"))


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("tol", [0, 1e-2])
def test_a_seed_gives_scikit_learns_clusters(init, form, weighted, tol):
    X = form(blobs())
    weights = np.random.default_rng(1).random(600) if weighted else None
    ours, theirs = (
        kind(9, init=init, n_init=3, tol=tol, random_state=0).fit(X, sample_weight=weights)
        for kind in (KMeans, cluster.KMeans)
    )
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_array_equal(ours.predict(X), theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-6)
    assert_allclose([ours.inertia_, -ours.score(X, None, weights)], theirs.inertia_)
    assert ours.n_iter_ == theirs.n_iter_


@pytest.mark.filterwarnings("ignore:KMeans was still moving")
@given(st.integers(0, 99), st.integers(1, 40), st.integers(1, 20))
def test_fit_matches_the_twin(seed, columns, k):
    X, weights = blobs(400, columns, seed), np.random.default_rng(seed).random(400)
    start = reference.plus_plus(X, k, weights, np.random.RandomState(seed))
    model = KMeans(k, max_iter=6, tol=0, random_state=seed).fit(X, sample_weight=weights)
    assert_allclose(model.cluster_centers_, reference.lloyd(X, start, weights, 6), atol=1e-10)


def test_an_empty_cluster_takes_the_farthest_row():
    X = blobs()
    start = np.vstack([X[:4], np.full(5, 1e3)])
    ours, theirs = (kind(5, init=start, tol=0).fit(X) for kind in (KMeans, cluster.KMeans))
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert_allclose(ours.cluster_centers_, reference.lloyd(X, start, np.ones(600), ours.n_iter_))


def test_an_outlier_that_leaves_a_cluster_takes_no_digits_along():
    X = np.vstack([blobs(), np.full(5, 1e15)])
    model = KMeans(3, init=np.vstack([X[:2], np.full(5, -1e3)]), tol=0).fit(X)
    means = [X[model.labels_ == label].mean(0) for label in range(3)]
    assert_allclose(model.cluster_centers_, means)


@pytest.mark.parametrize(("shift", "scale"), [(2.0**17, 1), (0, 2.0**-90), (0, 2.0**90)])
def test_float32_is_indifferent_to_place_and_size(shift, scale):
    X = (np.round(blobs() * 64) / 64).astype(np.float32)
    plain, moved = (KMeans(7, random_state=0).fit(rows) for rows in (X, X * scale + shift))
    assert_array_equal(moved.labels_, plain.labels_)
    assert_allclose(moved.inertia_, plain.inertia_ * scale**2, rtol=1e-5)


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("form", [np.asarray, np.float32, sp.csr_array])
@pytest.mark.parametrize("distinct", [1, 3])
def test_more_clusters_than_distinct_rows(init, form, distinct):
    X = form(np.tile(blobs(distinct), (30, 1)))
    with pytest.warns(ConvergenceWarning, match=rf"distinct clusters \({distinct}\)"):
        model = KMeans(5, init=init, random_state=0).fit(X)
    assert np.isfinite(model.cluster_centers_).all()
    assert model.inertia_ < 1e-9
    assert model.n_iter_ < 10


def test_partial_fit_is_mini_batch_k_means():
    X, weights = blobs(), np.random.default_rng(0).random(600)
    ours = KMeans(6, init=X[:6])
    theirs = cluster.MiniBatchKMeans(6, init=X[:6], reassignment_ratio=0)
    for rows in np.split(np.arange(600), [50, 51, 300]):
        for model in (ours, theirs):
            model.partial_fit(X[rows], sample_weight=weights[rows])
        assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
        assert_array_equal(ours.labels_, theirs.labels_)


@pytest.mark.filterwarnings("ignore:KMeans was still moving")
def test_threads_do_not_change_the_bits(eager_threads):
    X = blobs(40_000, 40)
    one, three = (KMeans(20, max_iter=5, random_state=0, n_jobs=n).fit(X) for n in (1, 3))
    assert_array_equal(one.cluster_centers_, three.cluster_centers_)
    assert one.inertia_ == three.inertia_


def test_answers_merge_over_blocks():
    X = blobs()
    whole, *blocks = (ClusteredRows(part, None, 1) for part in (X, X[:2], X[2:250], X[250:]))
    for rows in (whole, *blocks):
        rows.begin(Frame.around(X, X.dtype))
    assert_allclose(sum(rows.try_out(X[:3]) for rows in blocks), whole.try_out(X[:3]))
    tally = reduce(Tally.merge, (rows.assign(X[:7]) for rows in blocks))
    assert_allclose(tally.sums, whole.assign(X[:7]).sums)
    strays = reduce(Strays.merge, (rows.strays(4) for rows in blocks))
    assert_array_equal(strays.points, whole.strays(4).points)


def test_memory_does_not_follow_rows_times_clusters():
    X = blobs(100_000, 64).astype(np.float32)
    tracemalloc.start()
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        KMeans(400, init=X[:400], max_iter=1, tol=0).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64e6


def test_assigned_centres_are_checked():
    X = blobs()
    model = KMeans(3, random_state=0).fit(X)
    model.cluster_centers_ = np.asfortranarray(X[:20].round().astype(np.int8))
    expected = reference.squared_distances(X, model.cluster_centers_).argmin(1)
    assert_array_equal(model.predict(X), expected)
    for centres in (X[:3, :2], X[0], X[:0], X[:3] * np.nan):
        model.cluster_centers_ = centres
        for method in (model.predict, model.transform, model.score, model.partial_fit):
            with pytest.raises(ValueError, match="cluster_centers_"):
                method(X)


def test_overflow_is_an_error():
    X = blobs().astype(np.float32)
    model = KMeans(3, random_state=0).fit(X)
    X[7] = 1e30
    for method in (model.fit, model.predict, model.transform):
        with pytest.raises(ValueError, match="too large for float32"):
            method(X)


def test_centres_keep_the_digits_that_float32_drops():
    X = np.round(4 * blobs(columns=2)) / 4
    far = (X + 4e6).astype(np.float32)
    model = KMeans(7, random_state=0).fit(far)
    assert_array_equal(model.predict(far), model.labels_)
    assert_allclose(-model.score(far), model.inertia_, rtol=1e-6)
    streams = KMeans(3, init=X[:3]), KMeans(3, init=far[:3])
    for rows in np.array_split(np.arange(len(X)), 30):
        streams[0].partial_fit(X[rows])
        streams[1].partial_fit(far[rows])
    assert_allclose(streams[1].transform(far), streams[0].transform(X), atol=0.05)
    model.cluster_centers_ = far[:7]
    assert_allclose(model.transform(far[:7]).diagonal(), 0, atol=1e-2)
