"""Which values can share memory."""

from collections.abc import Mapping

from fastml.nn.graph.nodes import Graph


def plan(graph: Graph, sizes: Mapping[str, int]) -> tuple[dict[str, int], list[int]]:
    """The number of each value's buffer, and the buffers' sizes.

    A buffer is free once the last reader of its value has run, so that the memory of prediction
    follows the widest part of a network, and not its depth. What the backward pass reads has a
    buffer to itself.
    """
    last_read = {value.name: at for at, node in enumerate(graph.nodes) for value in node.inputs}
    kept = set(graph.differentiable)
    for node in graph.nodes:
        if node.output.name in graph.differentiable:
            kept.update(value.name for value in node.inputs)
    places: dict[str, int] = {}
    buffers: list[int] = []
    free: list[int] = []

    def place(name: str) -> None:
        size = sizes[name]
        if free and name not in kept:  # the smallest that is large enough, or else the largest
            best = min(free, key=lambda at: (buffers[at] < size, abs(buffers[at] - size)))
            free.remove(best)
            places[name], buffers[best] = best, max(buffers[best], size)
        else:
            places[name] = len(buffers)
            buffers.append(size)

    for value in graph.inputs:
        place(value.name)
    for at, node in enumerate(graph.nodes):
        place(node.output.name)
        for name in dict.fromkeys(value.name for value in node.inputs):
            if last_read[name] == at and name not in kept and name != graph.output.name:
                free.append(places[name])
    return places, buffers
