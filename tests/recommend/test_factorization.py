import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import GridSearchCV, train_test_split

from fastml import MatrixFactorization, cross_validate
from fastml.bench.inputs import Source
from fastml.bench.ratings import Ratings
from fastml.reference.recommend.factorization import solve_implicit

KINDS = [{}, {"solver": "sgd"}, {"implicit": True}]


def fit(X, y=None, weights=None, **options):
    return MatrixFactorization(**{"n_factors": 5, "random_state": 0} | options).fit(X, y, weights)


def ridge(model, side, ids, ratings):
    """The factors and the bias that suit ratings of (or by) these members of a side."""
    at = getattr(model, f"{side}_ids_").searchsorted(ids)
    design = np.c_[getattr(model, f"{side}_factors_")[at], np.ones(len(at))]
    targets = np.asarray(ratings) - model.mean_ - getattr(model, f"{side}_bias_")[at]
    penalty = np.diag([model.alpha_] * model.n_factors + [model.bias_alpha])
    return np.linalg.solve(design.T @ design + penalty, design.T @ targets)


def solution(model, side, id_):
    at = getattr(model, f"{side}_ids_").tolist().index(id_)
    return np.r_[getattr(model, f"{side}_factors_")[at], getattr(model, f"{side}_bias_")[at]]


@pytest.mark.parametrize("alpha", [0.01, 5, "auto"])
def test_sweeps_never_raise_the_objective(planted, alpha):
    X, y = planted[:2]
    weights = np.random.default_rng(0).exponential(size=len(y))
    model = fit(X, y, weights, alpha=alpha)
    assert (np.diff(model.loss_curve_) < 0).all()
    factors = (model.user_factors_**2).sum() + (model.item_factors_**2).sum()
    biases = (model.user_bias_**2).sum() + (model.item_bias_**2).sum()
    objective = weights @ (model.predict(X) - y) ** 2 + model.alpha_ * factors + 3 * biases
    assert model.loss_curve_[-1] == pytest.approx(objective)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"n_factors": 3, "alpha": 1e-9, "bias_alpha": 1e-9, "max_iter": 50}, 1e-6),
        ({"n_factors": 32}, 0.1),
        ({"solver": "sgd", "max_iter": 50}, 0.15),
    ],
)
def test_a_planted_matrix_is_recovered(planted, options, error):
    X, y, X_test, y_test = planted
    assert rmse(y_test, fit(X, y, **options).predict(X_test)) < error
    assert rmse(y_test, fit(X, y, alpha=1e9).predict(X_test)) > 1.5


@pytest.mark.parametrize("weight", [None, 30])
def test_sgd_reaches_the_objective_of_als(planted, weight):
    als, sgd = (fit(*planted[:2], weight, alpha=4, solver=s, max_iter=300) for s in ("als", "sgd"))
    assert sgd.loss_curve_[-1] == pytest.approx(als.loss_curve_[-1], rel=0.05)


def test_defaults_beat_surprise_on_movietweetings(public_data):
    path = public_data / "movietweetings-100k" / "ratings.dat"
    table = pd.read_csv(path, sep=":", header=None).sample(frac=1, random_state=0)
    X, X_test, y, y_test = train_test_split(table[[0, 2]], table[4], test_size=0.2, shuffle=False)
    model = MatrixFactorization(random_state=0).fit(X, y)
    assert rmse(y_test, model.predict(X_test)) < 1.53  # Surprise 1.1.5's SVD has 1.569


@pytest.mark.parametrize("options", KINDS)
def test_the_same_bits_at_any_thread_count(eager_threads, options):
    X, y, X_test, _ = Ratings(100_000, 5000, 700)(Source())
    one, three = (fit(X, abs(y), max_iter=2, n_jobs=n, **options) for n in (1, 3))
    assert one.loss_curve_ == three.loss_curve_
    assert np.array_equal(one.predict(X_test), three.predict(X_test))
    np.testing.assert_equal(one.recommend(one.user_ids_), three.recommend(one.user_ids_))


@pytest.mark.parametrize("solver", ["als", "sgd"])
def test_the_unit_of_ratings_does_not_matter(planted, solver):
    X, y, X_test, _ = planted
    plain, moved = (fit(X, r, solver=solver).predict(X_test) for r in (y, 1e4 * y + 1e6))
    np.testing.assert_allclose((moved - 1e6) / 1e4, plain, atol=1e-6)


def test_a_repeated_pair_counts_each_time(planted):
    X, y, X_test, _ = planted
    times = np.random.default_rng(0).integers(1, 4, len(y))
    for options in ({}, {"implicit": True}):
        repeated = fit(X.repeat(times, 0), abs(y).repeat(times), alpha=3, **options)
        weighted = fit(X, abs(y), times, alpha=3, **options)
        np.testing.assert_allclose(repeated.predict(X_test), weighted.predict(X_test), atol=1e-8)


@pytest.mark.parametrize("options", KINDS)
def test_every_row_twice_is_a_weight_of_two(options):
    rng = np.random.default_rng(0)
    full = 9 + rng.normal(size=(600, 3)) @ rng.normal(size=(3, 200)) / 2
    order = rng.random(full.shape).argsort(axis=1)
    X, X_test = np.argwhere(order < 20), np.argwhere(order > 190)
    y = full[tuple(X.T)] + rng.normal(0, 0.5, len(X))
    twice = fit(np.r_[X, X], np.r_[y, y], n_factors=32, **options)
    weighted = fit(X, y, 2, n_factors=32, **options)
    assert twice.alpha_ == pytest.approx(weighted.alpha_)
    np.testing.assert_allclose(twice.predict(X_test), weighted.predict(X_test), atol=1e-8)
    if not options:
        truth = full[tuple(X_test.T)]
        once = rmse(truth, fit(X, y, n_factors=32).predict(X_test))
        assert rmse(truth, twice.predict(X_test)) < 1.05 * once

    late = np.array([[600, 1], [600, 200], [3, 200], [4, 5]])
    twice.partial_fit(late.repeat(2, 0), y[:4].repeat(2))
    weighted.partial_fit(late, y[:4], 2)
    np.testing.assert_allclose(twice.predict(late), weighted.predict(late), atol=1e-8)


@pytest.mark.parametrize("times", [100, 50_000])
def test_one_heavy_pair_does_not_set_the_penalty(planted, times):
    X, y, X_test, y_test = planted
    y = y + np.random.default_rng(0).normal(0, 0.5, len(y))
    counts = np.r_[times, np.ones(len(y) - 1, int)]
    plain = rmse(y_test, fit(X, y).predict(X_test))
    for model in fit(X, y, counts), fit(X.repeat(counts, 0), y.repeat(counts)):
        assert rmse(y_test, model.predict(X_test)) < 1.1 * plain


def test_repeats_that_disagree_act_as_their_mean_and_stay_in_the_loss(planted):
    X, y, X_test, _ = planted
    weights = np.r_[np.full(len(y), 3.0), np.ones(len(y))]
    both, mean = fit(np.r_[X, X], np.r_[y - 1, y + 3], weights), fit(X, y, 4)
    np.testing.assert_allclose(both.predict(X_test), mean.predict(X_test), atol=1e-8)
    assert both.loss_curve_[-1] == pytest.approx(mean.loss_curve_[-1] + (3 + 9) * len(y))


def test_implicit_feedback_is_weighted_least_squares_on_every_cell():
    counts = np.random.default_rng(0).poisson(0.3, (60, 40)) * 1.0
    listed = (counts > 0) | np.eye(60, 40, dtype=bool)
    model = fit(np.argwhere(listed), counts[listed], implicit=True, alpha=2, confidence=4)
    U, V, weights = model.user_factors_, model.item_factors_, 1 + 4 * counts
    errors = U @ V.T - (counts > 0)
    objective = (weights * errors**2).sum() + 2 * ((U**2).sum() + (V**2).sum())
    assert model.loss_curve_[-1] == pytest.approx(objective)
    assert (np.diff(model.loss_curve_) < 0).all()
    np.testing.assert_allclose(weights * errors @ V + 2 * U, 0, atol=1e-10)
    np.testing.assert_allclose(U, solve_implicit(model._history.by_user, V, 2, 4), atol=1e-10)
    assert model.predict([[99, 5]]) == pytest.approx(U.mean(axis=0) @ V[5])

    model.partial_fit([[-1, 3], [-1, 7], [-1, 3]])
    expected = solve_implicit(([0, 2], np.array([3, 7]), np.array([2, 1])), V, 2, 4)
    np.testing.assert_allclose(model.user_factors_, np.r_[expected, U], atol=1e-10)


@pytest.mark.parametrize("solver", ["als", "sgd"])
@pytest.mark.parametrize("count", [1, 40])
def test_folding_in_a_user(planted, solver, count):
    X, y, X_test, _ = planted
    model = fit(X, y, solver=solver)
    before, items, ratings = model.predict(X_test), model.item_ids_[:count], y[:count]
    model.partial_fit(np.c_[np.full(count, 50), items], ratings)
    expected = ridge(model, "item", items, ratings)
    np.testing.assert_allclose(solution(model, "user", 50), expected, atol=1e-9)
    assert np.array_equal(model.predict(X_test), before)
    assert not np.isin(model.recommend([50], 50)[0], items).any()


def test_folding_in_items_and_later_ratings(planted):
    X, y, X_test, _ = planted
    model = fit(X, y)
    before, users = copy.deepcopy(model), model.user_ids_[:20]
    model.partial_fit(np.c_[users, np.full(20, 5)], y[:20])
    np.testing.assert_allclose(solution(model, "item", 5), ridge(model, "user", users, y[:20]))
    assert np.array_equal(model.predict(X_test), before.predict(X_test))

    model.partial_fit([[3, 3], [1, 1], [1, 3]], [9, 0, 2], [1, 1, 1])
    own = X[:, 0] == 3
    expected = ridge(model, "item", np.r_[X[own, 1], 5, 3], np.r_[y[own], y[0], 9])
    np.testing.assert_allclose(solution(model, "user", 3), expected)
    np.testing.assert_allclose(solution(model, "user", 1), ridge(model, "item", [1, 3], [0.0, 2]))
    others = X_test[X_test[:, 0] != 3]
    assert np.array_equal(model.predict(others), before.predict(others))


def test_model_selection_and_pickle(planted):
    X, y = pd.DataFrame(planted[0], columns=["who", "what"]).astype(str), planted[1]
    model = MatrixFactorization(3, random_state=0)
    search = GridSearchCV(model, {"alpha": [1e3, 0.1]}, cv=3).fit(X, y)
    assert search.best_params_ == {"alpha": 0.1}
    assert cross_validate(model, X, y, cv=3)["test_score"].min() > 0.99
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_tol(planted):
    assert 2 < fit(*planted[:2], tol=0.01, alpha=5).n_iter_ < 20
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        fit(*planted[:2], tol=1e-9, max_iter=2)


def test_the_automatic_penalty_suits_skewed_popularity():
    X, y, X_test, y_test = Ratings(175_000, 4000, 801)(Source())
    best = rmse(y_test, fit(X, y, n_factors=32, alpha=11).predict(X_test))
    assert rmse(y_test, fit(X, y, n_factors=32).predict(X_test)) < best + 0.004


def test_fitted_arrays_change_in_place_only():
    model = fit([(1, 1), (1, 2), (2, 1)], [1, 2, 3])
    before = model.predict([(2, 2)])
    with pytest.raises(AttributeError, match="item_bias_ cannot be replaced"):
        model.item_bias_ = model.item_bias_ + 10
    model.item_bias_[:] += 10
    np.testing.assert_allclose(model.predict([(2, 2)]), before + 10)


def test_a_penalty_below_float32_is_next_to_none():
    rng = np.random.default_rng(0)
    pairs, ratings = rng.integers(30, size=(150, 2)), rng.normal(size=150).astype(np.float32)
    model = MatrixFactorization(16, alpha=1e-39, max_iter=3, tol=None, random_state=0)
    assert model.fit(pairs, ratings).score(pairs, ratings) > 0.8


@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_conjugate_gradients_reach_the_exact_solvers_objective(implicit, dtype):
    X, y, _, _ = Ratings(30_000, 900, 300)(Source())
    options = {"n_factors": 50, "alpha": 10, "implicit": implicit}
    exact, rough = (fit(X, abs(y).astype(dtype), solver=s, **options) for s in ("cholesky", "cg"))
    assert (np.diff(rough.loss_curve_) < 0).all()
    assert rough.loss_curve_[-1] == pytest.approx(exact.loss_curve_[-1], rel=0.02)


@pytest.mark.parametrize(("implicit", "alpha"), [(True, 10), (False, 0.01)])
def test_conjugate_gradients_keep_up_with_heavy_counts_and_small_penalties(implicit, alpha):
    X, y, _, _ = Ratings(30_000, 900, 300)(Source())
    y = np.ceil(np.random.default_rng(0).lognormal(2, 1.5, len(y))) if implicit else y
    options = {"n_factors": 48, "alpha": alpha, "implicit": implicit}
    exact, rough = (fit(X, y, solver=s, **options) for s in ("cholesky", "cg"))
    assert rough.loss_curve_[-1] < 1.05 * exact.loss_curve_[-1]


def test_a_negative_count_is_a_trusted_zero():
    rng = np.random.default_rng(0)
    counts = rng.integers(-3, 4, (40, 30)) * (rng.random((40, 30)) < 0.4)
    cells = np.argwhere(counts)
    model = fit(cells, counts[tuple(cells.T)], implicit=True, alpha=2)
    U, V, weights = model.user_factors_, model.item_factors_, 1 + 10 * abs(counts)
    errors = U @ V.T - (counts > 0)
    np.testing.assert_allclose((weights * errors) @ V + 2 * U, 0, atol=1e-9)
    objective = (weights * errors**2).sum() + 2 * ((U**2).sum() + (V**2).sum())
    assert model.loss_curve_[-1] == pytest.approx(objective)
