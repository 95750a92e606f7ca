import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import somersd
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml import PairwiseRanker
from fastml.kernels.linear.pairs import Queries
from fastml.reference.linear.pairs import close_pairs


def queries(rows=120, groups=9):
    """Grades whose level differs by query, against the grain of the first column."""
    rng = np.random.default_rng(0)
    ids = rng.integers(groups, size=rows)
    X = rng.normal(size=(rows, 4))
    y = np.round(X @ [1, -2, 0, 0.5] + rng.normal(size=rows) / 2) - 10 * ids
    X[:, 0] += ids
    return X, y, ids


@parametrize_with_checks([PairwiseRanker()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@given(
    rows=st.integers(1, 90),
    groups=st.integers(1, 9),
    grades=st.integers(1, 40),
    margin=st.sampled_from([0.0, 1.0]),
)
def test_the_kernel_agrees_with_its_twin(monkeypatch, eager_threads, rows, groups, grades, margin):
    monkeypatch.setattr("fastml.kernels.linear.pairs._ROWS_PER_PIECE", 10)
    rng = np.random.default_rng(rows)
    ids, y, scores = (rng.integers(n, size=rows) for n in (groups, grades, 12))
    scores, values, found = scores / 4, rng.normal(size=rows), Queries(ids, y, 3)
    found.rank(scores)
    expected = close_pairs(ids, y, scores, margin, values)
    assert_allclose(found.close_pairs(margin, values), expected, atol=1e-11)
    assert found.pairs == close_pairs(ids, y, scores, np.inf, values)[0].sum()


@pytest.mark.parametrize("form", [np.asarray, np.float32, sp.csr_array])
def test_it_is_an_svm_on_the_differences(form):
    X, y, ids = queries()
    i, j = np.nonzero((ids[:, None] == ids) & (y[:, None] > y))
    signs = (-1) ** np.arange(len(i))
    svm = LinearSVC(C=0.1, fit_intercept=False, tol=1e-10).fit(
        (X[i] - X[j]) * signs[:, None], signs
    )
    model = PairwiseRanker(0.1).fit(form(X), y, groups=ids.astype(str))
    assert_allclose(model.coef_, svm.coef_[0], atol=1e-4)
    assert model.n_pairs_ == len(i)


def test_scales_and_offsets_do_not_matter():
    X, y, ids = queries()
    scales = np.array([1, 1e5, 1e2, 1])
    moved = PairwiseRanker(1e4).fit(X * scales + [0, 0, 0, 1e6], y, ids)
    assert_allclose(moved.coef_ * scales, PairwiseRanker(1e4).fit(X, y, ids).coef_, atol=1e-3)


def test_a_billion_pairs_give_the_same_bits_on_any_threads(eager_threads):
    X, y, ids = queries(70_000, 2)
    one, three = (PairwiseRanker(n_jobs=n).fit(X, y, ids) for n in (1, 3))
    assert one.n_pairs_ > 1e9
    assert np.array_equal(one.coef_, three.coef_)
    assert_allclose(one.coef_ / one.coef_[0], [1, -2, 0, 0.5], atol=0.02)


def test_the_score_is_somers_d():
    X, y, _ = queries(groups=1)
    X = X[:, :2].round()
    model = PairwiseRanker().fit(X, y)
    assert 2 * model.score(X, y) - 1 == pytest.approx(somersd(y, model.predict(X)).statistic)


def test_a_search_routes_the_groups():
    X, y, ids = queries(400)
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(PairwiseRanker(), {"C": [0.1, 1]}, cv=GroupKFold(3))
        assert search.fit(X, y, groups=ids).best_score_ > 0.9


def test_refusals_and_warnings():
    X, y, ids = queries()
    with pytest.raises(ValueError, match="not each query's size"):
        PairwiseRanker().fit(X, y, groups=np.bincount(ids))
    with pytest.raises(ValueError, match="no pair"):
        PairwiseRanker().fit(X, ids, groups=ids)
    with pytest.warns(ConvergenceWarning):
        PairwiseRanker(max_iter=1).fit(X, y, ids)


def test_grades_in_words_need_an_order():
    X, _, ids = queries()
    levels, ranks = ["poor", "fair", "good"], np.digitize(X[:, 0], [-0.5, 0.5])
    words, expected = [levels[rank] for rank in ranks], PairwiseRanker().fit(X, ranks, ids).coef_
    ordered = pd.Categorical(words, levels, ordered=True)
    for y in (ordered, pd.Series(ordered), pl.Series(words, dtype=pl.Enum(levels))):
        assert_allclose(PairwiseRanker().fit(X, y, ids).coef_, expected)
    for y in (words, np.array(words), pd.Series(words), pd.Categorical(words), pl.Series(words)):
        with pytest.raises(ValueError, match="whose order is not known"):
            PairwiseRanker().fit(X, y, ids)
    ordered[3] = None
    with pytest.raises(ValueError, match="NaN"):
        PairwiseRanker().fit(X, ordered, ids)
