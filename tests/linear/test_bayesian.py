import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from fastml import BayesianRidge
from tests.checks import silence
from tests.linear.test_least_squares import noisy

FLAT = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)


@pytest.mark.parametrize("shape", [(50, 6), (12, 20)])
@pytest.mark.parametrize("intercept", [False, True])
def test_agrees_with_scikit_learn(shape, intercept):
    X, y = noisy(*shape)
    X, weights = np.c_[X, X[:, 0]], np.arange(len(y)) % 3 + 1
    ours, theirs = (
        kind(compute_score=True, fit_intercept=intercept).fit(X, y, weights)
        for kind in (BayesianRidge, linear_model.BayesianRidge)
    )
    for name in ("coef_", "intercept_", "alpha_", "lambda_", "sigma_", "scores_", "n_iter_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-6, 1e-9, err_msg=name)
    assert_allclose(ours.predict(X + 1, True), theirs.predict(X + 1, True), rtol=1e-6)


@pytest.mark.parametrize("shape", [(30, 4), (5, 9)])
def test_given_precisions_give_the_closed_form(shape):
    X, y = noisy(*shape)
    options = {"noise_precision": 11.1, "weight_precision": 0.005, "fit_intercept": False}
    model = BayesianRidge(**options, **FLAT, compute_score=True).fit(X, y)
    covariance = np.linalg.inv(0.005 * np.eye(shape[1]) + 11.1 * X.T @ X)
    assert_allclose(model.sigma_, covariance, atol=1e-9)
    assert_allclose(model.coef_, 11.1 * covariance @ X.T @ y, atol=1e-8)
    variances = 1 / 11.1 + np.sum(X @ covariance * X, 1)
    assert_allclose(model.predict(X, return_std=True)[1], np.sqrt(variances))
    marginal = multivariate_normal(cov=np.eye(len(X)) / 11.1 + X @ X.T / 0.005)
    assert model.scores_[-1] == pytest.approx(marginal.logpdf(y))


def test_one_precision_maximises_the_evidence_at_the_other():
    X, y = noisy(30, 4)

    def fitted(**options):
        return BayesianRidge(noise_precision=2, compute_score=True, tol=1e-9, **options).fit(X, y)

    best = fitted()
    assert best.alpha_ == 2
    for factor in (0.99, 1.01):
        assert fitted(weight_precision=best.lambda_ * factor).scores_[-1] < best.scores_[-1]


def test_stopping_short_warns():
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        BayesianRidge(max_iter=1).fit(*noisy(30, 4))


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1e-6, 1e-6), (1e-9, 1), (1e3, 1e3)])
def test_the_answer_does_not_depend_on_units(x_unit, y_unit):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(1, 6, 60), rng.normal(size=60)] * x_unit
    y = (2e6 + 1.5e6 * X[:, 0] / x_unit + rng.normal(0, 1e6, 60)) * y_unit
    with silence():
        model = BayesianRidge().fit(X, y)
    assert model.coef_[0] == pytest.approx(np.polyfit(X[:, 0], y, 1)[0], rel=0.05)
    assert model.alpha_**-0.5 == pytest.approx(1e6 * y_unit, rel=0.2)
