"""The estimators whose answer on a cluster is that of one machine."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone, is_classifier

import fastml as fm
from fastml.distributed import fit

ROWS = 600
UNEVEN = (1, 0, 199, 250, 0, 150)
MANY = (30,) * 20  # more than one process merges


def table(estimator, dtype=float):
    """Sorted by class, so that most partitions lack most classes."""
    rng = np.random.default_rng(0)
    codes = np.sort(rng.integers(3, size=ROWS))
    X = (rng.gamma(2, size=(ROWS, 5)) + np.eye(3, 5)[codes]).astype(dtype)
    if is_classifier(estimator):
        return X, np.array(["ant", "bee", "cat"])[codes]
    return X, X @ rng.normal(size=5) + rng.normal(size=ROWS)


def assert_same_fit(ours, local, tol=1e-8):
    assert vars(ours).keys() == vars(local).keys()
    for name, wanted in vars(local).items():
        if name.endswith("_") and wanted is not None:
            found, wanted = np.asarray(getattr(ours, name)), np.asarray(wanted)
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), name
            if wanted.dtype.kind == "f":
                assert_allclose(found, wanted, tol, tol, err_msg=name)
            else:
                assert_array_equal(found, wanted, name)


ESTIMATORS = [
    fm.LinearRegression(standard_errors=True),
    fm.Ridge(3.0, fit_intercept=False),
    fm.StandardScaler(),
    fm.GaussianNB(),
    fm.MultinomialNB(),
    fm.LogisticRegression(class_weight="balanced"),
    fm.LogisticRegression(solver="liblinear", intercept_scaling=2),
    fm.KMeans(4, random_state=0, tol=1e-2),
    fm.KMeans(3, init="random", n_init=2, random_state=1, tol=1e-1),
]


@pytest.mark.parametrize("estimator", [*ESTIMATORS, fm.PCA(3), fm.PCA(0.9)], ids=repr)
def test_matches_one_machine(cut, estimator):
    X, y = table(estimator)
    model = clone(estimator)
    assert fit(model, cut(X, UNEVEN), cut(y, (300, 0, 7, 293))) is model
    assert_same_fit(model, clone(estimator).fit(X, y))


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_weights_with_a_partition_that_has_none(cut, estimator):
    X, y = table(estimator)
    weights = np.random.default_rng(1).uniform(0, 3, ROWS)
    weights[:100] = 0
    model = fit(clone(estimator), cut(X, (100, 200, 300)), y, cut(weights, (350, 250)))
    assert_same_fit(model, clone(estimator).fit(X, y, sample_weight=weights))


@pytest.mark.parametrize("estimator", [fm.Ridge(), fm.PCA(2), fm.GaussianNB()], ids=repr)
def test_many_partitions_of_float32_cut_along_both_axes(client, estimator):
    X, y = table(estimator, np.float32)
    model = fit(clone(estimator), da.from_array(X, (MANY, (2, 3))), y)
    assert_same_fit(model, clone(estimator).fit(X, y), 1e-4)


@pytest.mark.parametrize(
    "estimator",
    [fm.Ridge(), fm.MultinomialNB(), fm.LogisticRegression(), fm.StandardScaler(with_mean=False)],
    ids=repr,
)
def test_sparse_partitions(cut, estimator):
    X, y = table(estimator)
    X[X < 2] = 0
    model = fit(clone(estimator), cut(X, (250, 350)).map_blocks(sp.csr_array), y)
    assert_same_fit(model, clone(estimator).fit(sp.csr_array(X), y))


@settings(max_examples=8)
@given(st.lists(st.integers(0, ROWS), max_size=4), st.lists(st.integers(0, ROWS), max_size=4))
def test_ridge_is_scikit_learns_however_the_rows_are_cut(cut, cuts_of_X, cuts_of_y):
    X, y = table(fm.Ridge())
    Y = np.c_[y, y**2]
    sizes = [tuple(np.diff([0, *sorted(at), ROWS]).tolist()) for at in (cuts_of_X, cuts_of_y)]
    model = fit(fm.Ridge([1, 50]), cut(X, sizes[0]), cut(Y, sizes[1]))
    assert_allclose(model.coef_, linear_model.Ridge(np.array([1, 50])).fit(X, Y).coef_, 1e-9)


def test_least_squares_keeps_its_digits_on_bad_columns(cut):
    t = np.linspace(1, 2, ROWS)
    X = np.c_[t[:, None] ** np.arange(1, 8), np.full(ROWS, 0.1)]
    model = fit(fm.LinearRegression(), cut(X, UNEVEN), X[:, :7].sum(1) + 5)
    assert model.rank_ == 7
    assert_allclose(model.coef_, [1] * 7 + [0], atol=1e-6)


def test_partial_fit_goes_on_from_a_cluster(cut):
    X, y = table(fm.Ridge())
    model = fit(fm.Ridge(), cut(X[:400], (100, 300)), y[:400]).partial_fit(X[400:], y[400:])
    assert_allclose(model.coef_, fm.Ridge().fit(X, y).coef_, 1e-9)


def test_scaler_leaves_out_nan(cut):
    X, _ = table(fm.Ridge())
    X[:200, 1] = np.nan
    assert_allclose(fit(fm.StandardScaler(), cut(X, UNEVEN)).var_, np.nanvar(X, 0))


def test_kmeans_fills_an_empty_cluster(cut):
    X, _ = table(fm.Ridge())
    model = fm.KMeans(3, init=np.r_[X[:2], X[:1] + 1e3], tol=0.1)
    assert_same_fit(fit(clone(model), cut(X, UNEVEN)), model.fit(X))


def test_logistic_warm_start_has_nothing_left_to_do(cut):
    X, y = table(fm.LogisticRegression())
    model = fm.LogisticRegression(warm_start=True, tol=1e-8).fit(X, y).set_params(tol=1e-4)
    assert fit(model, cut(X, UNEVEN), y).n_iter_ == 0


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize(
    "estimator",
    [
        fm.Lasso(0.3),
        fm.ElasticNet(0.1, positive=True),
        fm.LinearRegression(positive=True),
        fm.PoissonRegressor(tol=1e-10),
        fm.GammaRegressor(tol=1e-10),
        fm.TweedieRegressor(power=1.5, tol=1e-10),
        fm.LogisticRegression(C=0.05, l1_ratio=1),
    ],
    ids=repr,
)
def test_sparse_penalties_and_other_families(cut, estimator, layout):
    X, y = table(estimator)
    y = y == "bee" if is_classifier(estimator) else np.abs(y)
    weights = np.random.default_rng(1).uniform(0, 3, ROWS) * (np.arange(ROWS) >= 100)
    model = fit(clone(estimator), cut(X, (100, 200, 300)).map_blocks(layout), y, weights)
    local = clone(estimator).fit(X, y, weights)
    assert_allclose(model.coef_, local.coef_, 1e-6)
    assert_allclose(model.intercept_, local.intercept_, 1e-6)


def test_a_target_out_of_range_is_named_by_its_row_in_the_whole(cut):
    X, y = table(fm.PoissonRegressor())
    y = np.abs(y)
    y[456] = -1
    with pytest.raises(ValueError, match="row 456"):
        fit(fm.PoissonRegressor(), cut(X, UNEVEN), y)
