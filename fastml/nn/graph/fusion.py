"""The passes that hand a node's work to the kernel before it, whose result is still in cache."""

from collections.abc import Callable
from dataclasses import replace

from fastml.nn.graph.nodes import Graph, Node
from fastml.nn.layers.activation import RISING, SLOPE_NEEDS_INPUT, Activation
from fastml.nn.layers.containers import Merge
from fastml.nn.layers.convolution import Convolution
from fastml.nn.layers.dense import Dense
from fastml.nn.layers.normalization import BatchNorm
from fastml.nn.layers.pooling import Pooling


def fold_norms(graph: Graph) -> Graph:
    """A `BatchNorm` with fixed statistics and no gradient is only a gain and a shift."""

    def fused(first: Node, second: Node) -> Node | None:
        fixed = not second.training and second.output.name not in graph.differentiable
        if fixed and isinstance(second.operation, BatchNorm) and first.operation._linear:
            return None if first.norm else first._replace(norm=second)
        return None

    return _fuse_pairs(graph, fused)


def fuse_sums(graph: Graph) -> Graph:
    """Of two terms, the one that is made last adds the other."""

    def fused(first: Node, second: Node) -> Node | None:
        is_sum = second.operation == Merge("add") and len(second.inputs) == 2
        if is_sum and first.operation._takes_addend and not first.adds:
            (other,) = (value for value in second.inputs if value.name != first.output.name)
            return first._replace(inputs=(*first.inputs, other), adds=True)
        return None

    return _fuse_pairs(graph, fused)


def pool_first(graph: Graph) -> Graph:
    """A rising activation keeps the order of a window's values, so only the winner needs it."""
    nodes = list(graph.nodes)
    for at in range(1, len(nodes)):
        first, second = nodes[at - 1], nodes[at]
        rises = isinstance(first.operation, Activation) and first.operation.name in RISING
        picks = isinstance(second.operation, Pooling) and second.operation._kind != "average"
        between = first.output.name
        if rises and picks and second.inputs[0].name == between and graph.readers[between] == 1:
            pooled = second.output._replace(name=between)
            nodes[at - 1] = second._replace(inputs=first.inputs, output=pooled)
            nodes[at] = first._replace(inputs=(pooled,), output=second.output, shape=pooled.shape)
    return replace(graph, nodes=tuple(nodes))


def fuse_activations(graph: Graph) -> Graph:
    """Only between two `Dense` layers can an activation leave its slopes for the backward pass."""
    dense = (node for node in graph.nodes if isinstance(node.operation, Dense))
    for_dense = {node.inputs[0].name for node in dense} - graph.forked

    def fused(first: Node, second: Node) -> Node | None:
        after = second.operation
        if not isinstance(after, Activation) or after.name == "softmax":
            return None
        keeps_slopes = isinstance(first.operation, Dense) and second.output.name in for_dense
        differentiable = first.output.name in graph.differentiable
        if after.name in SLOPE_NEEDS_INPUT and differentiable and not keeps_slopes:
            return None
        free = first.operation._applies_activation and first.activation is None
        return first._replace(activation=after.name) if free else None

    return _fuse_pairs(graph, fused)


def fuse_pooling(graph: Graph) -> Graph:
    """A convolution pools its maps before they are ever stored whole."""

    def fused(first: Node, second: Node) -> Node | None:
        free = (
            not (first.norm or first.adds or first.pooling) and second.shape == first.output.shape
        )
        if free and isinstance(first.operation, Convolution):
            return first._replace(pooling=second) if first.operation._pools(first, second) else None
        return None

    return _fuse_pairs(graph, fused)


def fuse_statistics(graph: Graph) -> Graph:
    """A product takes the sums that the `BatchNorm` after it needs in training."""
    norms = (node for node in graph.nodes if isinstance(node.operation, BatchNorm))
    read = {node.inputs[0].name for node in norms if node.training}
    alone = {name for name in read if graph.readers[name] == 1}
    nodes = (
        node._replace(measures=True)
        if node.output.name in alone and node.operation._linear and not node.pooling
        else node
        for node in graph.nodes
    )
    return replace(graph, nodes=tuple(nodes)) if alone else graph


FUSIONS = (fold_norms, fuse_sums, pool_first, fuse_pooling, fuse_activations, fuse_statistics)


def _fuse_pairs(graph: Graph, fused: Callable[[Node, Node], Node | None]) -> Graph:
    """Offer `fused` each node with the next, if nothing else reads what passes between them."""
    nodes = list(graph.nodes[:1])
    for node in graph.nodes[1:]:
        between = nodes[-1].output.name
        alone = graph.readers[between] == 1 and any(x.name == between for x in node.inputs)
        if alone and (both := fused(nodes[-1], node)):
            nodes[-1] = both._replace(output=node.output)
        else:
            nodes.append(node)
    return replace(graph, nodes=tuple(nodes)) if len(nodes) < len(graph.nodes) else graph
