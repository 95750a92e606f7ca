"""SGDClassifier and SGDRegressor against scikit-learn, closed forms and real data."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from fastml import Perceptron, SGDClassifier, SGDRegressor
from fastml.bench.data import sparse_rows
from fastml.kernels.linear.losses import LOSSES, RESIDUAL_LOSSES
from fastml.reference.linear import sgd as reference

IN_ORDER = {"shuffle": False, "max_iter": 4, "tol": None, "alpha": 0.01, "eta0": 0.1}
SCHEDULES = ["constant", "optimal", "invscaling", "adaptive"]


def both(estimator, **parameters):
    parameters = IN_ORDER | parameters
    return estimator(**parameters), getattr(linear_model, estimator.__name__)(**parameters)


@pytest.mark.parametrize("learning_rate", SCHEDULES)
@pytest.mark.parametrize("penalty", [None, "l2", "l1", "elasticnet"])
@pytest.mark.parametrize(
    ("estimator", "loss"),
    [(SGDClassifier, loss) for loss in LOSSES] + [(SGDRegressor, loss) for loss in RESIDUAL_LOSSES],
)
def test_weights_are_scikit_learns(
    estimator, loss, penalty, learning_rate, problem, assert_same_model
):
    X, y = problem(classes=3 if estimator is SGDClassifier else 0)
    X += 0.01  # without zeros: there scikit-learn's dense and sparse L1 rules part
    # On a quadratic, the first steps of "optimal" amplify rounding unless alpha is large.
    quadratic = "squared" in loss or "huber" in loss
    alpha = 0.05 if learning_rate == "optimal" and quadratic else 0.002
    options = {"loss": loss, "penalty": penalty, "learning_rate": learning_rate, "alpha": alpha}
    models = both(estimator, epsilon=1.0 if "huber" in loss else 0.1, **options)
    assert_same_model(*(model.fit(X, y) for model in models), 1e-7)


@pytest.mark.parametrize("learning_rate", ["pa1", "pa2"])
@pytest.mark.parametrize(
    ("estimator", "loss", "classes"),
    [(SGDClassifier, "hinge", 3), (SGDRegressor, "epsilon_insensitive", 0)],
)
@pytest.mark.parametrize("penalty", [None, "l2"])
def test_passive_aggressive(
    estimator, loss, classes, learning_rate, penalty, problem, assert_same_model
):
    models = both(estimator, loss=loss, learning_rate=learning_rate, penalty=penalty)
    assert_same_model(*(model.fit(*problem(classes=classes)) for model in models))


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {"class_weight": "balanced"},
        {"class_weight": {0: 0.3, 1: 2}},
        {"fit_intercept": False},
        {"average": True},
        {"average": 200},
    ],
    ids=str,
)
def test_options_and_sample_weights(classes, options, problem, assert_same_model):
    X, y = problem(classes=classes)
    weights = np.random.default_rng(0).integers(3, size=len(y))
    ours, theirs = (m.fit(X, y, sample_weight=weights) for m in both(SGDClassifier, **options))
    assert_same_model(ours, theirs)
    assert (ours.t_, ours.n_iter_) == (theirs.t_, theirs.n_iter_)


@pytest.mark.parametrize("learning_rate", ["constant", "adaptive"])
def test_each_class_stops_when_scikit_learns_does(learning_rate, problem, assert_same_model):
    options = {"tol": 1e-3, "max_iter": 500, "penalty": None, "learning_rate": learning_rate}
    ours, theirs = (m.fit(*problem()) for m in both(SGDClassifier, loss="log_loss", **options))
    assert ours.n_iter_ == theirs.n_iter_ == len(ours.loss_curve_)
    assert_same_model(ours, theirs)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("loss", ["log_loss", "modified_huber"])
def test_predictions_are_scikit_learns(classes, loss, problem):
    X, y = problem(classes=classes)
    ours, theirs = (m.fit(X, np.array(list("dcba"))[y]) for m in both(SGDClassifier, loss=loss))
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    assert not hasattr(SGDClassifier(), "predict_proba")


def test_warm_starts_and_initial_weights(problem, assert_same_model):
    X, y = problem()
    start = {"coef_init": np.ones((3, 19)), "intercept_init": np.arange(3.0)}
    models = both(SGDClassifier, warm_start=True)
    assert_same_model(*(model.fit(X, y, **start).fit(X, y) for model in models))


def test_full_gradient_descent_reaches_the_ridge_solution(problem):
    X, y = problem(classes=0)
    model = SGDRegressor(alpha=0.1, batch_size=None, learning_rate="constant", eta0=1, tol=None)
    exact = linear_model.Ridge(alpha=0.1 * len(y)).fit(X, y)
    np.testing.assert_allclose(model.fit(X, y).coef_, exact.coef_, atol=1e-10)
    assert np.diff(model.loss_curve_[1:]).max() < 1e-3


def test_full_gradient_descent_reaches_the_lasso_solution(problem):
    X, y = problem(classes=0)
    model = SGDRegressor(penalty="l1", alpha=0.01, batch_size=None, learning_rate="constant")
    model.set_params(eta0=1, tol=None, max_iter=3000).fit(X, y)
    exact = linear_model.Lasso(alpha=0.01, tol=1e-12).fit(X, y)
    np.testing.assert_allclose(model.coef_, exact.coef_, atol=1e-8)
    np.testing.assert_array_equal(model.coef_ == 0, exact.coef_ == 0)


@pytest.mark.parametrize("options", [{}, {"average": True}, {"batch_size": 10}], ids=str)
def test_calls_of_partial_fit_add_up_to_a_fit(options, problem, assert_same_model):
    X, y = problem()
    whole = SGDClassifier(max_iter=3, tol=None, random_state=0, alpha=0.01, **options)
    pieces = clone(whole)
    for _ in range(3):
        pieces.partial_fit(X, y, classes=[0, 1, 2])
    assert_same_model(pieces, whole.fit(X, y))
    assert pieces.t_ == whole.t_


@pytest.mark.parametrize(
    ("index", "options"),
    [
        (np.int32, {}),
        (np.int64, {}),
        (np.int32, {"penalty": "elasticnet", "average": True}),
        (np.int32, {"learning_rate": "pa1"}),
    ],
)
def test_sparse_and_dense_input_give_one_model(index, options, problem, assert_same_model):
    X, y = problem()
    X[5] = 0
    # Each value in two halves, in falling column order, zeros included.
    halves = np.tile(X[:, ::-1] / 2, 2)
    columns = np.tile(np.arange(19)[::-1], 2 * len(X))
    untidy = sp.csr_array((halves.ravel(), columns, np.arange(len(X) + 1) * 38), X.shape)
    model = SGDClassifier(max_iter=3, tol=None, random_state=0, alpha=0.01, **options)
    dense = clone(model).fit(X, y)
    for matrix in (sp.csr_array(X), untidy):
        matrix.indices, matrix.indptr = matrix.indices.astype(index), matrix.indptr.astype(index)
        stored = matrix.data.copy()
        assert_same_model(model.fit(matrix, y), dense)
        np.testing.assert_array_equal(model.predict(matrix), dense.predict(X))
        np.testing.assert_array_equal(matrix.data, stored)


@pytest.mark.parametrize(("estimator", "classes"), [(SGDClassifier, 2), (SGDRegressor, 0)])
def test_all_of_X_trains_and_none_of_X_val(estimator, classes, problem, assert_same_model):
    X, y = problem(rows=300, classes=classes)
    model = estimator(random_state=0, early_stopping=True)
    model.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    plain = estimator(random_state=0, tol=None, max_iter=model.n_iter_).fit(X[:200], y[:200])
    assert_same_model(model, plain, 0)
    assert model.validation_scores_[-1] == pytest.approx(model.score(X[200:], y[200:]))


def test_early_stopping_holds_rows_out():
    X, y = np.eye(40), np.arange(40) % 2  # a weight moves only if its row trains
    model = SGDClassifier("log_loss", early_stopping=True, validation_fraction=0.25, alpha=0.1)
    assert np.count_nonzero(model.set_params(random_state=0).fit(X, y).coef_) == 30


def test_running_out_of_epochs_warns(problem):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        SGDClassifier(max_iter=2).fit(*problem())


def test_a_loss_that_blows_up_warns(problem):
    X, y = problem(classes=0)
    with pytest.warns(ConvergenceWarning, match="blew up.*Scale the data"):
        SGDRegressor(random_state=0).fit(X * 1e3, y)


@pytest.mark.parametrize("model", [Perceptron(), SGDClassifier("log_loss")], ids=repr)
def test_fashion_mnist_accuracy_and_memory(model, fashion):
    X, X_test, y, y_test = fashion
    # The last iterate's accuracy swings by several points from seed to seed, so compare means.
    model.set_params(max_iter=2, tol=None)
    scores = [model.set_params(random_state=s).fit(X, y).score(X_test, y_test) for s in range(8)]
    peer = getattr(linear_model, type(model).__name__)(max_iter=2, tol=None, n_jobs=2)
    peer.set_params(**{"loss": "log_loss"} if hasattr(model, "loss") else {})
    peers = [peer.set_params(random_state=s).fit(X, y).score(X_test, y_test) for s in range(3)]
    assert np.mean(scores) > np.mean(peers) - 0.02

    tracemalloc.start()
    try:
        for early_stopping in (False, True):
            model.set_params(early_stopping=early_stopping).fit(X, y)
        assert tracemalloc.get_traced_memory()[1] < 64e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("batch_size", [4, 5000])
def test_a_row_of_a_short_batch_counts_like_any_other(batch_size):
    # Far from the target the slope is -1, so each row adds eta0 / batch_size to the weight.
    rows = 2 * batch_size + 1
    model = SGDRegressor("epsilon_insensitive", penalty=None, learning_rate="constant", eta0=1)
    model.set_params(batch_size=batch_size, max_iter=3, tol=None)
    model.fit(np.ones((rows, 1)), np.full(rows, 100))
    assert model.coef_[0] == pytest.approx(3 * rows / batch_size)


@pytest.mark.parametrize("classes", [2, 3])
def test_log_probabilities_do_not_underflow(classes, problem):
    X, y = problem(classes=classes)
    model = SGDClassifier("log_loss", random_state=0).fit(X, y)
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))
    assert not model.predict_proba(X * 1e4).all()
    assert np.isfinite(model.predict_log_proba(X * 1e4)).all()


def test_rare_features_are_not_drowned_by_the_intercept():
    X, y = sparse_rows(3000, columns=1000, entries=10)
    models = both(SGDClassifier, loss="log_loss", alpha=1e-4)
    ours, theirs = (model.fit(X, y) for model in models)
    dense = clone(ours).fit(X.toarray(), y)
    twin = reference.fit(X, y, 4, seed=None)
    for coef, intercept in (theirs.coef_, theirs.intercept_), (dense.coef_, dense.intercept_), twin:
        np.testing.assert_allclose(ours.coef_, coef, atol=1e-3)
        np.testing.assert_allclose(ours.intercept_, intercept, atol=1e-4)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("options", [{}, {"early_stopping": True}, {"batch_size": None}], ids=str)
def test_a_value_that_is_not_finite_is_named_in_any_row(layout, value, word, options, problem):
    """Held out or of weight zero, too: `fit` makes no scan of its own before it trains."""
    for row in range(30):
        X, y = problem(rows=30)
        X[row, -1] = value
        with pytest.raises(ValueError, match=f"{word}.* at row {row}, column 18"):
            SGDClassifier(**options).fit(layout(X), y, sample_weight=np.arange(30) != row)


@pytest.mark.parametrize(("weight", "moves"), [(1.0, False), (1e6, True)])
def test_the_log_loss_skips_only_rows_that_are_lost_in_rounding(weight, moves):
    X, start = np.float32([[1, 1], [-1, -1]]), [[20.0, 0.0]]
    model = SGDClassifier("log_loss", penalty=None, max_iter=1, tol=None)
    model.fit(X, [1, 0], coef_init=start, sample_weight=[weight, 1])
    assert (model.coef_[0, 1] > 0) == moves
