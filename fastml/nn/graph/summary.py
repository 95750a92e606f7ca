"""A graph as a table of its layers."""

import math
from collections import Counter
from itertools import pairwise

from fastml.nn.graph.nodes import Graph, Stage
from fastml.nn.graph.shapes import show

_HOLDING_LAYERS = ("layers", "shortcut", "branches", "source")


def summary(graph: Graph) -> str:
    trained: Counter[str] = Counter()
    frozen = 0
    for node in graph.nodes:
        learnt = node.operation._weights(node.shape).values()  # as if it were not frozen
        count = sum(math.prod(weight.shape) for weight in learnt if weight.trainable)
        trained[node.path] += count * node.training
        frozen += count * (not node.training)

    rows = [("Layer", "Output", "Parameters"), ("input", show(graph.input_shape), "")]
    holders = {outer.path for outer, then in pairwise(graph.stages) if then.depth > outer.depth}
    for stage in graph.stages:
        count_or_none = "" if stage.path in holders else f"{trained[stage.path]:,}"
        rows.append((_title(stage), show(stage.output_shape or (1,)), count_or_none))
    rows.append(("total", "", f"{trained.total():,}"))
    rows += [("frozen", "", f"{frozen:,}")] * (frozen > 0)
    names, shapes, counts = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(f"{a:<{names}}  {b:>{shapes}}  {c:>{counts}}".rstrip() for a, b, c in rows)


def _title(stage: Stage) -> str:
    arguments = stage.layer._arguments().items()
    own = ", ".join(f"{name}={text}" for name, text in arguments if name not in _HOLDING_LAYERS)
    return f"{'  ' * stage.depth}{stage.path} {type(stage.layer).__name__}({own})"
