"""Estimators in ONNX.

Models of tables compute in their own float type, since a column far from zero would cost float32
its digits.
"""

from functools import singledispatch
from typing import Any

import numpy as np
import onnx
import scipy.sparse as sp
from sklearn.base import ClassifierMixin
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

import fastml
from fastml._fitting.columns import fitted_labels
from fastml.export import _agents, _networks
from fastml.export._graph import Graph, Shape
from fastml.export._resolution import warn_if_unresolved
from fastml.linear._base import LinearModel
from fastml.nn._supervised import Supervised
from fastml.rl._agent import Agent


def convert(model: Any, dtype: np.dtype) -> onnx.ModelProto:
    graph = Graph(dtype)
    if isinstance(model, Agent):
        check_is_fitted(model)
        _agents.policy(model, graph)
    else:
        _add_steps(model, graph)
    if dtype == np.float32:
        warn_if_unresolved(_flattened(model))
    return graph.finish(type(model).__name__)


def _add_steps(model: Any, graph: Graph) -> None:
    *steps, last = models = _flattened(model) or [model]
    for step, converters in zip(models, [transform] * len(steps) + [finish], strict=True):
        if converters.dispatch(type(step)) is converters.registry[object]:
            kind, place = type(step), " before another step" * (converters is transform)
            raise ValueError(
                f"ONNX export does not cover {kind.__name__} (from {kind.__module__}){place}. It "
                "covers fastml's linear models, StandardScaler, PCA, TruncatedSVD, KMeans, agents, "
                "and networks that classify, regress, tag or encode."
            )
        if not isinstance(step, fastml.nn.Network):
            check_is_fitted(step)
    x = graph.input("X", _input_shape(models[0]))
    for step in steps:
        x = transform(step, graph, x)
    finish(last, graph, x)
    if (features := fitted_labels(models[0])) is not None:
        graph.describe("feature_names", features)


def _flattened(model: Any) -> list:
    if not isinstance(model, Pipeline):
        return [model]
    return [
        m for _, step in model.steps if step not in (None, "passthrough") for m in _flattened(step)
    ]


def _input_shape(model: Any) -> Shape:
    network = getattr(model, "network_", model)
    if not isinstance(network, fastml.nn.Network):
        return (model.n_features_in_,)
    shape = _networks.shape_of(network._graph.input_shape)
    flat = model is not network and getattr(model, "input_shape", None) is not None
    if flat and model.n_features_in_ == np.prod(network.input_shape):  # it was fitted on flat rows
        return (model.n_features_in_,)
    return shape


@singledispatch
def transform(model: Any, g: Graph, x: str) -> str:
    """Add the nodes of `model.transform(x)`."""
    raise NotImplementedError


@singledispatch
def finish(model: Any, g: Graph, x: str) -> None:
    """Add the nodes of a last step, and the graph's outputs."""
    raise NotImplementedError


@transform.register
def _(model: fastml.StandardScaler, g: Graph, x: str) -> str:
    x = g.compute_in(x, np.float64)
    x = g("Sub", x, model.mean_) if model.with_mean else x
    return g("Div", x, model.scale_) if model.with_std else x


@transform.register
def _(model: fastml.PCA, g: Graph, x: str) -> str:
    mean, axes = model._mean_and_axes()
    axes = axes / model._deviations(mean, axes, g.dtype)[:, None] if model.whiten else axes
    centred = g("Sub", g.compute_in(x, np.float64), mean)
    return g("MatMul", g.compute_in(centred, np.result_type(g.dtype, model.components_)), axes.T)


@transform.register
def _(model: fastml.TruncatedSVD, g: Graph, x: str) -> str:
    x = g.compute_in(x, np.result_type(g.dtype, model.components_))
    return g("MatMul", x, model._checked_axes().T)


@transform.register
def _(model: fastml.KMeans, g: Graph, x: str) -> str:
    """|x - c|^2 = |x|^2 - 2 x.c + |c|^2, about the centres' mean, where little cancels."""
    centres = np.asarray(model.cluster_centers_, np.float64)
    x = g("Sub", g.compute_in(x, np.float64), centres.mean(0))
    centres = centres - centres.mean(0)
    lengths = g("Add", g("ReduceSumSquare", x, axes=[1]), np.sum(centres**2, 1))
    return g("Sqrt", g("Max", g("Add", g("MatMul", x, -2 * centres.T), lengths), 0.0))


@transform.register
def _(model: fastml.Autoencoder, g: Graph, x: str) -> str:
    return g("Flatten", _networks.forward(g, model._network(), x, model._code_at)[0])


@finish.register
def _(
    model: fastml.StandardScaler | fastml.PCA | fastml.TruncatedSVD | fastml.Autoencoder,
    g: Graph,
    x: str,
) -> None:
    g.output("transformed", transform(model, g, x), (len(model.get_feature_names_out()),))


@finish.register
def _(model: fastml.KMeans, g: Graph, x: str) -> None:
    distances, count = transform(model, g, x), len(model.cluster_centers_)
    g.label(g("ArgMin", distances, axis=1, keepdims=0), np.arange(count), ())
    g.output("distances", distances, (count,))


@finish.register
def _(model: LinearModel | fastml.LinearDiscriminantAnalysis, g: Graph, x: str) -> None:
    coef = model.coef_.toarray() if sp.issparse(model.coef_) else np.asarray(model.coef_, float)
    column = coef.ndim == 2 and not sp.issparse(model.coef_)
    coef, intercept = np.atleast_2d(coef), np.asarray(model.intercept_, float).reshape(-1)
    binary = isinstance(model, ClassifierMixin) and len(coef) == 1
    if binary:
        coef, intercept = np.r_[-coef, coef], np.r_[-intercept, intercept]
    x = g.compute_in(x, np.result_type(g.dtype, getattr(model.coef_, "dtype", float)))
    scores = g("Add", g("MatMul", x, coef.T), intercept)
    if not isinstance(model, ClassifierMixin):
        shape = () if len(coef) == 1 and not column else (len(coef),)
        scores = g("Exp", scores) if getattr(model, "_log_link", False) else scores
        return g.output("prediction", g.reshape(scores, shape), shape)

    g.label(g("ArgMax", scores, axis=1, keepdims=0), model.classes_, ())
    if not hasattr(model, "predict_proba"):
        return g.output("scores", scores, (len(coef),))
    if getattr(model, "loss", None) == "modified_huber":  # equal shares where all would be 0
        shares = g("Add", g("Min", g("Max", scores, -1.0), 1.0), 1.0)
        shares = g("Max", shares, np.finfo(np.float32).tiny)
        chances = g("Div", shares, g("ReduceSum", shares, [1]))
    elif binary:
        chances = g.sigmoid(scores)
    elif isinstance(model, fastml.SGDClassifier):  # one against the rest, scaled to sum to 1
        softplus = g("Log", g("Add", g("Exp", g("Neg", g("Abs", scores))), 1.0))
        chances = g.softmax(g("Sub", g("Min", scores, 0.0), softplus))
    else:
        chances = g.softmax(scores)
    g.output("probabilities", chances, (len(coef),))


@finish.register
def _(model: fastml.nn.Network, g: Graph, x: str) -> None:
    g.output("output", *_networks.forward(g, model, x))


@finish.register
def _(model: Supervised, g: Graph, x: str) -> None:
    network = model._network()
    if not isinstance(model, ClassifierMixin):
        outputs, (*steps, _) = _networks.forward(g, network, x)
        outputs = g("Exp", outputs) if network.loss == "poisson" else outputs
        shape = (*steps, *model._target_shape)
        return g.output("prediction", g.reshape(outputs, shape), shape)
    logits, (*steps, width) = _networks.logits(g, network, x)
    squash = g.sigmoid if model._multilabel or width == 1 else g.softmax
    if model._multilabel:
        g.label(g.cast(g("Greater", logits, 0.0), np.int64), np.arange(2), (*steps, width))
    else:
        if width == 1:  # 1 - p would lose a small first probability
            logits, width = g("Concat", g("Neg", logits), logits, axis=-1), 2
        g.label(g("ArgMax", logits, axis=-1, keepdims=0), model.classes_, tuple(steps))
    g.output("probabilities", squash(logits), (*steps, width))
