import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from fastml import NetClassifier, nn
from tests.checks import peak_bytes
from tests.nn.checks import (
    assert_close,
    assert_same_weights,
    check_against_twin,
    check_finite_differences,
    problem,
)

FIRST = nn.Conv2D(3, 1, activation="tanh")  # so that the layer after it owes an input gradient
CASES = {
    "lenet": (nn.lenet(), (28, 28)),
    "pooled, many filters": ([FIRST, nn.Conv2D(70, 3, padding="same"), nn.MaxPool2D(2)], (7, 9, 2)),
    "pooled, many channels": ([nn.Conv2D(37, 2), nn.Conv2D(5, 5), nn.MinPool2D(2, 3)], (12, 11, 1)),
    "many pieces": (
        [FIRST, nn.Conv2D(17, 3, activation="relu"), nn.MaxPool2D((3, 1))],
        (30, 29, 1),
    ),
    "unpooled": ([FIRST, nn.Conv2D(33, (2, 3), (1, 2), (2, 0), "relu")], (21, 34, 2)),
    "stride past the filter": ([FIRST, nn.Conv2D(4, 2, 3, "same")], (10, 8, 3)),
    "deep": ([nn.Conv2D(90, 1), nn.Conv2D(66, 3, 2, "same", "tanh")], (4, 4, 3)),
    "one pixel": ([FIRST, nn.Conv2D(4, 3, padding=1), nn.MaxPool2D(1)], (1, 1, 5)),
    "overlapping": (
        [FIRST, nn.MaxPool2D(3, 2), nn.MinPool2D(2, 1), nn.AvgPool2D(2, 1)],
        (12, 9, 2),
    ),
    "same pooling": ([FIRST, nn.AvgPool2D(3, 2, "same"), nn.MinPool2D(2, 1, "same")], (8, 9, 2)),
    "pooling first": ([nn.AvgPool2D(2), nn.Conv2D(2, 2)], (7, 7)),
    "fused activation": ([nn.Conv2D(5, 3), nn.Activation("sigmoid"), nn.MinPool2D(2)], (8, 8)),
    "softmax": ([nn.Conv2D(5, 3, activation="softmax"), nn.MaxPool2D(2)], (8, 8)),
    "maps": ([FIRST, nn.BatchNorm(), nn.Activation("relu"), nn.Dropout(0.3), FIRST], (5, 6, 2)),
    "after noise": ([nn.Dense(6), nn.GaussianNoise(0.1), nn.Conv2D(2, 3)], (5, 4)),
    "after dense": ([nn.Dense(60, "tanh"), nn.Reshape((5, 4, 3)), nn.Conv2D(2, 3)], 7),
    "refolded": ([nn.Dense(1), nn.Reshape((4, 5)), nn.Conv2D(2, 3)], (20, 3)),
    "signal": (
        [nn.Conv1D(9, 4, 2, "same", "tanh"), nn.Conv1D(20, 5), nn.MaxPool1D(3), nn.AvgPool1D(2, 1)],
        (301, 3),
    ),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("case", CASES)
def test_agrees_with_twin(case, dtype, isa, eager_threads):
    # In float32 a near tie may fall the other way, so the larger batch is for float64 alone.
    for samples, n_jobs in [(2, 1), (37, 3)][: 1 if dtype == "float32" else 2]:
        check_against_twin(*problem(*CASES[case], samples, dtype=dtype, n_jobs=n_jobs))


@pytest.mark.parametrize("case", CASES)
def test_gradients_agree_with_finite_differences(case):
    check_finite_differences(*problem(*CASES[case], samples=2), step=1e-7, rtol=1e-4)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@settings(max_examples=60)
@given(
    image=pairs(4, 14),
    channels=st.integers(1, 20),
    filters=st.integers(1, 40),
    size=pairs(1, 4),
    stride=pairs(1, 3),
    padding=pairs(0, 3),
    kind=st.sampled_from([nn.MaxPool2D, nn.MinPool2D, nn.AvgPool2D]),
    window=pairs(1, 3),
    window_stride=st.none() | pairs(1, 3),
)
def test_agrees_with_pytorch(
    isa, image, channels, filters, size, stride, padding, kind, window, window_stride
):
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional
    axes = zip(image, size, stride, padding, window, strict=True)
    assume(all((n + 2 * pad - k) // step + 1 >= w for n, k, step, pad, w in axes))
    conv = nn.Conv2D(filters, size, stride, padding, "tanh")
    net, X, y = problem([nn.Dense(channels), conv, kind(window, window_stride)], (*image, 2), 3)

    w = {name: torch.tensor(value, requires_grad=True) for name, value in net.get_weights().items()}
    maps = (torch.tensor(X) @ w["0.weight"] + w["0.bias"]).permute(0, 3, 1, 2)
    bank = w["1.weight"].permute(3, 2, 0, 1).contiguous()
    maps = functional.conv2d(maps, bank, w["1.bias"], stride, padding).tanh()
    sign = -1 if kind is nn.MinPool2D else 1
    pool = functional.avg_pool2d if kind is nn.AvgPool2D else functional.max_pool2d
    output = sign * pool(sign * maps, window, window_stride).permute(0, 2, 3, 1)
    (((output - torch.tensor(y)) ** 2).sum() / len(X)).backward()

    assert_close(net.forward(X), output.detach().numpy(), 1e-11)
    for name, gradient in net.loss_and_gradients(X, y)[1].items():
        assert_close(gradient, w[name].grad.numpy(), 1e-10, name, floor=1e-3)


def test_fixed_filters():
    net = nn.Network([nn.Conv1D(1, 2, padding="same")], (6, 1))
    net.set_weights({"0.weight": [[[-1]], [[1]]]})
    assert net.forward([[0, 0, 1, 1, 0, 2]]).ravel().tolist() == [0, 1, 0, -1, 2, -2]


@pytest.mark.parametrize("first", [nn.Conv2D(1, 1), nn.Dense(1)], ids=["fused", "apart"])
@pytest.mark.parametrize("pool", [nn.MaxPool2D(2), nn.MinPool2D(2)])
def test_a_tie_sends_the_gradient_to_the_first_input_alone(first, pool, isa):
    net = nn.Network([first, pool], (2, 2, 4))
    net.set_weights({"0.weight": np.ones_like(net.get_weights()["0.weight"])})
    gradients = net.loss_and_gradients(np.eye(4).reshape(1, 2, 2, 4), [[0.5]])[1]
    assert gradients["0.weight"].ravel().tolist() == [1, 0, 0, 0]


def test_pooling_does_not_hide_an_overflow():
    net = nn.Network([nn.Conv1D(1, 1), nn.MaxPool1D(2)], (2, 2))
    net.set_weights({"0.weight": [[[1e30], [-1e30]]]})
    with pytest.raises(FloatingPointError, match="overflowed"):
        net.forward([[[0, 0], [-1e30, -2e30]]])


@pytest.mark.parametrize("case", ["lenet", "maps", "unpooled", "signal"])
def test_same_bits_at_any_thread_count(case, isa, eager_threads):
    layers, shape = CASES[case]
    X = np.random.default_rng(0).integers(256, size=(90, *shape), dtype=np.uint8)
    model = NetClassifier(layers, epochs=1, batch_size=41, random_state=0)
    fits = [clone(model).set_params(n_jobs=n).fit(X, np.arange(90) % 3) for n in (1, 2, 3)]
    for other in [*fits[1:], model.fit(X / 1, np.arange(90) % 3)]:
        assert_same_weights(fits[0], other)
        np.testing.assert_array_equal(fits[0].predict_proba(X), other.predict_proba(X))


def test_flat_rows_and_images_are_interchangeable(digits):
    X, _, y, _ = digits
    model = NetClassifier([nn.Conv2D(4, 3)], epochs=1, random_state=0)
    flat = clone(model).set_params(input_shape=(8, 8, 1)).fit(X, y)
    assert_same_weights(flat, model.fit(X.reshape(-1, 8, 8), y))
    np.testing.assert_array_equal(flat.predict(X.reshape(-1, 8, 8, 1)), model.predict(X))


@pytest.mark.parametrize(
    ("layers", "shape", "message"),
    [
        (nn.lenet(), (6, 6), r"Conv2D \(layer 2\) has a 5x5 filter but its input is 3x3"),
        (nn.lenet(), (1, 28, 28), r"MaxPool2D \(layer 1\) has a 2x2 window but its input is 1x28"),
        (nn.lenet(), (784,), r"Conv2D \(layer 0\) .* input is 784; .* input_shape="),
        ([nn.Conv2D(2, 11, padding=1)], (8, 8), r"11x11 filter .* is 8x8 \(10x10 when padded\)"),
        ([nn.Conv2D(2, 3, 2**30, 2**30 - 4)], (8, 8), r"Conv2D \(layer 0\) pads its input to"),
        ([nn.Conv1D(2, 3)], (50,), r"Conv1D \(layer 0\) .* input_shape=\(50, 1\)"),
        ([nn.Conv1D(2, 3)], (5, 5, 2), r"Conv1D \(layer 0\) takes samples of steps x channels"),
    ],
)
def test_wrong_shapes_name_the_layer(layers, shape, message):
    with pytest.raises(ValueError, match=message):
        NetClassifier(layers).fit(np.zeros((4, *shape)), [0, 1, 0, 1])


@pytest.mark.parametrize("shape", [(8, 8, 1), (9, 8, 3), (3, 8, 8), (64,)])
def test_other_images_than_the_fit_saw_name_the_layer(shape):
    model = NetClassifier([nn.Conv2D(2, 3)], epochs=1).fit(np.zeros((2, 8, 8, 3)), [0, 1])
    with pytest.raises(ValueError, match=r"but Conv2D \(layer 0\) takes 8x8x3"):
        model.predict(np.zeros((2, *shape)))


@pytest.mark.parametrize(
    "arguments",
    [{"size": 0}, {"size": (3, 3, 3)}, {"stride": 0}, {"padding": -1}, {"padding": "x"}],
)
def test_bad_descriptions(arguments):
    with pytest.raises(ValueError, match=f"Conv2D has {next(iter(arguments))}="):
        nn.Conv2D(**{"filters": 2, "size": 3, **arguments})


def test_fashion_mnist_accuracy_and_memory(fashion):
    X, X_test, y, y_test = fashion
    block = [nn.MaxPool2D(2)]
    layers = [nn.Conv2D(32, 3, padding="same", activation="relu"), *block]
    layers += [nn.Conv2D(64, 3, padding="same", activation="relu"), *block]
    layers += [nn.Flatten(), nn.Dropout(0.25), nn.Dense(128, "relu"), nn.Dropout(0.25)]
    optimizer = nn.Adam(2e-3, schedule=nn.CosineDecay(5 * 938))
    model = NetClassifier(layers, optimizer=optimizer, epochs=5, batch_size=64, random_state=0)
    model.set_params(input_shape=(28, 28))
    assert peak_bytes(lambda: model.fit(X, y).predict(X_test)) < 64e6
    assert model.score(X_test, y_test) >= 0.91
