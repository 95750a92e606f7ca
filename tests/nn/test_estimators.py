"""What holds for all four network estimators."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml import MLPClassifier, MLPRegressor, NetClassifier, NetRegressor, nn
from tests.checks import peak_bytes, stochastic
from tests.nn.checks import assert_same_weights

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

NOISY = [nn.GaussianNoise(0.1), nn.Dense(70), nn.BatchNorm(), nn.Dropout(0.2), nn.Dense(9, "relu")]


@parametrize_with_checks(
    [NetClassifier(), NetRegressor(), MLPClassifier(), MLPRegressor()],
    expected_failed_checks=stochastic,
    xfail_strict=False,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_pipeline_search_and_pickle(digits):
    X, X_test, y, y_test = digits
    pipeline = make_pipeline(StandardScaler(), NetClassifier(epochs=10, random_state=0))
    grid = {"netclassifier__optimizer__learning_rate": [1e-6, 3e-3]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2).fit(X, y)
    assert search.best_index_ == 1
    assert search.score(X_test, y_test) > 0.95
    restored = pickle.loads(pickle.dumps(search))
    assert_array_equal(restored.predict_proba(X_test), search.predict_proba(X_test))


@pytest.mark.parametrize("optimizer", [nn.Adam(), nn.SGD(0.1, 0.9, clip_norm=0.1)])
def test_same_bits_at_any_thread_count(digits, optimizer, isa, eager_threads):
    model = NetClassifier(NOISY, optimizer=optimizer, epochs=2, batch_size=100, random_state=0)
    one, *others = (clone(model).set_params(n_jobs=n).fit(digits[0], digits[2]) for n in (1, 2, 3))
    for other in others:
        assert_same_weights(one, other)
        assert one.loss_curve_ == other.loss_curve_
        assert_array_equal(one.predict_proba(digits[1]), other.predict_proba(digits[1]))
    assert_array_equal(one.predict_proba(digits[1][5:6]), one.predict_proba(digits[1])[5:6])


def test_training_goes_on_bit_for_bit(digits):
    X, _, y, _ = digits
    whole = NetClassifier(NOISY, epochs=4, random_state=0).fit(X, y)
    parts = NetClassifier(NOISY, epochs=2, random_state=0, warm_start=True).fit(X, y)
    parts = pickle.loads(pickle.dumps(parts)).set_params(epochs=1).fit(X, y).partial_fit(X, y)
    assert_same_weights(whole, parts)
    assert whole.loss_curve_ == parts.loss_curve_


def test_sparse_bytes_train_as_their_floats_do(digits):
    X, y = np.uint8(16 * digits[0]), digits[2]
    model, sparse = NetClassifier(epochs=1, random_state=0), sp.csr_array(X)
    assert_same_weights(clone(model).fit(X / 1, y), model.fit(sparse, y))
    assert sparse.dtype == np.uint8


def test_sparse_frames_and_text_labels_give_the_same_model(digits):
    X, _, y, _ = digits
    model = NetClassifier(epochs=1, random_state=0)
    plain, names = clone(model).fit(X, y), [f"pixel {i}" for i in range(64)]
    for form in sp.csr_array(X), pl.DataFrame(X, names), pd.DataFrame(X, columns=names):
        assert_same_weights(plain, model.fit(form, y.astype(str)))
    assert_array_equal(model.predict(form[names[::-1]]), plain.predict(X).astype(str))


@pytest.mark.parametrize("model", [NetClassifier(NOISY), MLPClassifier(batch_norm=True)])
def test_batch_norm_trains_on_nine_rows_in_batches_of_four(model):
    X, y = np.random.default_rng(0).normal(size=(9, 5)), np.arange(9) % 2
    X[:, 0] += 4 * y
    model.set_params(batch_size=4, random_state=0).fit(X, y)
    assert model.loss_curve_[-1] < model.loss_curve_[0]
    assert model.score(X, y) > 0.85
    with pytest.raises(ValueError, match="at least 2 rows in a batch"):
        model.set_params(batch_size=1).fit(X, y)


def test_with_x_val_every_row_of_x_trains_and_no_other():
    """Each row has a column of its own, whose weight moves only if that row trains."""
    rows, y = np.eye(30), np.ones(30)
    model = NetRegressor([], optimizer=nn.SGD(0), epochs=1, early_stopping=True, random_state=0)
    start = model.fit(rows, y).network_.get_weights()["0.weight"]
    model.set_params(optimizer=nn.SGD(0.1)).fit(rows[:20], y[:20], X_val=rows[20:], y_val=y[20:])
    moved = model.network_.get_weights()["0.weight"] != start
    assert moved.ravel().tolist() == [True] * 20 + [False] * 10


def test_early_stopping_restores_the_best_epoch():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, 20)), rng.normal(size=120)
    model = NetRegressor(epochs=500, n_iter_no_change=5, random_state=0)
    model.fit(X[:60], y[:60], X_val=X[60:], y_val=y[60:])
    curve = model.validation_loss_curve_
    assert len(curve) == model.n_iter_ == np.argmin(curve) + 6
    assert np.mean((model.predict(X[60:]) - y[60:]) ** 2) == pytest.approx(min(curve), rel=1e-5)


def test_multi_label_and_multi_output_targets():
    X = np.random.default_rng(0).normal(size=(400, 4))
    labels = (X[:, :3] > 0).astype(int)
    assert NetClassifier(epochs=60, random_state=0).fit(X, labels).score(X, labels) > 0.95
    targets = np.stack([X[:, :2], X[:, 2:]], axis=1)
    predicted = NetRegressor(epochs=60, random_state=0).fit(X, targets).predict(X)
    assert np.abs(predicted - targets).mean() < 0.1


def test_class_weight_sets_the_optimum():
    model = NetClassifier([], optimizer=nn.SGD(1), epochs=200, class_weight={"a": 3, "b": 1})
    model.fit(np.zeros((4, 1)), ["a", "a", "b", "b"])
    np.testing.assert_allclose(model.predict_proba([[0]]), [[0.75, 0.25]], atol=1e-5)


def test_balancing_passes_over_a_class_of_no_weight():
    X, y, weights = np.eye(6), [0, 0, 1, 1, 1, 2], [0, 0, 1, 1, 4, 2]
    balanced, explicit = (
        NetClassifier(epochs=2, class_weight=how, random_state=0).fit(X, y, weights)
        for how in ("balanced", {1: 4 / 6, 2: 4 / 2})
    )
    assert_same_weights(balanced, explicit)


def with_value(X, value):
    X = X.copy()
    X[3, 5] = value
    return X


def malformed(X):
    X = sp.csr_array(X)
    X.indices[7] = 10**6
    return X


@pytest.mark.parametrize("estimator", [NetClassifier(epochs=1), MLPClassifier(max_iter=1)])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (with_value(X, np.nan), y), "NaN at row 3, column 5"),
        (lambda X, y: (with_value(X, np.inf), y), "infinity"),
        (lambda X, y: (with_value(X, 1e200), y), "too large for float32"),
        (lambda X, y: (X[:0], y[:0]), "0 sample"),
        (lambda X, y: (X[:, 0], y), "Reshape your data"),
        (lambda X, y: (X, y[1:]), "inconsistent numbers of samples"),
        (lambda X, y: (X, 0 * y), "one class"),
        (lambda X, y: (malformed(X), y), "malformed sparse matrix"),
    ],
)
def test_bad_input_leaves_the_model_intact(estimator, spoil, message, digits):
    X, X_test, y, _ = digits
    model = clone(estimator).fit(X, y)
    before = model.predict_proba(X_test)
    with pytest.raises(ValueError, match=message):
        model.fit(*spoil(X, y))
    assert_array_equal(model.predict_proba(X_test), before)


@pytest.mark.parametrize("warm_start", [False, True])
def test_divergence_raises_and_leaves_the_model_intact(digits, warm_start):
    X, _, y, _ = digits
    model = NetRegressor(epochs=2, optimizer=nn.SGD(), warm_start=warm_start).fit(X, y)
    before = model.predict(X)
    with pytest.raises(FloatingPointError, match=r"diverged.*Scale the data.*smaller step"):
        model.set_params(layers=[nn.Dense(100)]).fit(X * 1e6, y)
    assert_array_equal(model.predict(X), before)


def test_a_loss_that_blows_up_but_stays_finite_warns():
    X = np.linspace(-1, 1, 32)[:, None]
    with pytest.warns(ConvergenceWarning, match="blew up"):
        NetRegressor([], optimizer=nn.SGD(1.5), epochs=10, random_state=0).fit(X, X[:, 0] + 1)


def test_summary_and_progress_bar(digits, capsys):
    model = NetClassifier([nn.Dense(8, "relu")], epochs=2, verbose=1)
    with pytest.raises(NotFittedError):
        model.summary()
    lines = model.fit(digits[0], digits[2]).summary().splitlines()
    assert lines[2].split() == ["0", "Dense(units=8,", "activation='relu')", "8", "520"]
    assert lines[-1].split() == ["total", "610"]
    assert "2.0/2 epochs" in capsys.readouterr().err


def test_fashion_mnist_accuracy_and_memory(fashion):
    X, X_test, y, y_test = fashion
    model = NetClassifier(
        [nn.Dense(256, "relu"), nn.Dense(128, "relu")],
        optimizer=nn.Adam(schedule=nn.CosineDecay(8 * 469)),
        epochs=8,
        batch_size=128,
        random_state=0,
    )
    assert peak_bytes(lambda: model.fit(X, y)) < 64e6
    assert model.score(X_test, y_test) >= 0.88


def test_training_refuses_more_classes_than_outputs():
    X, y = np.eye(3), np.arange(3)
    model = NetClassifier([], epochs=1).fit(X, y)
    model.classes_ = np.arange(-500, 3)
    with pytest.raises(ValueError, match="503 labels, but the network has 3 outputs"):
        model.partial_fit(X, y)


def test_an_unknown_field_of_the_optimizer_changes_nothing():
    model = NetClassifier(epochs=3)
    with pytest.raises(ValueError, match="Invalid parameter 'momentum' for Adam"):
        model.set_params(epochs=4, optimizer__momentum=0.5)
    assert (model.epochs, model.optimizer) == (3, None)
    model.set_params(optimizer=nn.SGD(0.1), optimizer__momentum=0.5)
    assert model.optimizer == nn.SGD(0.1, 0.5)
