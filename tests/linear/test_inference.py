import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import fastml as fm

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
covariances = pytest.mark.parametrize("covariance", ["classical", "HC3"])
layouts = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])

rng = np.random.default_rng(0)
X = (rng.normal(size=(300, 4)) + rng.normal(size=(300, 1)) + 2) * [1, 100, 0.01, 1]
SCORES = X @ [0.3, -0.002, 10, 0]
REAL, LABELS = SCORES + rng.normal(size=300) * X[:, 0], SCORES + rng.logistic(size=300) > 0.5
COUNTS, COSTS = rng.poisson(np.exp(SCORES)), rng.gamma(3, np.exp(SCORES))
WEIGHTS, FRAME = rng.uniform(0.2, 3, 300), pd.DataFrame(X, columns=["age", "pay", "rate", "noise"])
LOG = sm.families.links.Log()


def assert_agrees(table, theirs):
    ours = table.coef, table.stderr, table.pvalue, table.lower, table.upper
    wanted = theirs.params, theirs.bse, theirs.pvalues, *theirs.conf_int(1 - table.level).T
    assert_allclose(ours, wanted, 1e-6)


def kind(covariance):
    return {"classical": "nonrobust"}.get(covariance, covariance)


@layouts
@covariances
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["even", "weighted"])
@pytest.mark.parametrize("intercept", [False, True])
def test_least_squares(layout, covariance, weights, intercept):
    model = fm.LinearRegression(fit_intercept=intercept).fit(X, REAL, weights)
    table = fm.inference(model, layout(X), REAL, weights, covariance, level=0.9)
    design = sm.add_constant(X) if intercept else X
    theirs = sm.WLS(REAL, design, 1 if weights is None else weights).fit(cov_type=kind(covariance))
    assert_agrees(table, theirs)
    interval = theirs.get_prediction(design[:9], weights=WEIGHTS[:9]).conf_int(obs=True, alpha=0.1)
    assert_allclose(table.prediction_interval(layout(X[:9]), WEIGHTS[:9]), interval.T, 1e-6)


@layouts
@covariances
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["even", "weighted"])
@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize(
    ("model", "y", "family"),
    [
        (fm.LogisticRegression(C=np.inf), LABELS, sm.families.Binomial()),
        (fm.PoissonRegressor(alpha=0), COUNTS, sm.families.Poisson()),
        (fm.GammaRegressor(alpha=0), COSTS, sm.families.Gamma(LOG)),
        (fm.TweedieRegressor(power=1.5, alpha=0), COSTS * LABELS, sm.families.Tweedie(LOG, 1.5)),
    ],
    ids=["logistic", "poisson", "gamma", "tweedie"],
)
def test_other_families(layout, covariance, weights, model, y, family):
    table = fm.inference(model.fit(layout(X), y, weights), layout(X), y, weights, covariance)
    theirs = sm.GLM(y * 1.0, sm.add_constant(X), family, var_weights=weights)
    assert_agrees(table, theirs.fit(cov_type=kind(covariance), tol=1e-13, tol_criterion="params"))


def test_a_frame_names_the_rows_of_the_table():
    table = fm.inference(fm.LinearRegression().fit(FRAME, REAL), FRAME, REAL)
    assert [line.split()[0] for line in str(table).splitlines()[2:]] == ["intercept", *FRAME]


@pytest.mark.parametrize(
    ("extra", "message"),
    [(FRAME.age - 2 * FRAME.rate, "'age', 'rate', 'extra' depend"), (7.0, "'extra' is constant")],
)
def test_dependent_columns_are_named(extra, message):
    frame = FRAME.assign(extra=extra)
    with pytest.raises(ValueError, match=message):
        fm.inference(fm.LinearRegression().fit(frame, REAL), frame, REAL)


@pytest.mark.parametrize(
    "model", [fm.Ridge(), fm.Lasso(), fm.LogisticRegression(), fm.PoissonRegressor()], ids=repr
)
@pytest.mark.filterwarnings("ignore:.*units")
def test_a_penalty_is_refused(model):
    with pytest.raises(NotFittedError):
        fm.inference(model, X, LABELS)
    with pytest.raises(ValueError, match="penalty"):
        fm.inference(model.fit(X, LABELS), X, LABELS)


def test_one_flag_that_separates_is_named():
    frame = FRAME.assign(flag=LABELS & (np.arange(300) < 12))
    with pytest.warns(ConvergenceWarning, match="'flag'"):
        model = fm.LogisticRegression(C=np.inf).fit(frame, LABELS)
    with pytest.warns(ConvergenceWarning, match="'flag'"):
        fm.inference(model, frame, LABELS)


def test_other_rows_than_the_models_are_noticed():
    with pytest.warns(UserWarning, match="fitted on"):
        fm.inference(fm.LinearRegression().fit(X, REAL), X, -REAL)


@pytest.mark.parametrize(("power", "noise"), [(2, 3), (3, 2)])
def test_heavy_tails_settle_at_the_optimum(power, noise):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(400, 3))
    y = np.exp(X @ [0.5, -0.3, 0] + noise * rng.normal(size=400))
    model = fm.TweedieRegressor(power=power, alpha=0, tol=1e-9, max_iter=1000).fit(X, y)
    assert_allclose(fm.inference(model, X, y).coef[1:], model.coef_, 1e-5)


def test_a_row_that_alone_decides_is_named_by_its_own_number():
    flagged, weights = np.c_[X, np.arange(300) == 50], np.arange(300) >= 20
    model = fm.LinearRegression().fit(flagged, REAL, weights)
    with pytest.raises(ValueError, match="Row 50 alone"):
        fm.inference(model, flagged, REAL, weights, "HC3")
