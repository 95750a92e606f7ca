"""LinearRegression and Ridge against certified values, closed forms and scikit-learn."""

import re

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastml
from fastml import BayesianRidge, LinearRegression, Ridge, RidgeCV
from tests.checks import silence

ESTIMATORS = [LinearRegression, Ridge, RidgeCV, BayesianRidge]
NIST = {"Norris": 1, "Pontius": 2, "NoInt1": 1, "NoInt2": 1, "Longley": 1}
NIST |= {f"Wampler{n}": 5 for n in (1, 2, 3)}


def noisy(rows, columns, targets=(), seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(1, size=(rows, columns))
    return X, X @ rng.normal(size=(columns, *targets)) + rng.normal(2, size=(rows, *targets))


def by_svd(X, y, alpha=0, weights=None, intercept=True):
    """The shortest minimiser, in float64."""
    X, weights = np.asarray(X, float), np.ones(len(y)) if weights is None else weights
    centre, level = (np.average(a, 0, weights) * intercept for a in (X, y))
    U, s, Vt = np.linalg.svd((X - centre) * np.sqrt(weights)[:, None], full_matrices=False)
    gains = np.divide(s, s**2 + alpha, out=np.zeros_like(s), where=s > 1e-11 * s[0] + 1e-13)
    coef = ((y - level).T * np.sqrt(weights)) @ U * gains @ Vt
    return coef, level - coef @ centre


def assert_fits(model, expected, tolerance=1e-9):
    coef, intercept = expected
    scale = np.abs(coef).max()
    assert_allclose(model.coef_, coef, rtol=0, atol=tolerance * scale + 1e-13)
    assert_allclose(model.intercept_, intercept, rtol=30 * tolerance, atol=30 * tolerance * scale)


@parametrize_with_checks([estimator() for estimator in ESTIMATORS])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
def test_drop_in(estimator, targets):
    if estimator is BayesianRidge and targets:
        pytest.skip("it has one target")
    X, y = noisy(40, 4, targets)
    ours, theirs = estimator().fit(X, y), getattr(linear_model, estimator.__name__)().fit(X, y)
    assert theirs.get_params().items() <= ours.get_params().items()
    assert_allclose(ours.predict(X), theirs.predict(X), strict=True)
    for name, value in vars(theirs).items():
        if name.endswith("_") and isinstance(value, np.ndarray | float | int):
            assert_allclose(getattr(ours, name), value, err_msg=name)
            assert np.shape(getattr(ours, name)) == np.shape(value)


@pytest.mark.parametrize("name", NIST)
@pytest.mark.parametrize("errors", [False, True])
def test_nist_certified_values(public_data, name, errors):
    path = public_data / "nist-strd" / f"{name}.dat"
    rows = re.findall(r"^\s+B\d\s+(\S+)\s+(\S+)", path.read_text(), re.MULTILINE)
    values, deviations = np.array(rows, float).T
    data, skip = np.loadtxt(path, skiprows=60), int(name.startswith("NoInt"))
    X = np.hstack([data[:, 1:] ** power for power in range(1, NIST[name] + 1)])
    model = LinearRegression(fit_intercept=not skip, standard_errors=errors).fit(X, data[:, 0])
    assert_allclose(np.r_[model.intercept_, model.coef_][skip:], values, rtol=1e-12)
    if errors:
        found = np.r_[model.intercept_stderr_, model.coef_stderr_][skip:]
        assert_allclose(found, deviations, rtol=1e-9, atol=0 if deviations.all() else 1e-12)


def test_bishops_cubic(public_data):
    x, t = np.loadtxt(public_data / "prml-curvefitting" / "curvefitting.txt")
    model = LinearRegression().fit(x[:, None] ** [1, 2, 3], t)
    assert_allclose([model.intercept_, *model.coef_], [0.31, 7.99, -25.43, 17.37], atol=0.005)


@pytest.mark.parametrize("rows", [20, 20_000, 2_000_000])
def test_float32_columns_of_unlike_scale(rows):
    a, b = np.random.default_rng(0).choice(np.float32([-1, 1]), (2, rows))
    model = LinearRegression().fit(np.c_[1000 * a, b], 2 * a + 3 * b)
    assert_allclose(model.coef_, [0.002, 3], rtol=1e-7)
    assert model.coef_.dtype == np.float32


def test_a_polynomial_of_high_degree_keeps_every_column():
    x = np.linspace(0, 1, 200)
    X = x[:, None] ** np.arange(1, 16)
    y = np.polynomial.Chebyshev.basis(15, [0, 1])(x)
    model = LinearRegression().fit(X, y)
    assert model.rank_ == 15
    assert_allclose(model.predict(X), y, atol=1e-3)


@given(
    rows=st.integers(1, 60),
    columns=st.integers(1, 40),
    targets=st.sampled_from([(), (2,), (7,)]),
    alpha=st.sampled_from([0, 1e-3, 5]),
    intercept=st.booleans(),
    chunks=st.integers(1, 4),
)
def test_any_shape_weights_and_chunks(rows, columns, targets, alpha, intercept, chunks):
    X, y = noisy(rows, columns, targets)
    weights = np.random.default_rng(1).integers(1, 4, rows)
    expected = by_svd(X.repeat(weights, 0), y.repeat(weights, 0), alpha, None, intercept)
    assert_fits(Ridge(alpha, fit_intercept=intercept).fit(X, y, weights), expected)
    assert_fits(Ridge(alpha, fit_intercept=intercept).fit(sp.csr_array(X), y, weights), expected)
    model = Ridge(alpha, fit_intercept=intercept)
    for part in np.array_split(np.arange(rows), min(chunks, rows)):
        model.partial_fit(X[part], y[part], weights[part])
    assert_fits(model, expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("alpha", [0, 1e-12, 1])
@pytest.mark.parametrize("shape", [(3000, 150), (60, 300)])
@pytest.mark.parametrize("decades", [1, 2.5, 4])
def test_every_route_is_as_exact_as_the_data(eager_threads, shape, dtype, alpha, decades):
    X, y = noisy(*shape)
    U, _, Vt = np.linalg.svd(X, full_matrices=False)
    X = (U * np.logspace(2, 2 - decades, len(Vt)) @ Vt).astype(dtype)
    model = Ridge(alpha, n_jobs=1).fit(X, y)
    assert_fits(model, by_svd(X, y, alpha), 1e-6 if dtype == "f4" else 1e-9)
    assert np.array_equal(model.coef_, Ridge(alpha, n_jobs=3).fit(X, y).coef_)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(200, 3), (900, 130), (8, 12)])
def test_dependent_columns_give_the_shortest_answer(shape, dtype):
    X, y = noisy(*shape)
    one_hot = np.eye(3)[np.arange(len(X)) % 3]
    X = np.c_[X, X[:, 0], np.full(len(X), 0.1), 4 * X[:, 1], one_hot].astype(dtype)
    expected, tolerance = by_svd(X, y), 1e-6 if dtype == "f4" else 1e-9
    model = LinearRegression().fit(X, y)
    assert_fits(model, expected, tolerance)
    assert model.rank_ == min(shape[1] + 2, len(X) - 1)
    half = len(X) // 2
    model.fit(X[:half], y[:half]).partial_fit(X[half:], y[half:])
    assert_fits(model, expected, 100 * tolerance)


def test_a_duplicate_cannot_stand_in_for_a_tiny_column():
    X, y = noisy(50, 2)
    coef = LinearRegression().fit(X, y).coef_
    model = LinearRegression().fit(X[:, [0, 0, 1]] * [1e9, 1e9, 1e-9], y)
    assert_allclose(model.coef_, coef[[0, 0, 1]] * [0.5e-9, 0.5e-9, 1e9])


def test_a_sum_rounded_to_float32_is_still_dependent():
    X, y = noisy(500, 2)
    X = X.astype("f4")
    assert LinearRegression().fit(np.c_[X, X.sum(1)], y).rank_ == 2


@pytest.mark.parametrize(("dtype", "shift"), [("f8", 2.0**40), ("f4", 2.0**16)])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_shift_changes_only_the_intercept(estimator, dtype, shift):
    X, y = noisy(300, 3)
    X = (X * 8).round() / 8
    moved = estimator().fit((X + np.array([shift, 0, 0])).astype(dtype), y)
    assert_allclose(moved.coef_, estimator().fit(X, y).coef_, rtol=1e-6)


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e25), ("f4", 1e-25), ("f8", 1e200)])
@pytest.mark.parametrize("shape", [(200, 70), (5, 9)])
def test_squares_may_overflow_or_underflow(dtype, scale, shape):
    X, y = noisy(*shape)
    for factor in (scale, 1 / scale):
        model = LinearRegression().fit((X * factor).astype(dtype), y)
        assert_allclose(model.coef_.astype(float) * factor, by_svd(X, y)[0], atol=1e-5)


def test_a_penalty_for_each_target():
    X, y = noisy(30, 4, (3,))
    theirs = linear_model.Ridge(np.array([5, 0.1, 5])).fit(X, y)
    assert_fits(Ridge([5, 0.1, 5]).fit(X, y), (theirs.coef_, theirs.intercept_))


@pytest.mark.parametrize("alpha", [0, 3])
def test_noise_and_standard_errors_count_weights_as_repeats(alpha):
    X, y = noisy(20, 3)
    weights = np.arange(20) % 3
    model = Ridge(alpha, standard_errors=True).fit(X, y, weights)
    A, y = np.c_[np.ones(20), X].repeat(weights, 0), y.repeat(weights)
    smoother = np.linalg.solve(A.T @ A + alpha * np.diag([0, 1, 1, 1]), A.T)
    squares = np.sum((y - A @ smoother @ y) ** 2)
    variance = squares / (len(y) - np.trace(A @ smoother))
    expected = np.sqrt(variance * np.sum(smoother**2, 1))
    assert_allclose([model.intercept_stderr_, *model.coef_stderr_], expected)
    assert model.noise_precision_ == pytest.approx(len(y) / squares)
    assert_allclose(model.predict(X, return_std=True)[1], np.full(20, np.sqrt(squares / len(y))))


@pytest.fixture
def text():
    """Sparse enough to be iterated on, with a dense column that is large and far from zero."""
    rng = np.random.default_rng(0)
    X = sp.random_array((2500, 900), density=0.01, rng=rng).tolil()
    X[:, 0] = rng.normal(1e4, 1e3, (2500, 1))
    return X.tocsr(), X @ np.r_[1e-3, rng.normal(size=899)] + rng.normal(size=2500)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("alpha", [0, 1])
def test_the_iteration_reaches_the_dense_answer(text, alpha, intercept):
    weights = np.arange(2500) % 4 * 1.0
    model = Ridge(alpha, fit_intercept=intercept, tol=1e-12).fit(*text, weights)
    dense = Ridge(alpha, fit_intercept=intercept).fit(text[0].toarray(), text[1], weights)
    assert (model.solver_, dense.solver_) == ("sparse_cg", "cholesky")
    assert_fits(model, (dense.coef_, dense.intercept_), 1e-8)
    assert model.noise_precision_ == pytest.approx(dense.noise_precision_)


def test_the_iteration_in_float32(text):
    X, y = text[0][:, 1:].astype("f4"), text[1]
    assert_fits(Ridge().fit(X, y), by_svd(X.toarray(), y, 1), 1e-3)


def test_a_large_column_does_not_end_the_iteration_early(text):
    assert_fits(Ridge().fit(*text), by_svd(text[0].toarray(), text[1], 1), 2e-3)
    with pytest.warns(ConvergenceWarning, match="After 2 iterations"):
        Ridge(max_iter=2).fit(*text)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X, y: m.set_params(alpha=[1, 2]).fit(X, y), "2 penalties, but y has 1"),
        (lambda m, X, y: m.set_params(alpha=[np.nan]).fit(X, y), "finite"),
        (lambda m, X, y: m.partial_fit(X, np.c_[y, y]), "number of targets"),
        (lambda m, X, y: m.fit(X, y[:, None, None]), "shape"),
        (lambda m, X, y: m.fit(X.astype("f4") * 1e-30, y * 1e30), "overflow float32"),
    ],
)
def test_bad_input_leaves_the_model_whole(call, message):
    X, y = noisy(20, 3)
    model = Ridge(0).fit(X, y)
    before = model.predict(X)
    with pytest.raises((ValueError, FloatingPointError), match=message):
        call(model, X, y)
    assert np.array_equal(model.predict(X), before)


def test_limits_of_partial_fit():
    X, y = noisy(40, 30_000)
    with pytest.raises(ValueError, match="at most 20,000"):
        Ridge().partial_fit(X, y)
    model = LinearRegression().fit(X, y)
    assert_allclose(model.singular_[:-1], np.linalg.svdvals(X - X.mean(0))[:-1])
    with pytest.raises(ValueError, match="keeps no summary"):
        model.partial_fit(X, y)


@pytest.mark.parametrize("unit", [1e-3, 0.37, 50])
def test_weights_that_are_precisions_get_their_cure(unit):
    rng = np.random.default_rng(0)
    X, variances = np.c_[np.ones(80), rng.normal(size=80)], rng.uniform(0.5, 2, 80) / unit
    y, weights = X @ [1, 2] + rng.normal(0, variances**0.5), 1 / variances
    model = LinearRegression(standard_errors=True)
    for each in model, fastml.BayesianRidge():
        with pytest.warns(UserWarning, match="counts as repeats.*divide them by their mean"):
            each.fit(X[:, 1:], y, weights)
    with silence():
        model.fit(X[:, 1:], y, rng.integers(4, size=80))
        model.fit(X[:, 1:], y, weights / weights.mean())
    noise = weights @ (y - model.predict(X[:, 1:])) ** 2 / 78
    expected = np.sqrt(noise * np.linalg.inv(X.T * weights @ X)[1, 1])
    assert model.coef_stderr_[0] == pytest.approx(expected)
