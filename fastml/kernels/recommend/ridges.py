"""A ridge regression for each row of a sparse matrix, on all cores: half a sweep of ALS."""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg

from fastml.kernels import compiled
from fastml.kernels.grouping import Entries
from fastml.runtime import blas, cost, pieces, team
from fastml.runtime.memory import aligned_zeros

# The kernel factorises a vector's worth of systems at once. Larger ones would overflow the cache
# together, and are LAPACK's.
MAX_BATCHED = 256

# Threads take long pieces, since each ends in a batch that is not full.
_PIECES_PER_THREAD = 16
_STEPS_PER_ROW = 5


class Problem(NamedTuple):
    """As the kernel reads it: the intercept is the coefficient of a feature `constant`."""

    matrix: Entries
    features: np.ndarray
    offsets: np.ndarray | None
    alpha: float
    constant: float

    @classmethod
    def of(
        cls,
        matrix: Entries,
        features: np.ndarray,
        alpha: float,
        offsets: np.ndarray | None,
        intercept_alpha: float | None,
    ) -> "Problem":
        constant = 0 if intercept_alpha is None else (alpha / intercept_alpha) ** 0.5
        alpha = max(alpha, float(np.finfo(features.dtype).tiny))  # or it would be flushed to 0
        return cls(matrix, features, offsets, alpha, constant)


class RidgeSolver:
    """For one matrix and ever new features; `reference.recommend.ridges` states the problem.

    The order of the rows, the pieces and each thread's memory are settled once. All floats have the
    type of the matrix's values. A row's bits do not depend on the other rows.
    """

    def __init__(self, matrix: Entries, width: int, intercept: bool, n_jobs: int | None) -> None:
        lengths, dtype, unknowns = matrix.lengths(), matrix.values.dtype, width + intercept
        self._matrix = matrix
        self._coefficients = aligned_zeros((len(lengths), width), dtype)
        self._intercepts = np.zeros(len(lengths), dtype)
        self._fitted = self._intercepts if intercept else None

        # A batch has systems of like size. The longest rows go first, so that threads end together.
        sizes = np.minimum(lengths, min(unknowns, MAX_BATCHED + 1)).astype(np.int16)
        doublings = np.frexp((lengths // (16 * unknowns)).astype("f4"))[1].astype(np.int16)
        order = np.argsort(-sizes - doublings, kind="stable")  # a radix sort
        lengths, sizes = lengths[order], sizes[order]
        products = sizes * (lengths * float(unknowns) + sizes.astype(float) ** 2 / 2) / 2
        seconds = products * cost.seconds(products=1, itemsize=dtype.itemsize)
        seconds += lengths * cost.seconds(lookups=1) + cost.seconds(steps=_STEPS_PER_ROW)
        total, large = seconds.sum(), np.count_nonzero(sizes > MAX_BATCHED)
        self._threads = threads = team.threads_for(n_jobs, total, native=True)

        self._large, self._order = order[:large].tolist(), order[large:]
        budget = np.clip(
            total / (_PIECES_PER_THREAD * threads), cost.PIECE / 16, cost.LONGEST_CALL / 2
        )
        spent = seconds[large:].cumsum()
        cuts = spent.searchsorted(np.arange(0, spent.max(initial=0), budget))
        self._cuts = np.union1d(cuts, len(spent))
        module, largest = compiled.load("factors", dtype), sizes[large:].max(initial=0)
        solvers = [
            module.Ridges(matrix, self._coefficients, self._fitted, largest, aligned_zeros)
            for _ in range(min(threads, len(self._cuts) - 1))
        ]
        self._loop = module.RidgeLoop(solvers, self._order, self._cuts) if solvers else None

    def solve(
        self,
        features: np.ndarray,
        alpha: float,
        offsets: np.ndarray | None = None,
        intercept_alpha: float | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's coefficients and intercept, in arrays that the next call overwrites.

        Every column of the matrix is a row of `features`.
        """
        problem = Problem.of(self._matrix, features, alpha, offsets, intercept_alpha)
        if self._large:
            with blas.single_threaded():
                solve = partial(_solve_large, problem, self._coefficients, self._fitted)
                pieces.each(solve, self._large, self._threads)
        if self._loop is not None:
            self._loop.pose(problem)
            pieces.loop(self._loop, len(self._cuts) - 1, self._threads)
        return self._coefficients, self._intercepts


def _solve_large(
    problem: Problem, coefficients: np.ndarray, intercepts: np.ndarray | None, row: int
) -> None:
    matrix, features, offsets, alpha, constant = problem
    _, columns, targets, weights = matrix.take(np.array([row]))
    design = np.column_stack([features[columns], np.full(len(columns), float(constant))])
    if offsets is not None:
        targets = targets - offsets[columns]
    if weights is not None:
        design *= np.sqrt(weights)[:, None]
        targets = targets * np.sqrt(weights)
    dual = len(design) < design.shape[1]
    gram = design @ design.T if dual else design.T @ design
    gram.flat[:: len(gram) + 1] += np.maximum(alpha, 128 * np.finfo(float).eps * gram.diagonal())
    factor = scipy.linalg.cho_factor(gram.T, overwrite_a=True)
    solution = scipy.linalg.cho_solve(factor, targets if dual else targets @ design)
    solution = solution @ design if dual else solution
    coefficients[row] = solution[:-1]
    if intercepts is not None:
        intercepts[row] = constant * solution[-1]
