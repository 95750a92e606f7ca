"""The solvers. They see the data only as a `Likelihood`.

Both minimise the weighted sum of the losses plus penalty * |coef|² / 2. Every choice that they
make rests on merged answers, so it is the same however the rows are divided.
"""

import math
from collections import deque
from itertools import count

import numpy as np
from scipy.linalg.blas import daxpy
from sklearn.exceptions import ConvergenceWarning

from fastml._fitting.alerts import warn
from fastml._fitting.columns import column_name
from fastml._fitting.progress import Progress
from fastml._fitting.stopping import diverged, warn_if_blown_up, warn_not_converged
from fastml.linear._smooth.likelihood import Likelihood
from fastml.linear._smooth.problem import ROUGH_PERIOD, Point, Problem, SolverSettings
from fastml.linear._smooth.separation import runaway_columns
from fastml.linear._smooth.whitening import ExactWhitening, Whitening
from fastml.runtime import blas

_HISTORY, _BYTES_OF_HISTORY = (5, 20), 1 << 23  # pairs that L-BFGS remembers: the fewest, the most
_SUFFICIENT, _FLATTER, _MAX_TRIALS = 1e-4, 0.9, 40  # Wolfe's conditions on a step

# The curvature falls with the objective. An old preconditioner would make the gradient look small.
_OUTDATED = 10


def minimise(
    data: Likelihood, settings: SolverSettings, start: np.ndarray | None = None
) -> tuple[np.ndarray, int]:
    """The best `theta`, and the iterations that it took. Warns if it is no optimum."""
    with (
        blas.single_threaded(),
        np.errstate(over="ignore", invalid="ignore"),
        Progress(settings.verbose, settings.max_iter, "iteration") as progress,
    ):
        problem = Problem(data, settings)
        solve = _descend if settings.plain else _lbfgs
        point, iterations, converged = solve(problem, problem.start(start), progress)
        if not settings.penalty and iterations:
            if problem.is_separated(point):
                _warn_separable()
                converged = True
            elif converged and settings.separable and not settings.plain:
                warn_of_runaways(runaway_columns(problem, point), settings.names)
            point = problem.shortest(point)
    if not converged:
        warn_not_converged("max_iter", settings.max_iter)
    return point.theta, iterations


def _lbfgs(problem: Problem, point: Point, progress: Progress) -> tuple[Point, int, bool]:
    """L-BFGS, whose first guess at the inverse Hessian is a `Whitening`."""
    settings = problem.settings
    tol = max(settings.tol, 4 * problem.summary.resolution)
    pairs = int(np.clip(_BYTES_OF_HISTORY // (2 * point.theta.nbytes), *_HISTORY))
    history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=pairs)
    whitening: Whitening | ExactWhitening | None = None
    white: np.ndarray | None = None
    due, made_at = 0, point.value
    for iteration in count():
        outdated = point.value < made_at / _OUTDATED
        if (iteration == due or outdated) and (iteration < settings.max_iter or not iteration):
            rough = iteration < problem.rough * ROUGH_PERIOD
            due, made_at = iteration + problem.lifetime(iteration), point.value
            whitening = white = None  # frees the factors
            if (whitening := problem.whitening(point, iteration, rough)) is None:
                break
            if problem.is_exact(iteration):  # older curvature would only spoil Newton's step
                history.clear()
        assert whitening is not None
        before, white = white, whitening.whiten(point.gradient)
        steepest = problem.steepest(point, white, iteration)
        progress.show(objective=point.value / problem.total, gradient=steepest)
        if steepest <= tol:
            return point, iteration, True
        if iteration == settings.max_iter:  # a near miss will do if it passes scikit-learn's test
            flat = np.abs(point.gradient).max() <= tol * problem.total
            return point, iteration, flat and steepest <= 10 * tol

        scale = 1.0  # of the first guess, so that it agrees with the last step
        if history:
            _, change, bend = history[-1]
            turn = whitening.whiten(change) if before is None else white - before
            scale = bend / np.vdot(turn, turn)
        found = _search(problem, point, _direction(point.gradient, history, whitening, scale))
        if found is None and history:
            history.clear()
            found = _search(problem, point, -whitening.colour(white))
        if found is None and iteration < problem.trial:
            due = problem.trial = iteration + 1
            continue
        if found is None:  # rounding hides whatever is left to gain
            return point, iteration, steepest <= max(tol, 1e-3)
        step, change = found.theta - point.theta, found.gradient - point.gradient
        if (bend := np.vdot(step, change)) > 0:
            history.append((step, change, bend))
        else:
            history.clear()
        point = found
        progress.advance()
    return point, iteration, True


def _direction(
    gradient: np.ndarray, history: deque, whitening: Whitening | ExactWhitening, scale: float
) -> np.ndarray:
    """The two-loop recursion."""
    direction, shares = -gradient.ravel(), []
    for step, change, bend in reversed(history):
        shares.append(np.vdot(step, direction) / bend)
        direction = daxpy(change.ravel(), direction, a=-shares[-1])
    white = whitening.whiten(direction.reshape(gradient.shape))
    direction = scale * whitening.colour(white).ravel()
    for step, change, bend in history:
        share = shares.pop() - np.vdot(change, direction) / bend
        direction = daxpy(step.ravel(), direction, a=share)
    return direction.reshape(gradient.shape)


def _search(problem: Problem, point: Point, direction: np.ndarray) -> Point | None:
    """A point along `direction` that meets Wolfe's conditions; nearly always the first tried.

    Near the optimum the gain is lost in the objective's rounding. The slope still shows it, for on
    a parabola the objective has fallen as long as the slope is less steep than it was.
    """
    first = np.vdot(point.gradient, direction)
    if not first < 0:
        return None
    noise = 8 * problem.summary.resolution * point.value
    length, short, long, best = 1.0, 0.0, math.inf, None
    for _ in range(_MAX_TRIALS):
        trial = problem.at(point.theta + length * direction)
        rise, slope = trial.value - point.value, np.vdot(trial.gradient, direction)
        fell = rise <= _SUFFICIENT * length * first or (
            rise <= noise and slope <= -_FLATTER * first
        )
        if not (fell and math.isfinite(slope)):
            long = length
        elif slope >= _FLATTER * first:
            return trial
        else:
            short, best = length, trial if rise < 0 else best
        length = 4 * short if long == math.inf else short + (long - short) / 3
    return best


def _descend(problem: Problem, point: Point, progress: Progress) -> tuple[Point, int, bool]:
    """Fixed steps down the gradient, until the mean objective changes by less than `tol`."""
    settings, total, untrained = problem.settings, problem.total, point.value
    rate = settings.learning_rate or 1 / _greatest_curvature(problem)
    iteration, converged = 0, False
    while iteration < settings.max_iter and not converged:
        iteration, before = iteration + 1, point.value
        point = problem.at(point.theta - rate / total * point.gradient)
        if not math.isfinite(point.value):
            raise diverged(iteration)
        converged = abs(point.value - before) < settings.tol * total
        progress.show(objective=point.value / total)
        progress.advance()
    warn_if_blown_up(point.value / total, untrained / total)
    return point, iteration, converged


def _greatest_curvature(problem: Problem) -> float:
    """A bound on the eigenvalues of the mean objective's Hessian, anywhere."""
    scores, mass, means, scatter = problem.curvature(np.zeros(problem.shape), problem.full)
    spread = np.linalg.eigvalsh(scatter)[-1] if problem.full else scatter.sum()
    rows = spread / mass + means @ means + problem.settings.intercept
    bound = rows / (4 if len(scores) == 1 else 2) + problem.settings.penalty / problem.total
    return bound or 1.0


def _warn_separable() -> None:
    warn(
        "The classes are separable, so without a penalty no weights are best: they would grow "
        "for ever, and these are only where the fit stopped. Give C a finite value.",
        ConvergenceWarning,
    )


def warn_of_runaways(columns: np.ndarray, names: list[str] | None) -> None:
    if len(columns):
        listed = ", ".join(column_name(names, column) for column in columns[:10])
        warn(
            f"Some rows are separable by column {listed}, as when all rows with a flag have one "
            "label, or a count of 0. Without a penalty, such weights would grow for ever, and "
            "these are only where the fit stopped. Drop or merge those columns, or add a penalty.",
            ConvergenceWarning,
        )
