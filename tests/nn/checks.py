"""One check of values and gradients, so that a new case is one line."""

import math

import numpy as np
from numpy.testing import assert_allclose
from sklearn.base import clone

from fastml import nn
from fastml.reference.nn.network import Network as Twin

TOLERANCE = {"float32": 2e-4, "float64": 1e-10}


def assert_close(actual, expected, tolerance, name="", floor=0.0):
    """Within `tolerance` of the largest expected magnitude, so that zeros cannot pass."""
    scale = max(np.abs(expected).max(), floor)
    assert np.shape(actual) == np.shape(expected), name
    assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, equal_nan=False, err_msg=name)


def problem(layers, shape, samples=9, loss="squared_error", dtype="float64", seed=0, n_jobs=None):
    """A network whose every weight is random, with inputs and targets for it.

    For sequences of different lengths, `shape` begins with None and `samples` lists the lengths.
    """
    rng = np.random.default_rng(seed)
    net = nn.Network(layers, shape, loss, dtype, seed, n_jobs)
    net.set_weights(
        {
            name: w + rng.uniform(-0.3, 0.3, w.shape)
            for name, w in net.get_weights().items()
            if w.ndim == 1
        }
    )

    def inputs(shape):
        if net._graph.vocabulary:
            return rng.integers(net._graph.vocabulary, size=shape)
        x = rng.normal(size=shape).astype(dtype)
        for places, vocabulary, _ in net._graph.tokens:
            rows = x.reshape(-1, math.prod(net._graph.input_shape))
            rows[:, places] = rng.integers(vocabulary, size=(len(rows), len(places)))
        return x

    def targets(shape):
        if net._fused_loss == "log_loss":
            return rng.integers(shape[-1], size=shape[:-1])
        return rng.random(shape)

    def drawn(draw, shape):
        if shape[0] is None:
            return [draw((length, *shape[1:])) for length in samples]
        return draw((samples if np.isscalar(samples) else len(samples), *shape))

    return net, drawn(inputs, net.input_shape), drawn(targets, net.output_shape)


def untrained(model, X, y):
    return clone(model).set_params(optimizer=nn.SGD(0), epochs=1).fit(X, y).network_


def twin_of(net):
    weights = {name: w.astype(np.float64) for name, w in net.get_weights().items()}
    return Twin(net.layers, weights, net._fused_loss, net._key)


def joined(outputs):
    return np.concatenate(outputs) if isinstance(outputs, list) else outputs


def check_against_twin(net, X, y, sample_weight=None):
    output, expected = net.forward(X), twin_of(net).forward(X)
    assert type(output) is type(expected)
    assert list(map(len, output)) == list(map(len, expected))
    assert_close(joined(output), joined(expected), TOLERANCE[net.dtype.name], "output")
    expected = twin_of(net).loss_and_gradients(X, y, sample_weight, step=3)
    check_gradients(net, net.loss_and_gradients(X, y, sample_weight, step=3), expected)


def check_backward(net, X, y):
    """`y` serves as a random gradient of the output."""
    (by_input, gradients), (expected_input, expected) = (
        net.backward(X, y),
        twin_of(net).backward(X, y),
    )
    assert list(map(np.shape, by_input)) == list(map(np.shape, X))
    assert_close(joined(by_input), expected_input, TOLERANCE[net.dtype.name], "input", 1e-3)
    check_gradients(net, (1.0, gradients), (1.0, expected))


def check_gradients(net, ours, theirs):
    """Each is a loss and its gradients."""
    (loss, gradients), (expected_loss, expected) = ours, theirs
    tolerance = TOLERANCE[net.dtype.name]
    assert_close(loss, expected_loss, tolerance, "loss")
    assert gradients.keys() == net.get_weights().keys()
    # A bias before BatchNorm has no gradient but rounding.
    floor = 1e-2 * max((np.abs(g).max() for g in expected.values()), default=1)
    for name, gradient in gradients.items():
        assert_close(gradient, expected.get(name, 0 * gradient), tolerance, name, floor)


def check_finite_differences(net, X, y, step=1e-6, rtol=1e-5):
    """Each weight's gradient, along a random direction."""
    rng, weights = np.random.default_rng(1), net.get_weights()
    for name, gradient in net.loss_and_gradients(X, y)[1].items():
        if not net._graph.weights[name].trainable:
            assert not gradient.any()
            continue
        direction, losses = rng.normal(size=gradient.shape), []
        for sign in (1, -1):
            net.set_weights({name: weights[name] + sign * step * direction})
            losses.append(net.loss_and_gradients(X, y)[0])
        net.set_weights(weights)
        measured = (losses[0] - losses[1]) / (2 * step)
        assert_allclose(np.vdot(gradient, direction), measured, rtol=rtol, atol=1e-7, err_msg=name)


def assert_same_weights(first, second):
    first, second = (getattr(model, "network_", model).get_weights() for model in (first, second))
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)
