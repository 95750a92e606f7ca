import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import config_context
from sklearn.exceptions import NotFittedError, UndefinedMetricWarning
from sklearn.model_selection import GridSearchCV, KFold

from fastml import MatrixFactorization, Ridge, cross_validate
from fastml.recommend import RankingScorer

pytestmark = pytest.mark.filterwarnings("error")

SAME_TASTE = np.arange(120)[:, None] % 6 == np.arange(90) % 6
CLICKS = np.argwhere(SAME_TASTE & (np.random.default_rng(0).random((120, 90)) < 0.6))
FOLDS = KFold(3, shuffle=True, random_state=0)


@pytest.fixture
def known():
    """It lists a, b, c, d in that order. Ann has seen a, and Bob b, c and d."""
    model = MatrixFactorization(1).fit([("ann", "a"), *(("bob", i) for i in "bcd")], [1, 2, 3, 4])
    model.item_factors_[:], model.item_bias_[:] = 0, [4, 3, 2, 1]
    return model


def test_a_worked_case(known):
    X = [("ann", "c"), ("ann", "a"), ("cy", "a"), ("cy", "new"), ("bob", "new"), ("ann", "b")]
    y, second = [5, 5, 5, 2, 2, 0], 1 / np.log2(3)
    assert RankingScorer(k=2)(known, X, y) == pytest.approx((second + 1 / (1 + second) + 0) / 3)
    assert RankingScorer("recall", 2)(known, X, y) == pytest.approx((1 + 1 / 2 + 0) / 3)
    assert RankingScorer("recall", 2, min_rating=5)(known, X, y) == 1
    assert RankingScorer("recall", 2)(known, X, y, sample_weight=[1, 1, 3, 0, 0, 1]) == 1
    assert RankingScorer("precision", 2)(known, X) == pytest.approx((1 + 1 / 2 + 0) / 3)
    assert RankingScorer("precision", 5000)(known, X) == pytest.approx(1 / 5000)
    assert RankingScorer("recall", 1, exclude_seen=False)(known, X[:2]) == 1 / 2


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("y", [None, np.ones(len(CLICKS))])
def test_a_search_on_clicks_finds_the_better_model(y, routing):
    X = pd.DataFrame(CLICKS, columns=["user", "item"]).astype(str)
    model, scorer = MatrixFactorization(implicit=True, random_state=0), RankingScorer()
    with config_context(enable_metadata_routing=routing):
        search = GridSearchCV(model, {"n_factors": [1, 6]}, scoring=scorer, cv=FOLDS).fit(X, y)
        folds = cross_validate(search.best_estimator_, X, y, scoring={"ndcg": scorer}, cv=FOLDS)
    poor, good = pickle.loads(pickle.dumps(search)).cv_results_["mean_test_score"]
    assert poor < 0.2 < 0.5 < good
    assert folds["test_ndcg"].mean() == pytest.approx(good)


def test_a_sparse_matrix_must_keep_its_rows():
    model = MatrixFactorization(6, implicit=True).fit(CLICKS[::2])
    held_out = sp.csr_array((np.ones(len(CLICKS[1::2])), CLICKS[1::2].T))
    assert RankingScorer()(model, held_out) == RankingScorer()(model, CLICKS[1::2]) > 0
    with pytest.raises(ValueError, match="renumbers"):
        RankingScorer()(model, held_out[60:])


def test_refusals(known):
    with pytest.raises(ValueError, match="'ndcg', 'precision', 'recall'"):
        RankingScorer("map")
    with pytest.raises(ValueError, match="at least 1"):
        RankingScorer(k=0)
    with pytest.raises(ValueError, match="exclude_seen=False"):
        RankingScorer()(known, [("ann", "a")])
    with pytest.raises(ValueError, match="item ids are text"):
        RankingScorer()(known, [("ann", 1)])
    with pytest.raises(TypeError, match="not Ridge"):
        RankingScorer()(Ridge(), CLICKS)
    with pytest.raises(NotFittedError):
        RankingScorer()(MatrixFactorization(), CLICKS)


@pytest.mark.parametrize(("implicit", "most"), [(True, 1), (True, 5), (False, 1)])
def test_r2_on_clicks_names_the_scorer(implicit, most):
    y = np.arange(len(CLICKS)) % most + 1
    with pytest.warns(UndefinedMetricWarning, match="RankingScorer"):
        MatrixFactorization(2, implicit=implicit).fit(CLICKS, y).score(CLICKS, y)


def test_r2_without_y_names_the_scorer():
    with pytest.raises(ValueError, match="RankingScorer"):
        MatrixFactorization(2, implicit=True).fit(CLICKS).score(CLICKS)


def test_r2_is_silent_where_it_means_something(planted):
    model = MatrixFactorization(3).fit(*planted[:2])
    assert model.score(*planted[2:]) > 0.9
    assert model.score(planted[2][:3], [4, 4, 4]) == 0
    clicks = MatrixFactorization(6, implicit=True).fit(CLICKS)
    assert clicks.score(np.argwhere(SAME_TASTE | True), SAME_TASTE.ravel()) > 0.5
