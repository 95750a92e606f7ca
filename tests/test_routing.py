"""Estimators that hold others, under scikit-learn's metadata routing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, linear_model
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import GroupKFold, LeaveOneOut
from sklearn.pipeline import make_pipeline

import fastml as f

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 8))
y = X[:, 0] + rng.normal(size=60)
GROUPS, WEIGHTS = np.arange(60) % 7, rng.integers(1, 5, 60)
ALPHAS = np.logspace(-1, 3, 9)


@pytest.fixture(autouse=True)
def routing():
    with config_context(enable_metadata_routing=True):
        yield


def scorer(weights):
    error = make_scorer(mean_absolute_error, greater_is_better=False)
    return error.set_score_request(sample_weight=weights)


@pytest.mark.parametrize(
    ("options", "metadata"),
    [
        (lambda: {"cv": GroupKFold(3)}, {"groups": GROUPS}),
        (lambda: {"cv": GroupKFold(3)}, {"groups": GROUPS, "sample_weight": WEIGHTS}),
        (lambda: {"cv": GroupKFold(3).set_split_request(groups="site")}, {"site": GROUPS}),
        (lambda: {"cv": 3, "scoring": scorer(True)}, {"sample_weight": WEIGHTS}),
        (lambda: {"cv": 3, "scoring": scorer(False)}, {"sample_weight": WEIGHTS}),
        (lambda: {"cv": 3, "scoring": scorer("stakes")}, {"stakes": WEIGHTS}),
        (lambda: {"scoring": scorer("stakes")}, {"stakes": WEIGHTS}),
    ],
)
def test_ridge_cv_routes_as_scikit_learns_does(options, metadata):
    ours, theirs = (
        make_pipeline(home.RidgeCV(ALPHAS, **options()).set_fit_request(sample_weight=True))
        for home in (f, linear_model)
    )
    ours, theirs = ours.fit(X, y, **metadata)[0], theirs.fit(X, y, **metadata)[0]
    assert_allclose([ours.alpha_, ours.best_score_], [theirs.alpha_, theirs.best_score_])
    assert_allclose(ours.coef_, theirs.coef_)


@pytest.mark.filterwarnings("ignore:R\\^2 score|One or more")
def test_folds_of_one_row():
    with pytest.warns(UserWarning, match="the first is taken.*neg_mean_squared_error"):
        ours = f.RidgeCV(cv=LeaveOneOut()).fit(X[:9], y[:9])
    assert_allclose(ours.coef_, linear_model.RidgeCV(cv=LeaveOneOut()).fit(X[:9], y[:9]).coef_)


def test_a_decider_passes_on_what_is_asked_for():
    expected = f.GaussianNB().fit(X, y > 0, WEIGHTS).predict_proba(X)
    asking = f.GaussianNB().set_fit_request
    for decider, name in [
        (f.MinimumRiskClassifier(asking(sample_weight=True)), "sample_weight"),
        (f.MinimumRiskClassifier(f.GaussianNB().set_fit_request(sample_weight="trust")), "trust"),
        (
            f.MinimumRiskClassifier(f.GaussianNB()).set_fit_request(sample_weight=True),
            "sample_weight",
        ),
    ]:
        model = make_pipeline(decider).fit(X, y > 0, **{name: WEIGHTS})
        assert_array_equal(model.predict_proba(X), expected)
