"""The solvers of logistic regression. They see the data only as a `Likelihood`.

Both minimise the weighted sum of the losses plus penalty * |coef|² / 2. Every choice that they
make rests on merged answers, so it is the same however the rows are divided.
"""

import math
import warnings
from collections import deque
from itertools import count
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._fitting.progress import Progress
from fastml._fitting.stopping import diverged, warn_if_blown_up, warn_not_converged
from fastml.linear._likelihood import Curvature, Likelihood, Summary
from fastml.linear._whitening import Whitening, redundant_directions
from fastml.runtime import team

# The columns' whole covariance is used up to the first width, and up to the second if it costs no
# more than so many passes over the rows. Otherwise only its diagonal is.
NARROW, WIDE, _AFFORDABLE_PASSES = 512, 2048, 150

_HISTORY, _BYTES_OF_HISTORY = (5, 20), 1 << 23  # pairs that L-BFGS remembers: the fewest, the most
_SUFFICIENT, _FLATTER, _MAX_TRIALS = 1e-4, 0.9, 40  # Wolfe's conditions on a step


class Settings(NamedTuple):
    penalty: float
    intercept: bool
    tol: float
    max_iter: int
    plain: bool = False  # gradient descent
    learning_rate: float | None = None  # its step on the mean objective; None for a safe one
    verbose: int = 0


class _Point(NamedTuple):
    theta: np.ndarray
    value: float
    gradient: np.ndarray


def minimise(
    data: Likelihood, settings: Settings, start: np.ndarray | None = None
) -> tuple[np.ndarray, int]:
    """The best `theta`, and the iterations that it took. Warns if it is no optimum."""
    with (
        team.single_threaded_blas(),
        np.errstate(over="ignore", invalid="ignore"),
        Progress(settings.verbose, settings.max_iter, "iteration") as progress,
    ):
        problem = _Problem(data, settings)
        solve = _descend if settings.plain else _lbfgs
        point, iterations, converged = solve(problem, problem.start(start), progress)
        if not settings.penalty and iterations:
            if problem.is_separated(point):
                _warn_separable()
                converged = True
            point = problem.shortest(point)
    if not converged:
        warn_not_converged("max_iter", settings.max_iter)
    return point.theta, iterations


class _Problem:
    def __init__(self, data: Likelihood, settings: Settings) -> None:
        self.data, self.settings, self.summary = data, settings, data.summary
        summary, (_, means, variances) = data.summary, data.summary.moments
        columns, classes = summary.shape[1], len(summary.class_weights)
        self.shape = (1 if classes == 2 else classes, columns + 1)
        self.total = summary.class_weights.sum()
        self.constant = (variances == 0) & (settings.intercept | (means == 0))
        cost = _passes_per_covariance(summary, self.shape[0])
        self.full = columns <= NARROW or (columns <= WIDE and cost <= _AFFORDABLE_PASSES)
        # The preconditioner is renewed once as much has been spent on using it as on making it.
        self.period = math.ceil(cost) if self.full else 10
        if not np.isfinite(self.total * (variances + means**2)).all():
            raise ValueError("The squares of X, times the weights, overflow. Scale the data.")
        faint = (variances > 0) & (variances < (1e-30 if summary.resolution > 1e-10 else 1e-290))
        if faint.any() and not settings.penalty:
            raise ValueError(f"The squares of column {faint.argmax()} underflow. Scale the data.")

    def at(self, theta: np.ndarray) -> _Point:
        value, gradient = self.data.loss(theta)
        if penalty := self.settings.penalty:
            value += penalty / 2 * np.einsum("kj,kj", theta[:, :-1], theta[:, :-1])
            gradient[:, :-1] += penalty * theta[:, :-1]
        gradient[:, -1] *= self.settings.intercept
        return _Point(theta, value, gradient)

    def start(self, given: np.ndarray | None) -> _Point:
        """Zero, or `given` if that is better, without the parts that no step would remove."""
        zero = self.at(np.zeros(self.shape))
        if given is None:
            return zero
        theta = given - given.mean(0) if len(given) > 1 else given.copy()
        point = self.at(self._without_constants(theta))
        return point if point.value < zero.value else zero

    def curvature(self, theta: np.ndarray) -> Curvature:
        if self.full or theta.any():
            curvature = self.data.curvature(theta, self.full)
        else:  # all rows are equally uncertain, so the summary has the answer
            classes, (_, means, variances) = len(self.summary.class_weights), self.summary.moments
            scores = self.total / classes * (np.eye(len(theta)) - 1 / classes)
            curvature = Curvature(scores, means, np.trace(scores) * variances)
        if not np.isfinite(curvature.scatter).all():
            raise ValueError("The squares of X overflow its dtype. Scale the data.")
        return curvature

    def whitening(self, theta: np.ndarray) -> Whitening | None:
        """None if every probability has been rounded to 0 or 1."""
        curvature, (penalty, intercept, *_) = self.curvature(theta), self.settings
        if not np.trace(curvature.scores) > 0:
            return None
        return Whitening(curvature, penalty, intercept, self.constant, self.summary.resolution)

    def is_separated(self, point: _Point) -> bool:
        """Whether every row is on its right side, or no row leaves some class in doubt."""
        lightest = self.summary.lightest
        if point.value < math.log(2) * lightest:
            return True
        doubts = self.data.curvature(point.theta, full=False).scores.diagonal()
        present = self.summary.class_weights[-len(doubts) :] > 0
        return bool((doubts[present] < 0.05 * lightest).any())

    def shortest(self, point: _Point) -> _Point:
        """Of the weights that give these scores, those of least norm."""
        if not self.full:
            return point
        scores, means, gram = self.curvature(np.zeros(self.shape))
        gram[self.constant] = gram[:, self.constant] = 0
        if not self.settings.intercept:
            gram += np.trace(scores) * np.outer(means, means)
        null = redundant_directions(gram, self.summary.resolution)
        if not null.size:
            return point
        excess = point.theta[:, :-1] @ null @ null.T
        moved = self.at(point.theta - np.c_[excess, -excess @ means * self.settings.intercept])
        slack = max(self.summary.resolution, 1e-10) * self.total
        return moved if moved.value <= point.value + slack else point

    def _without_constants(self, theta: np.ndarray) -> np.ndarray:
        coef = theta[:, :-1]
        theta[:, -1] += coef @ (self.constant * self.summary.moments.means)
        theta[:, -1] *= self.settings.intercept
        coef[:, self.constant] = 0
        return theta


def _passes_per_covariance(summary: Summary, models: int) -> float:
    """Roughly what a preconditioner costs. Below 100 columns that does not depend on the rows."""
    rows, columns = summary.shape
    if columns < 100:
        return 3
    per_pass = summary.stored * (1 + models) * 30 if summary.sparse else summary.stored * 40
    products = 15 * summary.stored**2 / rows if summary.sparse else rows * columns**2 / 2
    return 3 + (products + min(models, 4) * columns**3 / 2) / (per_pass + 1e7)


def _lbfgs(problem: _Problem, point: _Point, progress: Progress) -> tuple[_Point, int, bool]:
    """L-BFGS, whose first guess at the inverse Hessian is a `Whitening`."""
    settings = problem.settings
    tol = max(settings.tol, 4 * problem.summary.resolution)
    pairs = int(np.clip(_BYTES_OF_HISTORY // (2 * point.theta.nbytes), *_HISTORY))
    history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=pairs)
    exact = problem.full and problem.shape[0] == 1
    whitening: Whitening | None = None
    white: np.ndarray | None = None
    for iteration in count():
        if iteration % problem.period == 0 and (iteration < settings.max_iter or not iteration):
            whitening = white = None  # frees the factors
            if (whitening := problem.whitening(point.theta)) is None:
                break
            if exact:  # this is Newton's step, and older curvature would only spoil it
                history.clear()
        assert whitening is not None
        before, white = white, whitening.whiten(point.gradient)
        steepest = math.sqrt(np.einsum("kj,kj->j", white, white).max() / problem.total)
        progress.show(objective=point.value / problem.total, gradient=steepest)
        if steepest <= tol or iteration == settings.max_iter:
            return point, iteration, steepest <= tol

        scale = 1.0  # of the first guess, so that it agrees with the last step
        if history:
            _, change, bend = history[-1]
            turn = whitening.whiten(change) if before is None else white - before
            scale = bend / np.vdot(turn, turn)
        found = _search(problem, point, _direction(point.gradient, history, whitening, scale))
        if found is None and history:
            history.clear()
            found = _search(problem, point, -whitening.colour(white))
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
    gradient: np.ndarray, history: deque, whitening: Whitening, scale: float
) -> np.ndarray:
    """The two-loop recursion."""
    direction, shares = -gradient, []
    for step, change, bend in reversed(history):
        shares.append(np.vdot(step, direction) / bend)
        direction -= shares[-1] * change
    direction = scale * whitening.colour(whitening.whiten(direction))
    for step, change, bend in history:
        direction += (shares.pop() - np.vdot(change, direction) / bend) * step
    return direction


def _search(problem: _Problem, point: _Point, direction: np.ndarray) -> _Point | None:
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


def _descend(problem: _Problem, point: _Point, progress: Progress) -> tuple[_Point, int, bool]:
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


def _greatest_curvature(problem: _Problem) -> float:
    """A bound on the eigenvalues of the mean objective's Hessian, anywhere."""
    scores, means, scatter = problem.curvature(np.zeros(problem.shape))
    spread = np.linalg.eigvalsh(scatter)[-1] if problem.full else scatter.sum()
    rows = spread / np.trace(scores) + means @ means + problem.settings.intercept
    bound = rows / (4 if len(scores) == 1 else 2) + problem.settings.penalty / problem.total
    return bound or 1.0


def _warn_separable() -> None:
    warnings.warn(
        "The classes are separable, so without a penalty no weights are best: they would grow "
        "for ever, and these are only where the fit stopped. Give C a finite value.",
        ConvergenceWarning,
        stacklevel=2,
    )
