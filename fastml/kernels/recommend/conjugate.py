"""The regressions of `ridges`, approached from a start by a few steps of conjugate gradients.

A row of n entries and k unknowns costs n k for each step, where its exact solution costs n k^2.
"""

import numpy as np

from fastml.kernels import compiled
from fastml.kernels.grouping import Entries
from fastml.kernels.recommend.ridges import Problem
from fastml.runtime import cost, pieces, team
from fastml.runtime.memory import aligned_zeros

_ENTRIES_PER_ROW = 4  # the work of a row apart from its entries


class ConjugateSolver:
    """As `RidgeSolver`, for one matrix and ever new features."""

    def __init__(
        self, matrix: Entries, width: int, intercept: bool, steps: int, n_jobs: int | None
    ) -> None:
        self._matrix, self._width, self._steps = matrix, width, steps
        dtype, unknowns = matrix.values.dtype, width + intercept
        self._module = compiled.load("factors", dtype)
        self._padded = unknowns + -unknowns % self._module.lanes
        per_entry = (steps + 1) * cost.seconds(lookups=1, streamed=self._padded * dtype.itemsize)
        seconds = (matrix.lengths() + _ENTRIES_PER_ROW) * per_entry
        self._threads = team.threads_for(n_jobs, seconds.sum(), native=True)
        runs = pieces.of_cost(seconds, cost.PIECE)
        self._spans = np.array([(run.start, run.stop) for run in runs], np.int64)
        self._scratch = aligned_zeros((self._threads, 4, self._padded), dtype)

    def solve(
        self,
        start: tuple[np.ndarray, np.ndarray],
        features: np.ndarray,
        alpha: float,
        offsets: np.ndarray | None = None,
        intercept_alpha: float | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Better coefficients and intercepts than those of `start`, which it may overwrite."""
        problem = Problem.of(self._matrix, features, alpha, offsets, intercept_alpha)
        constant, width = problem.constant, self._width
        problem = problem._replace(features=self._widened(features, constant or None))
        solutions = self._widened(start[0], start[1] / constant if constant else None)
        work = self._module.Conjugate(problem, solutions, self._steps, self._spans, self._scratch)
        pieces.loop(work, len(self._spans), self._threads)
        intercepts = constant * solutions[:, width] if constant else np.zeros_like(start[1])
        return np.ascontiguousarray(solutions[:, :width]), intercepts

    def _widened(self, rows: np.ndarray, last: np.ndarray | float | None) -> np.ndarray:
        """With a `last` column, and then zeros up to whole vectors."""
        if self._padded == self._width:
            return rows
        wide = aligned_zeros((len(rows), self._padded), rows.dtype)
        wide[:, : self._width], wide[:, self._width] = rows, 0 if last is None else last
        return wide
