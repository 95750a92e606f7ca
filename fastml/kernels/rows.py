"""Operations on one row of a dense or CSR matrix, so that a kernel is written once for both.

A sparse row may hold its entries in any order, with zeros and repeated columns among them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from fastml.kernels.jit import INLINED, frozen, helper
from fastml.kernels.simd import axpy, dots, padded, prefetch
from fastml.runtime import cost
from fastml.runtime.memory import CACHE_LINE, aligned_zeros

# A shuffled row is requested this far ahead of its use: enough to cover the latency of memory,
# and little enough to leave the first-level cache to the weights.
_BYTES_AHEAD = 10_000
ROWS_AHEAD = 8  # at most; and for sparse rows that are read in order


class Csr(NamedTuple):
    values: np.ndarray
    columns: np.ndarray  # unsigned, which spares Numba its check for negative indices
    starts: np.ndarray


Rows = np.ndarray | Csr


def as_rows(X: Any) -> Rows:
    """A checked matrix in the form that kernels take, without a copy."""
    if isinstance(X, np.ndarray):
        return frozen(X)
    unsigned = f"u{X.indices.itemsize}"
    return Csr(frozen(X.data), frozen(X.indices.view(unsigned)), frozen(X.indptr.view(unsigned)))


def sparse_rows(X: Any, rows: slice) -> Csr:
    """A run of the rows of a checked CSR matrix, without a copy."""
    whole = as_rows(X)
    assert isinstance(whole, Csr)
    return whole._replace(starts=whole.starts[rows.start : rows.stop + 1])


def dense_rows(X: Any, rows: slice | np.ndarray) -> np.ndarray:
    """Some rows of a checked matrix, as an array."""
    return X[rows] if isinstance(X, np.ndarray) else X[rows].toarray()


def canonical(X: Any) -> Any:
    """A checked matrix, or a copy of it, whose sparse rows are sorted and repeat no column."""
    if not (isinstance(X, np.ndarray) or X.has_canonical_format):
        X = X.copy()
        X.sum_duplicates()
    return X


def zero_vectors(count: int, columns: int, dtype: Any) -> np.ndarray:
    """(count, padded columns) zeros that `add_row` may add to. No two share a cache line."""
    return aligned_zeros((count, padded(columns)), dtype)


def rows_ahead(X: Any) -> int:
    """How many rows ahead of the present one to prefetch."""
    stored = X.nbytes if isinstance(X, np.ndarray) else X.data.nbytes + X.indices.nbytes
    return max(1, min(ROWS_AHEAD, _BYTES_AHEAD * X.shape[0] // (stored + 1)))


def seconds_per_row(X: Any) -> float:
    """A guess at the time that one row takes against one weight vector."""
    if isinstance(X, np.ndarray):
        return cost.seconds(steps=0.5, products=X.shape[1], itemsize=X.itemsize)
    return cost.seconds(steps=0.5, values=X.nnz / X.shape[0])


def _by_layout(dense: Callable[..., Any], sparse: Callable[..., Any]) -> Any:
    """A function for kernels that is `dense` or `sparse`, by the type of its first argument."""

    def operation(*args: Any) -> Any:
        raise NotImplementedError("Only compiled code can call this.")

    @overload(operation, jit_options=INLINED, strict=False)
    def choose(X: Any, *others: Any) -> Callable[..., Any]:
        return dense if isinstance(X, types.Array) else sparse

    return operation


def _dense_dots(X: Any, row: int, upcoming: int, weights: Any, chosen: Any, out: Any) -> None:
    dots(X[row], weights, chosen, out, X[upcoming])


@helper
def request_row(X: Csr, row: int) -> None:
    """Prefetch a sparse row, or the last if there is none of that number."""
    row = min(row, len(X.starts) - 2)
    at, stop = np.int64(X.starts[row]), np.int64(X.starts[row + 1])
    per_line = CACHE_LINE // max(X.values.itemsize, X.columns.itemsize)
    while at < stop + per_line - 1:
        prefetch(X.values, at)
        prefetch(X.columns, at)
        at += per_line


def _sparse_dots(X: Any, row: int, upcoming: int, weights: Any, chosen: Any, out: Any) -> None:
    request_row(X, upcoming)
    start, stop = np.int64(X.starts[row]), np.int64(X.starts[row + 1])
    for k in range(len(chosen)):
        vector = weights[chosen[k]]
        at, even, odd = start, 0.0, 0.0  # two sums, so that an addition need not await the last
        while at + 1 < stop:
            even += _term(X, at, vector)
            odd += _term(X, at + 1, vector)
            at += 2
        out[k] = even + odd + (_term(X, at, vector) if at < stop else 0.0)


@helper
def _term(X: Any, at: int, vector: Any) -> float:
    return X.values[np.uint64(at)] * vector[X.columns[np.uint64(at)]]


def _dense_locate(X: Any, row: int) -> None:
    prefetch(X, row * X.shape[1])
    prefetch(X, (row + 1) * X.shape[1] - 1)


def _dense_add(X: Any, row: int, factor: float, vector: Any) -> None:
    axpy(factor, X[row], vector)


def _sparse_add(X: Any, row: int, factor: float, vector: Any) -> None:
    factor = vector.dtype.type(factor)
    for at in range(X.starts[row], X.starts[row + 1]):
        vector[X.columns[at]] += factor * X.values[at]


# row_dots(X, row, upcoming, weights, chosen, out): out[k] = X[row] . weights[chosen[k]], while
# the row `upcoming` is prefetched. A product's bits do not depend on what else is chosen.
row_dots = _by_layout(_dense_dots, _sparse_dots)

# add_row(X, row, factor, vector): vector += factor * X[row], for one of `zero_vectors`.
add_row = _by_layout(_dense_add, _sparse_add)

# for at in entries(X, row): column, value = entry(X, row, at)
# The column is unsigned, or the check for a negative index would turn loads into gathers.
entries = _by_layout(
    lambda X, row: range(X.shape[1]), lambda X, row: range(X.starts[row], X.starts[row + 1])
)
entry = _by_layout(
    lambda X, row, at: (np.uint64(at), X[np.uint64(row), np.uint64(at)]),
    lambda X, row, at: (X.columns[at], X.values[at]),
)

# locate(X, row): have the CPU find where the row is, some time before the row is prefetched.
locate = _by_layout(_dense_locate, lambda X, row: prefetch(X.starts, row))
