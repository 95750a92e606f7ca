"""The smooth part of an objective, as the solver sees it.

`theta` is (models, columns + 1), with the intercepts last.
"""

from abc import ABC, abstractmethod

import numpy as np

from fastml.kernels.linear.coordinates import Penalty, add_rows
from fastml.linear._coordinates import gram
from fastml.linear._coordinates import penalty as penalties
from fastml.linear._coordinates.columns import ColumnQuadratic, Transposed
from fastml.linear._smooth.likelihood import Likelihood, LikelihoodRows, Loss
from fastml.linear._squares.summary import EPSILON

# A working set has the weights that are not zero, and this many others or so many times as many.
_LEAST_ADDED, _GROWTH = 100, {False: 1, True: 6}  # by whether X is sparse


class SmoothLoss(ABC):
    squares: bool  # it is least squares, and so its own quadratic
    intercept: bool
    means: np.ndarray  # of the columns, or zeros without an intercept
    resolution: float  # of its value

    @abstractmethod
    def at(self, theta: np.ndarray) -> Loss: ...

    @abstractmethod
    def proposal(self, theta: np.ndarray, loss: Loss, penalty: Penalty, share: float) -> np.ndarray:
        """The least of its quadratic at `theta` plus the penalty, to this `share`."""

    def can_be_exact(self, theta: np.ndarray) -> bool:
        """Whether Newton's steps can take it to the end of its digits."""
        return True

    def centred_slopes(self, loss: Loss) -> np.ndarray:
        return loss.gradient[:, :-1] - loss.gradient[:, -1:] * self.means


class GramSquares(SmoothLoss):
    """Half the squared errors, from the centred products of X with X, of X with y, and y with y."""

    squares, intercept, resolution = True, False, EPSILON

    def __init__(self, quadratic: gram.GramQuadratic, moments: np.ndarray, total: float) -> None:
        self._quadratic, self._moments, self._total = quadratic, moments, total
        self.means = np.zeros(len(moments))

    def at(self, theta: np.ndarray) -> Loss:
        coef, gradient = theta[0, :-1], np.append(-self._moments, 0)
        add_rows(self._quadratic.gram, coef, gradient)
        return Loss(
            max(self._total + coef @ (gradient[:-1] - self._moments), 0) / 2, gradient[None]
        )

    def proposal(self, theta: np.ndarray, loss: Loss, penalty: Penalty, share: float) -> np.ndarray:
        new = theta.copy()
        self._quadratic.minimise(loss.gradient[0, :-1].copy(), new[0, :-1], penalty, share)
        return new


class _OfLikelihood(SmoothLoss):
    def __init__(self, data: Likelihood, intercept: bool, squares: bool = False) -> None:
        self.data, self.intercept, self.squares = data, intercept, squares
        self.means = data.summary.moments.means * intercept
        self.resolution = EPSILON if squares else data.summary.resolution

    def at(self, theta: np.ndarray) -> Loss:
        return self.data.loss(theta)


class ByCurvature(_OfLikelihood):
    """One model on few enough columns for their Hessian, which merges over blocks of rows."""

    def proposal(self, theta: np.ndarray, loss: Loss, penalty: Penalty, share: float) -> np.ndarray:
        _, mass, means, hessian = self.data.curvature(theta, full=True)
        new, (*_, level), slopes = theta.copy(), loss.gradient[0], loss.gradient[0, :-1].copy()
        if self.intercept:
            slopes -= level * means
            hessian[self.data.summary.moments.variances == 0] = 0
        else:
            hessian += mass * np.outer(means, means)
        gram.GramQuadratic(hessian).minimise(slopes, new[0, :-1], penalty, share)
        if self.intercept and mass > 0:
            new[0, -1] -= level / mass + means @ (new - theta)[0, :-1]
        return new


class ByColumns(_OfLikelihood):
    """Any number of models, on rows in memory."""

    data: LikelihoodRows

    def __init__(self, data: LikelihoodRows, intercept: bool, squares: bool = False) -> None:
        super().__init__(data, intercept, squares)
        moments, self.transposed = data.summary.moments, Transposed(data.X, self.means, data.n_jobs)
        self._spreads = np.hypot(np.sqrt(moments.variances), moments.means - self.means)

    def can_be_exact(self, theta: np.ndarray) -> bool:
        return 2 * int(np.count_nonzero(theta[:, :-1])) <= gram.MOST_WEIGHTS

    def proposal(self, theta: np.ndarray, loss: Loss, penalty: Penalty, share: float) -> np.ndarray:
        chosen, new = self._working_set(theta[:, :-1], loss, penalty), theta.copy()
        quadratic = ColumnQuadratic(
            self.transposed, *chosen, self.data.by_row(theta), self.intercept
        )
        new[chosen], shifts = quadratic.minimise(
            loss.gradient[chosen], theta[chosen], penalty, share
        )
        new[:, -1] += shifts * self.intercept
        return new

    def urges(self, coef: np.ndarray, loss: Loss, penalty: Penalty) -> np.ndarray:
        """Above 0 for a weight that would leave zero, and infinite for one that has."""
        excess = penalties.pulls(penalty, self.centred_slopes(loss)) - penalty.l1
        varies = self._spreads > 0
        urges = np.where(varies, excess / np.where(varies, self._spreads, 1), -np.inf)
        return np.where(coef != 0, np.inf, urges)

    def _working_set(
        self, coef: np.ndarray, loss: Loss, penalty: Penalty
    ) -> tuple[np.ndarray, np.ndarray]:
        """The models and columns of the weights that are not zero, or are nearest to leaving it."""
        urges, support = self.urges(coef, loss, penalty), int(np.count_nonzero(coef))
        wanting = int(np.count_nonzero(urges > 0)) - support
        added = _LEAST_ADDED + min(2 * wanting, _GROWTH[self.data.summary.sparse] * support)
        count = min(support + added, urges.size)
        chosen = np.sort(np.argpartition(-urges.T.ravel(), count - 1)[:count])
        return chosen % len(coef), chosen // len(coef)
