import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import GroupKFold, ShuffleSplit, TimeSeriesSplit

from fastml import Ridge, RidgeCV
from fastml.reference.linear.least_squares import choose_penalty
from tests.linear.test_least_squares import noisy

ALPHAS = np.logspace(-2, 3, 11)


@pytest.mark.parametrize("shape", [(60, 8), (25, 40)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"store_cv_results": True},
        {"store_cv_results": True, "fit_intercept": False, "alpha_per_target": True},
        {"store_cv_results": True, "scoring": "neg_mean_absolute_error"},
        {"scoring": "r2", "alpha_per_target": True},
        {"cv": 4},
        {"cv": ShuffleSplit(3, train_size=0.3, random_state=0), "fit_intercept": False},
        {"cv": TimeSeriesSplit(3), "scoring": "neg_mean_squared_error"},
        {"cv": 3, "scoring": make_scorer(mean_absolute_error, greater_is_better=False)},
    ],
)
def test_agrees_with_scikit_learn(eager_threads, shape, weighted, options):
    X, y = noisy(*shape, (2,))
    y[:, 1] = np.sin(np.arange(len(y)))
    weights = np.linspace(0.5, 3, len(y)) if weighted else None
    theirs = linear_model.RidgeCV(ALPHAS, **options).fit(X, y, weights)
    for form in (X, sp.csr_array(X)):
        ours = RidgeCV(ALPHAS, **options).fit(form, y, weights)
        for name in {"alpha_", "best_score_", "coef_", "intercept_", "cv_results_"} & {
            *dir(theirs)
        }:
            assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-6, 1e-9, err_msg=name)


@pytest.mark.parametrize(("shape", "scales"), [((30, 3), [1, 1e7, 1e-2]), ((9, 20), 100)])
def test_leave_one_out_equals_refitting(shape, scales):
    X, y = noisy(*shape)
    X, alphas = X * scales, [1e-10, 1]
    model = RidgeCV(alphas, scoring="r2", store_cv_results=True).fit(X, y)
    for row, found in enumerate(model.cv_results_):
        refits = [Ridge(a).fit(np.delete(X, row, 0), np.delete(y, row)) for a in alphas]
        assert_allclose(found, [refit.predict(X[[row]])[0] for refit in refits], rtol=1e-5)


def test_folds_agree_with_the_twin_at_any_thread_count(eager_threads):
    X, y = noisy(300, 150)
    one, three = (RidgeCV(ALPHAS, cv=5, n_jobs=n).fit(X, y) for n in (1, 3))
    assert one.alpha_ == choose_penalty(X, y, ALPHAS, 5)
    assert one.best_score_ == three.best_score_


def test_groups_reach_the_splitter():
    X, y = noisy(40, 5)
    groups = np.arange(40) % 5
    splits = list(GroupKFold(3).split(X, y, groups))
    found = RidgeCV(cv=GroupKFold(3)).fit(X, y, groups=groups).best_score_
    assert found == pytest.approx(linear_model.RidgeCV(cv=splits).fit(X, y).best_score_)


@pytest.mark.parametrize("cv", [None, 3])
def test_constant_columns_leave_the_mean(cv):
    y = np.arange(9.0)
    assert_allclose(RidgeCV(cv=cv).fit(np.ones((9, 2)), y).predict([[5, 5]]), 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphas": [0, 1]}, "positive alphas"),
        ({"alphas": []}, "finite numbers"),
        ({"cv": 3, "alpha_per_target": True}, "leave-one-out only"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        RidgeCV(**options).fit(*noisy(12, 2))
