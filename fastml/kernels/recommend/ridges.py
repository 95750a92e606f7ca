"""A ridge regression for each row of a sparse matrix, on all cores: half a sweep of ALS."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg

from fastml.kernels import compiled
from fastml.kernels.grouping import Entries
from fastml.runtime import blas, pieces, team
from fastml.runtime.memory import aligned_zeros

# The kernel factorises a vector's worth of systems at once. Larger ones would overflow the cache
# together, and are LAPACK's.
MAX_BATCHED = 256

# Rough costs, for sharing out work.
_SECONDS_PER_ROW = 1e-7
_SECONDS_PER_ENTRY = 5e-9
_SECONDS_PER_PRODUCT_BYTE = 4e-12

# Threads take long pieces, since each ends in a batch that is not full.
_PIECES_PER_THREAD = 16
_LONGEST_PIECE = 0.05  # seconds


class Problem(NamedTuple):
    """As the kernel reads it: the intercept is the coefficient of a feature `constant`."""

    matrix: Entries
    features: np.ndarray
    offsets: np.ndarray | None
    alpha: float
    constant: float


def solve_ridges(
    matrix: Entries,
    features: np.ndarray,
    alpha: float,
    offsets: np.ndarray | None = None,
    intercept_alpha: float | None = None,
    n_jobs: int | None = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's coefficients and intercept; `reference.recommend.ridges` states the problem.

    All floats have the type of `features`, and every column of `matrix` is a row of it. A row's
    bits do not depend on the other rows.
    """
    lengths, dtype = matrix.lengths(), features.dtype
    coefficients = aligned_zeros((len(lengths), features.shape[1]), dtype)
    intercepts = np.zeros(len(lengths), dtype)
    fitted = None if intercept_alpha is None else intercepts
    constant = 0 if intercept_alpha is None else (alpha / intercept_alpha) ** 0.5
    problem = Problem(matrix, features, offsets, alpha, constant)

    unknowns = features.shape[1] + (fitted is not None)
    sizes = np.minimum(lengths, min(unknowns, MAX_BATCHED + 1)).astype(np.int16)
    order = np.argsort(-sizes, kind="stable")  # a radix sort
    lengths, sizes = lengths[order], sizes[order]
    products = sizes * (lengths * float(unknowns) + sizes.astype(float) ** 2 / 2)
    seconds = _SECONDS_PER_ENTRY * lengths + _SECONDS_PER_PRODUCT_BYTE * dtype.itemsize * products
    seconds += _SECONDS_PER_ROW
    threads = team.threads_for(n_jobs, seconds.sum())

    large = np.count_nonzero(sizes > MAX_BATCHED)
    if large:
        with blas.single_threaded():
            pieces.each(
                partial(_solve_large, problem, coefficients, fitted),
                order[:large].tolist(),
                threads,
            )
    if large < len(order):
        order, seconds = order[large:], seconds[large:]
        build = compiled.load("factors", dtype).Ridges

        def work(parts: Iterator[slice]) -> None:
            solver = build(problem, coefficients, fitted, sizes[large], aligned_zeros)
            for part in parts:
                solver.solve(order[part])

        budget = min(_LONGEST_PIECE, seconds.sum() / (_PIECES_PER_THREAD * threads))
        pieces.share_out(
            work, pieces.of_cost(seconds, max(budget, pieces.SECONDS_PER_PIECE)), threads
        )
    return coefficients, intercepts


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
