"""Iterative refinement: Newton steps with an approximate factor and accurate residuals."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml.linear._squares.factor import Factor
from fastml.linear._squares.summary import Summary
from fastml.linear._squares.table import Passes

_MAX_PASSES = 6


class Refined(NamedTuple):
    basic: np.ndarray
    intercepts: np.ndarray
    squares: np.ndarray
    converged: bool


def refine(
    table: Passes,
    summary: Summary,
    factor: Factor,
    alpha: float,
    targets: np.ndarray,
    basic: np.ndarray,
) -> Refined:
    """Improve `basic`, the kept columns' coefficients for the columns `targets` of [X, Y]."""
    kept, means, shift = factor.kept, summary.means(), summary.shift()[factor.kept]
    lengths = factor.lengths[kept, None]
    intercepts = summary.intercepts(basic, targets, kept)
    models = np.zeros((len(targets), 1 + len(means)))
    models[np.arange(len(targets)), 1 + targets] = -1
    squares = np.empty(0)

    def improve() -> float:
        nonlocal basic, intercepts, squares
        models[:, 0], models[:, 1 + kept] = intercepts, basic.T
        sums = table.residual_sums(models, summary.origin).T
        pull = sums[0] * summary.intercept
        gradient = sums[1 + kept] - np.outer(shift, pull) + alpha * basic
        step = factor.solve(gradient)
        gain = np.sum(step * (gradient + alpha * (step - 2 * basic)), 0) + pull**2 / summary.total
        squares = (sums[-1] - gain).clip(0)
        basic = basic - step
        intercepts = intercepts - (pull / summary.total - means[kept] @ step)
        # Coefficients that are all about zero are measured against the residuals instead.
        scale = np.linalg.norm(basic * lengths, axis=0) + 1e-3 * np.sqrt(squares)
        return relative_size(step * lengths, scale)

    converged = converges(improve, summary.rounding) and bool(np.isfinite(squares).all())
    return Refined(basic, intercepts, squares, converged)


def converges(improve: Callable[[], float], precision: float) -> bool:
    """Call `improve`, which returns its step's relative size, while the steps shrink.

    A step is the error before it, so two in a row give the rate of convergence, and with it the
    error that is left. That is usually below the data's precision after one pass.
    """
    previous = 1.0
    for _ in range(_MAX_PASSES):
        size = improve()
        if size * size / previous <= precision:
            return True
        if not size < previous / 2:
            break
        previous = size
    return False


def relative_size(steps: np.ndarray, scales: np.ndarray) -> float:
    """The largest ratio of a column's length to its scale."""
    return float(np.max(np.linalg.norm(steps, axis=0) / np.where(scales > 0, scales, 1)))
