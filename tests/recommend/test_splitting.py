import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV

from fastml import MatrixFactorization
from fastml.recommend import LeaveLastOut, RankingScorer


@given(st.integers(0, 99), st.integers(1, 4), st.sampled_from([None, "int", "date", "zoned"]))
def test_it_holds_out_what_pandas_calls_the_tail(seed, k, kind):
    rng = np.random.default_rng(seed)
    log = pd.DataFrame({"user": rng.integers(12, size=60).astype(str), "item": np.arange(60)})
    times = pd.Series(np.zeros(60) if kind is None else rng.integers(20, size=60))
    ordered = log.loc[times.sort_values(kind="stable").index].groupby("user")
    expected = ordered.filter(lambda own: len(own) > k).groupby("user").tail(k).index
    times = times if kind in (None, "int") else pd.to_datetime(times, utc=kind == "zoned")
    ((train, test),) = LeaveLastOut(k).split(log, groups=kind and times)
    assert test.tolist() == sorted(expected)
    assert sorted([*train, *test]) == list(range(60))


@pytest.mark.parametrize("routing", [False, True])
def test_it_tunes_lists_in_a_search(routing):
    rng = np.random.default_rng(0)
    users = rng.integers(200, size=2000)
    log = np.column_stack([users, users % 5 * 20 + rng.integers(20, size=2000)])
    model = MatrixFactorization(implicit=True, random_state=0)
    search = GridSearchCV(model, {"n_factors": [1, 5]}, scoring=RankingScorer(), cv=LeaveLastOut())
    with sklearn.config_context(enable_metadata_routing=routing):
        assert search.fit(log, groups=rng.random(2000)).best_params_ == {"n_factors": 5}


@pytest.mark.parametrize(
    ("X", "times", "message"),
    [
        (sp.eye_array(2), None, "sparse"),
        ([[1, 1], [2, 1]], None, "No user has more"),
        ([[1, 1], [1, 2]], [1], "a time for each"),
        ([[1, 1], [1, 2]], ["9/1/20", "10/1/20"], "text"),
        ([[1, 1], [1, 2]], [1, np.nan], "row 1 of groups is missing"),
        ([[1, 1], [1, 2]], pd.to_datetime([None, 1]), "row 0 of groups is missing"),
    ],
)
def test_refusals_name_their_cause(X, times, message):
    with pytest.raises(ValueError, match=message):
        next(LeaveLastOut().split(X, groups=times))
