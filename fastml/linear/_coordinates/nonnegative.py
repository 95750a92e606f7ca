"""Least squares and ridge with no negative weight."""

import numpy as np

from fastml._fitting.stopping import warn_not_converged
from fastml.kernels.linear.coordinates import Penalty
from fastml.linear._coordinates.paths import Squares
from fastml.linear._coordinates.products import suits_gram
from fastml.linear._coordinates.solver import Stop
from fastml.linear._squares.solution import Solution
from fastml.linear._squares.summary import Summary
from fastml.linear._squares.table import FLOAT64, Passes, Table

_STOP = Stop(tol=1e-12, max_iter=1000)


def solve(
    table: Passes, alphas: np.ndarray, earlier: Summary | None, summarise: bool
) -> tuple[Solution, Summary | None, float]:
    """For the table's rows and the `earlier` ones. Also their summary, if any, and total weight."""
    if isinstance(table, Table) and not (summarise or suits_gram(table)):
        problems, summary, total = Squares.of_table(table), None, table.total
    else:
        summary = earlier.squared().merge(table.gram(FLOAT64)) if earlier else table.gram(FLOAT64)
        problems, total = Squares.of_summary(summary), summary.total
    fits = []
    for problem, alpha in zip(problems, alphas, strict=True):
        (optimum,) = problem.path([Penalty(0.0, float(alpha), True)], _STOP)
        if not optimum.converged:
            warn_not_converged("max_iter", _STOP.max_iter)
        fits.append((*problem.model(optimum), 2 * optimum.loss.value, optimum.iterations))
    coef, intercept, squares, iterations = map(np.array, zip(*fits, strict=True))
    return Solution(coef.T, intercept, squares, iterations=iterations), summary, total
