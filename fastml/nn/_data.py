"""Hands checked arrays to the engine."""

import copy
import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastml._fitting.arguments import as_dtype
from fastml._fitting.inputs import Matrix
from fastml.kernels import compiled
from fastml.nn._sequences import KEPT_DTYPES, Sequences
from fastml.nn.graph.shapes import Shape, has_steps, width_of

# The types that the engine converts batch by batch, led by the one that any other is cast to.
INPUT_DTYPES = {dtype: (dtype, *KEPT_DTYPES) for dtype in KEPT_DTYPES[:2]}
BFLOAT16 = "bfloat16"
_ZEROS_PER_ENTRY = 20


class Examples(NamedTuple):
    """Some `rows` of a data set. `y` is int64 classes or real targets, as the loss needs.

    Where there is a target at every step, they come end to end, and may have a `step_weight`.
    With `y` None, each sample is its own target.
    """

    X: Matrix
    y: Any
    sample_weight: np.ndarray | None
    rows: np.ndarray
    step_weight: np.ndarray | None = None

    @classmethod
    def of(cls, X: Matrix, y: Any, sample_weight: np.ndarray | None = None) -> "Examples":
        return cls(X, y, sample_weight, np.arange(X.shape[0]))

    def by_step(self) -> "Examples":
        """The same, with the steps of those sequences for rows."""
        rows, lengths = self.X.steps_of(self.rows), self.X.lengths
        weights = self.step_weight
        if self.sample_weight is not None:
            weights = self.sample_weight.repeat(lengths) * (1 if weights is None else weights)
        return Examples(self.X.values, self.y, weights, rows)

    def chosen_targets(self) -> tuple[np.ndarray, np.ndarray | None]:
        """`y` and `sample_weight` of the rows."""
        weights = self.sample_weight
        return self.y[self.rows], None if weights is None else weights[self.rows]


def is_bfloat16(dtype: Any) -> bool:
    """NumPy has no such type, so it goes by its name, which other libraries' types share."""
    return str(getattr(dtype, "__name__", dtype)) in (BFLOAT16, "torch.bfloat16")


def network_dtype(dtype: Any) -> np.dtype:
    """The type of a network's arrays, for its parameter `dtype`."""
    if is_bfloat16(dtype):
        return np.dtype(np.float32)
    if dtype is None or as_dtype(dtype) not in INPUT_DTYPES:
        raise ValueError(
            f"dtype is {dtype!r}; networks compute in 'float32', 'float64' or 'bfloat16'."
        )
    return np.dtype(dtype)


def precision(dtype: Any) -> Any:
    """The parameter in its standard form."""
    return BFLOAT16 if is_bfloat16(dtype) else network_dtype(dtype)


def dense_samples(X: Matrix, rows: slice | np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Some samples as flat rows of `dtype`."""
    samples = np.asarray(X[rows] if type(X) is np.ndarray else X[rows].toarray(), dtype)
    return samples.reshape(len(samples), -1)


def engine_inputs(X: Matrix, dtype: np.dtype) -> tuple[Any, ...]:
    """One for each input of the graph."""
    engine = compiled.load("engine", dtype)
    if type(X) is np.ndarray:
        return (engine.DenseInputs(X, X.size // len(X)),)
    if type(X) is Sequences:
        prompts = () if X.prompts is None else engine_inputs(X.prompts, dtype)
        return engine.SequenceInputs(X.values, X.firsts, X.lengths, X.restarts), *prompts
    if X.dtype.kind != "f":  # the engine reads bytes from dense arrays only
        X = copy.copy(X)  # `astype` would reorder the caller's entries
        X.data = X.data.astype(dtype)
    return (engine.SparseInputs(X),)


def is_very_sparse(X: Matrix) -> bool:
    """Whether a `Dense` layer is quicker on its entries than on the tile."""
    return sp.issparse(X) and X.nnz * _ZEROS_PER_ENTRY < math.prod(X.shape)


def engine_targets(examples: Examples, loss: Any, shape: Shape, dtype: np.dtype) -> Any:
    X, y, sample_weight, _, step_weight = examples
    samples = X.shape[0]
    rows = len((X.prompts or X).values) if has_steps(shape) else samples * math.prod(shape[:-1])
    engine = compiled.load("engine", dtype)
    return engine.Targets(loss, y, sample_weight, step_weight, samples, rows, width_of(shape))
