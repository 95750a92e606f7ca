"""Each way to compute a convolution, and the work that is fused into it."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from fastml import nn
from fastml.nn.graph.passes import Purpose, lower
from tests.nn.checks import (
    assert_close,
    check_against_twin,
    check_backward,
    check_finite_differences,
    problem,
)

pytestmark = pytest.mark.filterwarnings("ignore:Samples of shape")

C, NORM, RELU = nn.Conv2D, nn.BatchNorm(), nn.Activation("relu")


def same(filters, size=3, **options):
    return C(filters, size, padding="same", **options)


def after(channels, *layers):
    """So that the layers owe an input gradient, and read a row for each pixel."""
    return [nn.Dense(channels, "tanh"), *layers]


# The kernel, its layers and the shape of a sample. Sizes cross slices, pieces, bands and parts.
CASES = {
    "winograd": ("Winograd", after(13, C(19, 3, activation="tanh")), (11, 14, 2)),
    "winograd, padded far": ("Winograd", after(16, C(33, 3, 1, (3, 4), "relu")), (5, 3, 2)),
    "winograd, slices": ("Winograd", after(70, same(81, bias=False)), (7, 8, 2)),
    "winograd, wide": ("Winograd", after(150, same(135)), (4, 7, 1)),
    "winograd, parts": ("Winograd", after(12, same(12)), (37, 30, 1)),
    "winograd on X": ("Winograd", [same(17), nn.MaxPool2D(2)], (8, 8, 14)),
    "direct, bands": ("Direct", after(70, same(9, (5, 2), stride=(2, 1))), (61, 12, 1)),
    "direct, blocks": ("Direct", after(100, C(130, 3, 2, 1, bias=False)), (5, 6, 1)),
    "direct, flat": ("Direct", [nn.Reshape((5, 4, 21)), same(33, 2)], 420),
    "direct, far apart": ("Direct", after(5, C(9, 2, (5, 3), (4, 0))), (90, 7, 1)),
    "pooled, bands": ("PooledDirect", after(7, same(40), nn.MaxPool2D(2, 3)), (70, 41, 1)),
    "narrow": ("Narrow", [same(3, 5, activation="sigmoid")], (9, 12, 1)),
    "narrow, pooled": ("Narrow", after(1, same(1, 5, bias=False), nn.MinPool2D(2)), (40, 24, 2)),
    "narrow signal": ("Narrow", after(2, nn.Conv1D(2, 9, padding="same")), (4800, 1)),
    "pointwise": ("Dense", after(20, C(35, 1, bias=False)), (15, 14, 1)),
    "pointwise, strided": ("Dense", after(20, C(35, 1, (2, 3))), (7, 8, 1)),
    "depthwise": ("Depthwise", after(37, same(37, groups=37, activation="relu")), (9, 31, 1)),
    "depthwise, few": ("Depthwise", [C(3, (2, 5), 2, 1, groups=3, bias=False)], (9, 8, 3)),
    "depthwise signal": ("Depthwise", after(70, nn.Conv1D(70, 5, 2, groups=70)), (700, 1)),
    "grouped": ("Grouped", after(44, same(44, groups=11, activation="tanh")), (19, 15, 1)),
    "grouped, whole vectors": ("Grouped", after(30, C(96, 2, 2, groups=2)), (7, 6, 1)),
    "grouped, odd": ("Grouped", after(50, C(75, 1, groups=25, bias=False)), (3, 4, 1)),
    "multiplied": ("Grouped", [same(12, groups=3)], (6, 5, 3)),
}
# A convolution of each strategy that keeps the shape of maps with so many channels.
KEEPING = {
    "Winograd": (32, same(32)),
    "Direct": (35, same(35, 2, bias=False)),
    "Narrow": (3, same(3, 5)),
    "Dense": (48, C(48, 1)),
    "Depthwise": (21, same(21, groups=21)),
    "Grouped": (24, same(24, groups=6)),
}


def block(strategy):
    channels, conv = KEEPING[strategy]
    unit = [conv, NORM, RELU, conv, NORM]
    return after(
        channels,
        nn.Residual(unit, activation="relu"),
        nn.Residual(unit, [conv, NORM], "sigmoid"),
        nn.Residual([conv], activation="relu"),
        NORM,
    )


SINGLE = list(CASES)
CASES |= {f"{name} blocks": (name, block(name), (7, 12, 2)) for name in KEEPING}


def kernels(net, purpose):
    return [node.operation._kernel(node)[0] for node in lower(net._graph, purpose).nodes]


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_twin(case, isa, eager_threads):
    kernel, layers, shape = CASES[case]
    for samples, n_jobs, dtype in (1, 1, "float32"), (1, 5, "float64"), (7, 2, "float64"):
        net, X, y = problem(layers, shape, samples, dtype=dtype, n_jobs=n_jobs)
        assert kernel in kernels(net, Purpose.TRAINING)
        check_against_twin(net, X, y)
        check_backward(net, X, y)


@pytest.mark.parametrize("case", SINGLE)
def test_gradients_agree_with_finite_differences(case):
    check_finite_differences(*problem(*CASES[case][1:], samples=2), step=1e-7, rtol=1e-3)


@pytest.mark.parametrize("case", CASES)
def test_same_bits_at_any_thread_count_and_in_any_batch(case, eager_threads):
    net, X, y = problem(*CASES[case][1:], samples=6, dtype="float32", n_jobs=1)
    output, gradients = net.forward(X), net.loss_and_gradients(X, y)
    for net.n_jobs in (2, 3, 17, 64):
        np.testing.assert_equal(net.loss_and_gradients(X, y), gradients)
        np.testing.assert_array_equal(net.forward(X), output)
        np.testing.assert_array_equal(net.forward(X[4:5]), output[4:5])


@pytest.mark.parametrize("strategy", KEEPING)
def test_what_is_fused(strategy):
    net = nn.Network(block(strategy), (7, 12, 2))
    assert kernels(net, Purpose.PREDICTION) == ["Dense", *[strategy] * 6, "BatchNorm"]
    training = lower(net._graph, Purpose.TRAINING).nodes
    assert len(training) == 1 + 2 * 6
    assert all(node.measures for node in training[1::2])


def test_prediction_follows_a_change_of_the_statistics():
    net, X, _ = problem([same(16), NORM], (4, 4, 16))
    before = net.forward(X)
    weights = net.get_weights()
    net.set_weights({"1.running_variance": 4 * weights["1.running_variance"] + 3e-5})
    assert_close(net.forward(X) - weights["1.bias"], (before - weights["1.bias"]) / 2, 1e-12)


def test_statistics_keep_their_digits_far_from_zero():
    net, X, y = problem([C(16, 1), NORM], (40, 40, 16), dtype="float32")
    net.set_weights({"0.weight": np.eye(16)[None, None], "0.bias": np.full(16, 1e3)})
    exact = nn.Network(net.layers, net.input_shape, dtype="float64")
    exact.set_weights(net.get_weights())
    assert net.loss_and_gradients(X, y)[0] == pytest.approx(exact.loss_and_gradients(X, y)[0], 1e-4)


@pytest.mark.parametrize(
    ("shape", "filters"), [((56, 56, 64), 64), ((14, 14, 256), 256), ((7, 7, 512), 512)]
)
def test_winograd_in_float32_is_close_to_a_plain_sum_in_float64(shape, filters, isa):
    torch = pytest.importorskip("torch")
    net, X, g = problem([same(filters)], shape, samples=4, dtype="float32")
    X, g = np.maximum(X, 0), g - 0.5  # as after a ReLU, whose mean makes rounding worse
    x = torch.tensor(X, dtype=float, requires_grad=True)
    w, b = (torch.tensor(v, dtype=float, requires_grad=True) for v in net.get_weights().values())
    bank = w.permute(3, 2, 0, 1).contiguous()
    y = torch.conv2d(x.permute(0, 3, 1, 2), bank, b, padding=1).permute(0, 2, 3, 1)
    y.backward(torch.tensor(g))

    by_input, gradients = net.backward(X, g)
    assert_close(net.forward(X), y.detach().numpy(), 2e-5)
    assert_close(by_input, x.grad.numpy(), 2e-5)
    assert_close(gradients["0.weight"], w.grad.numpy(), 2e-5)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@settings(max_examples=60)
@given(
    image=pairs(1, 23),
    groups=st.sampled_from([1, 1, 1, 2, 5, 19]),
    each=pairs(1, 40),
    size=st.just((3, 3)) | pairs(1, 4),
    stride=st.just((1, 1)) | pairs(1, 3),
    padding=pairs(0, 3),
    bias=st.booleans(),
    n_jobs=st.integers(1, 9),
)
def test_any_convolution_agrees_with_pytorch(
    isa, eager_threads, image, groups, each, size, stride, padding, bias, n_jobs
):
    torch = pytest.importorskip("torch")
    assume(all(n + 2 * pad >= k for n, k, pad in zip(image, size, padding, strict=True)))
    channels, filters = (groups * (1 + count // groups**2) for count in each)
    conv = C(filters, size, stride, padding, groups=groups, bias=bias)
    net, X, g = problem([conv], (*image, channels), 3, n_jobs=n_jobs)

    x = torch.tensor(X, requires_grad=True)
    w = {name: torch.tensor(value, requires_grad=True) for name, value in net.get_weights().items()}
    bank = w["0.weight"].permute(3, 2, 0, 1).contiguous()
    y = torch.conv2d(x.permute(0, 3, 1, 2), bank, w.get("0.bias"), stride, padding, 1, groups)
    y.permute(0, 2, 3, 1).backward(torch.tensor(g))

    assert_close(net.forward(X), y.detach().permute(0, 2, 3, 1).numpy(), 1e-11)
    by_input, gradients = net.backward(X, g)
    assert_close(by_input, x.grad.numpy(), 1e-11)
    for name, gradient in gradients.items():
        assert_close(gradient, w[name].grad.numpy(), 1e-11, name)


@given(
    image=pairs(2, 12),
    size=pairs(2, 5),
    stride=pairs(1, 4),
    padding=pairs(0, 2),
    kind=st.sampled_from([nn.MaxPool2D, nn.MinPool2D, nn.AvgPool2D]),
    n_jobs=st.integers(1, 9),
)
def test_padded_pooling_agrees_with_pytorch(
    isa, eager_threads, image, size, stride, padding, kind, n_jobs
):
    torch = pytest.importorskip("torch")
    assume(all(n + 2 * pad >= k >= 2 * pad for n, k, pad in zip(image, size, padding, strict=True)))
    net, X, g = problem([kind(size, stride, padding)], (*image, 19), 2, n_jobs=n_jobs)
    x, sign = torch.tensor(X, requires_grad=True), -1 if kind is nn.MinPool2D else 1
    pool = torch.nn.AvgPool2d if kind is nn.AvgPool2D else torch.nn.MaxPool2d
    y = sign * pool(size, stride, padding)(sign * x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    y.backward(torch.tensor(g))
    assert_close(net.forward(X), y.detach().numpy(), 1e-13)
    assert_close(net.backward(X, g)[0], x.grad.numpy(), 1e-13)


def test_same_padding_is_left_out_of_an_average():
    net = nn.Network([nn.AvgPool1D(2, padding="same")], (5, 1))
    assert net.forward([[1, 3, 5, 7, 9]]).ravel().tolist() == [2, 6, 9]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: C(6, 3, groups=4), "groups=4, which does not divide its 6 filters"),
        (lambda: C(6, 3, groups=0), "groups=0"),
        (lambda: C(6, 3, bias="no"), "bias='no'"),
        (lambda: nn.Network([C(6, 3, groups=2)], (5, 5, 3)), r"layer 0\) .* the 3 channels"),
        (lambda: nn.MaxPool2D(2, padding=2), "pad by less than the size"),
        (lambda: nn.AvgPool1D(2, padding="full"), "padding='full'"),
    ],
)
def test_bad_descriptions(make, message):
    with pytest.raises(ValueError, match=message):
        make()
