"""JAX, both as a jitted step and as a whole epoch under `scan`. Its data is placed beforehand."""

from functools import partial, singledispatch

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.peers import by_layer
from fastml import nn
from fastml.bench.networks import Training
from fastml.bench.race import Contender

ACTIVATIONS = {"relu": jax.nn.relu, "sigmoid": jax.nn.sigmoid, "tanh": jnp.tanh}


def activate(name, x):
    return x if name in (None, "identity") else ACTIVATIONS[name](x)


def convolve(layer, x, weight, bias):
    axes = weight.ndim - 2
    layout = ("NWC", "WIO", "NWC") if axes == 1 else ("NHWC", "HWIO", "NHWC")
    strides, padding = (layer.stride,) * axes, layer.padding.upper()
    x = jax.lax.conv_general_dilated(x, weight, strides, padding, dimension_numbers=layout)
    return activate(layer.activation, x + bias)


def max_pool(layer, x):
    window = (1, *[layer.size] * (x.ndim - 2), 1)
    return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, window, "VALID")


def rnn(layer, a, b, h):
    return (activate(layer.activation, a + b),)


def gru(layer, a, b, h):
    split = 2 * layer.units
    reset, update = jnp.split(jax.nn.sigmoid(a[:, :split] + b[:, :split]), 2, axis=1)
    candidate = jnp.tanh(a[:, split:] + reset * b[:, split:])
    return (candidate + update * (h - candidate),)


def lstm(layer, a, b, h, c):
    admit, keep, candidate, emit = jnp.split(a + b, 4, axis=1)
    c = jax.nn.sigmoid(keep) * c + jax.nn.sigmoid(admit) * jnp.tanh(candidate)
    return jax.nn.sigmoid(emit) * jnp.tanh(c), c


def recur(cell, states, layer, x, input_weight, state_weight, bias, state_bias=0):
    """The inputs of all steps go through one product, before the loop."""

    def step(state, a):
        state = cell(layer, a, state[0] @ state_weight + state_bias, *state)
        return state, state[0] if layer.return_sequences else None

    start = (jnp.zeros((len(x), layer.units)),) * states
    last, outputs = jax.lax.scan(step, start, x.swapaxes(0, 1) @ input_weight + bias)
    return outputs.swapaxes(0, 1) if layer.return_sequences else last[0]


# Each entry takes a layer, a batch and the layer's weights in fastml's layout.
LAYERS = {
    nn.Activation: lambda layer, x: activate(layer.name, x),
    nn.Conv1D: convolve,
    nn.Conv2D: convolve,
    nn.MaxPool1D: max_pool,
    nn.MaxPool2D: max_pool,
    nn.Dense: lambda layer, x, weight, bias: activate(layer.activation, x @ weight + bias),
    nn.Flatten: lambda layer, x: x.reshape(len(x), -1),
    nn.RNN: partial(recur, rnn, 1),
    nn.GRU: partial(recur, gru, 1),
    nn.LSTM: partial(recur, lstm, 2),
}


def logits(layers, weights, x):
    for layer, own in by_layer(layers, weights):
        x = LAYERS[type(layer)](layer, x, **own)
    return x


def loss(layers, weights, x, y):
    log_probabilities = jax.nn.log_softmax(logits(layers, weights, x))
    return -jnp.mean(jnp.sum(log_probabilities * jax.nn.one_hot(y, layers[-1].units), axis=1))


def adam_step(layers, adam, state, X, y, rows):
    weights, m, v, t = state
    g, t = jax.grad(loss, 1)(layers, weights, X[rows], y[rows]), t + 1
    m = jax.tree.map(lambda m, g: adam.beta_1 * m + (1 - adam.beta_1) * g, m, g)
    v = jax.tree.map(lambda v, g: adam.beta_2 * v + (1 - adam.beta_2) * g * g, v, g)
    rate = adam.learning_rate * jnp.sqrt(1 - adam.beta_2**t) / (1 - adam.beta_1**t)
    weights = jax.tree.map(
        lambda w, m, v: w - rate * m / (jnp.sqrt(v) + adam.epsilon), weights, m, v
    )
    return weights, m, v, t


@singledispatch
def contenders(workload, data):
    raise NotImplementedError(f"JAX has no version of {workload.name}.")


@contenders.register
def training(workload: Training, data):
    layers, initial = workload.layers(data, output=None), workload.initial_weights(data)
    X, y = jnp.asarray(data.X), jnp.asarray(data.y)
    step = jax.jit(partial(adam_step, layers, workload.optimizer), donate_argnums=0)

    def stepped(state, X, y, batches):
        for rows in batches:
            state = step(state, X, y, rows)
        return state

    @partial(jax.jit, donate_argnums=0)
    def scanned(state, X, y, batches):
        return jax.lax.scan(lambda state, rows: (step(state, X, y, rows), None), state, batches)[0]

    def fit(epoch):
        m, v = (jax.tree.map(jnp.zeros_like, initial) for _ in range(2))
        state = jax.tree.map(jnp.array, initial), m, v, jnp.float32(0)
        whole = len(X) - len(X) % workload.batch_size
        for order in workload.orders(data):
            order = order.astype(np.int32)
            state = epoch(state, X, y, order[:whole].reshape(-1, workload.batch_size))
            if whole < len(X):
                state = step(state, X, y, order[whole:])
        return jax.block_until_ready(state[0])

    def score(weights):
        return data.accuracy(logits(layers, weights, data.X_test).argmax(1))

    ways = {"JAX step": stepped}
    # Inside a scan, XLA's convolutions take many times as long: minutes for an epoch.
    if not any(isinstance(layer, nn.Conv1D | nn.Conv2D) for layer in layers):
        ways["JAX scan"] = scanned
    return {label: Contender(partial(fit, epoch), score) for label, epoch in ways.items()}
