import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

from fastml import ContentRecommender

RNG = np.random.default_rng(0)
FEATURES, TASTES = RNG.normal(2, size=(80, 6)), RNG.normal(1, size=(30, 6))
X = np.argwhere(RNG.random((30, 70)) < np.linspace(0.06, 0.9, 30)[:, None])  # ten are unrated
Y = (TASTES @ FEATURES.T)[tuple(X.T)] + RNG.normal(0, 0.1, len(X))


def everything(model, user):
    return model.predict(np.c_[np.full(80, user), np.arange(80)])


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_each_user_has_a_ridge_regression(form):
    weights = np.linspace(0.5, 2, len(Y))
    model = ContentRecommender(2, bias_alpha=1e-6, shared=False)
    model.fit(X, Y, weights, item_features=form(FEATURES))
    for user in np.unique(X[:, 0]):
        own = X[:, 0] == user
        expected = Ridge(2).fit(FEATURES[X[own, 1]], Y[own], weights[own]).predict(FEATURES)
        np.testing.assert_allclose(everything(model, user), expected, atol=1e-4)


def test_strangers_get_everybodys_regression():
    model = ContentRecommender(2).fit(X, Y, item_features=FEATURES)
    expected = Ridge(2).fit(FEATURES[X[:, 1]], Y).predict(FEATURES)
    np.testing.assert_allclose(everything(model, -1), expected)


def test_new_items_and_users(eager_threads):
    table = pd.DataFrame(FEATURES, columns=list("abcdef"))
    whole = ContentRecommender(0.1, n_jobs=1).fit(X, Y, item_features=table)
    model = ContentRecommender(0.1, n_jobs=3).fit(X, Y, item_features=table[:70][::-1])
    model.partial_fit(item_features=table.iloc[70:, ::-1])
    np.testing.assert_allclose(everything(model, 29), everything(whole, 29))
    best = model.recommend([29], 1, items=range(70, 80))[0]
    assert best.item() == 70 + (FEATURES[70:] @ TASTES[29]).argmax()

    before, own = everything(model, 29), X[:, 0] == 29
    for half in (slice(20), slice(20, None)):
        model.partial_fit((X[own] - [99, 0])[half], Y[own][half])
    assert np.array_equal(everything(model, -70), before)
    assert np.array_equal(everything(model, 29), before)


def test_the_same_bits_at_any_thread_count(eager_threads):
    one, three = (ContentRecommender(n_jobs=n).fit(X, Y, item_features=FEATURES) for n in (1, 3))
    assert np.array_equal(one.predict(X), three.predict(X))


def test_grid_search():
    order = np.random.default_rng(0).permutation(len(Y))
    search = GridSearchCV(ContentRecommender(), {"alpha": [1e4, 0.1]}, cv=3)
    search.fit(
        X[order].astype(str), Y[order], item_features=FEATURES, item_ids=[*map(str, range(80))]
    )
    assert search.best_params_ == {"alpha": 0.1}


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ({}, "Pass item_features"),
        ({"item_features": FEATURES[:69]}, r"item 69 in row \d+ has no features"),
        ({"item_features": FEATURES, "item_ids": [0, *range(79)]}, "item 0 has several rows"),
        ({"item_features": FEATURES, "item_ids": [1]}, "1 item_ids for 80 rows"),
        ({"item_features": FEATURES * np.nan}, "item_features contains NaN"),
    ],
)
def test_bad_features(items, message):
    with pytest.raises(ValueError, match=message):
        ContentRecommender().fit(X, Y, **items)


def test_bad_additions():
    model = ContentRecommender().fit(X, Y, item_features=FEATURES)
    with pytest.raises(ValueError, match="item 0 has features already"):
        model.partial_fit(item_features=FEATURES[:1])
    with pytest.raises(ValueError, match="item 81 in row 0 has no features"):
        model.partial_fit([[0, 81]], [1], item_features=FEATURES[:1], item_ids=[80])
    assert len(model.item_ids_) == 80


def test_every_row_twice_is_a_weight_of_two():
    twice = ContentRecommender().fit(np.r_[X, X], np.r_[Y, Y], item_features=FEATURES)
    weighted = ContentRecommender().fit(X, Y, 2, item_features=FEATURES)
    twice.partial_fit([[99, 1], [99, 1]], [5, 5])
    weighted.partial_fit([[99, 1]], [5], 2)
    for user in (29, 99):
        np.testing.assert_allclose(everything(twice, user), everything(weighted, user))


@pytest.mark.filterwarnings("error")
def test_features_named_by_years_are_matched_by_name():
    table = pd.DataFrame(FEATURES, columns=range(2020, 2026))
    model = ContentRecommender().fit(X, Y, item_features=table[:70])
    model.partial_fit(item_features=table.iloc[70:74, ::-1])
    model.partial_fit(item_features=pd.DataFrame(FEATURES)[74:78])
    with pytest.warns(UserWarning, match="'2020', '2026'.*by position"):
        model.partial_fit(item_features=table[78:].set_axis(range(2021, 2027), axis=1))
    np.testing.assert_allclose(model.item_factors_ + model.centre_, FEATURES)
    with pytest.raises(ValueError, match="differ in the columns"):
        model.partial_fit(item_features=table[:1].set_axis(list("abcdef"), axis=1), item_ids=[80])
