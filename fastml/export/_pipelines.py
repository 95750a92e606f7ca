"""A whole model in ONNX: routing columns through its steps, of whichever library."""

from typing import Any

import numpy as np
import onnx
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

import fastml
from fastml._fitting.atomic import snapshot
from fastml._fitting.columns import fitted_labels
from fastml._fitting.estimator import Estimator
from fastml.export import (
    _agents,
    _densities,  # noqa: F401  (it registers its converters, and those of `_distances`)
    _features,
    _foreign,
    _models,
    _networks,
    _recommenders,
    _steps,
)
from fastml.export._graph import Graph, Shape
from fastml.export._resolution import warn_if_unresolved
from fastml.export._table import ColumnMap, Matrix, Source
from fastml.recommend._base import Recommender
from fastml.rl._agent import Agent


def convert(model: Any, dtype: np.dtype) -> onnx.ModelProto:
    g, steps = Graph(dtype), _flattened(model)
    match steps:
        case [Agent() as agent]:
            _agents.policy(agent, g)
        case [Recommender() as recommender]:
            _recommenders.ratings(recommender, g)
        case _:
            if _add_all(steps, g, by_column=False):
                _add_all(steps, g := Graph(dtype), by_column=True)
    if dtype == np.float32:
        warn_if_unresolved(g.steps or steps)
    return g.finish(type(model).__name__)


def _flattened(model: Any) -> list:
    """The steps that do anything, each as it is now: another thread may fit it meanwhile."""
    if isinstance(model, Pipeline):
        return [step for _, inner in list(model.steps) for step in _flattened(inner)]
    if isinstance(model, FrozenEstimator):
        return _flattened(model.estimator)
    if hasattr(model, "best_estimator_"):
        return _flattened(model.best_estimator_)
    if model is None or isinstance(model, str):
        return []
    if isinstance(model, FunctionTransformer) and model.func is None:
        return []
    model = snapshot(model) if isinstance(model, Estimator) else model
    if hasattr(model, "fit"):
        check_is_fitted(model)
    return [model]


def _add_all(steps: list, g: Graph, by_column: bool) -> bool:
    """Returns whether any column of the input is text."""
    if not steps:
        raise ValueError("The model has no step to export.")
    first = steps[0]
    while isinstance(first, fastml.MinimumRiskClassifier):
        first = _flattened(first.estimator_)[0]
    labels = fitted_labels(first) if hasattr(first, "__dict__") else None
    source = Source(g, _input_shape(first), labels, by_column)
    if labels is not None and not by_column:
        g.describe("feature_names", labels)
    _finish(steps, g, ColumnMap.of(source))
    return source.has_text


def _input_shape(model: Any) -> Shape:
    network = getattr(model, "network_", model)
    if not isinstance(network, fastml.nn.Network):
        if not hasattr(model, "n_features_in_"):
            raise ValueError(
                f"ONNX export does not cover {type(model).__name__}, which reads no table."
            )
        return (model.n_features_in_,)
    shape = _networks.shape_of(network._graph.input_shape)
    flat = model is not network and getattr(model, "input_shape", None) is not None
    if flat and model.n_features_in_ == np.prod(network.input_shape):  # it was fitted on flat rows
        return (model.n_features_in_,)
    return shape


def _finish(steps: list, g: Graph, table: ColumnMap) -> None:
    *earlier, last = steps
    table = _through(earlier, g, table)
    if isinstance(last, fastml.MinimumRiskClassifier):
        _finish(_flattened(last.estimator_), g, table)
        _models.decide(last, g)
    elif (hasattr(last, "transform") and not hasattr(last, "predict")) or isinstance(
        last, fastml.Autoencoder
    ):
        table = _transformed(last, g, table)
        g.output("transformed", table.numbers(g, last), (len(table.columns),))
    elif _foreign.is_foreign(last):
        _foreign.finish(last, g, table)
    else:
        g.steps.append(last)
        _steps.finish(last, g, table.numbers(g, last))


def _through(steps: list, g: Graph, table: ColumnMap) -> ColumnMap:
    for step in steps:
        table = _transformed(step, g, table)
    return table


def _transformed(step: Any, g: Graph, table: ColumnMap) -> ColumnMap:
    if isinstance(step, ColumnTransformer):
        places = step._transformer_to_input_indices
        branches = [(name, inner, table[places[name]]) for name, inner, _ in step.transformers_]
        return _side_by_side(step, branches, g)
    if isinstance(step, FeatureUnion):
        return _side_by_side(step, [(*each[:2], table) for each in step.transformer_list], g)
    if isinstance(step, fastml.ThermometerEncoder):
        return _features.thermometer(step, g, table)
    if _foreign.is_foreign(step):
        return _foreign.transformed(step, g, table)
    g.steps.append(step)
    x = _steps.transform(step, g, table.numbers(g, step))
    return ColumnMap.of(Matrix(x, g.real, len(step.get_feature_names_out())))


def _side_by_side(container: Any, branches: list[tuple], g: Graph) -> ColumnMap:
    """scikit-learn's containers are walked here, so that a branch may hold fastml's steps."""
    columns = []
    for name, inner, table in branches:
        if inner == "drop" or not table.columns:
            continue
        table = _through(_flattened(inner), g, table)
        if (weight := (container.transformer_weights or {}).get(name)) is not None:
            weighted = g("Mul", table.numbers(g, container), float(weight))
            table = ColumnMap.of(Matrix(weighted, g.real, len(table.columns)))
        columns += table.columns
    return ColumnMap(columns)
