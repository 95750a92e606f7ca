"""Rewrites of a graph. Each takes one and returns another that computes the same."""

import math
from collections.abc import Callable
from dataclasses import replace
from enum import Enum

from fastml.nn.graph import fusion
from fastml.nn.graph.layer import View
from fastml.nn.graph.nodes import Graph, Node, Value
from fastml.nn.graph.shapes import Shape, width_of
from fastml.nn.layers.activation import Activation
from fastml.nn.layers.convolution import Convolution
from fastml.nn.layers.dense import Dense, SparseDense


class Purpose(Enum):
    PREDICTION = "the output"
    TRAINING = "the gradients of the weights, with noise and the batch's statistics"
    DIFFERENTIATION = "those of the weights and of X, for the output of prediction"


def lower(graph: Graph, purpose: Purpose) -> Graph:
    """The graph in which every node is a kernel."""
    graph = drop_idle_nodes(graph, training=purpose is Purpose.TRAINING)
    graph = mark_gradients(lay_out(subsample_first(graph)), purpose)
    for fuse in fusion.FUSIONS:
        graph = fuse(graph)
    return graph


def last_activation(graph: Graph) -> str | None:
    operation = graph.nodes[-1].operation if graph.nodes else None
    return operation.name if isinstance(operation, Activation) else None


def without_last_node(graph: Graph) -> Graph:
    return replace(graph, nodes=graph.nodes[:-1], output=graph.nodes[-1].inputs[0])


def drop_idle_nodes(graph: Graph, training: bool = False) -> Graph:
    """Outside training, and in frozen layers, noise passes its input on."""
    nodes = graph.nodes if training else [node._replace(training=False) for node in graph.nodes]
    return replace(
        graph,
        nodes=tuple(
            node._replace(operation=View())
            if node.operation._random and not node.training
            else node
            for node in nodes
        ),
    )


def subsample_first(graph: Graph) -> Graph:
    """A strided 1x1 convolution picks out its pixels, and is then a plain product."""
    nodes = []
    for node in graph.nodes:
        if isinstance(node.operation, Convolution) and (parts := node.operation._unstrided()):
            (x,), (picking, rest) = node.inputs, parts
            picked = Value(f"{node.output.name}/picked", picking._output_shape(x.shape))
            nodes.append(Node(picking, node.path, (x,), picked, x.shape, {}))
            node = node._replace(operation=rest, inputs=(picked,), shape=picked.shape)
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes))


def lay_out(graph: Graph) -> Graph:
    """Cut each value into the rows that its readers need, and copy it only where they differ.

    A view then has no node, and the first reader of an input decides how it is gathered.
    """
    viewed: dict[str, Value] = {}  # a view's name, and the value that it shows
    stored: dict[str, dict[int, Value]] = {}  # each value's layouts by width, its own first
    nodes: list[Node] = []

    def in_rows(value: Value, rule: Callable[[Shape, int | None], Shape]) -> Value:
        source = viewed.get(value.name, value)
        layouts = stored.setdefault(source.name, {})
        shape = rule(value.shape, next(iter(layouts), None))
        if not layouts:
            layouts[width_of(shape)] = source._replace(shape=shape)
        elif (width := width_of(shape)) not in layouts:
            own = next(iter(layouts.values()))
            layouts[width] = Value(f"{source.name}/{width}", shape, source.steps)
            nodes.append(Node(View(), "", (own,), layouts[width], own.shape, {}))
        return layouts[width_of(shape)]

    for node in graph.nodes:
        if isinstance(node.operation, View):
            viewed[node.output.name] = viewed.get(node.inputs[0].name, node.inputs[0])
            continue
        inputs = tuple(in_rows(value, node.operation._rows) for value in node.inputs)
        nodes.append(node._replace(inputs=inputs))
        stored[node.output.name] = {width_of(node.output.shape): node.output}
    output = in_rows(graph.output, lambda shape, _: shape)
    inputs = tuple(next(iter(stored[value.name].values())) for value in graph.inputs)
    return replace(graph, inputs=inputs, nodes=tuple(nodes), output=output)


def mark_gradients(graph: Graph, purpose: Purpose) -> Graph:
    """A value needs a gradient if it depends on something whose gradient is wanted."""
    if purpose is Purpose.PREDICTION:
        return graph
    wanted = {graph.inputs[0].name} if purpose is Purpose.DIFFERENTIATION else set()
    for node in graph.nodes:
        trained = any(weight.trainable for weight in node.weights.values())
        if trained or any(value.name in wanted for value in node.inputs):
            wanted.add(node.output.name)
    return replace(graph, differentiable=frozenset(wanted))


def keep_sparse(graph: Graph) -> Graph | None:
    """A lowered graph for batches that stay sparse; None unless only `Dense` layers read X."""
    x = graph.inputs[0]
    if graph.ragged or x.name in graph.differentiable or graph.output.name == x.name:
        return None
    nodes = list(graph.nodes)
    for at, node in enumerate(nodes):
        if any(value.name == x.name for value in node.inputs):
            added = node.adds and node.inputs[-1].name == x.name
            if added or not isinstance(node.operation, Dense) or math.prod(node.shape[:-1]) > 1:
                return None
            weights = {
                name: weight._replace(storage="LaggingTable") if weight.decays else weight
                for name, weight in node.weights.items()
            }
            nodes[at] = node._replace(operation=SparseDense(node.operation.units), weights=weights)
    return replace(graph, nodes=tuple(nodes), sparse=True)
