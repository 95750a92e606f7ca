import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml import LogisticRegression, MinimumRiskClassifier


class Echo(ClassifierMixin, BaseEstimator):
    """Its input is its probabilities."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return np.asarray(X)


def decider(classes, *args, **kwargs):
    return MinimumRiskClassifier(Echo(), *args, **kwargs).fit(np.eye(len(classes)), classes)


@parametrize_with_checks([MinimumRiskClassifier(LogisticRegression())])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_costly_miss_moves_the_threshold():
    p = np.array([0, 0.999, 1.001, 500]) / 1001
    model = decider([False, True], [[0, 1], [1000, 0]])
    assert_array_equal(model.predict(np.c_[1 - p, p]), [False, False, True, True])


@given(st.integers(0, 1000), st.integers(2, 5))
def test_no_decision_is_expected_to_lose_less(seed, count):
    rng = np.random.default_rng(seed)
    losses, p = rng.random((count, count)), rng.dirichlet(np.ones(count))
    model = decider(range(count), losses, reject_cost=0.35, reject_label=-1)
    expected = model.mean_loss([p] * count, np.arange(count), sample_weight=p)
    options = [sum(p[k] * losses[k, j] for k in range(count)) for j in range(count)]
    assert expected == pytest.approx(min(0.35, *options))


@pytest.mark.parametrize(
    ("classes", "label"),
    [
        ([0, 1], -1),
        ([0, 1], "unsure"),
        (["a", "b"], "unsure"),
        (["a", "b"], -1),
        ([False, True], 2),
    ],
)
def test_rejection_keeps_every_label_as_it_is(classes, label):
    model = decider(classes, reject_cost=0.25, reject_label=label)
    X = [[0.75, 0.25], [0.7, 0.3], [0.1, 0.9]]
    assert repr(model.predict(X).tolist()) == repr([classes[0], label, classes[1]])
    assert model.score(X, [classes[0], classes[1], classes[1]]) == pytest.approx(2 / 3)


def test_a_frozen_classifier_is_not_refitted():
    fitted = LogisticRegression().fit([[0], [1]], [0, 1])
    model = MinimumRiskClassifier(FrozenEstimator(fitted)).fit([[0], [1]], [1, 0])
    assert_array_equal(model.predict([[0], [1]]), [0, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss_matrix": np.ones((3, 3))}, "each of the 2 classes"),
        ({"loss_matrix": [[0, np.inf], [1, 0]]}, "finite"),
        ({"reject_cost": 0.1}, "reject_label"),
        ({"reject_cost": 0.1, "reject_label": 1}, "none of the classes"),
    ],
)
def test_bad_costs_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        decider([0, 1], **options)


def test_a_labelled_loss_matrix_is_read_by_its_labels():
    losses = pd.DataFrame(
        [[1000, 0], [0, 1]], index=["sick", "healthy"], columns=["healthy", "sick"]
    )
    prior = DummyClassifier(strategy="prior")
    model = MinimumRiskClassifier(prior, losses).fit(np.zeros((4, 1)), ["healthy"] * 3 + ["sick"])
    assert model.predict_risk([[0]]).tolist() == [[250, 0.75]]


def test_a_loss_matrix_from_a_file_has_text_for_its_columns():
    losses = pd.read_csv(io.StringIO("true,1,0\n1,0,1000\n0,1,0"), index_col=0)
    model = MinimumRiskClassifier(DummyClassifier(), losses).fit(np.zeros((4, 1)), [0, 0, 0, 1])
    assert model.predict_risk([[0]]).tolist() == [[250, 0.75]]


def test_a_loss_matrix_with_one_axis_in_another_order_is_refused():
    losses = pd.DataFrame({"sick": [0, 1], "healthy": [1000, 0]})
    with pytest.raises(ValueError, match="one axis only"):
        MinimumRiskClassifier(DummyClassifier(), losses).fit([[0], [0]], ["healthy", "sick"])
