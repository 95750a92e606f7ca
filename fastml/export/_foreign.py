"""Steps from other libraries. skl2onnx converts each, and its graph is spliced into ours."""

import copy
from itertools import groupby
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.impute import SimpleImputer

from fastml._extras import needs_extra
from fastml._fitting.alerts import warn
from fastml._fitting.estimator import Estimator
from fastml._fitting.targets import is_missing
from fastml.export._graph import OPSETS, TEXT, Graph, Output
from fastml.export._table import ColumnMap, Matrix, is_text

_FLOAT32_ONLY = {
    *("Binarizer", "Imputer", "LinearClassifier", "LinearRegressor", "Normalizer", "Scaler"),
    *("SVMClassifier", "SVMRegressor", "TreeEnsembleClassifier", "TreeEnsembleRegressor"),
}


def is_foreign(step: Any) -> bool:
    return isinstance(step, BaseEstimator) and not isinstance(step, Estimator)


def transformed(step: Any, g: Graph, table: ColumnMap) -> ColumnMap:
    plain = type(step) is SimpleImputer and not (step.add_indicator or is_text(step.statistics_))
    if plain and g.dtype == np.float64:
        return _imputed(step, g, table)
    *_, (name, shape, dtype) = _splice(step, g, table).values()  # a clustering's labels come first
    width = shape[0] if shape and isinstance(shape[0], int) else len(step.get_feature_names_out())
    if dtype != TEXT and dtype.kind != "f":
        name, dtype = g.cast(name, g.dtype), g.dtype
    return ColumnMap.of(Matrix(name, dtype, width))


def finish(step: Any, g: Graph, table: ColumnMap) -> None:
    """Its outputs get the names and shapes of fastml's models of the same kind."""
    for name, (value, shape, dtype) in _splice(step, g, table).items():
        if is_regressor(step):
            name, shape = "prediction", () if shape == (1,) else shape
            value = g.reshape(value, shape)
        elif is_classifier(step) and name == "probabilities" and not hasattr(step, "predict_proba"):
            name = "scores"
        g.real = dtype if dtype.kind == "f" else g.real
        g.output(name, value, shape, None if dtype.kind == "f" else dtype)


def _splice(step: Any, g: Graph, table: ColumnMap) -> dict[str, Output]:
    if not hasattr(step, "n_features_in_"):
        raise ValueError(f"ONNX export does not cover {type(step).__name__}, which reads no table.")
    runs = groupby(enumerate(_reads_text(step, table)), key=lambda each: each[1])
    parts, real = [(text, table[(at for at, _ in run)]) for text, run in runs], g.dtype
    model = _converted(step, parts, real)
    if real == np.float64 and any(node.op_type in _FLOAT32_ONLY for node in model.graph.node):
        warn(f"ONNX has {type(step).__name__} in float32 only, so that step rounds its input.")
        model = _converted(step, parts, real := np.dtype(np.float32))
    values = [
        part.texts(g, step) if text else g.compute_in(part.numbers(g, step), real)
        for text, part in parts
    ]
    return g.splice(model, values)


def _converted(step: Any, parts: list[tuple[bool, ColumnMap]], real: np.dtype) -> Any:
    with needs_extra("onnx"):
        from skl2onnx import convert_sklearn
        from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType

    numbers = FloatTensorType if real == np.float32 else DoubleTensorType
    kinds = [(StringTensorType if text else numbers)([None, len(p.columns)]) for text, p in parts]
    try:
        return convert_sklearn(
            _with_empty_text_as_missing(step),
            initial_types=[(f"input_{at}", kind) for at, kind in enumerate(kinds)],
            target_opset=OPSETS,
            options={"zipmap": False} if is_classifier(step) else None,
        )
    except Exception as error:  # its converters raise all kinds
        raise ValueError(
            f"ONNX export does not cover this {type(step).__name__}, since skl2onnx could not "
            f"convert it: {str(error)[:300]}"
        ) from error


def _imputed(step: SimpleImputer, g: Graph, table: ColumnMap) -> ColumnMap:
    """ONNX's own Imputer would lose the digits that float64 was chosen for."""
    x, fills = table.numbers(g, step), step.statistics_.astype(float)
    absent = (
        g("IsNaN", x)
        if is_missing(step.missing_values)
        else g("Equal", x, float(step.missing_values))
    )
    filled = ColumnMap.of(Matrix(g("Where", absent, fills, x), g.real, len(fills)))
    return filled[np.flatnonzero(~np.isnan(fills)).tolist()]  # an empty column is dropped


def _reads_text(step: Any, table: ColumnMap) -> list[bool]:
    """Encoders and imputers show it in what they have learned of each column."""
    learned = getattr(step, "categories_", getattr(step, "statistics_", None))
    return table.holds_text() if learned is None else list(map(is_text, learned))


def _with_empty_text_as_missing(step: Any) -> Any:
    """A tensor of text has no NaN or None."""
    step = copy.copy(step)
    if isinstance(step, SimpleImputer) and is_text(step.statistics_):
        step.missing_values = "" if is_missing(step.missing_values) else step.missing_values
    elif isinstance(getattr(step, "categories_", None), list):
        step.categories_ = [
            np.array(["" if is_missing(v) else v for v in levels], object)
            if is_text(levels)
            else levels
            for levels in step.categories_
        ]
    return step
