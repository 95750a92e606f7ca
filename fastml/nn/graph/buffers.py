"""Which values, and which gradients, can share memory."""

import heapq
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from fastml.nn.graph.nodes import Graph
from fastml.nn.graph.shapes import width_of

_WHOLE_VECTORS = 16  # a gradient of another width relies on the zeros beyond it

View = tuple[int, int]  # an input of a node, by their positions; the graph's caller comes last


class Life(NamedTuple):
    """Something that needs memory from one node to another, both included."""

    key: Hashable
    size: int
    first: int
    last: int
    shares: bool


class BufferPlan(NamedTuple):
    places: dict[Hashable, int]  # the number of each one's buffer
    sizes: list[int]  # of the buffers


def plan_values(graph: Graph, sizes: Mapping[str, int]) -> BufferPlan:
    """A buffer is free once the last reader of its value has run, so that the memory of prediction
    follows the widest part of a network, and not its depth. What the backward pass reads has a
    buffer to itself."""
    last_read = {value.name: at for at, node in enumerate(graph.nodes) for value in node.inputs}
    last_read[graph.output.name] = len(graph.nodes)
    kept = set(graph.differentiable)
    for node in graph.nodes:
        if node.output.name in graph.differentiable:
            kept.update(value.name for value in node.inputs)
    return _plan(
        Life(name, sizes[name], at, last_read.get(name, at), name not in kept)
        for name, at in _made_at(graph).items()
    )


def plan_gradients(graph: Graph, sizes: Mapping[str, int]) -> BufferPlan:
    """A gradient lives from the backward pass of the value's reader to that of its maker.

    The keys are the values' names, and a `View` for each reader of a forked value.
    """
    made_at = _made_at(graph)
    lives: dict[Hashable, Life] = {}
    inputs = [*(node.inputs for node in graph.nodes), (graph.output,)]
    for at, values in enumerate(inputs):
        adds = at < len(graph.nodes) and graph.nodes[at].adds
        for position, (name, shape, *_) in enumerate(values):
            if name not in graph.differentiable:
                continue
            shares = width_of(shape) % _WHOLE_VECTORS == 0
            life = Life(name, sizes[name], made_at[name], at, shares)
            forked = name in graph.forked
            lives.setdefault(name, life._replace(last=life.first) if forked else life)
            if forked and not (adds and position == len(values) - 1):
                lives[at, position] = life._replace(key=(at, position))
    for node in graph.nodes:
        if node.adds and node.inputs[-1].name in graph.differentiable:
            life = lives[node.output.name]
            lives[life.key] = life._replace(first=made_at[node.inputs[-1].name])
    return _plan(sorted(lives.values(), key=lambda life: life.first))


def _made_at(graph: Graph) -> dict[str, int]:
    made = {node.output.name: at for at, node in enumerate(graph.nodes)}
    return dict.fromkeys((value.name for value in graph.inputs), -1) | made


def _plan(lives: Iterable[Life]) -> BufferPlan:
    """They come in the order of their beginnings."""
    places, sizes = plan = BufferPlan({}, [])
    busy: list[tuple[int, int]] = []
    free: list[int] = []
    for key, size, first, last, shares in lives:
        while busy and busy[0][0] < first:
            free.append(heapq.heappop(busy)[1])
        if free and shares:  # the smallest that is large enough, or else the largest
            best = min(free, key=lambda at: (sizes[at] < size, abs(sizes[at] - size)))
            free.remove(best)
            places[key], sizes[best] = best, max(sizes[best], size)
        else:
            places[key] = len(sizes)
            sizes.append(size)
        if shares:
            heapq.heappush(busy, (last, places[key]))
    return plan
