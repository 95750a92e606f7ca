import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml import PCA, TruncatedSVD
from fastml.kernels.summaries.randomized import Centred, randomized_svd
from fastml.reference.unsupervised import pca as reference

ATTRIBUTES = "components_", "singular_values_", "explained_variance_", "explained_variance_ratio_"


def table(rows, columns, density=0.3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) * 0.97 ** np.arange(columns)
    return (X + 1) * (rng.random(X.shape) < density)


def assert_same(ours, theirs, tolerance):
    for name in ATTRIBUTES:
        assert_allclose(
            getattr(ours, name), getattr(theirs, name), tolerance, tolerance, True, name
        )


@parametrize_with_checks([TruncatedSVD(), TruncatedSVD(1, algorithm="arpack")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(401, 230), (230, 401)])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_the_kernel_agrees_with_its_twin(eager_threads, shape, form):
    X = table(*shape)
    one, three = (
        randomized_svd(Centred(form(X), X.mean(0), n), 9, 4, 2, np.random.RandomState(0))
        for n in (1, 3)
    )
    singular, axes = reference.randomized_svd(X - X.mean(0), 9, 4, 2, np.random.RandomState(0))
    assert_allclose(one[0], singular)
    assert_allclose(abs(one[1] @ axes.T), np.eye(9), atol=1e-9)
    np.testing.assert_equal(one, three)


@pytest.mark.parametrize("shape", [(401, 230), (230, 401)])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, np.float32])
@pytest.mark.parametrize("algorithm", ["randomized", "arpack"])
def test_a_seed_gives_scikit_learns_truncation(shape, form, algorithm):
    X, options = table(*shape), {"algorithm": algorithm, "random_state": 0}
    ours, theirs = TruncatedSVD(7, **options), decomposition.TruncatedSVD(7, **options)
    codes, tolerance = ours.fit_transform(form(X)), 1e-3 if form is np.float32 else 1e-7
    assert_allclose(codes, theirs.fit_transform(X), atol=tolerance)
    assert_same(ours, theirs, tolerance)
    assert_array_equal(codes, ours.transform(form(X)))
    assert_allclose(ours.inverse_transform(codes), theirs.inverse_transform(codes), atol=tolerance)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 5), st.sampled_from([1e-99, 1, 1e99]))
def test_a_table_of_low_rank_is_found_exactly(rows, columns, rank, unit):
    rng = np.random.default_rng(rank)
    X = rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, columns))
    model = TruncatedSVD(min(columns, 6), random_state=0).fit(unit * X)
    count = len(model.components_)
    assert_allclose(model.singular_values_ / unit, np.linalg.svd(X)[1][:count], atol=1e-10)
    assert_allclose(model.components_ @ model.components_.T, np.eye(count), atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"iterated_power": 1, "n_oversamples": 3}])
@pytest.mark.parametrize("shape", [(900, 500), (500, 900)])
def test_a_seed_gives_scikit_learns_randomized_pca(shape, options):
    X, options = table(*shape), {"svd_solver": "randomized", "random_state": 0, **options}
    theirs = decomposition.PCA(5, **options).fit(X)
    for form in (np.asarray, sp.csr_array):
        ours = PCA(5, **options).fit(form(X))
        assert_same(ours, theirs, 1e-7)
        assert_allclose(ours.noise_variance_, theirs.noise_variance_)
    assert ours.explained_variance_.sum() < PCA(5).fit(X).explained_variance_.sum() - 1e-6


def test_randomized_pca_of_float32_far_from_the_origin():
    X = (table(500, 900) + 1e5).astype(np.float32)
    far, near = (PCA(5, svd_solver="randomized", random_state=0).fit(part) for part in (X, X - 1e5))
    assert_same(far, near, 1e-3)


def test_partial_fit_goes_on_from_a_randomized_fit_of_a_tall_table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1800, 3)) @ rng.normal(size=(3, 500)) + rng.normal(size=(1800, 500))
    model = PCA(3, svd_solver="randomized", random_state=0).fit(X[:900]).partial_fit(X[900:])
    assert_same(model, PCA(3).fit(X), 1e-3)


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (TruncatedSVD(4), np.ones((9, 3)), "at most n_features=3"),
        (TruncatedSVD(3, algorithm="arpack"), np.ones((9, 3)), "below both"),
        (TruncatedSVD(), 1e200 * table(9, 3), "too large"),
        (TruncatedSVD(), np.float32(1e30 * table(9, 3)), "too large"),
        (PCA(2, svd_solver="randomized"), np.where(table(500, 900), 1, np.nan), "NaN"),
    ],
)
def test_refusals_name_their_cause(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("size", [1e4, 1.7e9, 1.7e12])
def test_a_column_of_timestamps_does_not_hide_the_other_axes(form, size):
    rng = np.random.default_rng(0)
    X = np.c_[size * rng.uniform(0.9, 1, 500), rng.normal(size=(500, 20)) * np.arange(1, 21)]
    _, values, axes = np.linalg.svd(X)
    model = TruncatedSVD(4, algorithm="arpack").fit(form(X))
    np.testing.assert_allclose(model.singular_values_, values[:4], rtol=1e-5)
    np.testing.assert_allclose(abs(model.components_ @ axes[:4].T), np.eye(4), atol=1e-3)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_axes_beyond_the_rank_are_orthonormal_and_empty(dtype):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(200, 3)) @ rng.normal(size=(3, 60))).astype(dtype)
    model = TruncatedSVD(8, algorithm="arpack").fit(X)
    np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(8), atol=1e-6)
    assert model.singular_values_[3:].max() < 100 * np.finfo(dtype).eps * model.singular_values_[0]
