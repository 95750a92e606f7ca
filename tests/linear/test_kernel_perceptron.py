import tracemalloc
from math import factorial

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml import KernelPerceptron, Perceptron, PolynomialFeatures
from fastml.reference.linear import kernel_perceptron

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

STOCHASTIC = {
    f"check_sample_weight_equivalence_on_{layout}_data": "a repeated row is two steps, not one"
    for layout in ("dense", "sparse")
}


def rings(rows, classes=2):
    rng = np.random.default_rng(rows)
    y = np.arange(rows) % classes
    X = rng.normal(size=(rows, 3))
    return X / np.linalg.norm(X, axis=1)[:, None] * (1 + y + rng.normal(0, 0.3, rows))[:, None], y


@parametrize_with_checks(
    [KernelPerceptron(max_iter=20)], expected_failed_checks=lambda _: STOCHASTIC
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@settings(max_examples=8)
@given(st.integers(4, 900), st.integers(2, 4), st.booleans(), st.booleans())
def test_matches_twin(eager_threads, kernel, rows, classes, average, sparse):
    X, y = rings(rows, classes)
    given = sp.csr_array(X) if sparse else X
    model = KernelPerceptron(kernel, gamma=0.7, max_iter=3, average=average, n_jobs=3).fit(given, y)
    gram = pairwise_kernels(X, metric=kernel, gamma=0.7, filter_params=True) + 1
    dual = kernel_perceptron.fit(gram, y, model.n_iter_, average=average)
    assert_allclose(model.dual_coef_, dual[:, model.support_], atol=1e-12)
    scores = model.decision_function(given)
    assert_allclose(scores, (gram @ dual.T).squeeze(), atol=1e-8)
    assert_array_equal(scores, model.set_params(n_jobs=1).fit(given, y).decision_function(given))


@pytest.mark.parametrize("options", [{}, {"shuffle": False}, {"fit_intercept": False}])
def test_equals_a_perceptron_on_the_explicit_basis(options):
    X, y = rings(700, 3)
    weights = np.linspace(0.5, 2, 700)
    basis = PolynomialFeatures(3).fit(X)
    orderings = [6 / np.prod([factorial(n) for n in (*p, 3 - p.sum())]) for p in basis.powers_]
    expanded = basis.transform(X) * np.sqrt(orderings)
    explicit = Perceptron(max_iter=5, tol=None, **options).fit(expanded, y, sample_weight=weights)
    model = KernelPerceptron("poly", gamma=1, max_iter=5, **options).fit(X, y, weights)
    assert_array_equal(model.mistakes_, explicit.mistakes_)
    assert_allclose(model.decision_function(X), explicit.decision_function(expanded), atol=1e-7)


def test_separates_exclusive_or_and_stops():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["no", "yes", "yes", "no"]
    model = KernelPerceptron("poly", degree=2).fit(X, y)
    assert model.predict(X).tolist() == y
    assert model.n_iter_ < model.max_iter
    with pytest.warns(ConvergenceWarning, match="average=True"):
        KernelPerceptron("linear").fit(X, y)


def test_radial_kernel_ignores_a_shift():
    X, y = rings(300)
    near, far = (
        KernelPerceptron(max_iter=3).fit(X + s, y).decision_function(X + s) for s in (0, 1e8)
    )
    assert_allclose(near, far, atol=1e-5)


def test_memory_follows_the_rows():
    X, y = rings(10_000)
    KernelPerceptron(max_iter=1).fit(X[:9], y[:9])
    tracemalloc.start()
    KernelPerceptron(max_iter=1, n_jobs=2).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6  # the matrix of all pairs has 8e8 bytes


def test_overflow_raises():
    X, y = rings(20)
    with pytest.raises(FloatingPointError, match="lower gamma or degree"):
        KernelPerceptron("poly", gamma=1e200).fit(X, y)
