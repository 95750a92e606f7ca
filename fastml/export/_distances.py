"""Models that compare a row with rows that they keep, in ONNX. They compute in float64.

A runtime holds a distance for each pair of a row in the batch and a kept row.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

import fastml
from fastml.export._graph import Graph
from fastml.export._steps import finish, transform


def squared_distances(g: Graph, x: str, rows: Any, gains: Any = 1.0) -> str:
    """|x - r|^2 = |x|^2 - 2 x.r + |r|^2, about the rows' mean, where little cancels."""
    rows = _dense(g, rows)
    centre = rows.mean(0)
    x = g("Mul", g("Sub", g.compute_in(x, np.float64), centre), gains)
    rows = (rows - centre) * gains
    lengths = g("Add", g("ReduceSumSquare", x, axes=[1]), np.sum(rows**2, 1))
    return g("Max", g("Add", g("MatMul", x, -2 * rows.T), lengths), 0.0)


def _dense(g: Graph, rows: Any) -> np.ndarray:
    g.require_room(8 * rows.shape[0] * rows.shape[1])
    return np.asarray(rows.toarray() if sp.issparse(rows) else rows, np.float64)


def _nearest(g: Graph, distances: str, k: int, among: int) -> list[str]:
    """The k least of each row, and their places."""
    if not (k and k <= among):
        raise ValueError(f"n_neighbors is {k}, but must be from 1 to the {among} fitted rows.")
    return g.several("TopK", 2, distances, [k], largest=0)


def _weighted_sum(g: Graph, weights: str, values: str) -> str:
    """(n, k) and (n, k, width) to (n, width)."""
    return g("ReduceSum", g("Mul", g("Unsqueeze", weights, [2]), values), [1], keepdims=0)


def _vote(g: Graph, votes: str, classes: np.ndarray) -> None:
    """A row without any votes gets equal shares."""
    votes = g("Max", votes, np.finfo(float).tiny)
    g.label(g("ArgMax", votes, axis=1, keepdims=0), classes, ())
    g.output("probabilities", g("Div", votes, g("ReduceSum", votes, [1])), (len(classes),))


@transform.register
def _(model: fastml.KMeans, g: Graph, x: str) -> str:
    return g("Sqrt", squared_distances(g, x, np.asarray(model.cluster_centers_)))


@finish.register
def _(model: fastml.KMeans, g: Graph, x: str) -> None:
    distances, count = transform(model, g, x), len(model.cluster_centers_)
    g.label(g("ArgMin", distances, axis=1, keepdims=0), np.arange(count), ())
    g.output("distances", distances, (count,))


def _neighbours(model: Any, g: Graph, x: str) -> tuple[str, str]:
    x, rows = g.compute_in(x, np.float64), _dense(g, model._rows)
    if model.effective_metric_ == "cosine":
        length = g("Max", g("Sqrt", g("ReduceSumSquare", x, axes=[1])), np.finfo(float).tiny)
        cosines = g("MatMul", g("Div", x, length), normalize(rows).T)
        distances, places = _nearest(g, g("Sub", 1.0, cosines), model.n_neighbors, len(rows))
        return g("Max", distances, 0.0), places
    _, places = _nearest(g, squared_distances(g, x, rows), model.n_neighbors, len(rows))
    gaps = g("Sub", g("Gather", rows, places), g("Unsqueeze", x, [1]))  # exact, even if tiny
    return g("Sqrt", g("ReduceSumSquare", gaps, axes=[2], keepdims=0)), places


@finish.register
def _(model: fastml.NearestNeighbors, g: Graph, x: str) -> None:
    distances, places = _neighbours(model, g, x)
    g.output("distances", distances, (model.n_neighbors,))
    g.output("indices", places, (model.n_neighbors,), np.int64)


@finish.register
def _(model: fastml.KNeighborsClassifier, g: Graph, x: str) -> None:
    if model.outputs_2d_ or callable(model.weights):
        raise ValueError(
            "ONNX export does not cover a KNeighborsClassifier with several outputs, or with a "
            "function for its weights."
        )
    distances, places = _neighbours(model, g, x)
    codes = g("Unsqueeze", g("Gather", model._codes[0], places), [2])
    ballots = g.cast(g("Equal", codes, np.arange(len(model.classes_))), np.float64)
    if model.weights != "distance":
        return _vote(g, g("ReduceSum", ballots, [1], keepdims=0), model.classes_)
    relative = g("Div", g("ReduceMin", distances, axes=[1]), distances)
    weights = g("Where", g("Greater", distances, 0.0), relative, 1.0)
    return _vote(g, _weighted_sum(g, weights, ballots), model.classes_)


@finish.register
def _(model: fastml.LabelSpreading, g: Graph, x: str) -> None:
    if callable(model.kernel):
        raise ValueError("ONNX export does not cover a LabelSpreading whose kernel is a function.")
    squares, known = squared_distances(g, x, model.X_), model.label_distributions_
    if model.kernel == "rbf":
        votes = g("MatMul", g.softmax(g("Mul", squares, -float(model.gamma))), known)
    else:
        _, places = _nearest(g, squares, model.n_neighbors, len(known))
        votes = g("ReduceSum", g("Gather", known, places), [1], keepdims=0)
    _vote(g, votes, np.asarray(model.classes_))


@finish.register
def _(model: fastml.GraphConvClassifier, g: Graph, x: str) -> None:
    """Each row is joined to its nearest fitted rows, whose part in each layer is known."""
    if not (k := model._k):
        raise ValueError(
            "ONNX export does not cover a GraphConvClassifier that was given its graph, since it "
            "has no rule for joining new rows."
        )
    x, fitted = g.compute_in(x, np.float64), _dense(g, model.X_)
    _, places = _nearest(g, squared_distances(g, x, fitted), k, len(fitted))
    layers = model._layers(np.dtype(np.float64))
    for known, (weight, bias) in zip([fitted, *model._hidden], layers, strict=True):
        messages = known @ weight * model._roots[:, None] / np.sqrt(k + 1)
        received = g("ReduceSum", g("Gather", messages, places), [1], keepdims=0)
        logits = g("Add", g("Add", g("MatMul", x, weight / (k + 1)), received), bias)
        x = g("Max", logits, 0.0)
    g.classify(logits, np.asarray(model.classes_))


@finish.register
def _(model: fastml.KernelPerceptron, g: Graph, x: str) -> None:
    kernel, support = model._kernel, _dense(g, model.support_vectors_)
    dual, intercept = model.dual_coef_, model.intercept_
    if len(dual) == 1:
        dual, intercept = np.r_[-dual, dual], np.r_[-intercept, intercept]
    if kernel.radial:
        similar = g("Exp", g("Mul", squared_distances(g, x, support), -float(kernel.gamma)))
    else:
        products = g("MatMul", g.compute_in(x, np.float64), kernel.gamma * support.T)
        similar = g("Pow", g("Add", products, float(kernel.coef0)), float(kernel.degree))
    scores = g("Add", g("MatMul", similar, dual.T), intercept)
    g.label(g("ArgMax", scores, axis=1, keepdims=0), model.classes_, ())
    g.output("scores", scores, (len(dual),))
