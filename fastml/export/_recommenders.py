"""A recommender's `predict` in ONNX."""

import numpy as np

from fastml.export._graph import TEXT, Graph
from fastml.recommend._base import Recommender


def ratings(model: Recommender, g: Graph) -> None:
    """An unknown id has the place -1, so each table gets a last row for strangers."""
    factors, history = model._model, model._history
    users, items = _places(g, "user", history.user_ids), _places(g, "item", history.item_ids)
    g.real = factors.item_factors.dtype
    tastes = g("Gather", np.vstack([factors.user_factors, factors.stranger]), users)
    traits = g("Gather", np.vstack([factors.item_factors, 0 * factors.stranger]), items)
    own = g("Gather", np.append(factors.user_bias, 0.0) + factors.mean, users)
    biases = g("Add", own, g("Gather", np.append(factors.item_bias, 0.0), items))
    match = g("ReduceSum", g("Mul", tastes, traits), [1], keepdims=0)
    g.output("prediction", g("Add", biases, match), ())


def _places(g: Graph, name: str, ids: np.ndarray) -> str:
    if ids.dtype.kind in "iu":  # the largest unsigned ids wrap around, on both sides
        return g.look_up(g.cast(g.input(name, (), ids.dtype), np.int64), ids.astype(np.int64))
    return g.look_up(g.input(name, (), TEXT), ids)
