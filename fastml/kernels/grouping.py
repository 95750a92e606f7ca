"""Sparse matrices from lists of entries, by counting sorts.

SciPy's conversions would add up repeated entries, and carry one value for each.
"""

from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from fastml.kernels._builds import grouping  # type: ignore[attr-defined]
from fastml.runtime import cost, pieces, team

# A run of items has a cursor for every group, and needs so many items for each to repay it.
_ITEMS_PER_CURSOR = 4
_LOOKUPS_PER_PIECE = 1 << 16
_FIRST_STAGE = 1 << 16


class Entries(NamedTuple):
    """A matrix in CSR form. A zero is an entry like any other, and an entry may be repeated."""

    starts: np.ndarray  # int64 (rows + 1,)
    columns: np.ndarray  # int32
    values: np.ndarray
    weights: np.ndarray | None

    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    def rows(self, n_jobs: int | None = 1) -> np.ndarray:
        """Each entry's row."""
        rows = np.empty(len(self.columns), np.int32)
        starts = np.require(self.starts, np.int64, ["C", "A"])
        threads = team.threads_for(n_jobs, cost.seconds(values=len(rows), steps=len(starts) / 2))
        runs = self.runs(len(rows) // threads + 1)
        pieces.each(lambda run: grouping.expand(starts, rows, run.start, run.stop), runs, threads)
        return rows

    def runs(self, entries: int) -> list[slice]:
        """Runs of whole rows with about so many entries each."""
        cuts = self.starts.searchsorted(np.arange(0, len(self.columns), entries))
        return [
            slice(*ends) for ends in pairwise(dict.fromkeys([*cuts.tolist(), len(self.starts) - 1]))
        ]

    def transposed(self, columns: int, n_jobs: int | None = 1) -> "Entries":
        """The transpose of a matrix with so many columns. Its rows are sorted."""
        return by_row(self.columns, columns, self.rows(n_jobs), self.values, self.weights, n_jobs)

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
    sources = [array for array in arrays if array is not None]
    targets = [np.empty_like(source) for source in sources]
    threads = team.threads_for(n_jobs, cost.seconds(lookups=len(groups) * len(sources)))
    runs = _runs(len(groups), count, threads)

    # In each group, a run's items follow those of the runs before it.
    sizes = pieces.each(lambda run: _sizes(groups[run], count), runs, threads)
    before = [np.zeros(count, np.int64), *sizes]
    for earlier, later in pairwise(before[1:]):
        later += earlier
    starts = starts_of(before[-1])

    def deal(piece: tuple[int, int]) -> None:
        run, array = piece
        source, word = sources[array][runs[run]], f"u{sources[array].itemsize}"
        cursors = starts[:-1] + before[run]
        grouping.deal(groups[runs[run]], cursors, source.view(word), targets[array].view(word))

    pieces.each(deal, list(product(range(len(runs)), range(len(sources)))), threads)
    return starts, [None if array is None else targets.pop(0) for array in arrays]


def looked_up(table: np.ndarray, places: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """`table[places]`, for places that are known to be in it."""
    found = np.empty(len(places), table.dtype)
    pieces.each(
        lambda run: table.take(places[run], out=found[run], mode="clip"),
        pieces.of_size(len(places), _LOOKUPS_PER_PIECE),
        team.threads_for(n_jobs, cost.seconds(values=2 * len(places))),
    )
    return found


def number_any_order(keys: np.ndarray, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
    """As `number`, for int64. Keys that span no more values than there are need no hashing."""
    runs = pieces.of_size(len(keys), _LOOKUPS_PER_PIECE)
    threads = team.threads_for(n_jobs, cost.seconds(values=2 * len(keys)))
    ends = np.array(pieces.each(lambda run: (keys[run].min(), keys[run].max()), runs, threads))
    least, span = int(ends.min()), int(ends.max()) - int(ends.min()) + 1
    if span > len(keys):
        return number(keys, n_jobs)
    present, places = np.zeros(span, bool), np.empty(len(keys), np.int32)

    def mark(run: slice) -> None:
        offsets = keys[run] - least
        present[offsets[~present[offsets]]] = True  # most are only read, and so stay shared

    pieces.each(mark, runs, threads)
    numbers = np.cumsum(present, dtype=np.int32) - 1
    pieces.each(
        lambda run: numbers.take(keys[run] - least, out=places[run], mode="clip"), runs, threads
    )
    return np.flatnonzero(present) + least, places


def sizes_of(groups: np.ndarray, count: int, n_jobs: int | None) -> np.ndarray:
    """How many of the int32 `groups` there are of each number below `count`, as floats."""
    threads = team.threads_for(n_jobs, cost.seconds(values=len(groups)))
    runs = _runs(len(groups), count, threads)
    return pieces.total(lambda run: _sizes(groups[run], count), runs, threads)


def _runs(items: int, groups: int, threads: int) -> list[slice]:
    most = max(1, min(threads, items // (_ITEMS_PER_CURSOR * groups + 1)))
    return pieces.of_size(items, items // most + 1)


def _sizes(groups: np.ndarray, count: int) -> np.ndarray:
    sizes = np.zeros(count, np.int64)
    grouping.count(groups, sizes)
    return sizes


def number(keys: np.ndarray, n_jobs: int | None = 1) -> tuple[np.ndarray, np.ndarray]:
    """The distinct 64-bit integers in the order of appearance, and each key's int32 place.

    In ever longer stages, all threads look up the keys that are known, and one adds the rest.
    """
    table, signed, places = grouping.Numbering(), keys.view(np.int64), np.empty(len(keys), np.int32)
    start, stop = 0, _FIRST_STAGE
    while start < len(keys):
        stop = min(stop, len(keys))
        threads = team.threads_for(n_jobs, cost.seconds(lookups=2 * (stop - start)))
        if start and threads > 1:
            runs = [
                slice(*ends) for ends in pairwise(np.linspace(start, stop, threads + 1, dtype=int))
            ]
            pieces.each(lambda run: table.look_up(signed[run], places[run]), runs, threads)
        else:
            places[start:stop] = -1
        table.add(signed[start:stop], places[start:stop])
        start, stop = stop, 4 * stop
    return table.distinct().view(keys.dtype), places
