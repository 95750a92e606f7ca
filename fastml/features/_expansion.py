"""Runs the polynomial kernels on pieces of a matrix, once the result is known to fit in memory."""

from math import ceil, comb
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastml.features._room import require_room
from fastml.kernels.features import polynomial
from fastml.kernels.jit import frozen
from fastml.kernels.rows import Csr, canonical
from fastml.runtime import cost, pieces, team

# Threads that wrote into one huge page would wait for each other while the system clears it.
VALUES_PER_PIECE = 1 << 21

# C(n, k) is above 2**64 once both k and n - k are above this.
_LONGEST_CHOICE = 64

CURE = "Lower the degree, set interaction_only=True, or use fewer columns or rows at a time."


class Terms(NamedTuple):
    """Which products are wanted. `lowest` is at least 1, since `bias` speaks for degree 0."""

    lowest: int
    highest: int
    distinct: bool
    bias: bool

    def top(self, columns: int) -> int:
        """The highest degree that so many columns reach."""
        return min(self.highest, columns) if self.distinct else self.highest

    def are_countless(self, columns: int) -> bool:
        """Whether there are surely over 2**64. If not, `count` is quick."""
        if not self.distinct:
            return min(self.highest, columns - 1) > _LONGEST_CHOICE
        widest = min(max(columns // 2, self.lowest), self.highest)
        return min(widest, columns - widest) > _LONGEST_CHOICE

    def count(self, columns: int) -> int:
        if self.distinct:
            degrees = range(self.lowest, self.top(columns) + 1)
            return self.bias + sum(comb(columns, k) for k in degrees)
        up_to_highest = comb(columns + self.highest, columns)
        return self.bias + up_to_highest - comb(columns + self.lowest - 1, columns)


def expand_dense(X: np.ndarray, terms: Terms, order: Any, n_jobs: int | None) -> np.ndarray:
    rows, width = len(X), terms.count(X.shape[1])
    require_room(f"{rows:,} rows of {width:,} columns", rows * width * X.itemsize, CURE)
    if width == terms.bias:
        return np.ones((rows, width), X.dtype)
    basis = _basis(terms, X.shape[1])
    runs, bias = polynomial.dense_runs(basis), basis.bias
    computed = bias + X.shape[1] + int(runs[:, 2].sum())
    out = np.empty((rows, width), X.dtype, order)
    narrow = X.shape[1] <= polynomial.MAX_NARROW_COLUMNS
    by_rows = polynomial.expand_narrow_rows if narrow else polynomial.expand_rows

    def expand(part: slice) -> None:
        x = frozen(X[part])
        if computed > width:  # degrees below the lowest are a means only
            scratch = np.empty((len(x), computed), X.dtype)
            by_rows(x, bias, runs, scratch)
            out[part, :bias], out[part, bias:] = 1, scratch[:, computed - width + bias :]
        elif order == "C":
            by_rows(x, bias, runs, out[part])
        else:
            polynomial.expand_columns(x, bias, runs, out.T, part.start)

    threads = team.threads_for(n_jobs, cost.seconds(values=rows * computed))
    turns = ceil(rows * computed / VALUES_PER_PIECE / threads)
    pieces.each(expand, pieces.of_size(rows, ceil(rows / turns / threads)), threads)
    _refuse_overflow(X, terms.highest, out)
    return out


def expand_sparse(X: Any, terms: Terms, n_jobs: int | None) -> sp.csr_array:
    X = canonical(X)
    rows, width = X.shape[0], terms.count(X.shape[1])
    lengths = np.diff(X.indptr)
    counts = np.bincount(lengths)
    grown = {int(length): terms.count(int(length)) for length in counts.nonzero()[0]}
    total = sum(int(counts[length]) * size for length, size in grown.items())
    index = np.dtype(np.int32 if max(total, width, rows) < 2**31 else np.int64)
    shape = f"{rows:,} sparse rows with {total:,} entries"
    require_room(shape, total * (X.dtype.itemsize + index.itemsize), CURE)

    counts[list(grown)] = list(grown.values())
    sizes, starts = counts[lengths], np.zeros(rows + 1, index)
    np.cumsum(sizes, out=starts[1:])
    values, columns = np.empty(total, X.dtype), np.empty(total, index)
    basis, slots = _sparse_basis(terms._replace(highest=terms.top(max(grown))), X)

    def expand(part: slice) -> None:
        ends = slice(part.start, part.stop + 1)
        given = Csr(frozen(X.data), frozen(X.indices), frozen(X.indptr[ends]))
        chosen = np.empty(len(basis.tails), np.int64)
        out = Csr(values, columns, starts[ends])
        polynomial.expand_entries(given, frozen(slots), basis, chosen, out)

    threads = team.threads_for(n_jobs, cost.seconds(lookups=total))
    pieces.each(expand, pieces.of_cost(sizes, VALUES_PER_PIECE), threads)
    _refuse_overflow(X.data, terms.highest, values)
    return sp.csr_array((values, columns, starts), shape=(rows, width))


def _basis(terms: Terms, columns: int) -> polynomial.Basis:
    highest = terms.top(columns)
    _require_table(highest, columns)
    return polynomial.new_basis(columns, terms.lowest, highest, terms.distinct, terms.bias)


def _sparse_basis(terms: Terms, X: Any) -> tuple[polynomial.Basis, np.ndarray]:
    """Counts for each column or for each entry, whichever are fewer, and each entry's slot."""
    if X.shape[1] <= max(X.nnz, 2 * terms.highest):
        return _basis(terms, X.shape[1]), X.indices
    _require_table(terms.highest, X.nnz)
    places = np.concatenate([[0], X.indices + 1])
    return polynomial.basis_at(places, X.shape[1], *terms), np.arange(X.nnz, dtype=X.indices.dtype)


def _require_table(degree: int, width: int) -> None:
    require_room(f"a table for degree {degree:,}", 40 * degree * (width + 1), CURE)


def _refuse_overflow(given: np.ndarray, degree: int, products: np.ndarray) -> None:
    """The products are looked at only if the largest value given could have overflowed."""
    largest = float(max(given.max(initial=1), -given.min(initial=0)))
    if degree * np.log2(largest) < np.finfo(given.dtype).maxexp - 1:
        return
    if not np.isfinite([products.min(initial=0), products.max(initial=0)]).all():
        raise ValueError(
            f"X has values as large as {largest:.3g}, whose products of degree {degree} overflow "
            f"{given.dtype}. Scale the columns first."
        )
