from dataclasses import replace

import numpy as np
import pytest

from fastml import NetClassifier, NetRegressor, nn
from tests.nn.checks import assert_close, twin_of, untrained

torch = pytest.importorskip("torch")

PAIRS = {
    "sgd": (nn.SGD(0.05), "SGD", {}),
    "momentum": (nn.SGD(0.02, 0.9), "SGD", {"momentum": 0.9}),
    "nesterov": (nn.SGD(0.02, 0.9, True), "SGD", {"momentum": 0.9, "nesterov": True}),
    "adagrad": (nn.Adagrad(0.05), "Adagrad", {}),
    "rmsprop": (nn.RMSprop(0.01), "RMSprop", {"alpha": 0.9}),
    "adadelta": (nn.Adadelta(), "Adadelta", {}),
    "adam": (nn.Adam(0.01), "Adam", {}),
    "adamw": (nn.Adam(0.01, weight_decay=0.5), "AdamW", {}),
    "clipped": (nn.SGD(0.1, clip_norm=0.5), "SGD", {}),
    "scheduled": (nn.Adam(0.05, schedule=nn.ExponentialDecay(0.8)), "Adam", {}),
}


@pytest.mark.parametrize("case", PAIRS)
def test_steps_agree_with_pytorch(case, isa):
    optimizer, name, options = PAIRS[case]
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50, 7)), rng.normal(size=(50, 3))
    model = NetRegressor([nn.Dense(35, "tanh")], optimizer=optimizer, epochs=3, batch_size=16)
    model.set_params(shuffle=False, dtype="float64", random_state=0).fit(X, y)

    start = untrained(model, X, y).get_weights()
    w = {key: torch.tensor(value, requires_grad=True) for key, value in start.items()}
    groups = [
        {"params": [w["0.weight"], w["1.weight"]], "weight_decay": optimizer.weight_decay},
        {"params": [w["0.bias"], w["1.bias"]], "weight_decay": 0},
    ]
    peer = getattr(torch.optim, name)(groups, lr=optimizer.learning_rate, **options)
    schedule = torch.optim.lr_scheduler.ExponentialLR(peer, 0.8 if optimizer.schedule else 1)
    for at in [0, 16, 32, 48] * 3:
        x, target = torch.tensor(X[at : at + 16]), torch.tensor(y[at : at + 16])
        output = torch.tanh(x @ w["0.weight"] + w["0.bias"]) @ w["1.weight"] + w["1.bias"]
        peer.zero_grad()
        ((output - target) ** 2).sum(1).mean().backward()
        if optimizer.clip_norm:
            torch.nn.utils.clip_grad_norm_(w.values(), optimizer.clip_norm)
        peer.step()
        schedule.step()
    tolerance = 1e-6 if optimizer.clip_norm else 1e-11  # PyTorch adds 1e-6 to the norm
    for key, value in model.network_.get_weights().items():
        assert_close(value, w[key].detach().numpy(), tolerance, key)


@pytest.mark.parametrize("case", PAIRS)
def test_a_whole_fit_agrees_with_the_twin(case, digits, eager_threads):
    X, y = digits[0][:300], digits[2][:300]
    optimizer = replace(PAIRS[case][0], weight_decay=0.1)
    layers = [nn.GaussianNoise(0.1), nn.Dense(70, "tanh"), nn.BatchNorm(), nn.Dropout(0.2)]
    model = NetClassifier(layers, optimizer=optimizer, epochs=2, dtype="float64", random_state=0)
    start = untrained(model, X, y)
    start.set_weights({"2.running_mean": np.zeros(70), "2.running_variance": np.ones(70)})
    twin = twin_of(start).fit(X, y, optimizer, epochs=2, batch_size=32)
    model.fit(X, y)
    assert_close(model.loss_curve_, twin.loss_curve, 1e-8)
    for name, value in model.network_.get_weights().items():
        assert_close(value, twin.weights[name], 1e-6, name)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (nn.InverseScaling(), [1, 1 / 2, 1 / 3, 1 / 4, 1 / 5]),
        (nn.ExponentialDecay(0.5, every=2, staircase=True), [1, 1, 0.5, 0.5, 0.25]),
        (nn.CosineDecay(3, warmup=1, final=0.2), [0.5, 1, 0.6, 0.2, 0.2]),
    ],
)
def test_schedules(schedule, expected):
    np.testing.assert_allclose(schedule(np.arange(5)), expected)


def test_bad_settings():
    with pytest.raises(ValueError, match=r"learning_rate=-1"):
        nn.Adam(-1)
    with pytest.raises(ValueError, match="momentum=1"):
        nn.SGD(momentum=1)
    with pytest.raises(ValueError, match="negative or non-finite step size"):
        NetRegressor(optimizer=nn.SGD(schedule=lambda steps: -1)).fit([[1], [2]], [1, 2])
