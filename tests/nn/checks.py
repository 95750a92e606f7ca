"""One check of values and gradients, so that a new case is one line."""

import numpy as np
from numpy.testing import assert_allclose

from fastml import nn
from fastml.reference.network import Network as Twin

TOLERANCE = {"float32": 2e-4, "float64": 1e-10}


def assert_close(actual, expected, tolerance, name="", floor=0.0):
    """Within `tolerance` of the largest expected magnitude, so that zeros cannot pass."""
    scale = max(np.abs(expected).max(), floor)
    assert np.shape(actual) == np.shape(expected), name
    assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, equal_nan=False, err_msg=name)


def problem(layers, shape, samples=9, loss="squared_error", dtype="float64", seed=0, n_jobs=None):
    """A network whose every weight is random, with inputs and targets for it."""
    rng = np.random.default_rng(seed)
    net = nn.Network(layers, shape, loss, dtype, seed, n_jobs)
    net.set_weights(
        {
            name: w + rng.uniform(-0.3, 0.3, w.shape)
            for name, w in net.get_weights().items()
            if w.ndim == 1
        }
    )
    X = rng.normal(size=(samples, *net.input_shape)).astype(dtype)
    outputs = (samples, *net.output_shape)
    if net._fused_loss == "log_loss":
        return net, X, rng.integers(outputs[-1], size=outputs[:-1])
    return net, X, rng.random(outputs)


def twin_of(net):
    weights = {name: w.astype(np.float64) for name, w in net.get_weights().items()}
    return Twin(net.layers, weights, net._fused_loss, net._key)


def check_against_twin(net, X, y, sample_weight=None):
    tolerance, twin = TOLERANCE[net.dtype.name], twin_of(net)
    assert_close(net.forward(X), twin.forward(X), tolerance, "output")
    loss, gradients = net.loss_and_gradients(X, y, sample_weight, step=3)
    expected_loss, expected = twin.loss_and_gradients(X, y, sample_weight, step=3)
    assert_close(loss, expected_loss, tolerance, "loss")
    assert gradients.keys() == net.get_weights().keys()
    # A bias before BatchNorm has no gradient but rounding.
    floor = 1e-2 * max(np.abs(g).max() for g in expected.values())
    for name, gradient in gradients.items():
        assert_close(gradient, expected.get(name, 0 * gradient), tolerance, name, floor)


def check_finite_differences(net, X, y, step=1e-6, rtol=1e-5):
    """Each weight's gradient, along a random direction."""
    rng, weights = np.random.default_rng(1), net.get_weights()
    for name, gradient in net.loss_and_gradients(X, y)[1].items():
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
