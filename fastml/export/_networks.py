"""A network's graph in ONNX. Each operation knows its own form, in `fastml.nn.layers`.

Values pass between them channels-last, as they do in fastml, but stay channels-first from one
convolution or pooling to the next.
"""

from typing import NamedTuple

import numpy as np

from fastml import nn
from fastml.export._graph import Graph, Shape
from fastml.nn.graph import nodes, passes
from fastml.nn.graph.layer import Export
from fastml.nn.graph.shapes import STEPS
from fastml.nn.layers.sliding import Sliding


class _Tensor(NamedTuple):
    name: str
    dtype: np.dtype
    as_maps: bool = False


def shape_of(planned: tuple) -> Shape:
    return tuple("steps" if size is STEPS or size is None else int(size) for size in planned)


def forward(g: Graph, network: nn.Network, x: str, layers: int | None = None) -> tuple[str, Shape]:
    """The output of the first `layers`, and its shape."""
    return _convert(g, network._part(0, layers).graph, network, x)


def logits(g: Graph, network: nn.Network, x: str) -> tuple[str, Shape]:
    """The output of a classifier's last layer before its activation."""
    graph = network._graph
    squashed = passes.last_activation(graph) in ("sigmoid", "softmax")
    return _convert(g, passes.without_last_node(graph) if squashed else graph, network, x)


def _convert(g: Graph, graph: nodes.Graph, network: nn.Network, x: str) -> tuple[str, Shape]:
    """A float64 network keeps float64 input so until a layer that runtimes have in float32 only."""
    if graph.prompted:
        raise ValueError("ONNX export does not cover the layer Prompt.")
    wide = network._real == g.dtype == np.float64
    x = g.compute_in(x, np.float64 if wide else np.float32)
    values = {"X": _Tensor(g.reshape(x, shape_of(graph.input_shape)), g.real)}
    for node in passes.drop_idle_nodes(graph).nodes:
        operation, given = node.operation, [values[value.name] for value in node.inputs]
        if not operation._exports_float64:
            g.real = np.dtype(np.float32)
        as_maps = operation._exports_maps() and all(tensor.as_maps for tensor in given)
        if isinstance(operation, Sliding):
            given, as_maps = [_as_maps(g, given[0], operation._pixels(node.shape))], True
        elif not as_maps:
            given = [_channels_last(g, *each) for each in zip(given, node.inputs, strict=True)]
        x, *others = (name if real == g.real else g.cast(name, g.real) for name, real, _ in given)
        weights = {name.rpartition(".")[2]: network._weights[name] for name in node.weights}
        site = Export(g, weights, node.shape, shape_of(node.output.shape), (*others,), as_maps)
        values[node.output.name] = _Tensor(operation._export(site, x), g.real, as_maps)
        if as_maps and len(node.output.shape) < 3:  # a signal, which a 2-D layer would misread
            values[node.output.name] = _channels_last(g, values[node.output.name], node.output)
    output = _channels_last(g, values[graph.output.name], graph.output)
    return output.name, shape_of(graph.output_shape)


def _as_maps(g: Graph, x: _Tensor, pixels: Shape) -> _Tensor:
    if x.as_maps:
        return x
    return _Tensor(g("Transpose", g.reshape(x.name, pixels), perm=[0, 3, 1, 2]), x.dtype, True)


def _channels_last(g: Graph, x: _Tensor, value: nodes.Value) -> _Tensor:
    if not x.as_maps:
        return x
    pixels = g("Transpose", x.name, perm=[0, 2, 3, 1])
    return _Tensor(g.reshape(pixels, shape_of(value.shape)), x.dtype)
