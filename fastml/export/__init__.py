"""Export to ONNX."""

import copy
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.pipeline import Pipeline

from fastml._extras import needs_extra
from fastml._fitting.arguments import as_dtype
from fastml._fitting.atomic import snapshot
from fastml._fitting.estimator import Estimator
from fastml.files._writing import write_file

__all__ = ["to_onnx"]


def to_onnx(model: Any, path: str | PathLike[str], *, dtype: DTypeLike = "float32") -> None:
    """Write a fitted model as an ONNX file, which takes `X` with a free batch size.

    It covers linear models, `StandardScaler`, `PCA`, `TruncatedSVD`, `KMeans`, networks, pipelines
    of those, and agents.
    `docs/onnx.md` lists each one's outputs.

    Parameters
    ----------
    model : fitted estimator, pipeline or `nn.Network`
    path : str or path
    dtype : {"float32", "float64"}, default="float32"
        The type of `X` and of the real outputs. Columns that vary little for their size, such as
        Unix times, need float64.

    Warns
    -----
    UserWarning
        If the fitted model shows that float32 is too coarse for it.

    Raises
    ------
    ValueError
        For any other model.
    """
    if isinstance(model, str | PathLike):
        raise TypeError("The model comes first, and then the path: to_onnx(model, path).")
    if (real := as_dtype(dtype)) not in (np.float32, np.float64):
        raise ValueError(f"dtype is {dtype!r}; it must be 'float32' or 'float64'.")
    with needs_extra("onnx"):
        from fastml.export._models import convert

    write_file(path, convert(_as_it_is_now(model), real).SerializeToString())


def _as_it_is_now(model: Any) -> Any:
    """Another thread may fit the model, or a step of it, while it is converted."""
    if isinstance(model, Pipeline):
        steps, model = model.steps, copy.copy(model)
        model.steps = [(name, _as_it_is_now(step)) for name, step in steps]
    return snapshot(model) if isinstance(model, Estimator) else model
