"""L1 penalties and positive weights, against the optimum's conditions and converged peers."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from scipy.special import softmax
from sklearn import linear_model, model_selection
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastml as fm
from fastml.linear import lasso_path

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
layouts = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
shapes = pytest.mark.parametrize("shape", [(500, 30), (80, 400), (600, 300)], ids=str)
TIGHT = {"tol": 1e-13, "max_iter": 100_000}


def table(rows=500, columns=30, seed=0):
    """Correlated columns that are half zeros, of which few matter."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1)) + 1
    X *= rng.random(X.shape) < 0.5
    coef = rng.normal(0.5, size=columns) * (np.arange(columns) < 10)
    return X, X @ coef + 3 + rng.normal(size=rows), rng.integers(4, size=rows).astype(float)


def assert_same_optimum(ours, theirs, tol=1e-6):
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert_allclose(ours.coef_, theirs.coef_, atol=tol)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=10 * tol)


def assert_stationary(coef, slopes, l1, l2, tol=1e-6):
    """No zero is pulled harder than by l1, and the pull on every other weight is balanced."""
    assert (np.abs(slopes[coef == 0]) <= l1 * (1 + tol)).all()
    assert_allclose(-(slopes + l2 * coef)[coef != 0], l1 * np.sign(coef[coef != 0]), tol)


@parametrize_with_checks(
    [
        fm.Lasso(),
        fm.ElasticNet(),
        fm.LassoCV(alphas=5, cv=3),
        fm.ElasticNetCV(alphas=5, cv=3),
        fm.LogisticRegression(l1_ratio=0.5),
        fm.LogisticRegressionCV(Cs=[0.1, 1], cv=2),
    ]
)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@layouts
@shapes
@pytest.mark.parametrize(
    "options", [{"l1_ratio": 1}, {"positive": True}, {"fit_intercept": False}], ids=str
)
def test_default_call_has_a_converged_peers_weights_and_zeros(layout, shape, options):
    X, y, weights = table(*shape)
    ours = fm.ElasticNet(0.05, **options).fit(layout(X), y, weights)
    theirs = linear_model.ElasticNet(0.05, **options, **TIGHT).fit(X, y, weights)
    assert 0 < np.count_nonzero(ours.coef_) < shape[1]
    assert_same_optimum(ours, theirs)


@given(
    st.integers(2, 60), st.integers(1, 90), st.floats(0.05, 1), st.booleans(), st.integers(0, 99)
)
def test_unscaled_columns_reach_the_optimum(rows, columns, ratio, sparse, seed):
    X, y, _ = table(rows, columns, seed)
    X *= 10.0 ** np.random.default_rng(seed).uniform(-3, 3, columns)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*cause is the units")
        model = fm.ElasticNet(0.1, l1_ratio=ratio).fit(sp.csr_array(X) if sparse else X, y)
    errors = model.predict(X) - y
    assert_stationary(model.coef_, errors @ X / rows, 0.1 * ratio, 0.1 * (1 - ratio), 1e-3)
    assert abs(errors.mean()) < 1e-8


def test_orthogonal_columns_are_shrunk_by_alpha():
    X = np.linalg.qr(np.random.default_rng(0).normal(size=(100, 4)))[0] * 10
    model = fm.Lasso(0.5, fit_intercept=False).fit(X, X @ [2, -1, 0.4, -0.49])
    assert_allclose(model.coef_, [1.5, -0.5, 0, 0])


@shapes
def test_float32_far_from_the_origin(shape):
    X, y, _ = table(*shape)
    X = np.float32(X + 100)
    model, wide = (fm.Lasso(0.05).fit(X.astype(dtype), y) for dtype in ("f4", "f8"))
    assert model.coef_.dtype == np.float32
    assert_allclose(model.coef_, wide.coef_, atol=1e-4)


def test_the_gap_bounds_the_distance_from_the_optimum():
    X, y, _ = table(80, 400)

    def objective(model):
        return np.mean((model.predict(X) - y) ** 2) / 2 + 0.01 * np.abs(model.coef_).sum()

    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        early = fm.Lasso(0.01, max_iter=1).fit(X, y)
    assert 1e-4 < objective(early) - objective(fm.Lasso(0.01).fit(X, y)) <= early.dual_gap_


@shapes
def test_targets_are_fitted_apart_and_a_warm_start_has_nothing_left(shape):
    X, y, _ = table(*shape)
    model = fm.Lasso(0.05, warm_start=True).fit(X, np.c_[y, X[:, 0] - y])
    assert_allclose(model.coef_[1], fm.Lasso(0.05).fit(X, X[:, 0] - y).coef_, atol=1e-8)
    assert model.fit(X, np.c_[y, X[:, 0] - y]).n_iter_ == [1, 1]
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X, y)


@layouts
@shapes
def test_path(layout, shape):
    X, y, _ = table(*shape)
    alphas, coefs, gaps = lasso_path(layout(X), y, alphas=12, eps=0.01, tol=1e-11)
    theirs = linear_model.lasso_path(X, y, alphas=12, eps=0.01, **TIGHT)
    assert_allclose(alphas, theirs[0])
    assert_allclose(coefs, theirs[1], atol=1e-5)
    assert gaps.max() <= 1e-11 * np.mean(y**2)


@layouts
@pytest.mark.parametrize("shape", [(300, 20), (60, 150)], ids=str)
@pytest.mark.parametrize("cv", [3, model_selection.ShuffleSplit(2, random_state=0)], ids=["3", "2"])
def test_cross_validation(layout, shape, cv):
    X, y, weights = table(*shape)
    options = {"l1_ratio": [0.5, 1], "alphas": 8, "eps": 0.01, "cv": cv, **TIGHT}
    ours = fm.ElasticNetCV(**options).fit(layout(X), y, weights + 1)
    theirs = linear_model.ElasticNetCV(**options).fit(X, y, weights + 1)
    for name in ("alphas_", "mse_path_", "alpha_", "l1_ratio_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-5, strict=True)
    assert_same_optimum(ours, theirs)


@layouts
@pytest.mark.parametrize("shape", [(500, 30), (600, 300)], ids=str)
@pytest.mark.parametrize("alpha", [0, 20])
def test_positive_least_squares(layout, shape, alpha):
    X, y, _ = table(*shape)
    model = fm.Ridge(alpha, positive=True) if alpha else fm.LinearRegression(positive=True)
    stacked = np.r_[X - X.mean(0), alpha**0.5 * np.eye(shape[1])]
    wanted = nnls(stacked, np.r_[y - y.mean(), np.zeros(shape[1])])[0]
    assert_allclose(model.fit(layout(X), y).coef_, wanted, atol=1e-6)
    assert_array_equal(model.coef_ == 0, wanted == 0)


def labelled(rows, columns, classes):
    X, y, weights = table(rows, columns)
    return X, np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)), weights


@layouts
@shapes
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("ratio", [1, 0.4])
def test_logistic_optimum_on_unscaled_columns(layout, shape, classes, ratio):
    X, y, weights = labelled(*shape, classes)
    X *= np.geomspace(0.1, 100, shape[1])
    model = fm.LogisticRegression(C=0.1, l1_ratio=ratio).fit(layout(X), y, weights)
    errors = (weights[:, None] * (model.predict_proba(X) - np.eye(classes)[y])).T
    assert 0 < np.count_nonzero(model.coef_) < model.coef_.size
    slopes = errors[-len(model.coef_) :] @ X
    assert_stationary(model.coef_, slopes, 10 * ratio, 10 * (1 - ratio), 1e-4)
    assert_allclose(errors.sum(1), 0, atol=1e-6)


@pytest.mark.parametrize(
    ("solver", "classes", "ratio"), [("liblinear", 2, 1), ("saga", 2, 0.5), ("saga", 3, 0.9)]
)
def test_logistic_has_a_converged_peers_zeros(solver, classes, ratio):
    X, y, _ = labelled(200, 20, classes)
    options = {"C": 0.1, "l1_ratio": ratio, "solver": solver, "random_state": 0}
    ours = fm.LogisticRegression(**options).fit(X, y)
    theirs = linear_model.LogisticRegression(**options, tol=1e-9, max_iter=10_000).fit(X, y)
    assert_same_optimum(ours, theirs, 1e-5)


def test_a_strong_penalty_leaves_the_shares_of_the_classes():
    X, y, weights = labelled(200, 20, 3)
    model = fm.LogisticRegression(C=1e-4, l1_ratio=1).fit(X, y, weights)
    assert not model.coef_.any()
    assert_allclose(softmax(model.intercept_), np.bincount(y, weights) / weights.sum())


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("refit", [False, True])
def test_logistic_cross_validation(classes, legacy, refit):
    X, y, weights = labelled(150, 12, classes)
    solver, ratios = ("saga", [0, 0.5]) if classes == 2 else ("newton-cholesky", [0.0])
    options = {"Cs": [0.03, 0.2, 1], "l1_ratios": np.array(ratios), "scoring": "neg_log_loss"}
    options |= {"use_legacy_attributes": legacy, "refit": refit, "cv": 3, "tol": 1e-8}
    ours = fm.LogisticRegressionCV(**options).fit(X, y, weights + 1)
    theirs = linear_model.LogisticRegressionCV(solver=solver, max_iter=10_000, **options)
    theirs.fit(X, y, weights + 1)
    for name in ("C_", "l1_ratio_", "scores_", "coefs_paths_", "coef_", "intercept_"):
        found, wanted = (getattr(model, name) for model in (ours, theirs))
        if isinstance(wanted, dict):
            assert list(found) == list(wanted)
            found, wanted = list(found.values()), list(wanted.values())
        assert np.shape(found) == np.shape(wanted), name
        assert_allclose(found, wanted, atol=1e-4, err_msg=name)
    assert ours.n_iter_.shape == theirs.n_iter_.shape


@layouts
@shapes
@pytest.mark.parametrize(
    "model",
    [fm.LassoCV(alphas=4, eps=0.05, cv=3), fm.LogisticRegression(C=0.1, l1_ratio=1)],
    ids=["squares", "logistic"],
)
def test_threads_change_no_bit(eager_threads, layout, shape, model):
    X, y, _ = labelled(*shape, 2)
    one, many = (clone(model).set_params(n_jobs=n).fit(layout(X), y) for n in (1, 3))
    assert_array_equal(one.coef_, many.coef_)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("alpha", [0, 1e-6, 1e-4])
@pytest.mark.filterwarnings("ignore:.*float32")
def test_nearly_equal_columns(dtype, alpha):
    rng = np.random.default_rng(0)
    X = np.float32(rng.normal(size=(600, 1)) + 1e-3 * rng.normal(size=(600, 150))).astype(float)
    y = np.float32(1e3 * (X[:, 0] - X[:, 1]) + 0.1 * rng.normal(size=600)).astype(float)
    coef = fm.Lasso(alpha, max_iter=20).fit(X.astype(dtype), y).coef_
    # With the right signs, the optimum solves a linear system.
    X, y, kept = X - X.mean(0), y - y.mean(), coef != 0
    pulls = y @ X[:, kept] - 600 * alpha * np.sign(coef[kept])
    exact = np.linalg.solve(X[:, kept].T @ X[:, kept], pulls)
    assert_allclose(coef[kept], exact, atol=1e-3)
    assert (np.abs((X[:, kept] @ exact - y) @ X[:, ~kept]) <= 600 * alpha).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_wide_path_leaves_no_column_out(dtype):
    X, y, _ = table(100, 3000)
    X = X.astype(dtype)
    alphas, coefs, _ = lasso_path(X, y, alphas=15, eps=0.01, fit_intercept=True, tol=1e-9)
    for alpha, coef in zip(alphas[1:], coefs.T[1:].astype(float), strict=True):
        errors = X @ coef - y
        assert_stationary(coef, (errors - errors.mean()) @ X / 100, alpha, 0, 1e-3)


@pytest.mark.filterwarnings("ignore:The least populated", "ignore:Only one class")
def test_folds_that_lack_a_class():
    X, y, _ = labelled(150, 12, 2)
    y[0] = 2
    model = fm.LogisticRegressionCV(Cs=[0.01, 1], scoring="neg_log_loss").fit(X, y)
    assert np.isfinite(model.scores_[0]).all()
    with pytest.raises(ValueError, match="NaN on some fold"):
        model.set_params(scoring="roc_auc").fit(X, np.arange(150) < 3)
