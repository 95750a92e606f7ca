"""A network's graph in ONNX. Each operation knows its own form, in `fastml.nn.layers`.

Values pass between them channels-last, as they do in fastml.
"""

import numpy as np

from fastml import nn
from fastml.export._graph import Graph, Shape
from fastml.nn.graph import nodes, passes
from fastml.nn.graph.layer import Export
from fastml.nn.graph.shapes import STEPS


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
    wide = network.dtype == g.dtype == np.float64
    x = g.compute_in(x, np.float64 if wide else np.float32)
    values = {"X": (g.reshape(x, shape_of(graph.input_shape)), g.real)}
    for node in passes.drop_idle_nodes(graph).nodes:
        if not node.operation._exports_float64:
            g.real = np.dtype(np.float32)
        given = (values[value.name] for value in node.inputs)
        x, *others = (name if real == g.real else g.cast(name, g.real) for name, real in given)
        weights = {name.rpartition(".")[2]: network._weights[name] for name in node.weights}
        site = Export(g, weights, node.shape, shape_of(node.output.shape), tuple(others))
        values[node.output.name] = node.operation._export(site, x), g.real
    return values[graph.output.name][0], shape_of(graph.output_shape)
