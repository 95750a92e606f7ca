"""The two things that a model of numbers can be in a graph. Each family registers its own."""

from functools import singledispatch
from typing import Any

from fastml.export._graph import Graph


@singledispatch
def transform(model: Any, g: Graph, x: str) -> str:
    """Add the nodes of `model.transform(x)`."""
    raise _not_covered(model, " before another step")


@singledispatch
def finish(model: Any, g: Graph, x: str) -> None:
    """Add the nodes of a last step, and the graph's outputs."""
    raise _not_covered(model, "")


def _not_covered(model: Any, place: str) -> ValueError:
    kind = type(model)
    cure = " Its `network_` can be exported, without the text's handling." * hasattr(
        model, "network_"
    )
    return ValueError(
        f"ONNX export does not cover {kind.__name__} (from {kind.__module__}){place}.{cure}"
    )
