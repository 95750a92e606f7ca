"""The engine gives the same bits on any number of threads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastml
from fastml import nn
from fastml.nn import _prediction
from tests.nn.checks import check_against_twin, problem

rng = np.random.default_rng(0)
TABLE, IMAGES = rng.normal(size=(700, 75)), rng.normal(size=(90, 12, 12, 2))
STEPS, TOKENS = rng.normal(size=(140, 5, 9)), rng.integers(0, 300, (140, 6))
LONG = rng.normal(size=(400, 35, 9))
RAGGED = [rng.normal(size=(length, 9)) for length in (3, 1, 4, 2, 5, 3)]
CASES = {
    "dense": ([nn.Dense(150, "relu"), nn.Dropout(0.1), nn.Dense(37, "tanh")], TABLE, 50),
    "deep batch": ([nn.Dense(70, "relu")], TABLE, 600),
    "rows in parts": ([nn.Bidirectional(nn.GRU(18)), nn.Dense(9)], LONG, 200),
    "few rows normalised": ([nn.Dense(130), nn.BatchNorm()], TABLE, 70),
    "many rows normalised": ([nn.Conv2D(5, 3), nn.BatchNorm(), nn.MaxPool2D(2)], IMAGES, 64),
    "recurrent": ([nn.LSTM(21, return_sequences=True), nn.Bidirectional(nn.GRU(18))], STEPS, 70),
    "few wide sequences": (
        [nn.LSTM(530, return_sequences=True), nn.Bidirectional(nn.GRU(410))],
        RAGGED,
        2,
    ),
    "embedded": ([nn.Embedding(300, 20), nn.LSTM(17)], TOKENS, 70),
}


@pytest.mark.parametrize("clip_norm", [None, 0.1])
@pytest.mark.parametrize("case", CASES)
def test_training(case, clip_norm, eager_threads):
    layers, X, batch_size = CASES[case]
    how = {"optimizer": nn.Adam(clip_norm=clip_norm), "batch_size": batch_size, "random_state": 0}
    found = [
        fastml.NetClassifier(layers, epochs=1, n_jobs=n, **how).fit(X, np.arange(len(X)) % 3)
        for n in (1, 2, 3, 12, 17, 64)
    ]
    for model in found[1:]:
        np.testing.assert_equal(model.network_.get_weights(), found[0].network_.get_weights())
        assert_array_equal(model.predict_proba(X), found[0].predict_proba(X))


@pytest.mark.parametrize("samples", [44, 400])
def test_gradients_that_are_summed_in_parts(samples, eager_threads):
    layers = [nn.Dense(37, "tanh"), nn.Bidirectional(nn.GRU(11, True)), nn.Dense(3)]
    check_against_twin(*problem(layers, (35, 5), samples, n_jobs=6))


def test_threads_divide_the_layers_for_a_few_rows(eager_threads, monkeypatch):
    layers = [nn.Dense(300, "relu"), nn.BatchNorm(), nn.Dense(101)]
    expected = nn.Network(layers, 75, random_state=0, n_jobs=1).forward(TABLE[:30])
    monkeypatch.setattr(_prediction, "_CACHED_BYTES", 0)
    network = nn.Network(layers, 75, random_state=0)
    for network.n_jobs in (1, 3, 17, 64):
        for rows in (1, 30, 2):
            assert_array_equal(network.forward(TABLE[:rows]), expected[:rows])
    assert network._predictor._idle_joint_programs[0].threads == 64
    with pytest.raises(FloatingPointError):
        network.forward(np.full((3, 75), 3e38))


def test_threads_divide_the_steps_of_one_long_sequence(eager_threads, monkeypatch):
    layers, X = [nn.LSTM(530, return_sequences=True)], rng.normal(size=(1, 150, 9))
    expected = nn.Network(layers, (None, 9), random_state=0, n_jobs=1).forward(X)
    monkeypatch.setattr(_prediction, "_CACHED_BYTES", 0)
    network = nn.Network(layers, (None, 9), random_state=0, n_jobs=17)
    assert_array_equal(network.forward(X), expected)
    assert network._predictor._idle_joint_programs[0].threads == 17


def test_batch_norm_sums_many_parts(eager_threads):
    X = rng.normal(3, 2, (70_000, 19))
    model = fastml.NetRegressor([nn.BatchNorm()], epochs=1, batch_size=len(X), n_jobs=17)
    weights = model.fit(X, X[:, 0]).network_.get_weights()
    assert_allclose(weights["0.running_mean"], X.mean(0), rtol=1e-5)
    assert_allclose(weights["0.running_variance"], X.var(0, ddof=1), rtol=1e-5)
