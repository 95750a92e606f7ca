"""Products of a row's values, by degree and then in dictionary order of their columns.

The terms of degree k that start with column f are x[f] times the last few terms of degree k - 1,
so one table of counts gives every position.
"""

from typing import NamedTuple

import numpy as np

from fastml.kernels.jit import kernel
from fastml.kernels.rows import Csr

# Up to this many columns, `expand_narrow_rows` is the faster.
MAX_NARROW_COLUMNS = 3
_TILE_ROWS = 64


class Basis(NamedTuple):
    tails: np.ndarray  # tails[k, f]: the terms of degree k in the columns from f on
    lowest: int  # the least degree above 0 that is wanted; the highest is len(tails) - 1
    step: int  # 1 if a term's columns must all differ, and otherwise 0
    bias: int  # 1 if the constant term comes first, and otherwise 0


def new_basis(columns: int, lowest: int, highest: int, distinct: bool, bias: bool) -> Basis:
    tails = np.zeros((highest + 1, columns + 1), np.int64)
    tails[0] = 1
    for k in range(1, highest + 1):
        tails[k, :-1] = np.cumsum(tails[k - 1, distinct : columns + distinct][::-1])[::-1]
    return Basis(tails, lowest, int(distinct), int(bias))


def basis_at(
    places: np.ndarray, columns: int, lowest: int, highest: int, distinct: bool, bias: bool
) -> Basis:
    """`new_basis` with `tails[:, places]` alone, each a binomial coefficient made from the last.

    None may overflow on the way, so with `distinct`, `highest` is at most half of `columns`.
    """
    left, tails = columns - places.astype(np.int64), np.ones((highest + 1, len(places)), np.int64)
    for k in range(1, highest + 1):
        factor = left - (k - 1) if distinct else left + (k - 1)
        whole, rest = np.divmod(tails[k - 1], k)  # tails[k - 1] * factor could overflow
        tails[k] = whole * factor + rest * factor // k
    return Basis(tails, lowest, int(distinct), int(bias))


def dense_runs(basis: Basis) -> np.ndarray:
    """A line (source, target, length, f) for each `terms[target:] = x[f] * terms[source:]`.

    `terms` starts with the bias and x. Below the lowest degree it has only what later terms need.
    """
    tails, step = basis.tails, basis.step
    columns = tails.shape[1] - 1
    end, runs = basis.bias + columns, [np.empty((0, 4), np.int64)]
    for k in range(2, len(tails)):
        factors = np.arange(step * max(0, basis.lowest - k), columns - step * (k - 1))
        lengths = tails[k - 1, factors + step]
        ends = end + np.cumsum(lengths)
        runs.append(np.column_stack([end - lengths, ends - lengths, lengths, factors]))
        end += lengths.sum()
    return np.concatenate(runs).astype(np.uint64)


@kernel
def expand_rows(X: np.ndarray, bias: int, runs: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (rows, terms) a row at a time, so that each run reads what is still in cache."""
    for row in range(len(X)):
        x, terms = X[row], out[row]
        terms[0] = 1
        for j in range(len(x)):
            terms[np.uint64(bias + j)] = x[j]
        for run in range(len(runs)):
            source, target, factor = runs[run, 0], runs[run, 1], x[runs[run, 3]]
            for j in range(runs[run, 2]):
                terms[target + j] = factor * terms[source + j]


@kernel
def expand_narrow_rows(X: np.ndarray, bias: int, runs: np.ndarray, out: np.ndarray) -> None:
    """As `expand_rows`, for runs too short to fill a vector: each goes down a tile of rows."""
    for first in range(0, len(X), _TILE_ROWS):
        x, terms = X[first : first + _TILE_ROWS], out[first : first + _TILE_ROWS]
        for row in range(len(x)):
            terms[row, 0] = 1
        for j in range(x.shape[1]):
            for row in range(len(x)):
                terms[row, np.uint64(bias + j)] = x[row, j]
        for run in range(len(runs)):
            source, target, factor = runs[run, 0], runs[run, 1], runs[run, 3]
            for j in range(runs[run, 2]):
                for row in range(len(x)):
                    terms[row, target + j] = x[row, factor] * terms[row, source + j]


@kernel
def expand_columns(X: np.ndarray, bias: int, runs: np.ndarray, out: np.ndarray, first: int) -> None:
    """Fill `out[:, first : first + len(X)]` of `out` (terms, rows), a term at a time."""
    stop = first + len(X)
    out[0, first:stop] = 1
    for j in range(X.shape[1]):
        term = out[bias + j, first:stop]
        for row in range(len(X)):
            term[row] = X[row, j]
    for run in range(len(runs)):
        factor = out[np.uint64(bias) + runs[run, 3], first:stop]
        for j in range(runs[run, 2]):
            source, term = out[runs[run, 0] + j, first:stop], out[runs[run, 1] + j, first:stop]
            for row in range(len(X)):
                term[row] = factor[row] * source[row]


@kernel
def expand_entries(X: Csr, slots: np.ndarray, basis: Basis, chosen: np.ndarray, out: Csr) -> None:
    """Fill the values and columns of `out`, whose starts are given. X is in canonical form.

    `tails[:, 0]` counts the terms in all columns, and `tails[:, slots[e] + 1]` those in the columns
    after that of entry e.
    `chosen` (highest degree,) is scratch: an odometer over the row's entries.
    """
    tails, step = basis.tails, basis.step
    for row in range(len(X.starts) - 1):
        start, stop = np.int64(X.starts[row]), np.int64(X.starts[row + 1])
        at, last = np.int64(out.starts[row]), basis.bias - 1
        if basis.bias:
            out.values[at], out.columns[at] = 1, 0
            at += 1
        for k in range(basis.lowest, len(tails)):
            if start + step * (k - 1) >= stop:
                break
            last += tails[k, 0]
            chosen[0], turned = start, 0
            while turned >= 0:
                for i in range(turned + 1, k):
                    chosen[i] = chosen[i - 1] + step
                # Count back from the degree's last column, by the terms that sort after this one.
                product, column = out.values.dtype.type(1), last
                for i in range(k - 1):
                    product *= X.values[chosen[i]]
                    column -= tails[k - i, np.int64(slots[chosen[i]]) + 1]
                column -= tails[1, 0] - 1
                for entry in range(chosen[k - 1], stop):
                    out.values[np.uint64(at)] = product * X.values[np.uint64(entry)]
                    out.columns[np.uint64(at)] = column + np.int64(X.columns[np.uint64(entry)])
                    at += 1
                turned = k - 2
                while turned >= 0 and chosen[turned] + step * (k - 1 - turned) == stop - 1:
                    turned -= 1
                if turned >= 0:
                    chosen[turned] += 1
