"""What a factorisation makes of the features of items and users."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import train_test_split

from fastml import ContentRecommender, MatrixFactorization

rng = np.random.default_rng(0)
USERS, ITEMS = rng.normal(size=(300, 3)), rng.normal(size=(400, 4))
FULL = USERS @ rng.normal(size=(3, 4)) @ ITEMS.T / 2 + ITEMS[:, 0] + USERS[:, :1]
CELLS = np.argwhere(rng.random(FULL.shape) < 0.2)
KNOWN = CELLS[(CELLS < [270, 360]).all(1)]
RATINGS = FULL[tuple(KNOWN.T)] + rng.normal(size=len(KNOWN)) / 4
BOTH = {"user_features": USERS, "item_features": ITEMS}


def fit(features=BOTH, X=KNOWN, y=RATINGS, **options):
    return MatrixFactorization(6, random_state=0, **options).fit(X, y, **features)


@pytest.mark.parametrize("solver", ["cholesky", "cg"])
def test_newcomers_are_scored_from_their_features(solver):
    model = fit(solver=solver)
    assert (np.diff(model.loss_curve_) <= 0).all()
    for new in ([True, False], [False, True], [True, True]):
        cells = CELLS[((CELLS >= [270, 360]) == new).all(1)]
        assert rmse(FULL[tuple(cells.T)], model.predict(cells)) < 0.25 * FULL.std()


def test_clicks_on_new_items_are_foreseen():
    model = fit({"item_features": ITEMS}, KNOWN[RATINGS > 1], None, implicit=True)
    best = model.recommend(np.arange(270), 4, items=np.arange(360, 400))[0]
    assert (np.take_along_axis(FULL[:270], best, 1) > 1).mean() > 2 * (FULL[:270, 360:] > 1).mean()


@pytest.mark.parametrize("implicit", [False, True])
def test_folding_in_solves_the_objective_that_pulls_towards_the_features(implicit):
    model = fit(alpha=5, implicit=implicit)
    expected = np.append(model.user_factors_[299], model.user_bias_[299])
    items, ratings = np.array([3, 50, 51, 200]), np.array([2.0, -1, 0.5, 3])
    model.partial_fit(np.c_[[299] * 4, items], ratings)
    design, penalties = np.c_[model.item_factors_, np.full(400, not implicit)], [5] * 6 + [3]
    weights, targets = np.zeros((2, 400))
    weights[:360] = implicit
    weights[items] += 10 * abs(ratings) if implicit else 1
    targets[items] = ratings > 0 if implicit else ratings - model.mean_ - model.item_bias_[items]
    left = design.T * weights @ design + np.diag(penalties)
    solution = np.linalg.solve(left, design.T * weights @ targets + penalties * expected)
    assert_allclose(np.append(model.user_factors_[299], model.user_bias_[299]), solution, atol=1e-9)


def test_features_may_come_later_and_after_a_pickle():
    model = pickle.loads(pickle.dumps(fit({"item_features": ITEMS[:360]})))
    model.partial_fit(item_features=ITEMS[360:], item_ids=np.arange(360, 400))
    assert_allclose(model.predict(CELLS), fit({"item_features": ITEMS}).predict(CELLS))


def test_a_table_in_any_form_and_unit_gives_one_model():
    expected, order = fit({"item_features": ITEMS}).predict(CELLS), rng.permutation(400)
    for features in (
        {"item_features": pd.DataFrame(ITEMS).iloc[order]},
        {"item_features": sp.csr_array(ITEMS[order]), "item_ids": order},
        {"item_features": np.c_[ITEMS * [1e6, 1, 1e-6, 1] + [0, 1e4, 0, 0], np.ones(400)]},
    ):
        assert_allclose(fit(features).predict(CELLS), expected, atol=5e-3)


@pytest.mark.parametrize("columns", [20, 1000])
def test_useless_features_cost_little(columns):
    X, X_test, y, y_test = train_test_split(KNOWN, RATINGS, train_size=0.3, random_state=0)
    junk = {"item_features": np.random.default_rng(0).normal(size=(400, columns))}
    plain, informed = (rmse(y_test, fit(table, X, y).predict(X_test)) for table in ({}, junk))
    assert informed < 1.01 * plain


def test_the_same_bits_at_any_thread_count(eager_threads):
    assert_array_equal(*(fit(solver="cg", n_jobs=n).predict(CELLS) for n in (1, 3)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit({"item_features": ITEMS[:99]}), r"item \d+ in row \d+ has no features"),
        (lambda: fit({"user_features": USERS[:99]}), "user 99 in row"),
        (lambda: fit({"user_ids": [1]}), "Pass user_features"),
        (lambda: fit(solver="sgd"), "need solver='als'"),
        (lambda: fit({}).partial_fit(item_features=ITEMS), "had no item_features"),
        (lambda: fit().partial_fit(user_features=USERS), "has features already"),
        (lambda: fit().partial_fit(item_features=[[1]], item_ids=[400]), "the fit had 4"),
        (lambda: fit().partial_fit([[0, 400]], [1]), "item 400 in row 0 has no features"),
    ],
)
def test_refusals_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_genres_help_on_movietweetings(public_data):
    ratings, films = (
        pd.read_csv(
            public_data / "movietweetings-100k" / name, sep="::", engine="python", header=None
        )
        for name in ("ratings.dat", "movies.dat")
    )
    genres = {"item_features": films.set_index(0)[2].str.get_dummies("|")}
    X, X_test, y, y_test = train_test_split(ratings[[0, 1]], ratings[2], random_state=0)
    new = ~X_test[1].isin(X[1])
    plain = MatrixFactorization(random_state=0).fit(X, y).predict(X_test)
    informed = MatrixFactorization(random_state=0).fit(X, y, **genres).predict(X_test)
    content = ContentRecommender().fit(X, y, **genres).predict(X_test)
    assert rmse(y_test[~new], informed[~new]) < rmse(y_test[~new], plain[~new])
    assert rmse(y_test[new], informed[new]) < rmse(y_test[new], content[new])


def test_rare_tags_do_not_drown_a_measured_feature():
    new = CELLS[(CELLS[:, 0] < 270) & (CELLS[:, 1] >= 360)]
    tagged = np.c_[ITEMS, np.random.default_rng(0).random((400, 20)) < 0.05]
    error = rmse(FULL[tuple(new.T)], fit({"item_features": tagged}).predict(new))
    assert error < FULL.std() / 4


def test_an_item_whose_ratings_weigh_nothing_is_still_new():
    new = CELLS[(CELLS[:, 0] < 270) & (CELLS[:, 1] >= 360)]
    weights = np.r_[np.ones(len(KNOWN)), np.zeros(len(new))]
    padded = np.r_[KNOWN, new], np.r_[RATINGS, np.zeros(len(new))]
    found = fit({"item_features": ITEMS, "sample_weight": weights}, *padded).predict(new)
    assert rmse(fit({"item_features": ITEMS}).predict(new), found) < FULL.std() / 20
