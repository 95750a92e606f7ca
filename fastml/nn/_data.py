"""Hands checked arrays to the engine."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml._fitting.inputs import Matrix
from fastml.kernels import compiled
from fastml.nn._layer import Shape

_STORED = tuple(map(np.dtype, (np.float32, np.float64, np.uint8)))
# The types that the engine converts batch by batch, led by the one that any other is cast to.
INPUT_DTYPES = {dtype: (dtype, *_STORED) for dtype in _STORED[:2]}


class Examples(NamedTuple):
    """Some `rows` of a data set. `y` is int64 classes or real targets, as the loss needs."""

    X: Matrix
    y: np.ndarray
    sample_weight: np.ndarray | None
    rows: np.ndarray

    @classmethod
    def of(cls, X: Matrix, y: np.ndarray, sample_weight: np.ndarray | None = None) -> "Examples":
        return cls(X, y, sample_weight, np.arange(X.shape[0]))

    def chosen_targets(self) -> tuple[np.ndarray, np.ndarray | None]:
        """`y` and `sample_weight` of the rows."""
        weights = self.sample_weight
        return self.y[self.rows], None if weights is None else weights[self.rows]


def network_dtype(dtype: Any) -> np.dtype:
    if dtype is None or np.dtype(dtype) not in INPUT_DTYPES:
        raise ValueError(f"dtype is {dtype!r}; networks compute in 'float32' or 'float64'.")
    return np.dtype(dtype)


def engine_inputs(X: Matrix, dtype: np.dtype) -> Any:
    engine = compiled.load("engine", dtype)
    if type(X) is np.ndarray:
        return engine.DenseInputs(X, X.size // len(X))
    return engine.SparseInputs(X)


def engine_targets(examples: Examples, loss: str, shape: Shape, dtype: np.dtype) -> Any:
    samples = len(examples.y)
    return compiled.load("engine", dtype).Targets(
        loss,
        examples.y,
        examples.sample_weight,
        samples,
        samples * math.prod(shape[:-1]),
        shape[-1],
    )
