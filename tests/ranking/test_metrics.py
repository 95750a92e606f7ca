import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score

from fastml.ranking import ndcg_at_k, precision_at_k, recall_at_k


def test_a_worked_case():
    lists = np.ma.masked_equal([["a", "b", "c"], ["c", "", ""], ["a", "b", "c"]], "")
    relevant = [{"b", "x"}, ["c", ""], []]
    assert precision_at_k(lists, relevant) == pytest.approx(1 / 3)
    assert recall_at_k(lists, relevant) == pytest.approx(1 / 2)
    assert recall_at_k(lists, relevant, k=1) == pytest.approx(1 / 4)
    assert ndcg_at_k(lists, relevant) == pytest.approx(1 / 2)


def test_a_repeat_earns_nothing():
    assert precision_at_k([[7, 7]], [[7]]) == 0.5


@given(k=st.integers(1, 15), seed=st.integers(0, 99))
def test_ndcg_is_scikit_learns(k, seed):
    rng = np.random.default_rng(seed)
    gains, scores = rng.integers(4, size=(5, 12)) + np.eye(5, 12), rng.random((5, 12))
    found = ndcg_at_k(np.argsort(-scores)[:, :k], [dict(enumerate(row)) for row in gains], k)
    assert found == pytest.approx(ndcg_score(gains, scores, k=k))


@pytest.mark.parametrize(
    ("relevant", "k", "message"),
    [
        ([["1"]], 1, "text ids"),
        ([[1], [2]], 1, "1 lists"),
        ([[]], 1, "No user"),
        ([[1]], 0, "at least 1"),
        ([1], 1, "collection"),
        ({0: [1]}, 1, "order of the lists"),
        ([{1: -1}], 1, "gain of 1"),
    ],
)
def test_refusals(relevant, k, message):
    with pytest.raises((TypeError, ValueError), match=message):
        recall_at_k([[1, 2]], relevant, k)


@pytest.mark.parametrize(
    ("lists", "relevant", "cure"),
    [
        ([[10, 20]], [pd.Series({20: 5, 30: 1})], "to_dict"),
        ([[1], [2]], sp.csr_array(np.eye(2, 3, 1)), "tolil"),
        ((np.ones((2, 3), int), np.ones((2, 3))), [{1}, {2}], "first item"),
        ([{1}, {2, 3}], [[1, 2], [3, 4]], "first argument"),
        ([[1, 2]], np.array([[False, False, True]]), "flatnonzero"),
    ],
)
def test_an_ambiguous_argument_is_refused(lists, relevant, cure):
    with pytest.raises(TypeError, match=cure):
        ndcg_at_k(lists, relevant)


def test_padding_is_no_item():
    assert precision_at_k([[1, np.nan]], [[1, np.nan]]) == 0.5
    assert recall_at_k([[1, 2]], np.array([[1, np.nan]])) == 1
    assert precision_at_k([[]], [{1}]) == 0


@pytest.mark.parametrize("metric", [ndcg_at_k, precision_at_k, recall_at_k])
@pytest.mark.parametrize(
    ("lists", "relevant", "message"),
    [
        (np.float32([[4.5, 3.25]]), [{3}], "recommended holds scores.*argsort"),
        ([[1.0, 0.5, 0.0]], [{1}], "recommended holds scores, such as 0.5"),
        ([[4.5, 3.2]], [{"Up": 2}], "recommended holds scores"),
        ([[1, -np.inf]], [{1}], "recommended holds scores"),
        ([[0.9, 0.1]], [[0.5, 1.5]], "recommended holds scores"),
        ([[1, 0, 2]], [[0.9, 0.1, 0.4]], "relevant holds scores"),
        ([[30, 7, 12]], np.array([[1, 0, 1]]), "flatnonzero"),
        ([[True, False]], [{1}], "holds a mask"),
        ([[b"1"]], [{1}], "bytes ids.*numeric ids"),
        ([[b"a"]], [{"a"}], "bytes ids.*text ids"),
        ([[(1, 0.9), (2, 0.5)]], [{1}], "tuple ids"),
        ([[[1, 0.9], [2, 0.5]]], [{1}], "flat list"),
    ],
)
def test_what_can_only_miss_is_refused(metric, lists, relevant, message):
    with pytest.raises((TypeError, ValueError), match=message):
        metric(lists, relevant)


@pytest.mark.parametrize(
    ("lists", "relevant", "expected"),
    [
        (np.array([[1.0, 2.0]]), [{2}], 0.5),
        (np.array([[1.0, 2.0]]), [{np.uint8(3)}], 0),
        ([[1.1, 1.2]], [{1.2}], 0.5),
        ([[("a", 1), ("b", 2)]], [{("b", 2)}], 0.5),
        ([[np.str_("a")]], [{"b"}], 0),
        ([[0, 1]], [[1, 0]], 1),
    ],
)
def test_unusual_ids_are_still_ids(lists, relevant, expected):
    assert precision_at_k(lists, relevant) == expected
