"""Sparse matrices from lists of entries, by counting sorts.

SciPy's conversions would add up repeated entries, and carry one value for each.
"""

from typing import NamedTuple

import numpy as np

from fastml.kernels._builds import grouping  # type: ignore[attr-defined]
from fastml.runtime import pieces, team

_SECONDS_PER_ITEM = 3e-9


class Entries(NamedTuple):
    """A matrix in CSR form. A zero is an entry like any other, and an entry may be repeated."""

    starts: np.ndarray  # int64 (rows + 1,)
    columns: np.ndarray  # int32
    values: np.ndarray
    weights: np.ndarray | None

    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    def rows(self) -> np.ndarray:
        """Each entry's row."""
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), self.lengths())

    def transposed(self, columns: int, n_jobs: int | None = 1) -> "Entries":
        """The transpose of a matrix with so many columns. Its rows are sorted."""
        return by_row(self.columns, columns, self.rows(), self.values, self.weights, n_jobs)

    def take(self, rows: np.ndarray) -> "Entries":
        lengths = self.starts[rows + 1] - self.starts[rows]
        starts = starts_of(lengths)
        at = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], lengths)
        weights = None if self.weights is None else self.weights[at]
        return Entries(starts, self.columns[at], self.values[at], weights)


def starts_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)], dtype=np.int64)


def by_row(
    rows: np.ndarray,
    count: int,
    columns: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray | None = None,
    n_jobs: int | None = 1,
) -> Entries:
    """The entries of `count` rows, each row's in the order given."""
    starts, grouped = group(rows, count, [columns, values, weights], n_jobs)
    return Entries(starts, *grouped)


def group(
    groups: np.ndarray, count: int, arrays: list, n_jobs: int | None
) -> tuple[np.ndarray, list]:
    """Where each group starts, and the arrays in a stable order by their int32 `groups`.

    The arrays have items of 4 or 8 bytes. None stays None.
    """
    sizes = np.zeros(count, np.int64)
    grouping.count(groups, sizes)
    starts = starts_of(sizes)

    def deal(source: np.ndarray | None) -> np.ndarray | None:
        if source is None:
            return None
        target, word = np.empty_like(source), f"u{source.itemsize}"
        grouping.deal(groups, starts.copy(), source.view(word), target.view(word))
        return target

    threads = team.threads_for(n_jobs, len(groups) * _SECONDS_PER_ITEM)
    return starts, pieces.each(deal, arrays, threads)


def number(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct 64-bit integers in the order of appearance, and each key's int32 place."""
    places = np.empty(len(keys), np.int32)
    return grouping.number(keys.view(np.int64), places).view(keys.dtype), places
