"""What a fit minimises: the losses, label smoothing, soft targets and weights for steps."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import mean_pinball_loss

import fastml
from fastml import NetClassifier, NetRegressor, nn
from tests.nn.checks import assert_same_weights, check_against_twin, problem

rng = np.random.default_rng(0)
X, REAL, LABELS = rng.normal(size=(50, 4)), rng.random((50, 3)), np.arange(50) % 3
SOFT = REAL / REAL.sum(axis=1, keepdims=True)
ONE_STEP = {"epochs": 1, "batch_size": 50, "dtype": "float64", "random_state": 0}


def squared(output, target, gradient):
    gradient[:] = 2 * (output - target)
    return np.sum((output - target) ** 2)


def check_first_step(kind, y, torch_loss, **options):
    """The loss of a linear model, and its bias after one step of rate 1, against PyTorch's."""
    start = kind([], optimizer=nn.SGD(0), **options, **ONE_STEP).fit(X, y).network_.get_weights()
    model = kind([], optimizer=nn.SGD(1), **options, **ONE_STEP).fit(X, y)
    bias = torch.tensor(start["0.bias"], requires_grad=True)
    loss = torch_loss(torch.tensor(X @ start["0.weight"]) + bias, torch.tensor(y))
    loss.backward()
    assert model.loss_ == pytest.approx(loss.item(), rel=1e-12)
    assert_allclose(model.network_.get_weights()["0.bias"], -bias.grad, atol=1e-12)


@pytest.mark.parametrize(
    ("loss", "theirs"),
    [
        ("absolute_error", F.l1_loss),
        (nn.Huber(0.4), lambda z, y: F.huber_loss(z, y, delta=0.4)),
        (nn.Quantile(0.8), lambda z, y: torch.maximum(0.8 * (y - z), 0.2 * (z - y)).mean()),
        ("poisson", lambda z, y: F.poisson_nll_loss(z, y) + (y * y.log() - y).mean()),
        (nn.CustomLoss(squared), F.mse_loss),
    ],
)
def test_regression_losses_are_pytorchs(loss, theirs):
    check_first_step(NetRegressor, REAL, lambda z, y: 3 * theirs(z, y), loss=loss)


@pytest.mark.parametrize("smoothing", [0, 0.2])
@pytest.mark.parametrize("y", [LABELS, SOFT], ids=["labels", "soft"])
def test_cross_entropy_is_pytorchs(y, smoothing, isa):
    def theirs(z, y):
        return F.cross_entropy(z, y, label_smoothing=smoothing)

    check_first_step(NetClassifier, y, theirs, label_smoothing=smoothing)
    two = LABELS % 2 if y.ndim == 1 else np.c_[y[:, 0], 1 - y[:, 0]]
    check_first_step(
        NetClassifier,
        two,
        lambda z, y: theirs(torch.hstack([0 * z, z]), y),
        label_smoothing=smoothing,
    )


def test_soft_targets_are_matched_by_name_and_learnt():
    soft = pd.DataFrame(np.tile([0.1, 0.6, 0.3], (50, 1)), columns=["z", "a", "m"])
    model = NetClassifier([], optimizer=nn.Adam(0.05), epochs=200, random_state=0).fit(0 * X, soft)
    assert model.classes_.tolist() == ["a", "m", "z"]
    assert_allclose(model.predict_proba(0 * X[:1])[0], [0.6, 0.3, 0.1], atol=1e-3)
    assert model.score(0 * X, soft) == 1
    assert model.partial_fit(X, np.array(["a", "z"] * 25)).predict(0 * X[:1]) == ["a"]
    NetClassifier(early_stopping=True, class_weight="balanced", epochs=2).fit(X, SOFT)
    with pytest.raises(ValueError, match="sum to 1 in each row, but row 0"):
        NetClassifier().fit(X, REAL)


def test_a_quantile_and_a_mean_of_counts_are_found():
    y, how = rng.exponential(size=2000), {"epochs": 40, "random_state": 0}
    how["optimizer"], zeros = nn.Adam(0.05, schedule=nn.CosineDecay()), np.zeros((2000, 1))
    model = NetRegressor([], loss=nn.Quantile(0.9), **how).fit(zeros, y)
    assert model.predict(zeros[:1]) == pytest.approx(np.quantile(y, 0.9), rel=0.02)
    assert model.loss_ == pytest.approx(
        mean_pinball_loss(y, model.predict(zeros), alpha=0.9), rel=0.01
    )
    counts = NetRegressor([nn.GRU(1)], loss="poisson", **how).fit(zeros, 5 * y)
    assert counts.predict(zeros[:1]) == pytest.approx(5 * y.mean(), rel=0.02)
    assert counts.stream().step([0]) == pytest.approx(5 * y.mean(), rel=0.02)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_custom_loss_agrees_with_its_twin_on_threads(dtype, eager_threads):
    layers = [nn.GRU(5, True), nn.Dense(19, "tanh")]
    check_against_twin(
        *problem(layers, (None, 3), [4, 1, 7], nn.CustomLoss(squared), dtype, n_jobs=3)
    )


def test_a_custom_loss_is_pickled_but_not_saved(tmp_path):
    model = NetRegressor(loss=nn.CustomLoss(squared), **ONE_STEP).fit(X, REAL)
    assert_same_weights(
        pickle.loads(pickle.dumps(model)).partial_fit(X, REAL), model.partial_fit(X, REAL)
    )
    with pytest.raises(TypeError, match=r"CustomLoss, .* pickle"):
        fastml.save(model, tmp_path / "model")


def past_the_end(output, target, gradient):
    gradient[99] = 1
    return 0.0


def overwriting(output, target, gradient):
    target[0] = 0
    return 0.0


def logarithm(output, target, gradient):
    return math.log(-abs(output[0]))


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (past_the_end, IndexError, "The CustomLoss raised this"),
        (overwriting, TypeError, "write only to gradient"),
        (lambda output, target: 0.0, TypeError, r"must take \(output, target, gradient\)"),
        (logarithm, FloatingPointError, "The CustomLoss gave nan"),
    ],
)
def test_a_faulty_custom_loss_is_named(f, error, message):
    with pytest.raises(error, match=message):
        NetRegressor(loss=nn.CustomLoss(f)).fit(X, REAL)


@pytest.mark.parametrize("truncate", [None, 3])
def test_a_step_of_no_weight_has_no_say(truncate):
    sequences, targets = np.split(X, [7, 20, 22]), np.split(REAL[:, 0], [7, 20, 22])
    weights = [np.arange(len(y)) % 3 for y in targets]
    spoilt = [np.where(w, y, 99) for w, y in zip(weights, targets, strict=True)]
    models = [
        fastml.SequenceRegressor([nn.GRU(3)], truncate=truncate, **ONE_STEP).fit(
            sequences, y, weights
        )
        for y in (targets, spoilt)
    ]
    assert_same_weights(*models)
    assert models[0].score(sequences, targets, weights) == models[0].score(
        sequences, spoilt, weights
    )
    with pytest.raises(ValueError, match="Sequence 0 has 7 steps, but sample_weight has 6 weights"):
        models[0].fit(sequences, targets, [w[1:] for w in weights])


def test_weights_of_steps_multiply_their_losses():
    net, sequences, targets = problem([nn.GRU(2, True)], (None, 3), [4, 2])
    weights = [rng.random(4), rng.random(2)]
    errors = np.concatenate(net.forward(sequences)) - np.concatenate(targets)
    expected = (errors**2).sum(axis=1) @ np.concatenate(weights) / 2
    assert net.loss_and_gradients(sequences, targets, weights)[0] == pytest.approx(expected)
    tagger = fastml.SequenceTagger([], class_weight="balanced", **ONE_STEP)
    tags = [t[:, 0] > 0.5 for t in targets]
    ones = [np.ones(len(t)) for t in tags]
    assert_array_equal(tagger.fit(sequences, tags, ones).loss_, tagger.fit(sequences, tags).loss_)
