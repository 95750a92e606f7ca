"""The log loss under the elastic net."""

import numpy as np

from fastml._fitting.stopping import warn_not_converged
from fastml.kernels.linear.coordinates import Penalty
from fastml.linear._coordinates import solver
from fastml.linear._coordinates.losses import ByColumns, ByCurvature, SmoothLoss
from fastml.linear._smooth.likelihood import Likelihood, LikelihoodRows
from fastml.linear._smooth.problem import Problem, SolverSettings
from fastml.runtime import blas

_MOST_COLUMNS = 1024  # whose whole Hessian is worth making at every step


def smooth_loss(data: Likelihood, intercept: bool) -> SmoothLoss:
    summary = data.summary
    (rows, columns), binary = summary.shape, len(summary.class_weights) == 2
    by_curvature = binary and not summary.sparse and columns <= min(rows, _MOST_COLUMNS)
    if isinstance(data, LikelihoodRows) and not by_curvature:
        return ByColumns(data, intercept)
    return ByCurvature(data, intercept)


def minimise(
    data: Likelihood, settings: SolverSettings, start: np.ndarray | None = None
) -> tuple[np.ndarray, int]:
    """As the smooth solver's, with `settings.l1`."""
    with blas.single_threaded(), np.errstate(over="ignore", invalid="ignore"):
        problem = Problem(data, settings)  # which checks the sizes of the columns
        theta = np.zeros(problem.shape) if start is None else start.copy()
        theta[:, -1] *= settings.intercept
        found = solver.minimise(
            smooth_loss(data, settings.intercept),
            Penalty(settings.l1, settings.penalty),
            theta,
            solver.Stop(settings.tol, settings.max_iter),
            verbose=settings.verbose,
        )
    if not found.converged:
        warn_not_converged("max_iter", settings.max_iter)
    theta = found.theta
    theta[:, -1] -= theta[:, -1].mean() * (len(theta) > 1)
    return theta, found.iterations
