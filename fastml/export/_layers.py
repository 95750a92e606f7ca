"""A network's layers in ONNX. Values pass between layers channels-last, as they do in fastml."""

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from fastml import nn
from fastml.export._graph import Graph, Shape
from fastml.nn._layer import STEPS
from fastml.nn.convolution import _Conv
from fastml.nn.pooling import _Pool
from fastml.nn.recurrent import _Cell

_FUNCTIONS = {"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh"}
_ALWAYS_OPEN = 100.0  # a bias at which a sigmoid is 1


class Site(NamedTuple):
    graph: Graph
    weights: dict[str, np.ndarray]
    input_shape: Any
    output_shape: Shape


def shape_of(planned: tuple) -> Shape:
    return tuple("steps" if size is STEPS or size is None else int(size) for size in planned)


def forward(
    graph: Graph, network: nn.Network, x: str, layers: int | None = None
) -> tuple[str, Shape]:
    """The output of the first `layers` and its shape.

    A float64 network keeps float64 input so until a layer that runtimes have in float32 only.
    """
    weights, plan = network.get_weights(), network._plan
    wide = network.dtype == graph.dtype == np.float64
    x = graph.compute_in(x, np.float64 if wide else np.float32)
    x = graph.reshape(x, shape := shape_of(plan.input_shape))
    for stage in plan.stages[:layers]:
        if isinstance(stage.layer, _Conv | _Pool | _Cell | nn.Bidirectional):
            x = graph.compute_in(x, np.float32)
        own = {name.partition(".")[2]: weights[name] for name in stage.weights}
        shape = shape_of(stage.output_shape)
        x = convert(stage.layer, Site(graph, own, stage.input_shape, shape), x)
    return x, shape


def logits(graph: Graph, network: nn.Network, x: str) -> tuple[str, Shape]:
    """The output of a classifier's last layer, which is dense, before its activation."""
    head, weights = network._plan.stages[-1], network.get_weights()
    x = forward(graph, network, x, -1)[0]
    weight, bias = (weights[f"{head.position}.{name}"] for name in ("weight", "bias"))
    return graph("Add", graph("MatMul", x, weight), bias), shape_of(head.output_shape)


def activate(graph: Graph, name: str | None, x: str) -> str:
    if name in ("sigmoid", "softmax"):
        return getattr(graph, name)(x)
    if name == "step":
        return graph.cast(graph("Greater", x, 0.0), graph.real)
    return graph(_FUNCTIONS[name], x) if name in _FUNCTIONS else x


@singledispatch
def convert(layer: nn.Layer, site: Site, x: str) -> str:
    raise ValueError(f"ONNX export does not cover the layer {type(layer).__name__}.")


@convert.register
def _(layer: nn.Dropout | nn.GaussianNoise, site: Site, x: str) -> str:
    return x


@convert.register
def _(layer: nn.Flatten | nn.Reshape, site: Site, x: str) -> str:
    return site.graph.reshape(x, site.output_shape)


@convert.register
def _(layer: nn.Activation, site: Site, x: str) -> str:
    return activate(site.graph, layer.name, x)


@convert.register
def _(layer: nn.Dense, site: Site, x: str) -> str:
    g, weights = site.graph, site.weights
    return activate(
        g, layer.activation, g("Add", g("MatMul", x, weights["weight"]), weights["bias"])
    )


@convert.register
def _(layer: nn.BatchNorm, site: Site, x: str) -> str:
    g, weights = site.graph, site.weights
    gain = weights["weight"] / np.sqrt(weights["running_variance"] + layer.epsilon)
    return g("Add", g("Mul", g("Sub", x, weights["running_mean"]), gain), weights["bias"])


@convert.register
def _(layer: nn.Embedding, site: Site, x: str) -> str:
    g, (table,) = site.graph, site.weights.values()
    return g("Gather", table, g.cast(g.reshape(x, site.output_shape[:1]), np.int64))


@convert.register
def _(layer: _Conv, site: Site, x: str) -> str:
    g, window, weight = site.graph, layer._window(site.input_shape), site.weights["weight"]
    filters = weight.reshape(*window.size, *weight.shape[-2:]).transpose(3, 2, 0, 1)
    pads, maps = [*window.before, *window.after], _channels_first(layer, site, x)
    maps = g("Conv", maps, filters, site.weights["bias"], strides=window.stride, pads=pads)
    return activate(g, layer.activation, _channels_last(site, maps))


@convert.register
def _(layer: _Pool, site: Site, x: str) -> str:
    g, window, maps = site.graph, layer._window(site.input_shape), _channels_first(layer, site, x)
    options = {"kernel_shape": window.size, "strides": window.stride}
    if layer._kind == "min":
        return _channels_last(site, g("Neg", g("MaxPool", g("Neg", maps), **options)))
    return _channels_last(site, g(f"{layer._kind.title()}Pool", maps, **options))


def _channels_first(layer: _Conv | _Pool, site: Site, x: str) -> str:
    """A signal becomes an image of one row."""
    shape = (*layer._window(site.input_shape).image, layer._channels(site.input_shape))
    return site.graph("Transpose", site.graph.reshape(x, shape), perm=[0, 3, 1, 2])


def _channels_last(site: Site, maps: str) -> str:
    return site.graph.reshape(site.graph("Transpose", maps, perm=[0, 2, 3, 1]), site.output_shape)


@convert.register
def _(layer: _Cell | nn.Bidirectional, site: Site, x: str) -> str:
    g, both = site.graph, isinstance(layer, nn.Bidirectional)
    cell: Any = getattr(layer, "layer", layer)
    prefixes = ["", "reverse_"][: 1 + both]
    operands = map(np.stack, zip(*(_gates(cell, site.weights, p) for p in prefixes), strict=True))
    options: dict[str, Any] = {"direction": "bidirectional" if both else "forward"}
    if function := getattr(cell, "activation", None):
        gate = ["Sigmoid"] if cell._kind == "GatedRNN" else []
        options["activations"] = [*gate, _FUNCTIONS.get(function, "Affine")] * len(prefixes)
        if function == "identity":  # a runtime may read a pair of these for each function
            count = len(options["activations"])
            options |= {"activation_alpha": [1.0] * count, "activation_beta": [0.0] * count}
    operator = "GRU" if cell._kind == "GatedRNN" else cell._kind
    if operator == "GRU":
        options["linear_before_reset"] = 1
    by_time = g("Transpose", x, perm=[1, 0, 2])
    every, last = g.several(operator, 2, by_time, *operands, hidden_size=int(cell.units), **options)
    if cell.return_sequences:  # from (steps, directions, n, units)
        return g.reshape(g("Transpose", every, perm=[2, 0, 1, 3]), site.output_shape)
    return g.reshape(g("Transpose", last, perm=[1, 0, 2]), site.output_shape)


def _gates(cell: _Cell, weights: dict[str, np.ndarray], prefix: str) -> list[np.ndarray]:
    """ONNX's W, R and B for one direction."""
    names, bias = ("input_weight", "state_weight", "bias"), weights[f"{prefix}bias"]
    state_bias = weights.get(f"{prefix}state_bias", np.zeros_like(bias))
    rows = np.vstack([*(weights[prefix + name] for name in names), state_bias])
    gates = np.hsplit(rows, len(cell._gates))
    if cell._kind == "GatedRNN":  # a GRU that keeps 1 - g of its state and never resets it
        reset = np.zeros_like(gates[0])
        reset[-1] = _ALWAYS_OPEN
        gates = [-gates[0], reset, gates[1]]
    else:
        gates = [gates[i] for i in {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [0, 3, 1, 2]}[cell._kind]]
    inputs, states, biases = np.split(np.hstack(gates), [len(rows) - cell.units - 2, -2])
    return [inputs.T, states.T, biases.ravel()]
