import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml import GraphConvClassifier, LabelSpreading
from tests.checks import peak_bytes

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

MODELS = [LabelSpreading(), LabelSpreading("rbf"), GraphConvClassifier(epochs=30, random_state=0)]


@pytest.fixture(params=MODELS, ids=["knn", "rbf", "convolution"])
def model(request):
    return clone(request.param)


def table(rows=90):
    """Values that float32 holds exactly, even 4096 from the origin."""
    X = np.random.default_rng(0).integers(256, size=(rows, 8)) / 256
    return X, np.where(np.arange(rows) % 2, -1, (3 * X[:, 0]).astype(int))


def minus_one_is_no_class(estimator):
    exempt = isinstance(estimator, LabelSpreading)  # scikit-learn knows it by name
    return {} if exempt else {"check_classifiers_classes": "-1 marks a row without a label"}


@parametrize_with_checks(MODELS, expected_failed_checks=minus_one_is_no_class)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [LabelSpreading(), GraphConvClassifier(random_state=0)], ids=repr)
def test_beats_logistic_regression_on_100_labelled_digits(kind, digits):
    X, X_test, y, y_test = digits
    supervised = LogisticRegression(max_iter=999).fit(X[:100], y[:100])
    model = clone(kind).fit(X, np.where(np.arange(len(y)) < 100, y, -1))
    assert np.mean(model.transduction_[100:] == y[100:]) > supervised.score(X[100:], y[100:])
    assert model.score(X_test, y_test) > supervised.score(X_test, y_test)


def test_threads_change_no_bit(model, eager_threads):
    X, y = table(1300)
    one, three = (clone(model).set_params(n_jobs=n).fit(X, y) for n in (1, 3))
    np.testing.assert_array_equal(one.label_distributions_, three.label_distributions_)
    np.testing.assert_array_equal(one.predict_proba(X), three.predict_proba(X))


def test_memory_is_far_below_rows_squared(model):
    X, y = table(5000)
    model.set_params(tol=1e3, n_jobs=1).fit(X[:99], y[:99]).predict(X[:9])
    assert peak_bytes(lambda: model.fit(X, y).predict(X)) < len(X) ** 2


@pytest.mark.parametrize("mark", [-1, "-1", "", None, np.nan])
@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_text_labels(mark, container):
    X, y = table()
    if container is np.array and mark is np.nan:
        mark = -1  # the array would hold the text "nan"
    model = LabelSpreading().fit(X, container(["abc"[c] if c >= 0 else mark for c in y]))
    assert list(model.transduction_) == ["abc"[c] for c in LabelSpreading().fit(X, y).transduction_]


@pytest.mark.parametrize("form", [np.asfortranarray, np.float32, sp.coo_array, pd.DataFrame])
def test_any_form_of_X(model, form):
    X, y = table()
    expected = clone(model).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.fit(form(X), y).predict_proba(form(X)), expected, atol=1e-4)


@pytest.mark.parametrize("kernel", ["knn", "rbf"])
def test_float32_far_from_the_origin(kernel):
    X, y = table()
    near, far = (LabelSpreading(kernel).fit(np.float32(X + shift), y) for shift in (0, 4096))
    np.testing.assert_allclose(far.label_distributions_, near.label_distributions_)


def test_constant_columns_duplicates_and_a_class_of_one(model):
    X, y = table()
    X[:, 1], X[20:], y[0] = 5, X[19], 7
    for rows in (X, np.ones_like(X)):
        assert np.isfinite(model.fit(rows, y).label_distributions_).all()
        np.testing.assert_allclose(model.predict_proba(rows).sum(axis=1), 1, 1e-6)


@pytest.mark.parametrize(
    ("labels", "message"),
    [([-1] * 90, "every row"), ([0, -1] * 45, "two classes"), ([0, 1, np.nan] * 30, "with -1")],
)
def test_refuses_useless_labels(model, labels, message):
    with pytest.raises(ValueError, match=message):
        model.fit(table()[0], labels)
    assert not hasattr(model, "X_")


def test_replaced_attributes_are_checked(model):
    X, y = table()
    expected = model.fit(X, y).predict_proba(X)
    spreads = isinstance(model, LabelSpreading)
    for name in ["X_", "label_distributions_"] if spreads else ["X_", "coefs_", "intercepts_"]:
        fitted = getattr(model, name)

        def assign(change, name=name, fitted=fitted):
            listed = isinstance(fitted, list)
            setattr(model, name, [*map(change, fitted)] if listed else change(fitted))

        for change in (lambda a: a[1:], lambda a: a[..., 1:], lambda a: a * np.nan):
            assign(change)
            with pytest.raises(ValueError, match=r"X_|coefs_|intercepts_|distributions_"):
                model.predict(X)
        assign(lambda a: np.asfortranarray(a, ">f8"))
        np.testing.assert_allclose(model.predict_proba(X), expected, 1e-5)
