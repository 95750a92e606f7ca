"""The penalised objective, and when to renew its preconditioner."""

import math
from typing import NamedTuple

import numpy as np

from fastml.kernels.scan import all_finite
from fastml.linear._smooth.likelihood import Curvature, Likelihood, RowSurvey
from fastml.linear._smooth.whitening import ExactWhitening, Whitening, redundant_directions

# The columns' whole covariance is used up to the first width, and up to the second if it costs no
# more than so many passes over the rows. Otherwise only its diagonal is.
NARROW, WIDE, _AFFORDABLE_PASSES = 512, 2048, 150

# A covariance that costs more passes than this is wasted on columns that are hardly correlated. So
# the diagonal has a trial first, of as many iterations.
_PUT_OFF_PASSES, _DIAGONAL_PERIOD = 16, 10

# Far from the optimum a rough covariance will do. The first few come at this interval, from a
# sample of so many rows for each column.
_ROUGH, ROUGH_PERIOD, _ROWS_PER_COLUMN = 3, 3, 10

# With three or more classes and at most so many weights, the whole Hessian takes over from its
# Kronecker factors once the fit has spent what one costs. Each serves at most so many iterations.
_MAX_EXACT, _MAX_EXACT_LIFETIME = 1024, 2

# The gradient is measured against the total weight, but against no more than so many objectives.
_OBJECTIVES = 100


class SolverSettings(NamedTuple):
    penalty: float
    intercept: bool
    tol: float
    max_iter: int
    plain: bool = False  # gradient descent
    learning_rate: float | None = None  # its step on the mean objective; None for a safe one
    verbose: int = 0
    n_jobs: int | None = 1
    l1: float = 0.0  # which takes the solver by coordinates
    unit: float = 1  # the loss of an ordinary row, for a family in which that has units
    separable: bool = True  # whether weights could grow for ever, without a penalty
    names: list[str] | None = None  # of the columns


class Point(NamedTuple):
    theta: np.ndarray
    value: float
    gradient: np.ndarray


class Problem:
    """The loss of `data` plus the penalty, and what a solver needs to know of its shape."""

    def __init__(self, data: Likelihood, settings: SolverSettings) -> None:
        self.data, self.settings, self.summary = data, settings, data.summary
        summary, (_, means, variances) = data.summary, data.summary.moments
        columns, classes = summary.shape[1], len(summary.class_weights)
        self.shape = (1 if classes == 2 else classes, columns + 1)
        self._even: Curvature | None = None
        self.total = summary.class_weights.sum()
        self.constant = (variances == 0) & (settings.intercept | (means == 0))
        cost = _passes_per_covariance(summary, self.shape[0])
        self.full = columns <= NARROW or (columns <= WIDE and cost <= _AFFORDABLE_PASSES)
        # The preconditioner is renewed once as much has been spent on using it as on making it.
        self.period = math.ceil(cost) if self.full else _DIAGONAL_PERIOD
        self.sample = _ROWS_PER_COLUMN * columns
        dear = self.full and not summary.sparse and cost > 3 * ROUGH_PERIOD
        self.rough = _ROUGH if dear and summary.shape[0] > 3 * self.sample else 0
        put_off = cost > _PUT_OFF_PASSES and settings.penalty and not self.rough
        self.trial = min(self.period, settings.max_iter // 3) if self.full and put_off else 0
        self.exact_period = math.ceil(_passes_per_hessian(summary, classes))
        small = classes > 2 and math.prod(self.shape) <= _MAX_EXACT
        self.has_hessian = small or (self.full and classes <= 2)
        self.exact_from = max(2 * self.period, self.exact_period) if small else math.inf
        if not np.isfinite(self.total * (variances + means**2)).all():
            raise ValueError("The squares of X, times the weights, overflow. Scale the data.")
        faint = (variances > 0) & (variances < (1e-30 if summary.resolution > 1e-10 else 1e-290))
        if faint.any() and not settings.penalty:
            raise ValueError(f"The squares of column {faint.argmax()} underflow. Scale the data.")

    def at(self, theta: np.ndarray) -> Point:
        value, gradient = self.data.loss(theta)
        if penalty := self.settings.penalty:
            value += penalty / 2 * np.einsum("kj,kj", theta[:, :-1], theta[:, :-1])
            gradient[:, :-1] += penalty * theta[:, :-1]
        gradient[:, -1] *= self.settings.intercept
        return Point(theta, value, gradient)

    def start(self, given: np.ndarray | None) -> Point:
        """Zero, or `given` if that is better, without the parts that no step would remove."""
        if given is not None and len(self.summary.class_weights) == 1:  # where zero is no guess
            return self.at(self._without_constants(given.copy()))
        zero = self.at(np.zeros(self.shape))
        if given is None:
            return zero
        theta = given - given.mean(0) if len(given) > 1 else given.copy()
        point = self.at(self._without_constants(theta))
        return point if point.value < zero.value else zero

    def curvature(self, theta: np.ndarray, full: bool, grain: float = 0) -> Curvature:
        if full or theta.any() or len(self.summary.class_weights) == 1:
            curvature = self.data.curvature(theta, full, grain)
        else:  # all rows are equally uncertain, so the summary has the answer
            classes, (_, means, variances) = len(self.summary.class_weights), self.summary.moments
            scores = self.total / classes * (np.eye(len(theta)) - 1 / classes)
            curvature = Curvature(scores, np.trace(scores), means, np.trace(scores) * variances)
        if not all_finite(curvature.scatter):
            raise ValueError("The squares of X overflow its dtype. Scale the data.")
        return curvature

    def steepest(self, point: Point, white: np.ndarray, iteration: int) -> float:
        """The largest component of the whitened gradient, which `tol` bounds."""
        squares = np.einsum("kj,kj->j", white, white).max()
        if iteration < self.trial:  # no correlation can make the Hessian less than the penalty
            plain = point.gradient[:, :-1]
            squares = max(
                squares, np.einsum("kj,kj->j", plain, plain).max() / self.settings.penalty
            )
        # A tiny objective must still get its digits, unless without a penalty it falls for ever.
        unit, least = self.settings.unit, 1e-30 if self.settings.penalty else 1
        value = max(point.value, unit * self.summary.lightest * least)
        return math.sqrt(squares / min(unit * self.total, _OBJECTIVES * value))

    def is_full(self, iteration: int) -> bool:
        """Whether a preconditioner that is made now has the whole covariance."""
        return self.full and iteration >= self.trial

    def is_exact(self, iteration: int) -> bool:
        """Whether a preconditioner that is made now is the Hessian itself."""
        return (self.is_full(iteration) and self.shape[0] == 1) or iteration >= self.exact_from

    def whitening(
        self, point: Point, iteration: int, rough: bool
    ) -> Whitening | ExactWhitening | None:
        """None if every probability has been rounded to 0 or 1."""
        if iteration >= self.exact_from:
            return self._exact_whitening(point.theta)
        grain = rough * point.value / 2 / self.sample  # the traces add up to about half the loss
        curvature = self.curvature(point.theta, self.is_full(iteration), grain)
        if not curvature.mass > 0:
            return self.whitening(point, iteration, rough=False) if rough else None
        if rough:  # the sample may have missed a rare column
            floor = 0.1 * curvature.mass * self.summary.moments.variances
            np.fill_diagonal(curvature.scatter, np.maximum(curvature.scatter.diagonal(), floor))
        penalty, intercept, *_ = self.settings
        resolution, n_jobs = self.summary.resolution, self.settings.n_jobs
        return Whitening(curvature, penalty, intercept, self.constant, resolution, n_jobs)

    def lifetime(self, iteration: int) -> int:
        """For how many iterations to use a preconditioner that is made now."""
        if iteration >= self.exact_from:
            return min(self.exact_period, _MAX_EXACT_LIFETIME)
        if iteration < (self.rough - 1) * ROUGH_PERIOD:
            return ROUGH_PERIOD
        if iteration < self.trial:
            return min(_DIAGONAL_PERIOD, self.trial - iteration)
        # With many classes it is never exact, and gains less and less by being renewed.
        return self.period if self.shape[0] == 1 else max(self.period, iteration // 2)

    def is_separated(self, point: Point) -> bool:
        """Whether every row is on its right side, or no row leaves some class in doubt."""
        lightest = self.summary.lightest
        if len(self.summary.class_weights) == 1:
            return False
        if point.value < math.log(2) * lightest:
            return True
        doubts = self.data.curvature(point.theta, full=False).scores.diagonal()
        present = self.summary.class_weights[-len(doubts) :] > 0
        return bool((doubts[present] < 0.05 * lightest).any())

    def hessian_whitening(self, point: Point) -> Whitening | ExactWhitening | None:
        """If it `has_hessian`: by that itself."""
        if self.shape[0] > 1:
            return self._exact_whitening(point.theta)
        return self.whitening(point, self.trial, rough=False)

    def even_curvature(self, point: Point) -> Curvature:
        """At zero, where all rows are equally uncertain; or at `point` if that is not needed."""
        if self._even is None:
            theta = np.zeros(self.shape) if self.settings.separable else point.theta
            self._even = self.curvature(theta, full=True)
        return self._even

    def redundant(self, point: Point) -> np.ndarray:
        """Orthonormal columns: the changes of the weights that the scores need not notice."""
        _, mass, means, gram = self.even_curvature(point)
        gram = gram.copy()
        gram[self.constant] = gram[:, self.constant] = 0
        if not self.settings.intercept:
            gram += mass * np.outer(means, means)
        return redundant_directions(gram, self.summary.resolution)

    def shortest(self, point: Point) -> Point:
        """Of the weights that give these scores, those of least norm."""
        if not self.full:
            return point
        null, means = self.redundant(point), self.even_curvature(point).means
        if not null.size:
            return point
        excess = point.theta[:, :-1] @ null @ null.T
        moved = self.at(point.theta - np.c_[excess, -excess @ means * self.settings.intercept])
        slack = max(self.summary.resolution, 1e-10) * self.total
        return moved if moved.value <= point.value + slack else point

    def _exact_whitening(self, theta: np.ndarray) -> ExactWhitening | None:
        (penalty, intercept, *_), doubt = self.settings, self.data.curvature(theta, full=False)
        if not doubt.mass > 0:
            return None
        centre = doubt.means * intercept
        hessian = self.data.hessian(theta, centre)
        return ExactWhitening(
            hessian, centre, penalty, intercept, self.constant, self.settings.n_jobs
        )

    def _without_constants(self, theta: np.ndarray) -> np.ndarray:
        coef = theta[:, :-1]
        theta[:, -1] += coef @ (self.constant * self.summary.moments.means)
        theta[:, -1] *= self.settings.intercept
        coef[:, self.constant] = 0
        return theta


def _passes_per_covariance(summary: RowSurvey, models: int) -> float:
    """Roughly what a preconditioner costs. Below 100 columns that does not depend on the rows."""
    rows, columns = summary.shape
    if columns < 100:
        return 3
    per_pass = summary.stored * (1 + models) * 30 if summary.sparse else summary.stored * 40
    products = 15 * summary.stored**2 / rows if summary.sparse else rows * columns**2 / 2
    return 3 + (products + min(models, 4) * columns**3 / 2) / (per_pass + 1e7)


def _passes_per_hessian(summary: RowSurvey, classes: int) -> float:
    """Likewise for the whole Hessian: a Gram matrix for each pair of classes, and a factor."""
    rows, width = summary.shape[0], summary.shape[1] + 1
    pair = rows * width * (width + 20) + 2e6
    whole = classes * (classes - 1) / 2 * pair + (classes * width) ** 3 / 2
    return whole / (rows * (40 * width + 100 * classes) + 1e7)
