import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import cosine_similarity

from fastml import MatrixFactorization


@given(st.integers(1, 400), st.integers(1, 40), st.booleans(), st.booleans(), st.booleans())
def test_lists_equal_brute_force(count, k, exclude_seen, implicit, some):
    rng = np.random.default_rng(count)
    X, y = rng.integers(0, [9, 50], (count, 2)), rng.integers(6, size=count)
    model = MatrixFactorization(4, alpha=0.5, max_iter=2, implicit=implicit, random_state=0)
    users, among = [8, 0, 77, 0, 3], X[::2, 1] if some else None
    items, scores = model.fit(X, y).recommend(users, k, exclude_seen, items=among)
    for user, listed, scored in zip(users, items, scores, strict=True):
        left = np.setdiff1d(among if some else X[:, 1], X[(X[:, 0] == user) & exclude_seen, 1])
        ratings = model.predict(np.c_[np.full(len(left), user), left])
        listed, scored = np.ma.compressed(listed), np.ma.compressed(scored)
        assert len({*listed} & {*left}) == len(listed)
        np.testing.assert_allclose(scored, np.sort(ratings)[::-1][:k], atol=1e-12)
        np.testing.assert_allclose(scored, ratings[left.searchsorted(listed)], atol=1e-12)


def test_a_user_who_has_seen_nearly_everything():
    X = [["ann", "a"], ["ann", "b"], ["ann", "d"], ["bob", "c"]]
    model = MatrixFactorization(random_state=0).fit(X, [0, 5, 3, 1])
    items, scores = model.recommend(["ann", "bob"], 3)
    assert items[0].tolist() == ["c", None, None]
    assert items.data[0].tolist() == ["c", "", ""]
    assert scores.mask.tolist() == [[False, True, True], [False] * 3]
    assert type(model.recommend(["bob"], 3)[0]) is np.ndarray
    assert model.recommend([], 3)[0].shape == (0, 3)


def test_strangers_fall_back_on_the_biases(planted):
    model = MatrixFactorization(3, random_state=0).fit(*planted[:2])
    expected = model.mean_ + np.array([model.user_bias_[0], model.item_bias_[0], 0])
    np.testing.assert_allclose(model.predict([[3, -1], [-1, 3], [-1, -1]]), expected)
    assert np.array_equal(
        model.recommend([-1])[0][0], model.item_ids_[np.argsort(-model.item_bias_)[:10]]
    )


def test_similar_items(planted):
    model = MatrixFactorization(3, random_state=0).fit(*planted[:2])
    cosines = cosine_similarity(model.item_factors_)[::-1]
    order = np.argsort(-cosines)[:, 1:6]
    items, scores = model.similar_items(model.item_ids_[::-1], 5)
    assert np.array_equal(items, model.item_ids_[order])
    np.testing.assert_allclose(scores, np.take_along_axis(cosines, order, 1))
    with pytest.raises(ValueError, match="The item 4 is unknown"):
        model.similar_items([3, 4])


@given(
    st.integers(1, 400), st.integers(1, 12), st.booleans(), st.sampled_from([list, set, np.array])
)
def test_each_user_may_have_candidates_of_their_own(count, k, exclude_seen, form):
    rng = np.random.default_rng(count)
    X, y = rng.integers(0, [9, 50], (count, 2)), rng.normal(size=count)
    model = MatrixFactorization(4, alpha=0.5, max_iter=2, random_state=0).fit(X, y)
    users = [8, 0, 77, 0, 3]
    offers = [form(rng.choice(X[:, 1], size)) for size in rng.integers(20, size=5)]
    items, scores = model.recommend(users, k, exclude_seen, items=offers)
    for user, own, listed, scored in zip(users, offers, items, scores, strict=True):
        expected = model.recommend([user], k, exclude_seen, items=own)
        assert listed.tolist() == expected[0][0].tolist()
        np.testing.assert_allclose(
            np.ma.compressed(scored), np.ma.compressed(expected[1]), atol=1e-12
        )


def test_one_models_lists_are_anothers_candidates():
    X = [["ann", "a"], ["ann", "b"], ["ann", "d"], ["bob", "c"]]
    model = MatrixFactorization(random_state=0).fit(X, [0, 5, 3, 1])
    lists = model.recommend(["ann", "bob"], 3)[0]
    assert model.recommend(["ann", "bob"], 3, items=lists)[0].tolist() == lists.tolist()
    for items, message in (([["a"]], "1 lists"), ([["a"], "b"], "row 1"), ([["a"], ["z"]], "'z'")):
        with pytest.raises(ValueError, match=message):
            model.recommend(["ann", "bob"], items=items)


def test_candidates_that_are_labelled_go_by_user():
    model = MatrixFactorization(2, random_state=0).fit([[1, 10], [2, 20], [0, 30]], [1, 2, 3])
    table = pd.DataFrame({"user": [0, 1, 2], "item": [30, 10, 20]})
    grouped = table.groupby("user")["item"].apply(list)
    for items in grouped, grouped.to_dict(), iter([[20], [10], [30]]):
        assert model.recommend([2, 1, 0], 1, False, items=items)[0].tolist() == [[20], [10], [30]]
    rows = pd.DataFrame({"user": [2, 1], "offers": [[20], [10]]}, index=[1, 2])
    assert model.recommend(rows.user, 1, False, items=rows.offers)[0].tolist() == [[20], [10]]
    shared = model.recommend([1, 2], 2, False, items=table[["item"]][:2])[0]
    assert np.sort(shared).tolist() == [[10, 30], [10, 30]]
    with pytest.raises(ValueError, match="no list for the user 7"):
        model.recommend([7], items=grouped)
    for mask in model.item_ids_ > 10, [model.item_ids_ > 10]:
        with pytest.raises(ValueError, match="booleans"):
            model.recommend([1], items=mask)
