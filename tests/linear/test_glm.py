import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastml as fm
from fastml.reference.linear import deviance as reference

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
layouts = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])


def amounts(rows=800, columns=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    means = np.exp(1 + X @ rng.normal(size=columns) / (2 * columns))
    return X, rng.gamma(5, means / 5), rng.integers(4, size=rows).astype(float)


@parametrize_with_checks(
    [fm.PoissonRegressor(), fm.GammaRegressor(), fm.TweedieRegressor(power=1.5)]
)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@layouts
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("PoissonRegressor", {}),
        ("PoissonRegressor", {"alpha": 0, "fit_intercept": False}),
        ("GammaRegressor", {"alpha": 0.01}),
        *(("TweedieRegressor", {"power": power}) for power in (0, 1.5, 3)),
        ("TweedieRegressor", {"power": 0, "link": "log"}),
    ],
    ids=str,
)
def test_optimum_and_score_are_scikit_learns(layout, name, options):
    X, y, weights = amounts()
    ours = getattr(fm, name)(**options, tol=1e-9).fit(layout(X), y, weights)
    theirs = getattr(linear_model, name)(**options, tol=1e-10, max_iter=1000).fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert_allclose(ours.predict(layout(X)), theirs.predict(X), atol=1e-5)
    assert_allclose(ours.score(X, y, weights), theirs.score(X, y, weights), atol=1e-6)


@given(st.floats(1, 2), st.floats(-8, 8), st.integers(0, 99))
def test_the_units_of_neither_x_nor_y_matter(power, magnitude, seed):
    X, y, _ = amounts(200, 4, seed)
    scales, power = 10.0 ** np.random.default_rng(seed).uniform(-4, 4, 4), round(power, 2)
    model = fm.TweedieRegressor(power=power, alpha=0).fit((X + 50) * scales, y * 10**magnitude)
    assert_allclose(model.coef_ * scales, reference.fit(X, y, power, 0)[:-1], atol=1e-3)


def test_each_group_is_predicted_its_mean():
    groups, counts = np.eye(3)[[0, 0, 1, 1, 2, 2], 1:], [1, 3, 0, 8, 5, 7]
    model = fm.PoissonRegressor(alpha=0, tol=1e-10).fit(groups, counts)
    assert_allclose(model.predict(groups), [2, 2, 4, 4, 6, 6])


@pytest.mark.parametrize(
    ("model", "bad"),
    [(fm.PoissonRegressor(), -1), (fm.GammaRegressor(), 0), (fm.TweedieRegressor(power=1.5), -2)],
)
def test_a_target_out_of_range_is_named(model, bad):
    X, y, _ = amounts()
    y[17] = bad
    with pytest.raises(ValueError, match=f"y is {bad} in row 17"):
        model.fit(X, y)


@layouts
def test_threads_change_no_bit(eager_threads, layout):
    X, y, _ = amounts(40_000, 60)
    one, many = (fm.PoissonRegressor(n_jobs=n).fit(layout(X), y) for n in (1, 3))
    assert_array_equal(one.coef_, many.coef_)


@pytest.mark.parametrize("flagged", [1, 5, 100])
@pytest.mark.parametrize("kind", ["counts", "two classes", "three classes"])
def test_a_flag_whose_rows_share_a_label_is_named(kind, flagged):
    X, y, _ = amounts()
    X = pd.DataFrame(X, columns=list("abcdef")).assign(flag=np.arange(len(y)) < flagged)
    model = fm.PoissonRegressor(alpha=0) if kind == "counts" else fm.LogisticRegression(C=np.inf)
    y = np.digitize(y, [2.5] if kind == "two classes" else [2, 3])
    model.fit(X.drop(columns="flag"), y)
    y[:flagged] = 0
    with pytest.warns(ConvergenceWarning, match="separable by column 'flag'"):
        model.fit(X, y)


def test_complete_one_hot_codes_do_not_share_the_blame():
    groups, counts = np.arange(200) % 20, 1 + np.arange(200) % 3
    with pytest.warns(ConvergenceWarning, match="separable by column 8, as"):
        fm.PoissonRegressor(alpha=0).fit(np.eye(20)[groups], counts * (groups != 8))


@pytest.mark.parametrize("level", [0, 3])
def test_a_constant_target_has_nothing_to_explain(level):
    X, y, _ = amounts()
    assert fm.PoissonRegressor().fit(X, y).score(X[:5], np.full(5, level)) == 0
