"""Rows as points in space, and the distances of given pairs of them, from differences in float64.

For the cosine, rows are brought to length 1. Their squared distance is then twice 1 - cosine.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastml.kernels.jit import frozen, helper, kernel, summing
from fastml.kernels.rows import Csr, Rows, as_rows, entries, entry
from fastml.runtime import cost, pieces, team

TREE_COLUMNS = 4  # with more, a k-d tree visits so many leaves that the tile is faster
_DENSE_SHARE = 0.05  # a sparse matrix that is fuller is searched as an array
_VALUES_PER_PIECE = 1 << 19
_CENTRE_ROWS = 256
_LARGEST = 1e150  # its square must be finite
_SMALLEST = 1e-300  # and so must its inverse be


class Points(NamedTuple):
    """Point i is X[i] * gains[i]. A gain of 0 marks a row of zeros, which has no direction.

    That is at right angles to everything, so it counts as having length 1 along an axis of its own.
    """

    X: Any  # a checked array, or a float64 CSR matrix with sorted rows and no repeated entry
    gains: np.ndarray

    @classmethod
    def scaled(cls, X: Any, scale: float) -> "Points":
        return cls(X, np.full(X.shape[0], scale))

    @classmethod
    def directions(cls, X: Any, n_jobs: int | None) -> "Points":
        gains, rows = np.empty(X.shape[0]), as_rows(X)
        _over_rows(lambda run: _invert_lengths(rows, run.start, gains[run]), X, 1, n_jobs)
        return cls(X, gains)

    def take(self, rows: np.ndarray | slice) -> "Points":
        return Points(self.X[rows], self.gains[rows])

    def placed(self) -> Any:
        """The points themselves, in float64."""
        if sp.issparse(self.X):
            values = self.X.data * self.gains.repeat(np.diff(self.X.indptr))
            return sp.csr_array((values, self.X.indices, self.X.indptr), self.X.shape)
        return self.X * self.gains[:, None]

    def around(
        self, centre: np.ndarray | None, dtype: np.dtype, n_jobs: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Dense points less the centre, rounded to `dtype`, and their squared lengths.

        With no centre, rows that can serve as they are are not copied.
        """
        X, norms = frozen(self.X), np.empty(len(self.X))
        ready = centre is None and X.dtype == dtype and (self.gains == 1).all()
        out = X if ready else np.empty(X.shape, dtype)
        origin = np.zeros(X.shape[1]) if centre is None else centre

        def fill(run: slice) -> None:
            if not ready:
                _shift(X[run], self.gains[run], origin, out[run])
            _square(frozen(out[run]), norms[run])

        _over_rows(fill, X, 1, n_jobs)
        return out, norms + (self.gains == 0)


def in_one_layout(A: Any, B: Any) -> tuple[Any, Any]:
    """Both as arrays, or both as float64 CSR matrices without repeated entries, as suits B."""
    converted = in_layout(B, stays_sparse(B))
    return converted if A is B else in_layout(A, sp.issparse(converted)), converted


def stays_sparse(X: Any) -> bool:
    return sp.issparse(X) and X.shape[1] > TREE_COLUMNS and X.nnz <= _DENSE_SHARE * np.prod(X.shape)


def in_layout(X: Any, sparse: bool) -> Any:
    if not sparse:
        return X.toarray() if sp.issparse(X) else X
    X = sp.csr_array(X, dtype=np.float64, copy=True)
    X.sum_duplicates()
    return X


def largest_value(*matrices: Any) -> float:
    """The largest magnitude in any of them, which must leave room for squares."""
    values = [X.data if sp.issparse(X) else X for X in matrices]
    largest = float(max(max(part.max(initial=0), -part.min(initial=0)) for part in values))
    if largest > _LARGEST:
        raise ValueError(f"X holds {largest:g}, too large to take distances of; scale the data.")
    return largest


def sample_of(count: int) -> slice:
    return slice(None, None, -(-count // _CENTRE_ROWS))


def centre_of(B: np.ndarray) -> np.ndarray:
    """A point amid the rows, which outliers do not move."""
    return np.median(B[sample_of(len(B))].astype(np.float64), axis=0)


def pair_distances(A: Points, B: Points, columns: np.ndarray, n_jobs: int | None = 1) -> np.ndarray:
    """The squared distance from A's point i to B's point columns[i, j]. They share a layout."""
    out = np.empty(columns.shape)
    uses, measure = columns.shape[1], _sparse_pairs if sp.issparse(B.X) else _dense_pairs
    both = as_rows(A.X), A.gains, as_rows(B.X), B.gains
    _over_rows(lambda run: measure(*both, columns, run.start, out[run]), A.X, uses, n_jobs)
    out[(A.gains == 0)[:, None] | (B.gains == 0)[columns]] = 2
    return out


def _over_rows(function: Callable[[slice], None], X: Any, uses: int, n_jobs: int | None) -> None:
    values = uses * (X.size // X.shape[0] + 8)
    runs = pieces.of_size(X.shape[0], max(1, _VALUES_PER_PIECE // values))
    pieces.each(function, runs, team.threads_for(n_jobs, cost.seconds(values=X.shape[0] * values)))


@kernel
def _invert_lengths(X: Rows, first: int, gains: np.ndarray) -> None:
    """Values are taken relative to the row's largest, so that no square overflows or vanishes."""
    for i in range(len(gains)):
        largest = 0.0
        for at in entries(X, first + i):
            largest = max(largest, abs(entry(X, first + i, at)[1]))
        gains[i] = 0 if largest < _SMALLEST else _inverse_length(X, first + i, 1 / largest)


@summing
def _inverse_length(X: Rows, row: int, unit: float) -> float:
    total = 0.0
    for at in entries(X, row):
        value = _times(entry(X, row, at)[1], unit)
        total += value * value
    return unit / np.sqrt(total)


@helper
def _times(value: float, gain: float) -> float:
    """Rounded by itself, whatever its caller may reorder, so that equal rows are at distance 0."""
    return np.float64(value) * gain


@kernel
def _shift(X: np.ndarray, gains: np.ndarray, centre: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(X)):
        for j in range(X.shape[1]):
            out[i, j] = X[i, j] * gains[i] - centre[j]


@kernel
def _square(X: np.ndarray, norms: np.ndarray) -> None:
    for i in range(len(X)):
        norms[i] = _squared_length(X[i])


@summing
def _squared_length(x: np.ndarray) -> float:
    total = 0.0
    for j in range(len(x)):
        total += np.float64(x[j]) * np.float64(x[j])
    return total


@kernel
def _dense_pairs(
    A: np.ndarray,
    a_gains: np.ndarray,
    B: np.ndarray,
    b_gains: np.ndarray,
    columns: np.ndarray,
    first: int,
    out: np.ndarray,
) -> None:
    for i in range(first, first + len(out)):
        for at, j in enumerate(columns[i]):
            out[i - first, at] = _squared_distance(A[i], a_gains[i], B[j], b_gains[j])


@summing
def _squared_distance(a: np.ndarray, a_gain: float, b: np.ndarray, b_gain: float) -> float:
    total = 0.0
    for j in range(len(a)):
        difference = _difference(a[j], a_gain, b[j], b_gain)
        total += difference * difference
    return total


@helper
def _difference(a: float, a_gain: float, b: float, b_gain: float) -> float:
    return _times(a, a_gain) - _times(b, b_gain)


@kernel
def _sparse_pairs(
    A: Csr,
    a_gains: np.ndarray,
    B: Csr,
    b_gains: np.ndarray,
    columns: np.ndarray,
    first: int,
    out: np.ndarray,
) -> None:
    """The two rows' sorted entries are merged."""
    for i in range(first, first + len(out)):
        for at, j in enumerate(columns[i]):
            p, q, total = np.int64(A.starts[i]), np.int64(B.starts[j]), 0.0
            while p < A.starts[i + 1] or q < B.starts[j + 1]:
                in_a, in_b = p < A.starts[i + 1], q < B.starts[j + 1]
                if in_a and in_b:
                    in_a, in_b = A.columns[p] <= B.columns[q], B.columns[q] <= A.columns[p]
                a, b = A.values[p] if in_a else 0.0, B.values[q] if in_b else 0.0
                total += _difference(a, a_gains[i], b, b_gains[j]) ** 2
                p, q = p + in_a, q + in_b
            out[i - first, at] = total
