"""Sums over close pairs in O(n log n), without forming a pair.

In the order of the scores, the rows that one fails to lead by the margin are a suffix, which only
grows as the sweep goes down. A Fenwick tree over the grades counts and sums those of lower grade.
"""

import numpy as np

from fastml.kernels.jit import helper, kernel
from fastml.runtime import cost, pieces, team

_ROWS_PER_PIECE = 10_000


class Queries:
    """Rows in groups, with grades. `rank` fixes the scores that `close_pairs` then uses."""

    def __init__(self, groups: np.ndarray, grades: np.ndarray, n_jobs: int | None) -> None:
        self._order = np.lexsort((grades, groups))
        groups, grades = groups[self._order], grades[self._order]
        first = np.r_[True, groups[1:] != groups[:-1]]
        steps = np.cumsum(first | np.r_[True, grades[1:] != grades[:-1]])
        self._starts = np.r_[np.flatnonzero(first), len(groups)]
        sizes = np.diff(self._starts)
        self._levels = np.empty_like(self._order)  # the rank of a grade within its group, from 1
        self._levels[self._order] = steps - np.repeat(steps[first], sizes) + 1
        ties = np.bincount(steps)
        self.pairs = int(sizes @ sizes - ties @ ties) // 2
        self._parts = pieces.of_cost(sizes, _ROWS_PER_PIECE)
        self._threads = team.threads_for(n_jobs, cost.seconds(steps=5 * len(groups)))

    def rank(self, scores: np.ndarray) -> None:
        self._scores, spare = scores, np.empty_like(self._order)

        def sort(part: slice) -> None:
            _sort(self._starts[part.start : part.stop + 1], scores, self._order, spare)

        pieces.each(sort, self._parts, self._threads)

    def close_pairs(self, margin: float, values: np.ndarray) -> np.ndarray:
        """As `reference.linear.pairs.close_pairs`: an array of shape (3, rows)."""
        sums = np.zeros((3, len(values)))

        def sweep(part: slice) -> None:
            starts = self._starts[part.start : part.stop + 1]
            tree = np.empty((np.diff(starts).max() + 1, 2))
            _sweep(starts, self._order, self._levels, self._scores, margin, values, tree, sums)

        pieces.each(sweep, self._parts, self._threads)
        return sums


@kernel
def _sort(starts: np.ndarray, scores: np.ndarray, order: np.ndarray, spare: np.ndarray) -> None:
    """Merge-sort each group's stretch of `order` by score. Runs in order already cost nothing."""
    for group in range(len(starts) - 1):
        start, stop, width = starts[group], starts[group + 1], 1
        while width < stop - start:
            for low in range(start, stop - width, 2 * width):
                middle, high = low + width, min(low + 2 * width, stop)
                if scores[order[middle - 1]] <= scores[order[middle]]:
                    continue
                for at in range(low, middle):
                    spare[at] = order[at]
                left, right, at = low, middle, low
                while left < middle:
                    if right < high and scores[order[right]] < scores[spare[left]]:
                        order[at], right = order[right], right + 1
                    else:
                        order[at], left = spare[left], left + 1
                    at += 1
            width *= 2


@kernel
def _sweep(
    starts: np.ndarray,
    order: np.ndarray,
    levels: np.ndarray,
    scores: np.ndarray,
    margin: float,
    values: np.ndarray,
    tree: np.ndarray,
    sums: np.ndarray,
) -> None:
    """The second side is the first in a mirror: with scores, grades and order reversed."""
    for group in range(len(starts) - 1):
        members, top = order[starts[group] : starts[group + 1]], 0
        for row in members:
            top = max(top, levels[row])
        origin = values[members[0]]  # keeps the digits of differences
        for side in range(2):
            rows, sign, added = members[:: 2 * side - 1], 1 - 2 * side, 0
            tree[: top + 1] = 0
            for row in rows:
                while added < len(rows) and sign * (scores[row] - scores[rows[added]]) < margin:
                    other = rows[added]
                    level = side * (top + 1) + sign * levels[other]
                    _add(tree, top, level, values[other] - origin)
                    added += 1
                count, total = _below(tree, side * (top + 1) + sign * levels[row])
                sums[side, row] = count
                sums[2, row] += count * (values[row] - origin) - total


@helper
def _add(tree: np.ndarray, top: int, level: int, value: float) -> None:
    while level <= top:
        tree[level, 0] += 1
        tree[level, 1] += value
        level += level & -level


@helper
def _below(tree: np.ndarray, level: int) -> tuple[float, float]:
    count, total, level = 0.0, 0.0, level - 1
    while level:
        count, total = count + tree[level, 0], total + tree[level, 1]
        level -= level & -level
    return count, total
