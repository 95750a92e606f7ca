"""Export to ONNX."""

from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastml._extras import needs_extra
from fastml._fitting.arguments import as_dtype
from fastml.files._writing import write_file

__all__ = ["to_onnx"]


def to_onnx(model: Any, path: str | PathLike[str], *, dtype: DTypeLike = "float32") -> None:
    """Write a fitted model as an ONNX file with a free batch size.

    A pipeline may mix fastml's steps with scikit-learn's, which skl2onnx converts.
    `docs/onnx.md` lists each model's inputs and outputs.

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
        For a model that ONNX cannot express, such as one that holds a Python function.
    """
    if isinstance(model, str | PathLike):
        raise TypeError("The model comes first, and then the path: to_onnx(model, path).")
    if (real := as_dtype(dtype)) not in (np.float32, np.float64):
        raise ValueError(f"dtype is {dtype!r}; it must be 'float32' or 'float64'.")
    with needs_extra("onnx"):
        from fastml.export._pipelines import convert

    write_file(path, convert(model, real).SerializeToString())
