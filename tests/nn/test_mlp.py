"""The MLPs as drop-ins: from the same weights, they take scikit-learn's steps."""

import numpy as np
import pytest
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning

import fastml
from tests.nn.checks import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(90, 6))
TARGETS = {
    "binary": ("MLPClassifier", X[:, 0] > 0),
    "multiclass": ("MLPClassifier", X[:, :4].argmax(1)),
    "multi-label": ("MLPClassifier", (X[:, :3] > 0).astype(int)),
    "one output": ("MLPRegressor", np.exp(X[:, 0])),
    "two outputs": ("MLPRegressor", np.exp(X[:, :2])),
}


def from_the_same_start(name, y, sample_weight=None, **settings):
    """Both libraries' models, fitted from the weights of our first, negligible, epoch."""
    settings = {"hidden_layer_sizes": (9, 5), "alpha": 0.1, "shuffle": False, **settings}
    still = {**settings, "solver": "sgd", "learning_rate_init": 1e-300, "max_iter": 1}
    ours = getattr(fastml, name)(**still, warm_start=True, dtype="float64", random_state=0).fit(
        X, y
    )
    theirs = getattr(neural_network, name)(**still, warm_start=True).fit(X, y)
    theirs.coefs_ = [w.copy() for w in ours.coefs_]
    theirs.intercepts_ = [b.copy() for b in ours.intercepts_]
    for model in ours, theirs:
        model.set_params(
            **{"solver": "adam", "learning_rate_init": 0.01, "max_iter": 5, **settings}
        )
        model.fit(X, y, sample_weight)
    return ours, theirs


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize(
    "settings",
    [
        {"batch_size": 32},
        {"activation": "logistic", "sample_weight": np.linspace(0.5, 2, 90)},
        {"solver": "sgd", "batch_size": 32, "activation": "tanh"},
        {"solver": "sgd", "nesterovs_momentum": False, "activation": "identity"},
    ],
)
def test_same_steps_as_scikit_learn(task, settings):
    ours, theirs = from_the_same_start(*TARGETS[task], **settings)
    for a, b in zip(
        ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True
    ):
        assert_close(a, b, 1e-9)
    assert_close(ours.loss_curve_[1:], theirs.loss_curve_[1:], 1e-3)
    assert_close(ours.predict(X) * 1.0, theirs.predict(X) * 1.0, 1e-9)
    for attribute in "n_layers_", "n_outputs_", "out_activation_", "t_", "n_iter_":
        assert getattr(ours, attribute) == getattr(theirs, attribute)


def test_poisson_loss():
    ours, theirs = from_the_same_start(*TARGETS["two outputs"], loss="poisson")
    assert_close(ours.predict(X), theirs.predict(X), 1e-9)
    with pytest.raises(FloatingPointError, match="overflowed"):
        ours.predict(np.concatenate([X, -X]) * 1e9)


@pytest.mark.parametrize("task", ["multiclass", "one output"])
def test_lbfgs_reaches_scikit_learns_objective(task):
    ours, theirs = from_the_same_start(
        *TARGETS[task], solver="lbfgs", activation="tanh", max_iter=15
    )
    assert ours.loss_ == pytest.approx(theirs.loss_, rel=1e-6)


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_defaults_are_scikit_learns(name):
    ours, theirs = (
        getattr(fastml, name)().get_params(),
        getattr(neural_network, name)().get_params(),
    )
    assert theirs.items() <= ours.items()


def test_edits_to_coefs_take_effect():
    model = fastml.MLPRegressor(hidden_layer_sizes=3, max_iter=1).fit(X, X[:, 0])
    model.coefs_[-1][:] = 0
    model.intercepts_[-1][:] = 7
    assert (model.predict(X) == 7).all()


def test_early_stopping_keeps_the_best_score(digits):
    X, X_val, y, y_val = digits
    model = fastml.MLPClassifier(dropout=0.2, input_noise=0.05, batch_norm=True, random_state=0)
    model.fit(X, y, X_val=X_val, y_val=y_val)
    assert model.n_iter_ < 200
    assert model.score(X_val, y_val) == max(model.validation_scores_) > 0.95


def test_the_adaptive_rate_trains_past_the_first_plateau():
    def epochs(schedule):
        model = fastml.MLPRegressor(solver="sgd", learning_rate=schedule, tol=0.1, random_state=0)
        return model.fit(X, X[:, 0]).n_iter_

    assert epochs("adaptive") >= epochs("constant") + 5 * 11  # 1e-3 / 5^5 is the first below 1e-6


def test_reaching_max_iter_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        fastml.MLPRegressor(max_iter=2).fit(X, X[:, 0])


def test_class_weights_name_text_digits():
    y = (X[:, 0] > 0).astype(int)
    settings = {"max_iter": 5, "random_state": 0}
    by_class = fastml.MLPClassifier(class_weight={"0": 3}, **settings).fit(X, y.astype(str))
    by_row = fastml.MLPClassifier(**settings).fit(X, y, np.where(y == 0, 3, 1))
    assert by_class.classes_.tolist() == ["0", "1"]
    assert (by_class.predict_proba(X) == by_row.predict_proba(X)).all()


def test_the_classifier_names_scikit_learns_loss():
    assert fastml.MLPClassifier().loss == neural_network.MLPClassifier().loss


def test_a_refit_by_lbfgs_keeps_no_curve_of_the_fit_before():
    y = X[:, 0] > 0
    refitted = fastml.MLPClassifier(max_iter=3, early_stopping=True).fit(X, y)
    fresh = fastml.MLPClassifier(max_iter=3, solver="lbfgs").fit(X, y)
    assert vars(refitted.set_params(solver="lbfgs").fit(X, y)).keys() == vars(fresh).keys()
