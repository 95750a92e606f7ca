"""The rows of a least-squares problem, and the passes over them."""

from functools import reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastml._fitting.inputs import Matrix, check_X
from fastml._fitting.targets import check_real_targets, check_sample_weight
from fastml.kernels.rows import dense_rows
from fastml.kernels.scan import all_finite
from fastml.kernels.summaries.gram import gram, rough_centre
from fastml.kernels.summaries.residuals import residual_sums
from fastml.linear._squares.summary import Summary, stacked
from fastml.runtime import cost, pieces, team

FLOAT64 = np.dtype(np.float64)

# Rows are factorised in blocks of at least this many values, a few blocks between merges.
_BLOCK_VALUES = 1 << 16
_BLOCKS_PER_MERGE = 8
# A weighted row counts if it is this many times the rounding error of the heaviest.
_LEAST_ROUNDINGS = 100
_SAMPLE_ROWS = 1024


class Passes(Protocol):
    """What the direct solver asks of the rows. Each answer merges over blocks of one origin."""

    @property
    def layout(self) -> "Layout": ...

    @property
    def n_jobs(self) -> int | None: ...

    def spread(self) -> np.ndarray: ...

    def gram(self, dtype: np.dtype) -> Summary: ...

    def root(self) -> Summary: ...

    def residual_sums(self, models: np.ndarray, origin: np.ndarray) -> np.ndarray: ...


class Layout(NamedTuple):
    rows: int
    columns: int
    targets: int
    dtype: np.dtype  # of X


class Table(NamedTuple):
    """The `Passes` of rows in memory."""

    X: Matrix
    Y: np.ndarray  # (rows, targets) in float64
    weights: np.ndarray | None
    intercept: bool
    origin: np.ndarray  # of [X, Y], as in a `Summary`
    n_jobs: int | None

    @classmethod
    def of(
        cls, X: Matrix, Y: np.ndarray, weights: Any, intercept: bool, n_jobs: int | None
    ) -> "Table":
        origin = np.zeros(X.shape[1] + Y.shape[1])
        if intercept:
            origin[:] = np.concatenate([rough_centre(X, weights), rough_centre(Y, weights)])
        return cls(X, Y, weights, intercept, origin, n_jobs)

    @property
    def layout(self) -> Layout:
        return Layout(len(self.Y), self.X.shape[1], self.Y.shape[1], self.X.dtype)

    @property
    def total(self) -> float:
        return float(len(self.Y) if self.weights is None else self.weights.sum())

    @property
    def is_wide(self) -> bool:
        return self.X.shape[0] <= self.X.shape[1]

    def spread(self) -> np.ndarray:
        """Half the range of each target, over a sample of the rows."""
        return np.ptp(self.Y[:: len(self.Y) // _SAMPLE_ROWS | 1], axis=0) / 2

    def gram(self, dtype: np.dtype = FLOAT64) -> Summary:
        """The summary as a Gram matrix, multiplied in `dtype`."""
        with np.errstate(over="ignore"):
            table = self._replace(origin=self.origin.astype(dtype).astype(FLOAT64))
        matrix = gram(self.X, self.Y, table.origin, self.weights, dtype, self.n_jobs)
        return table._summary(matrix, is_root=False)

    def root(self) -> Summary:
        """The summary as a root: the rows themselves if they are few, or else their QR factor."""
        rows, size = len(self.Y), 1 + len(self.origin)
        if rows <= size:
            return self._summary(self._rows(slice(None)), is_root=True)
        blocks = pieces.of_size(rows, max(2 * size, _BLOCK_VALUES // size))
        seconds = cost.seconds(products=2 * rows * size**2, itemsize=8)
        threads = team.threads_for(self.n_jobs, seconds)

        def add(root: np.ndarray, block: slice) -> np.ndarray:
            return stacked(root, self._rows(block))

        def factorise(group: slice) -> np.ndarray:
            return reduce(add, blocks[group], np.empty((0, size)))

        groups = pieces.of_size(len(blocks), _BLOCKS_PER_MERGE)
        return self._summary(reduce(stacked, pieces.each(factorise, groups, threads)), is_root=True)

    def residual_sums(self, models: np.ndarray, origin: np.ndarray) -> np.ndarray:
        return residual_sums(self.X, self.Y, origin, self.weights, models, self.n_jobs)

    def _rows(self, rows: slice) -> np.ndarray:
        X, columns = dense_rows(self.X, rows), self.X.shape[1]
        Z = np.empty((len(X), 1 + len(self.origin)))
        Z[:, 0] = 1
        with np.errstate(over="ignore", invalid="ignore"):
            np.subtract(X, self.origin[:columns], out=Z[:, 1 : 1 + columns])
            np.subtract(self.Y[rows], self.origin[columns:], out=Z[:, 1 + columns :])
            if self.weights is not None:
                Z *= np.sqrt(self.weights[rows, None])
        return Z

    def _summary(self, matrix: np.ndarray, is_root: bool) -> Summary:
        if is_root and not all_finite(np.ascontiguousarray(matrix)):
            raise FloatingPointError("The columns' lengths overflow float64. Scale X and y down.")
        rounding, columns = float(np.finfo(self.X.dtype).eps), self.X.shape[1]
        return Summary(matrix, is_root, self.origin, columns, self.intercept, self.total, rounding)


def check_table(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    reset: bool = True,
    multi_output: bool = True,
) -> tuple[Table, int]:
    """The user's input as a table, and the number of dimensions that y had."""
    X = check_X(estimator, X, reset=reset)
    y = check_real_targets(y, X.shape[0], FLOAT64, multi_output=multi_output)
    if y.ndim > 2:
        raise ValueError(f"y must be (rows,) or (rows, targets), but has shape {y.shape}.")
    weights = check_sample_weight(sample_weight, len(y))
    if weights is not None:
        _require_enough_rows(weights, X)
    Y = y.reshape(len(y), -1)
    return Table.of(X, Y, weights, estimator.fit_intercept, estimator.n_jobs), y.ndim


def _require_enough_rows(weights: np.ndarray, X: Matrix) -> None:
    """Refuse a fit that depends on rows which are lost in the rounding of much heavier ones."""
    least = weights.max() * (_LEAST_ROUNDINGS * float(np.finfo(X.dtype).eps)) ** 2
    counted = np.count_nonzero(weights > least)
    if (
        counted <= X.shape[1] < np.count_nonzero(weights)
        and weights[weights <= least].sum() <= least
    ):
        raise ValueError(
            f"sample_weight is {weights.max():.3g} in row {weights.argmax()}, and in {X.dtype} all "
            f"but {counted} of the rows are lost beside it. Raise the weights below {least:.3g}, "
            "or set them to 0."
        )
