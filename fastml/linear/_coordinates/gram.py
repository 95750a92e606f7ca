"""Coordinate descent on a quadratic whose Hessian is at hand.

It crawls along correlated columns. So whenever its sweeps have cost as much as Newton's step on the
weights that are not zero would, they take that step. Once their signs are right, it is the last.
"""

import numpy as np

from fastml.kernels.linear.active_set import DAMPING, ActiveSet, descend, follow
from fastml.kernels.linear.cholesky import upper_factor
from fastml.kernels.linear.coordinates import Penalty, add_rows, sweep_gram

MOST_WEIGHTS = 2048  # whose Hessian takes 32 MB
_ROUNDS, _PRODUCTS_PER_CALL = 40, 1 << 28
_RENEWAL = 10  # rounds, after which the factor's updates may be what is slow
_FEWEST_CHANGES, _CHANGED_SHARE = 32, 1 / 8  # for which a new factor is cheaper than updates
_BLOCKED_GAIN = 16  # how many times as fast a product is in a new factor as in a sweep
_ROUNDING = 1e-29  # a gain of this share of the weights' own is lost


class GramQuadratic:
    """It keeps its factor, which along a path of penalties changes little."""

    def __init__(self, gram: np.ndarray) -> None:
        size = len(gram)
        self.gram, self._count, self._l2 = np.ascontiguousarray(gram), 0, 0.0
        self._active = ActiveSet(np.zeros((size, size)), np.empty(size, np.intp), np.empty(size))

    def minimise(
        self, slopes: np.ndarray, coef: np.ndarray, penalty: Penalty, share: float
    ) -> None:
        """Move `coef` and `slopes` in place, until a sweep gains this share of the first's gain."""
        gram = self.gram
        if penalty.l2 != self._l2:
            self._count, self._l2 = 0, penalty.l2
        goal = share * sweep_gram(gram, slopes, coef, penalty, 0.0, 1)
        for number in range(1, _ROUNDS + 1):
            self._count *= number % _RENEWAL > 0
            size = max(int(np.count_nonzero(coef)), 1)
            products = min(self._changes(coef) / 4, size / 6 / _BLOCKED_GAIN) * size**2
            sweeps = 1 + int(min(products, _PRODUCTS_PER_CALL) / (size * len(coef)))
            goal = max(goal, _ROUNDING * gram.diagonal() @ coef**2)
            if not sweep_gram(gram, slopes, coef, penalty, goal, sweeps) > goal:
                return
            self._follow(coef)
            start, most = coef.copy(), 1 + _PRODUCTS_PER_CALL // (4 * size**2)
            pulls = -slopes - penalty.l1 * np.sign(coef) - penalty.l2 * coef
            self._count = descend(pulls, coef, self._active, self._count, most)
            add_rows(gram, coef - start, slopes)

    def _changes(self, coef: np.ndarray) -> int:
        staying = np.count_nonzero(coef[self._active.members[: self._count]])
        return int(np.count_nonzero(coef) + self._count - 2 * staying)

    def _follow(self, coef: np.ndarray) -> None:
        support = np.flatnonzero(coef)
        if self._changes(coef) > max(_FEWEST_CHANGES, _CHANGED_SHARE * len(support)):
            # The small weights go last, where leaving is cheap.
            support = support[np.argsort(-self.gram.diagonal()[support] * coef[support] ** 2)]
            hessian, self._count = self.gram.take(support, 0).take(support, 1), 0
            for damping in (DAMPING, 1e-6):  # the second is for products made in float32
                diagonal = (1 + damping) * hessian.diagonal() + self._l2
                if (upper := upper_factor(hessian, diagonal, n_jobs=1)) is not None:
                    self._count = count = len(support)
                    self._active.upper[:count, :count], self._active.members[:count] = (
                        upper,
                        support,
                    )
                    break
        self._count = follow(self.gram, self._l2, coef, self._active, self._count)
