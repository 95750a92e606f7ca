"""Networks with branches, against truths from outside."""

import pickle
import tracemalloc

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fastml
from fastml import nn
from fastml.nn.graph import fusion, passes
from fastml.nn.graph.layer import walk
from fastml.nn.layers.containers import MAX_NESTING
from fastml.reference.nn.containers import LAYERS
from tests.files import zoo
from tests.nn import in_pytorch
from tests.nn.cases import CASES, samples
from tests.nn.checks import (
    assert_close,
    assert_same_weights,
    check_against_twin,
    check_backward,
    check_finite_differences,
    joined,
    problem,
    twin_of,
)

D = nn.Dense
each_case = pytest.mark.parametrize("case", CASES)


def case_problem(case, count=5, **options):
    return problem(*CASES[case], samples(case, count), **options)


def test_every_layer_has_a_twin_and_a_stored_model():
    kinds = [getattr(nn, name) for name in nn.__all__]
    public = {
        kind.__name__ for kind in kinds if isinstance(kind, type) and issubclass(kind, nn.Layer)
    }
    assert public - {"Layer"} <= LAYERS.keys()
    networks = (getattr(zoo.model(name), "network_", None) for name in zoo.CASES)
    used = {type(layer).__name__ for net in filter(None, networks) for layer in walk(net.layers)}
    assert public - used == {"Layer", "LSTM"}  # which is inside a Bidirectional


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@each_case
def test_agrees_with_twin(case, dtype, isa, eager_threads):
    for count, n_jobs in (3, 1), (77, 3):
        net, X, y = case_problem(case, count, dtype=dtype, n_jobs=n_jobs)
        check_against_twin(net, X, y)
        check_backward(net, X, y)


@each_case
def test_gradients_agree_with_finite_differences(case):
    check_finite_differences(*case_problem(case))


@each_case
def test_agrees_with_pytorch(case):
    net, X, y = case_problem(case)
    weights = {name: torch.tensor(w, requires_grad=True) for name, w in net.get_weights().items()}
    inputs = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in X]
    outputs = [in_pytorch.run(net.layers, weights, x) for x in inputs]
    sum((output * torch.tensor(g)).sum() for output, g in zip(outputs, y, strict=True)).backward()
    by_input, gradients = net.backward(X, y)
    for ours, theirs in zip(net.forward(X), outputs, strict=True):
        assert_close(ours, theirs.detach().numpy(), 1e-10, floor=1e-3)
    for ours, x in zip(by_input, inputs, strict=True):
        assert_close(ours, 0 * ours if x.grad is None else x.grad.numpy(), 1e-10, floor=1e-3)
    for name, weight in net._graph.weights.items():
        expected = weights[name].grad.numpy() * 1 if weight.trainable else 0 * gradients[name]
        assert_close(gradients[name], expected, 1e-10, name, floor=1e-3)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@each_case
def test_agrees_with_onnx_runtime(case, dtype, tmp_path):
    net, X, _ = case_problem(case, dtype=dtype)
    fastml.to_onnx(net, tmp_path / "net.onnx", dtype=dtype)
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    for x, expected in zip(X, net.forward(X), strict=True):
        assert_close(session.run(None, {"X": x[None].astype(dtype)})[0][0], expected, 1e-4)


@each_case
def test_survives_a_file_and_a_pickle(case, tmp_path):
    net, X, _ = case_problem(case)
    fastml.save(net, tmp_path / "net")
    for copy in fastml.load(tmp_path / "net"), pickle.loads(pickle.dumps(net)):
        assert copy.layers == net.layers
        assert hash(copy.layers) == hash(net.layers)
        assert_array_equal(joined(copy.forward(X)), joined(net.forward(X)))


@each_case
def test_fits_as_its_twin_does_on_any_number_of_threads(case, eager_threads):
    (layers, shape), (_, X, _) = CASES[case], case_problem(case, 45)
    y, optimizer = np.sin(np.arange(45.0))[:, None], nn.SGD(1e-4, 0.5, weight_decay=0.1)
    if isinstance(X, list) and nn.Network(layers, shape).output_shape[0] is None:
        layers = [*layers, nn.GlobalMaxPool()]
    how = {"epochs": 2, "batch_size": 20, "dtype": "float64", "random_state": 0}
    models = [fastml.NetRegressor(layers, optimizer=optimizer, n_jobs=n, **how) for n in (1, 3, 17)]
    first, *others = (model.fit(X, y).network_ for model in models)
    for other in others:
        assert_same_weights(first, other)
    start = nn.Network(first.layers, first.input_shape, dtype="float64", random_state=0)
    twin = twin_of(start).fit(X, y, optimizer, 2, 20)
    for name, weight in first.get_weights().items():
        assert_close(weight, twin.weights[name], 1e-9, name, floor=1e-3)


ACTIVATIONS = st.sampled_from([None, "relu", "tanh", "sigmoid", "gelu", "silu", "softmax"])
WIDTHS = st.sampled_from([3, 8, 16, 17, 35])


@st.composite
def lists_of_layers(draw, width, kind, depth):
    """Layers from `width` channels back to as many, for "rows", "steps" or "images"."""

    def inner():
        return draw(lists_of_layers(width, kind, depth - 1))

    def mixing(units):
        if kind == "images" and draw(st.booleans()):
            size, bias = draw(st.integers(1, 3)), draw(st.booleans())
            return nn.Conv2D(units, size, 1, "same", draw(ACTIVATIONS), bias=bias)
        if kind == "steps" and draw(st.booleans()):
            return draw(st.sampled_from([nn.GRU, nn.LSTM]))(units, return_sequences=True)
        return D(units, draw(ACTIVATIONS))

    makers = [
        lambda: [mixing(width)],
        lambda: [mixing(draw(WIDTHS)), mixing(width)],
        lambda: [nn.Activation(draw(ACTIVATIONS))],
        lambda: [draw(st.sampled_from([nn.LayerNorm(0.1), nn.BatchNorm(epsilon=0.1)]))],
        lambda: [
            draw(st.sampled_from([nn.Dropout(0.3), nn.GaussianNoise(0.1), nn.Rescale(0.7, 1)]))
        ],
        lambda: [nn.Columns(draw(st.permutations(range(width))))],
    ]
    nesting = [
        lambda: [nn.Residual(inner(), inner(), draw(ACTIVATIONS))],
        lambda: [nn.Parallel([inner(), inner()], draw(st.sampled_from(["add", "multiply"])))],
        lambda: [nn.Parallel([inner(), inner(), inner()]), mixing(width)],
        lambda: [nn.Frozen(inner())],
    ]
    choices = st.sampled_from(nesting * 2 * (depth > 0) + makers)
    return [layer for make in draw(st.lists(choices, max_size=3)) for layer in make()]


@settings(max_examples=60)
@given(st.data(), st.sampled_from(["rows", "steps", "images"]), WIDTHS, st.integers(1, 3))
def test_random_graphs_with_fusion_on_and_off(eager_threads, data, kind, width, n_jobs):
    body = data.draw(lists_of_layers(width, kind, 3))
    pooled = [nn.Conv2D(4, 2), nn.Activation(data.draw(ACTIVATIONS)), nn.MaxPool2D(2)]
    ends = {"rows": [[]], "steps": [[], [nn.GlobalAvgPool()]], "images": [[], pooled]}[kind]
    first = D(width) if data.draw(st.booleans()) else nn.Rescale(1)
    layers = [first, *body, *data.draw(st.sampled_from(ends)), D(2)]
    shape = {"rows": (width,), "steps": (None, width), "images": (5, 4, width)}[kind]
    for fusions in fusion.FUSIONS, ():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(fusion, "FUSIONS", fusions)
            net, X, y = problem(layers, shape, [3, 1, 6, 2, 4], n_jobs=n_jobs)
            check_against_twin(net, X, y)
            check_backward(net, X, y)


def test_fusion_leaves_one_kernel_for_a_convolution_with_its_activation_and_pooling():
    graph = nn.Network(nn.lenet(), (28, 28, 1))._graph
    kernels = [
        node.operation._kernel(node)[0]
        for node in passes.lower(graph, passes.Purpose.TRAINING).nodes
    ]
    assert kernels == ["Narrow", "PooledDirect", "Reshape", "Dense", "Dense"]


def test_the_memory_of_prediction_does_not_grow_with_depth():
    def peak(depth):
        net = nn.Network(
            [nn.Residual([D(32, "relu"), nn.LayerNorm()])] * depth, (900, 32), n_jobs=1
        )
        X = np.ones((30, 900, 32), np.float32)
        tracemalloc.start()
        try:
            net.forward(X)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    one_value = 900 * 32 * 4  # bytes, of one sample; the kernels' own objects take a little
    assert peak(40) - peak(3) < 37 * one_value / 10


def test_forward_stops_at_any_layer():
    net, X, _ = case_problem("residual")
    for until in (1, 2, -1, 4):
        part = nn.Network(net.layers[:until], 7, dtype="float64")
        part.set_weights({name: net.get_weights()[name] for name in part.get_weights()})
        assert_array_equal(net.forward(X, until=until), part.forward(X))
    assert_array_equal(net.forward(X, until=0), X)
    with pytest.raises(ValueError, match="from -4 to 4"):
        net.forward(X, until=5)


def test_backward_takes_many_rows_in_chunks():
    check_backward(*problem(*CASES["table"], 700))
    net, X, y = problem([D(3)], (2, 4))
    assert net.backward(X.reshape(9, 8), y)[0].shape == (9, 8)
    with pytest.raises(ValueError, match="shape 6, but the network's output is 2x3"):
        net.backward(X, y.reshape(9, 6))


def test_a_stream_goes_through_branches():
    for case in "residual cells", "tokens among features":
        net, X, _ = case_problem(case)
        stream = net.stream()
        steps = [stream.step(x) for x in X[1]]
        assert_close(
            np.array(steps if net._graph.stepwise else steps[-1]), net.forward(X)[1], 1e-12
        )
    with pytest.raises(ValueError, match="token 6"):
        stream.step([0.5, 6, 0.5])


def test_each_image_gets_a_move_of_its_own():
    def seen(layer):
        """Where the one bright pixel of many copies of an image went."""
        net = nn.Network([layer, nn.Flatten(), D(1)], (5, 5), dtype="float64", random_state=0)
        net.set_weights({"2.weight": np.zeros((25, 1))})
        X = np.zeros((9000, 5, 5))
        X[:, 2, 1] = 1
        assert_array_equal(net.forward(X, until=1), X)
        return net.loss_and_gradients(X, np.full(9000, -0.5))[1]["2.weight"].reshape(5, 5)

    flipped, shifted = np.zeros((2, 5, 5))
    flipped[2, [1, 3]], shifted[1:4, :3] = 1 / 2, 1 / 9
    assert np.abs(seen(nn.RandomFlip()) - flipped).max() < 0.02
    assert np.abs(seen(nn.RandomShift(1)) - shifted).max() < 0.02


def nested(depth):
    layer = D(2)
    for _ in range(depth):
        layer = nn.Parallel([[layer], []], "add")
    return layer


def test_the_deepest_nesting_can_be_saved_and_one_more_is_refused(tmp_path):
    model = fastml.NetRegressor([nested(MAX_NESTING)], epochs=1).fit(np.eye(2), [0, 1])
    fastml.save(model, tmp_path / "model")
    assert_same_weights(fastml.load(tmp_path / "model"), model)
    with pytest.raises(ValueError, match="11 deep, and the limit is 10"):
        nested(MAX_NESTING + 1)
    with pytest.raises(ValueError, match="limit is 10000"):
        nn.Frozen([nn.Frozen([D(1)] * 200)] * 200)


@pytest.mark.parametrize(
    ("layers", "shape", "message"),
    [
        ([D(4), nn.Frozen([nn.Residual([D(5)])])], 3, r"Residual \(layer 1.0\) .* of 5 .* of 4"),
        ([nn.Parallel([[], [D(2)]], "add")], (4, 3), r"layer 0\) cannot add .* 4x3, .* 4x2"),
        ([nn.Parallel([[], [nn.GRU(2)]])], (None, 3), r"\*x3, and that of branch 1, which is 2"),
        ([nn.Parallel([[nn.Columns(0)], []])], 3, "a single number"),
        ([nn.Residual([], [nn.Columns([3])])], 3, r"layer 0.shortcut.0\) takes column 3"),
        ([nn.Columns(0), D(2)], 3, r"Dense \(layer 1\) needs an axis"),
        ([nn.Columns("age")], 3, "have no names"),
        ([nn.Rescale([1, 2])], (4, 3), "for 2 channels, but its input is 4x3"),
        ([nn.GlobalAvgPool()], 3, "with no other"),
        ([nn.RandomFlip()], 784, "fold flat rows"),
        ([nn.RandomShift(4)], (4, 9), "up to 4x4 pixels, but its images are 4x9"),
        ([nn.RandomFlip()], (None, 3), "sequences of one length"),
        ([nn.Rescale(2), nn.Embedding(5, 2)], 3, r"layer 1\) reads tokens"),
        (CASES["pretrained"][0], 8, "samples of 7, but its input is 8: .* 7x33, .* 8x33"),
    ],
)
def test_a_shape_that_does_not_fit_names_the_path_and_both_shapes(layers, shape, message):
    with pytest.raises(ValueError, match=message):
        nn.Network(layers, shape)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: nn.Residual(D(3)), TypeError, "list of layers"),
        (lambda: nn.Parallel([D(3), D(3)]), TypeError, "each branch as a list"),
        (lambda: nn.Parallel([]), ValueError, "no branches"),
        (lambda: nn.Parallel([[]], "sum"), ValueError, "choose one of"),
        (lambda: nn.Columns([]), ValueError, "at least one"),
        (lambda: nn.Columns([True, False]), TypeError, "position or a name"),
        (lambda: nn.Rescale(np.nan), ValueError, "finite"),
        (lambda: nn.Embedding(3, 2, np.ones((2, 3))), ValueError, r"\(2, 3\), but"),
        (lambda: nn.Embedding(1, 1, [[np.nan]]), ValueError, "NaN"),
        (lambda: nn.Pretrained(fastml.NetRegressor()), ValueError, "not fitted"),
        (lambda: nn.Pretrained(fastml.Ridge()), TypeError, "not a Ridge"),
        (lambda: nn.Pretrained(nn.Network([D(1)], 1), until=-1), ValueError, "leaves no layer"),
        (lambda: nn.Quantile(1), ValueError, "below 1"),
        (lambda: nn.CustomLoss("mse"), TypeError, "give a function"),
    ],
)
def test_bad_descriptions(make, error, message):
    with pytest.raises(error, match=message):
        make()
