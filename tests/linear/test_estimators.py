"""What the three estimators promise as scikit-learn estimators, on good input and bad."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml import Perceptron, SGDClassifier, SGDRegressor

ESTIMATORS = [Perceptron, SGDClassifier, SGDRegressor]
STOCHASTIC = {
    f"check_sample_weight_equivalence_on_{layout}_data": "a repeated row is two steps, not one"
    for layout in ("dense", "sparse")
}


@pytest.fixture(params=ESTIMATORS)
def fitted(request, problem):
    X, y = problem()
    return request.param(random_state=0).fit(X, y), X, y


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([e() for e in ESTIMATORS], expected_failed_checks=lambda _: STOCHASTIC)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_defaults_are_scikit_learns(estimator):
    theirs = getattr(linear_model, estimator.__name__)().get_params()
    assert theirs.items() <= estimator().get_params().items()


def test_a_parallel_search_over_a_pipeline(digits):
    X, X_test, y, y_test = digits
    pipeline = make_pipeline(StandardScaler(), SGDClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"sgdclassifier__alpha": [1e-3, 100]}, cv=2, n_jobs=2)
    assert search.fit(X, y).best_params_ == {"sgdclassifier__alpha": 1e-3}
    assert search.score(X_test, y_test) > 0.93


def test_a_pickled_average_trains_on(problem, assert_same_model):
    X, y = problem()
    model = SGDClassifier(average=True, random_state=0).fit(X, y)
    restored = pickle.loads(pickle.dumps(model))
    assert_same_model(restored.partial_fit(X, y), model.partial_fit(X, y), 0)


def test_every_form_of_input_gives_one_model(fitted, assert_same_model, tmp_path):
    model, X, y = fitted
    np.save(tmp_path / "X.npy", X)
    forms = [X.tolist(), np.asfortranarray(X), X.astype(">f8"), pd.DataFrame(X), sp.coo_array(X)]
    for form in [*forms, np.load(tmp_path / "X.npy", mmap_mode="r")]:
        assert_same_model(clone(model).fit(form, y), model)
        np.testing.assert_allclose(model.predict(form), model.predict(X), atol=1e-12)


def test_predictions_follow_changed_weights(fitted):
    model, X, _ = fitted
    before = model.predict(X)
    np.testing.assert_allclose(model.sparsify().predict(X), before, atol=1e-12)
    np.testing.assert_array_equal(model.densify().predict(X), before)
    weights, model.coef_ = model.coef_, model.coef_.tolist()
    np.testing.assert_array_equal(model.predict(X), before)
    model.coef_ = weights[..., :-1].copy()
    with pytest.raises(ValueError, match="mismatch"):
        model.predict(X)


def spoiled(array, value):
    array = array.astype(float)
    array.flat[7] = value
    return array


def stray_index(X):
    X = sp.csr_array(X)
    X.indices[3] = X.shape[1]
    return X


BAD_INPUT = {
    "NaN at row 0, column 7": lambda X, y: {"X": spoiled(X, np.nan)},
    "infinity": lambda X, y: {"X": sp.csr_array(spoiled(X, np.inf))},
    "NaN": lambda X, y: {"y": spoiled(y, np.nan)},
    "0 sample": lambda X, y: {"X": X[:0], "y": y[:0]},
    "Expected 2D": lambda X, y: {"X": X[:, 0]},
    "inconsistent numbers": lambda X, y: {"y": y[1:]},
    "malformed sparse": lambda X, y: {"X": stray_index(X)},
    "negative in row 7": lambda X, y: {"sample_weight": spoiled(y, -1)},
    "y has masked": lambda X, y: {"y": np.ma.masked_equal(y, 1)},
    "sample_weight has masked": lambda X, y: {"sample_weight": np.ma.masked_equal(y, 1)},
    "coef_init": lambda X, y: {"coef_init": np.ones(4)},
    "given together": lambda X, y: {"X_val": X},
    "18 features": lambda X, y: {"X_val": X[:, 1:], "y_val": y},
}


def assert_fails_and_changes_nothing(model, method, error, message, **arguments):
    before = copy.deepcopy(vars(model))
    with pytest.raises(error, match=message):
        getattr(model, method)(**arguments)
    np.testing.assert_equal(vars(model), before)


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input(fitted, message):
    model, X, y = fitted
    arguments = {"X": X, "y": y} | BAD_INPUT[message](X, y)
    assert_fails_and_changes_nothing(model, "fit", ValueError, message, **arguments)


def test_bad_labels(problem):
    X, y = problem()
    model = Perceptron().fit(X, y)
    assert_fails_and_changes_nothing(model, "fit", ValueError, "one class", X=X, y=0 * y)
    assert_fails_and_changes_nothing(model, "partial_fit", ValueError, "label 3", X=X, y=y + 1)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", "b", np.nan], "no label in row 2"),
        (np.array(["2020", "NaT", "2021"], "datetime64[Y]"), "no label in row 1"),
        (pd.Series([0, None, 1], dtype="Int64"), "no label in row 1"),
        (["a", 1, 2], "mixes text"),
        (np.array([0.5, 1, 2], object), "continuous"),
    ],
)
def test_what_is_no_label_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        Perceptron().fit(np.eye(3), y)


@pytest.mark.parametrize("dtype", [object, "Int64", "category"])
def test_labels_keep_their_values(dtype):
    labels = [2**60, 2**60 + 1, 2**60 + 2]  # one number, as floats
    model = Perceptron().fit(np.eye(3), pd.Series(labels, dtype=dtype))
    assert model.predict(np.eye(3)).tolist() == labels


def test_the_classes_of_partial_fit_are_labels_too():
    X, y = np.eye(2), [0, 1]
    assert Perceptron().partial_fit(X, y, {2, 0, 1}).classes_.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="classes has no label"):
        Perceptron().partial_fit(X, y, [0, 1, np.nan])


ZONED = pd.Series(pd.date_range("2020", periods=2, tz="UTC"))


@pytest.mark.parametrize("y", [np.array([1, "NaT"], "timedelta64[D]"), ZONED, ZONED.to_frame()])
def test_dates_are_no_real_targets(y):
    with pytest.raises(ValueError, match="dates or durations"):
        SGDRegressor().fit(np.eye(2), y)


DATES = np.array(["2020-01-01", "NaT"], "datetime64[ms]")


@pytest.mark.parametrize(
    ("X", "place"),
    [
        (DATES[:, None], ""),
        (pd.DataFrame({"wait": DATES - DATES[0]}), " in column 'wait'"),
        (pd.DataFrame({"x": [0.0, 1.0], "day": DATES}), " in column 'day'"),
        (pl.DataFrame({"x": [0.0, 1.0], "day": DATES}), " in column 'day'"),
    ],
)
def test_dates_are_no_features(X, place):
    with pytest.raises(ValueError, match=f"X holds dates or durations{place};"):
        Perceptron().fit(X, [0, 1])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame(index=[0, 1]), "X has no columns.*sep="),
        (pd.DataFrame({"x": [0.0, pd.NA]}), "column 'x' has <NA> in row 1"),
        (pd.DataFrame({"day": pd.period_range("2020", periods=2)}), "column 'day' has Period"),
    ],
)
def test_a_misread_frame_names_its_fault(X, message):
    with pytest.raises(ValueError, match=message):
        Perceptron().fit(X, [0, 1])


def test_class_weight_takes_digits_as_text(problem, assert_same_model):
    X, y = problem()
    by_text = Perceptron(class_weight={"1": 3}).fit(X, y.astype(str))
    assert_same_model(by_text, Perceptron(class_weight={1: 3}).fit(X, y), 0)
    with pytest.raises(ValueError, match="has the key 1, which is not among"):
        Perceptron(class_weight={1: 3}).fit(X, y.astype(str))


def test_some_class_must_have_weight():
    with pytest.raises(ValueError, match="not all 0"):
        Perceptron(class_weight={0: 0, 1: 0}).fit(np.eye(2), [0, 1])


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_warm_start_matches_columns_by_name(estimator, problem, assert_same_model):
    X, y = problem()
    frame = pd.DataFrame(X).add_prefix("x")
    model = estimator(warm_start=True, max_iter=1, tol=None, random_state=0).fit(frame, y)
    expected = copy.deepcopy(model).fit(frame, y)
    assert_same_model(model.fit(frame.iloc[:, ::-1], y), expected, 0)
    with pytest.raises(ValueError, match="feature names should match"):
        model.fit(frame.add_prefix("other"), y)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("dtype", "size"), [(np.float64, 1e300), (np.float32, 1e30)])
def test_divergence(fitted, method, layout, dtype, size):
    model, X, y = fitted
    huge = layout((X * size).astype(dtype))
    message = "diverged.*Scale the data"
    assert_fails_and_changes_nothing(model, method, FloatingPointError, message, X=huge, y=y)


def test_a_score_that_overflows_raises(fitted):
    model, X, _ = fitted
    model.coef_ *= 1e300
    with pytest.raises(FloatingPointError, match="overflows"):
        model.predict(X * 1e300)


def test_verbose_shows_a_bar(problem, capsys):
    SGDClassifier(verbose=1, max_iter=2, tol=None).fit(*problem())
    assert "2.0/2 epochs" in capsys.readouterr().err
