"""Noticing that an unpenalised fit has no optimum, because some rows can be fitted ever better.

The gradient then vanishes as if the fit had converged, but so does the curvature: Newton's step
goes on moving those rows' scores by about 1. At a true optimum it soon moves nothing.
"""

import numpy as np

from fastml.linear._smooth.problem import Point, Problem

_STEPS = 5  # within which Newton's method settles at an optimum
_REWEIGHTINGS = 20
_MOVED = 0.25  # the sum of the squared moves, in rows of the least weight, that counts
_DOUBT = 0.05  # a curvature along the step below which those rows are as good as certain


def runaway_columns(problem: Problem, point: Point) -> np.ndarray:
    """Those whose weights would grow for ever, the fastest first."""
    summary, lightest = problem.summary, problem.summary.lightest
    spreads = problem.total * summary.moments.variances
    if not problem.has_hessian:
        return _alone(problem, point, spreads)
    even = problem.even_curvature(point)
    for _ in range(_STEPS):
        if (whitening := problem.hessian_whitening(point)) is None:
            return np.empty(0, int)
        step = -whitening.colour(whitening.whiten(point.gradient))
        coef, shifts = step[:, :-1], step[:, -1] + step[:, :-1] @ even.means
        moved = np.vdot(coef @ even.scatter, coef) / even.mass + shifts @ shifts
        if not moved * problem.total > _MOVED * lightest:
            return np.empty(0, int)
        point = problem.at(point.theta + step)
    null = problem.redundant(point)
    moves = sum(np.square(_sparsest(own, null)) for own in coef) * spreads
    return _largest(moves, moves > moves.max() / 1e4)


def _sparsest(step: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Dependent columns spread a step among them. Reweighted least squares gathers it again."""
    for _ in range(_REWEIGHTINGS * bool(null.size and step.any())):
        weights = (np.abs(step) / np.abs(step).max() + 1e-9) ** -0.5
        step = step - null @ np.linalg.lstsq(null * weights[:, None], step * weights)[0]
    return step


def _alone(problem: Problem, point: Point, spreads: np.ndarray) -> np.ndarray:
    """Without the whole Hessian, each column is tried on its own."""
    curvature, lightest = problem.curvature(point.theta, full=False), problem.summary.lightest
    slopes = np.abs(point.gradient[:, :-1] - point.gradient[:, -1:] * curvature.means).max(0)
    steps = slopes / np.where(curvature.scatter > 0, curvature.scatter, np.inf)
    moves = steps**2 * spreads
    return _largest(moves, (moves > _MOVED * lightest / 4) & (steps * slopes < _DOUBT * lightest))


def _largest(moves: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return np.flatnonzero(chosen)[np.argsort(-moves[chosen], kind="stable")]
