import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model

from fastml import Perceptron


def separable(seed, columns, gap):
    """Points of the unit ball, at least `gap` from a plane through the origin."""
    rng = np.random.default_rng(seed)
    X, normal = rng.normal(size=(600, columns)), rng.normal(size=columns)
    X /= np.linalg.norm(X, axis=1).max()
    distances = X @ normal / np.linalg.norm(normal)
    kept = abs(distances) >= gap
    return X[kept], distances[kept] > 0


@given(seed=st.integers(0, 1000), columns=st.integers(1, 20), gap=st.floats(0.03, 0.2))
def test_mistakes_obey_novikoffs_bound(seed, columns, gap):
    X, y = separable(seed, columns, gap)
    bound = (np.linalg.norm(X, axis=1).max() / gap) ** 2
    model = Perceptron(fit_intercept=False, tol=None, max_iter=int(bound) + 1).fit(X, y)
    assert 0 < model.mistakes_[0] <= bound
    assert model.margin_[0] > 0
    assert model.score(X, y) == 1


def test_a_required_margin_widens_the_geometric_one():
    X, y = separable(0, 5, gap=0.1)
    model = Perceptron(fit_intercept=False, margin=10, tol=None, max_iter=3000).fit(X, y)
    assert model.margin_[0] >= 0.1 * 10 / (2 * 10 + 1)  # Krauth and Mézard's bound, with R = 1


def test_a_worked_example():
    X, y = [[1, 1], [2, 0], [0, 3]], [1, 0, 1]
    model = Perceptron(shuffle=False).partial_fit(X, y, classes=[0, 1])
    assert (model.coef_.tolist(), model.intercept_, model.mistakes_) == ([[-1, 1]], 0, 2)
    assert model.margin_ == 0
    model.partial_fit(X, y)
    assert (model.coef_.tolist(), model.intercept_, model.mistakes_) == ([[-2, 2]], 0, 4)


@pytest.mark.parametrize("classes", [2, 7])
@pytest.mark.parametrize("penalty", [None, "l2", "l1", "elasticnet"])
def test_weights_are_scikit_learns(classes, penalty, problem, assert_same_model):
    X, y = problem(classes=classes)
    options = {"penalty": penalty, "shuffle": False, "max_iter": 5, "tol": None, "eta0": 0.5}
    models = Perceptron(**options), linear_model.Perceptron(**options)
    assert_same_model(*(model.fit(X + 0.01, y) for model in models))


def test_averaging_helps_on_real_digits(digits):
    X, X_test, y, y_test = digits
    plain, averaged = (Perceptron(average=a).fit(X, y).score(X_test, y_test) for a in (False, True))
    assert averaged > max(plain, 0.95)
