import tracemalloc
from functools import reduce

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml import LogisticRegression
from fastml.linear._smooth import optimum
from fastml.linear._smooth import problem as penalised
from fastml.linear._smooth.likelihood import Curvature, LabelledRows, Loss, RowSurvey
from fastml.reference.linear import logistic as reference
from fastml.runtime import blas
from tests.checks import silence

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
layouts = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
both = pytest.mark.parametrize("classes", [2, 3])


def problem(classes=2, rows=600, columns=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    scores = X @ rng.normal(size=(columns, classes)) / columns**0.5
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(1)


def theta(model):
    return np.c_[model.coef_, model.intercept_].astype(float)


def objective(weights, X, y):
    loss = reference.loss(X.astype(float), y, np.ones(len(y)), weights)[0]
    return (loss + np.sum(weights[:, :-1] ** 2) / 2) / len(y)


@pytest.fixture(params=["full", "diagonal"])
def preconditioner(request, monkeypatch):
    if request.param == "diagonal":
        monkeypatch.setattr(penalised, "NARROW", 0)
        monkeypatch.setattr(penalised, "WIDE", 0)


@parametrize_with_checks([LogisticRegression()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_defaults_are_scikit_learns():
    theirs = linear_model.LogisticRegression().get_params()
    assert theirs.items() <= LogisticRegression().get_params().items()


@layouts
@both
@pytest.mark.parametrize(
    "options",
    [{}, {"C": 0.01}, {"C": np.inf}, {"fit_intercept": False}, {"class_weight": "balanced"}],
    ids=str,
)
def test_optimum_is_scikit_learns(layout, classes, options, preconditioner):
    X, y = problem(classes)
    X, weights = X + 1, np.random.default_rng(1).random(len(y))
    ours = LogisticRegression(tol=1e-10, **options).fit(layout(X), y, weights)
    theirs = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10, **options)
    assert_allclose(theta(ours), theta(theirs.fit(X, y, weights)), atol=1e-6)
    assert_allclose(ours.predict_proba(layout(X)), theirs.predict_proba(X), atol=1e-6)
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-6)


@layouts
def test_liblinear_penalises_the_intercept(layout):
    X, y = problem()
    options = {"solver": "liblinear", "C": 0.01, "intercept_scaling": 2, "tol": 1e-10}
    options["class_weight"] = {0: 3}
    theirs = linear_model.LogisticRegression(**options).fit(X, y)
    ours = LogisticRegression(warm_start=True, **options).fit(layout(X), y)
    assert_allclose(theta(ours), theta(theirs), atol=1e-6)
    assert ours.fit(layout(X), y).n_iter_ == 0


@layouts
@both
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_unscaled_columns_reach_the_optimum(layout, classes, dtype):
    X, y = problem(classes, rows=3000)
    X = (X * 10.0 ** np.arange(6) + [3000, 0, 0, 0, 0, 0]).astype(dtype)
    fitted = theta(LogisticRegression().fit(layout(X), y))

    # The same objective in standardised coordinates, where Newton's method has no trouble.
    means, scales = X.mean(0, float), X.std(0, float)
    Z, penalty = np.c_[(X - means) / scales, np.ones(len(X))], np.r_[scales**-2, 0]
    best = np.zeros_like(fitted)
    for _ in range(100):
        gradient = reference.loss(Z[:, :-1], y, np.ones(len(y)), best)[1] + penalty * best
        best -= np.linalg.solve(Z.T @ Z / 3 + np.diag(penalty), gradient.T).T
    coef = best[:, :-1] / scales
    best = np.c_[coef, best[:, -1] - coef @ means]
    assert objective(fitted, X, y) == pytest.approx(objective(best, X, y), abs=1e-7)
    assert_allclose(fitted[:, :-1] * scales, coef * scales, atol=1e-3)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_raw_tables_converge(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    with blas.single_threaded():
        best = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-8).fit(X, y)
    found = objective(theta(LogisticRegression().fit(X, y)), X, y)
    assert found == pytest.approx(objective(theta(best), X, y), abs=1e-6)


@given(st.integers(0, 1000), st.integers(2, 4), st.booleans())
def test_a_weight_is_a_count_and_sparse_is_dense(seed, classes, sparse):
    X, y = problem(classes, rows=80, seed=seed)
    X, counts = X * (X > 0), np.random.default_rng(seed).integers(4, size=len(y))
    weighted = LogisticRegression().fit(sp.csr_array(X) if sparse else X, y, counts)
    repeated = LogisticRegression().fit(X.repeat(counts, 0), y.repeat(counts))
    assert_allclose(theta(weighted), theta(repeated), atol=1e-8)


@layouts
@both
@pytest.mark.parametrize("C", [1, np.inf])
def test_redundant_columns_get_the_least_norm(layout, classes, C):
    X, y = problem(classes, columns=2)
    wide = np.c_[X, 2 * X[:, 0], np.full(len(y), 7.1), np.zeros(len(y))]
    model = LogisticRegression(C=C, tol=1e-9)
    coef = model.fit(layout(wide), y).coef_
    plain = model.fit(X * [5**0.5, 1], y).coef_
    expected = np.c_[plain[:, 0] / 5**0.5, plain[:, 1], plain[:, 0] * 2 / 5**0.5]
    assert_allclose(coef[:, :3], expected, atol=1e-7)
    assert_allclose(coef[:, 3:], 0, atol=1e-12)


@both
def test_a_shift_changes_only_the_intercept(classes, preconditioner):
    X, y = problem(classes)
    shift = np.array([0, 1e6, 0, 0, -50, 0])
    plain, shifted = LogisticRegression().fit(X, y), LogisticRegression().fit(X + shift, y)
    assert_allclose(shifted.coef_, plain.coef_, atol=1e-8)
    assert_allclose(shifted.intercept_ + shifted.coef_ @ shift, plain.intercept_, atol=1e-7)


@pytest.mark.parametrize("options", [{"C": np.inf}, {"penalty": None}, {"C": np.inf, "tol": 0}])
@pytest.mark.parametrize("rows", [100, 150], ids=["every class", "one class"])
def test_separable_data_warns(options, rows):
    X, y = datasets.load_iris(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = LogisticRegression(**options).fit(X[:rows], y[:rows])
    assert model.score(X[:rows], y[:rows]) > 0.98
    LogisticRegression(**options).fit(X[50:], y[50:])


@both
def test_gradient_descent_takes_the_textbook_steps(classes):
    X, y = problem(classes)
    weights, values = np.zeros((1 if classes == 2 else classes, 7)), [np.inf, np.log(classes)]
    while abs(values[-1] - values[-2]) >= 1e-4:
        gradient = reference.loss(X, y, np.ones(len(y)), weights)[1]
        weights = weights - 0.5 * (gradient + weights * (np.arange(7) < 6)) / len(y)
        values.append(objective(weights, X, y))
    model = LogisticRegression(solver="gd", learning_rate=0.5).fit(X, y)
    assert model.n_iter_ == len(values) - 2
    assert_allclose(theta(model), weights, atol=1e-12)


@both
def test_gradient_descent_finds_a_safe_step(classes, preconditioner):
    X, y = problem(classes)
    model = LogisticRegression(solver="gd", tol=1e-13, max_iter=5000).fit(3 * X, y)
    assert_allclose(theta(model), theta(LogisticRegression().fit(3 * X, y)), atol=1e-3)


@pytest.mark.parametrize("size", [1e-60, 1e60])
def test_weights_beyond_float32(size):
    X, y = problem(3)
    model = LogisticRegression(C=1 / size).fit(X.astype(np.float32), y, np.full(len(y), size))
    assert_allclose(theta(model), theta(LogisticRegression().fit(X, y)), atol=1e-5)


def test_trouble_is_reported():
    X, y = problem()
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        LogisticRegression(max_iter=1).fit(X, y)
    with pytest.raises(FloatingPointError, match="diverged"):
        LogisticRegression(solver="gd", learning_rate=1e9).fit(X, y)
    with pytest.raises(ValueError, match="overflow"):
        LogisticRegression().fit(X * 1e200, y)
    with pytest.raises(ValueError, match="underflow"):
        LogisticRegression(C=np.inf).fit(np.float32(X * 1e-25), y)
    with pytest.raises(ValueError, match="takes no L1"):
        LogisticRegression(l1_ratio=1, solver="gd").fit(X, y)
    with pytest.raises(ValueError, match="class_weight"):
        LogisticRegression(class_weight={0: -1}).fit(X, y)
    with pytest.raises(ValueError, match="one class"):
        LogisticRegression().fit(X, y, sample_weight=y)


@both
def test_warm_start(classes):
    X, y = problem(classes)
    model = LogisticRegression(warm_start=True).fit(X, y)
    assert model.fit(X, y).n_iter_ == 0
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X[:, :2], y)
    assert model.n_features_in_ == 6


@layouts
def test_threads_do_not_change_the_bits(layout, eager_threads):
    X, y = problem(4, rows=20_000, columns=40)
    one, three = (LogisticRegression(n_jobs=n).fit(layout(X), y) for n in (1, 3))
    assert_array_equal(theta(one), theta(three))


class Blocks:
    """A likelihood whose rows are kept apart."""

    def __init__(self, blocks):
        self.blocks = blocks
        self.summary = reduce(RowSurvey.merge, (block.summary for block in blocks))

    def loss(self, theta):
        return reduce(Loss.merge, (block.loss(theta) for block in self.blocks))

    def hessian(self, theta, centre):
        return sum(block.hessian(theta, centre) for block in self.blocks)

    def curvature(self, theta, full, grain=0):
        return reduce(
            Curvature.merge, (block.curvature(theta, full, grain) for block in self.blocks)
        )


@layouts
@both
def test_blocks_of_rows_give_the_same_fit(layout, classes, preconditioner):
    X, y = problem(classes)
    X, y = X[y.argsort()] + 5, np.sort(y)
    weights = (np.arange(600) >= 7) * 1.5
    cuts = slice(7), slice(7, 400), slice(400, None)
    blocks = Blocks([LabelledRows(layout(X[cut]), y[cut], weights[cut], classes) for cut in cuts])
    found, iterations = optimum.minimise(blocks, penalised.SolverSettings(1, True, 1e-4, 100))
    whole = LogisticRegression().fit(X, y, weights)
    assert_allclose(found, theta(whole), atol=1e-9)
    assert iterations == whole.n_iter_
    scores, _, *columns = blocks.curvature(found, True)
    expected = reference.curvature(X, weights, found)
    for ours, theirs in zip([scores, *columns], expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-8)


@both
def test_a_sampled_covariance_ignores_blocks_and_survives_rare_columns(classes, monkeypatch):
    monkeypatch.setattr(penalised, "_passes_per_covariance", lambda *_: 10)
    X, y = problem(classes, rows=6000, columns=20)
    X[:, :5] *= 1e5 * (np.arange(6000) % 1000 == np.arange(5)[:, None]).T
    blocks = Blocks(
        [
            LabelledRows(X[n : n + 1500], y[n : n + 1500], None, classes, 1, n)
            for n in range(0, 6000, 1500)
        ]
    )
    settings = penalised.SolverSettings(1, True, 1e-4, 100)
    found, whole = optimum.minimise(blocks, settings)[0], theta(LogisticRegression().fit(X, y))
    assert_allclose(found, whole, atol=1e-8)
    monkeypatch.undo()
    exact = theta(LogisticRegression().fit(X, y))
    assert 0 < abs(objective(whole, X, y) - objective(exact, X, y)) < 1e-7


def test_many_sharp_classes_take_few_iterations():
    X, y = datasets.make_blobs(1000, 5, centers=12, cluster_std=2, random_state=0)
    with blas.single_threaded():
        best = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(10 * X, y)
    model = LogisticRegression(max_iter=50).fit(10 * X, y)
    found = objective(theta(model), 10 * X, y)
    assert found == pytest.approx(objective(theta(best), 10 * X, y), rel=1e-5)


@layouts
def test_the_hessian_is_the_gradients_derivative(layout):
    X, y = problem(4, columns=3)
    rng = np.random.default_rng(0)
    weights, centre, (at, step) = rng.random(600), rng.random(3), rng.normal(size=(2, 4, 4))
    moved = at - np.c_[np.zeros((4, 3)), at[:, :-1] @ centre]
    hessian = LabelledRows(layout(X), y, weights, 4).hessian(moved, centre)
    up, down = (reference.loss(X - centre, y, weights, at + h * step)[1] for h in (1e-6, -1e-6))
    assert_allclose(np.tensordot(hessian, step), (up - down) / 2e-6, atol=1e-6)


@both
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("scales", ["alike", "unlike", "one huge"])
def test_wide_data_reaches_the_optimum(classes, intercept, scales):
    X, y = problem(classes, rows=60, columns=600)
    X[:, 7] *= 1e12 if scales == "one huge" else 1
    X *= np.logspace(-3, 3, 600) if scales == "unlike" else 1
    X[1], weights = X[0], np.arange(60) % 3 + (np.arange(60) < 2)
    y[1], weights[:2] = y[0], 1
    model = LogisticRegression(fit_intercept=intercept, tol=1e-8).fit(X, y, weights)
    gradient = reference.loss(X, y, weights, theta(model))[1]
    others = np.arange(600) != 7
    coef = model.coef_[:, others]
    assert_allclose(-gradient[:, :-1][:, others], coef, atol=1e-3 * np.abs(coef).max())
    assert np.abs(gradient[:, -1]).max() < 1e-6 if intercept else not model.intercept_.any()


def test_an_outdated_preconditioner_does_not_end_the_fit(monkeypatch):
    monkeypatch.setattr(penalised, "_passes_per_covariance", lambda *_: 100)
    X, y = problem(rows=100, columns=200)
    found, best = (LogisticRegression(tol=tol).fit(1000 * X, y) for tol in (1e-4, 1e-9))
    values = [objective(theta(model), 1000 * X, y) for model in (found, best)]
    assert values[0] == pytest.approx(values[1], rel=1e-3)


def test_one_heavy_row_does_not_hide_the_others():
    X, y = problem()
    weights = np.r_[1e10, np.ones(599)]
    found, best = (LogisticRegression(tol=tol).fit(X, y, weights) for tol in (1e-4, 1e-12))
    assert_allclose(theta(found), theta(best), atol=0.02)


def test_memory(fashion):
    X, _, y, _ = fashion
    LogisticRegression().fit(X[:100, :5], y[:100])
    tracemalloc.start()
    with pytest.warns(ConvergenceWarning):
        LogisticRegression(max_iter=25, n_jobs=2).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64e6


def test_a_trial_of_the_diagonal_does_not_hide_a_difference_of_large_columns():
    rng = np.random.default_rng(0)
    X, duration = rng.normal(size=(1500, 700)), rng.normal(size=1500)
    X[:, 0] = 1e6 * rng.normal(size=1500)
    X[:, 1] = X[:, 0] + 10 * duration
    model = LogisticRegression(C=1e-3).fit(X, duration > 0)
    turned = np.c_[(X[:, 1] + X[:, 0]) / 2**0.5, (X[:, 1] - X[:, 0]) / 2**0.5, X[:, 2:]]
    plain = LogisticRegression(C=1e-3, tol=1e-8).fit(turned, duration > 0)
    np.testing.assert_allclose(model.predict_proba(X), plain.predict_proba(turned), atol=1e-3)


def test_a_penalty_that_contradicts_its_ratio():
    X, y = [[0.0], [1], [2], [3]], [0, 1, 0, 1]
    with pytest.raises(ValueError, match="l1_ratio must be specified"):
        LogisticRegression("elasticnet", l1_ratio=None).fit(X, y)
    with pytest.warns(UserWarning, match="Inconsistent values: penalty=l2 with l1_ratio=1"):
        LogisticRegression("l2", l1_ratio=1).fit(X, y)
    with pytest.warns(UserWarning, match="will ignore the C"):
        LogisticRegression(None, C=0.1).fit(X, y)
    with silence():
        LogisticRegression("l2").fit(X, y), LogisticRegression(None).fit(X, y)
