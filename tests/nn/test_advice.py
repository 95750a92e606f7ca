"""Networks that are not what their author meant, and the state that training carries on."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, log_expit, log_softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import fastml as f
from fastml import nn
from fastml.nn._advice import warn_if_idle
from fastml.nn.training.history import History
from tests.checks import silence

rng = np.random.default_rng(0)
X = rng.normal(size=(96, 4))
y = np.digitize(X[:, 0], [-0.5, 0.5])
BRIEF = {"epochs": 2, "random_state": 0}


@pytest.mark.parametrize(
    ("layers", "labels"),
    [
        ([nn.Dense(3, "softmax")], y),
        ([nn.Dense(3), nn.Activation("softmax"), nn.Dropout(0.1)], y),
        ([nn.Dense(8, "relu"), nn.Dense(1, "sigmoid")], y > 0),
    ],
)
def test_a_second_output_layer(layers, labels):
    with pytest.warns(UserWarning, match="hidden layers only"):
        f.NetClassifier(layers, **BRIEF).fit(X, labels)


@pytest.mark.parametrize("model", [f.NetClassifier(**BRIEF), f.MLPClassifier(tol=9)])
def test_one_hot_targets(model):
    with pytest.warns(UserWarning, match=r"y.argmax\(axis=1\)"):
        clone(model).fit(X, np.eye(3)[y])


@pytest.mark.parametrize(
    ("layer", "shape"),
    [(nn.Conv2D(2, 3), (3, 32, 32)), (nn.Conv2D(2, 1), (1, 8, 9)), (nn.Conv1D(2, 3), (3, 99))],
)
def test_channels_first(layer, shape):
    images = rng.random((96, *shape))
    with pytest.warns(UserWarning, match="channels come last"):
        f.NetClassifier([layer], **BRIEF).fit(images, y)
    with silence():
        f.NetClassifier([layer], **BRIEF).fit(np.moveaxis(images, 1, -1), y)


@pytest.mark.parametrize("schedule", [nn.CosineDecay(30), nn.ExponentialDecay(0.7)])
def test_a_schedule_that_runs_out(schedule):
    with pytest.warns(UserWarning, match="no learning rate.*over 120 steps"):
        f.NetClassifier([], optimizer=nn.Adam(schedule=schedule), epochs=40).fit(X, y)


def test_sound_networks_train_in_silence():
    schedules = nn.CosineDecay(120), nn.CosineDecay(9, final=0.1), nn.InverseScaling()
    with silence():
        f.NetClassifier([nn.Dense(2, "sigmoid")], **BRIEF).fit(X, y > 0)
        f.NetClassifier([nn.Dense(3, "softmax"), nn.Dense(5)], **BRIEF).fit(X, y)
        f.NetClassifier(**BRIEF).fit(X, X[:, :3] > 0)
        for schedule in schedules:
            model = f.NetClassifier([], optimizer=nn.Adam(schedule=schedule), epochs=40)
            clone(model).fit(X, y)
            for _ in range(40):
                model.partial_fit(X, y, [0, 1, 2])


def test_a_schedule_of_single_numbers_gets_its_cure():
    def halving(step):
        return 1 if step < 3 else 0.5

    with pytest.raises(ValueError, match=r"np.vectorize\(function, otypes=\[float\]\)"):
        f.NetClassifier(optimizer=nn.Adam(schedule=halving)).fit(X, y)
    f.NetClassifier(optimizer=nn.Adam(schedule=np.vectorize(halving, otypes=[float]))).fit(X, y)


@pytest.mark.parametrize("first", [None, nn.CosineDecay(9), nn.CosineDecay(6), nn.InverseScaling()])
@pytest.mark.parametrize("saved", ["never", "before", "after"])
def test_a_new_schedule_starts_at_0(first, saved, tmp_path):
    """Plain descent has no other state, so the second fit must be that of a new model."""

    def at(moment, model):
        fastml_file = tmp_path / "model"
        f.save(model, fastml_file)
        return f.load(fastml_file) if moment == saved else model

    options = {"warm_start": True, "shuffle": False, "dtype": "float64", **BRIEF}
    model = f.NetRegressor([], optimizer=nn.SGD(0.1, schedule=first), **options).fit(X, X[:, 0])
    weights = model.network_.get_weights()
    model = at("before", model).set_params(optimizer=nn.SGD(0.1, schedule=nn.CosineDecay(6)))
    found = at("after", model).fit(X, X[:, 0]).network_.get_weights()

    network = nn.Network([nn.Dense(1)], 4, dtype="float64")
    for step, rows in enumerate(np.arange(192).reshape(6, 32) % 96):
        network.set_weights(weights)
        gradients = network.loss_and_gradients(X[rows], X[rows, 0])[1]
        rate = 0.1 * (1 + np.cos(np.pi * step / 6)) / 2
        weights = {name: weights[name] - rate * gradients[name] for name in weights}
    assert_allclose(found["0.weight"], weights["0.weight"])


@pytest.mark.parametrize("schedule", [nn.CosineDecay(40), nn.ExponentialDecay(0.5, 4)], ids=repr)
def test_an_equal_schedule_starts_again_once_the_last_has_all_but_run_out(schedule):
    assert (
        History(schedule=schedule, schedule_steps=38).under(copy.copy(schedule)).schedule_steps == 0
    )


def test_a_small_final_rate_does_not_hide_a_schedule_in_epochs():
    with pytest.warns(ConvergenceWarning, match="no learning rate"):
        warn_if_idle(nn.CosineDecay(30, final=1e-3), 0, 950)


def test_an_equal_schedule_goes_on():
    model = f.NetRegressor([], optimizer=nn.Adam(0.1, schedule=nn.CosineDecay(12)), **BRIEF)
    twin = copy.deepcopy(model.fit(X, y))
    twin.set_params(optimizer=nn.Adam(0.1, schedule=nn.CosineDecay(12)))
    assert_array_equal(twin.partial_fit(X, y).predict(X), model.partial_fit(X, y).predict(X))


def test_running_statistics_owe_nothing_to_their_start():
    data = np.c_[rng.integers(2000, 2025, 128), rng.normal(1013, 8, 128)]
    labels = data[:, 1] > 1013
    layers = [nn.BatchNorm(), nn.Dense(32, "relu")]
    model = f.NetClassifier(layers, optimizer=nn.Adam(0.01), epochs=10, random_state=0)
    assert model.fit(data, labels).score(data, labels) > 0.95
    weights = model.set_params(epochs=1).fit(data, labels).network_.get_weights()
    assert_allclose(weights["0.running_mean"], data.mean(0), rtol=1e-6)
    assert_allclose(weights["0.running_variance"], data.var(0), rtol=0.1)


@pytest.mark.parametrize("labels", [y > 0, y, X[:, :3] > 0], ids=["binary", "classes", "labels"])
def test_small_probabilities_come_from_the_logits(labels):
    model = f.NetClassifier([], **BRIEF).fit(X, labels)
    weights = model.network_.get_weights()
    model.network_.set_weights({"0.weight": weights["0.weight"] * 300})
    z = X @ (weights["0.weight"] * 300) + weights["0.bias"]
    z = np.c_[-z, z] if z.shape[1] == 1 else z
    expected = log_softmax(z, 1) if labels is y else log_expit(z)
    assert expected.min() < -200
    assert_allclose(model.predict_log_proba(X), expected, rtol=1e-4, atol=1e-3)
    if z.shape[1] == 2:
        assert_allclose(model.predict_proba(X), expit(z), rtol=1e-3, atol=1e-35)


def test_a_taggers_log_probabilities_are_finite():
    series = list(X.reshape(-1, 8, 4))
    model = f.SequenceTagger([nn.RNN(3)], **BRIEF).fit(series, (y > 0).reshape(-1, 8))
    model.network_.set_weights({"1.bias": [500]})
    assert_allclose(np.array(model.predict_log_proba(series))[..., 0], -500, atol=5)
