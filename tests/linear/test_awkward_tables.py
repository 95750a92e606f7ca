import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from fastml import BayesianRidge, LinearRegression, LogisticRegression, Ridge, RidgeCV

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 4))
y = X @ [1, 2, 3, 4] + rng.normal(size=60)
regressors = pytest.mark.parametrize("kind", [LinearRegression, Ridge, RidgeCV, BayesianRidge])


def left_out_errors(alpha, table):
    fits = (Ridge(alpha).fit(np.delete(table, i, 0), np.delete(y, i)) for i in range(len(y)))
    return np.array([fit.predict(table[[i]])[0] - y[i] for i, fit in enumerate(fits)])


@pytest.mark.parametrize("scale", [1e9, 1e16, 1e30])
@pytest.mark.parametrize("extra", [0, 2, 80])
def test_a_huge_column_leaves_the_others_their_weights(scale, extra):
    groups = np.eye(extra)[np.arange(60) % extra] if extra else np.empty((60, 0))
    table = np.c_[X * [1, scale, 1, 1], groups]
    bayes, best = BayesianRidge(noise_precision=1, weight_precision=2), Ridge(2).fit(table, y)
    assert_allclose(bayes.fit(table, y).predict(table), best.predict(table), atol=1e-7)
    if extra < 60:
        score = RidgeCV([2]).fit(table, y).best_score_
        assert score == pytest.approx(-np.mean(left_out_errors(2, table) ** 2))


@regressors
def test_a_row_without_weight_may_hold_anything(kind):
    wild = kind().fit(np.r_[X, [[1e200] * 4]], np.r_[y, 1e200], np.r_[np.ones(60), 0])
    assert_allclose(wild.coef_, kind().fit(X, y).coef_)


@regressors
def test_predictions_that_float32_cannot_hold_warn(kind):
    with pytest.warns(RuntimeWarning, match="float64"):
        kind().fit(np.float32(X), y + 1e9)
    with pytest.warns(RuntimeWarning, match="float64"):
        kind().fit(np.float32(X * 200 + 1.7e9), y)
    with warnings.catch_warnings(action="error"):
        kind().fit(np.float32(X + 3000), y)
        kind().fit(X, y + 1e9)


def test_scores_that_float32_cannot_hold_warn():
    with pytest.warns(RuntimeWarning, match="float64"):
        LogisticRegression().fit(np.float32(X * 200 + 1.7e9), y > 0)


def test_leaving_out_the_only_row_of_a_category():
    table = np.c_[X, np.arange(60) == 0] * 1e6
    score = RidgeCV([1e-6]).fit(table, y).best_score_
    assert score == pytest.approx(-np.mean(left_out_errors(1e-6, table) ** 2), rel=1e-2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_column_that_explains_most_of_y_does_not_end_the_iteration(dtype):
    rng = np.random.default_rng(0)
    words, price = sp.random_array((3000, 2000), density=0.003, rng=rng), rng.normal(size=3000)
    table = sp.hstack([words, price[:, None]], "csr").astype(dtype)
    target = 3000 * price + words @ rng.normal(size=2000) + rng.normal(size=3000)
    model, best = (Ridge(tol=tol).fit(table, target) for tol in (1e-4, 1e-12))
    assert model.solver_ == "sparse_cg"
    assert_allclose(model.coef_, best.coef_, atol=0.01)
