"""Coordinate descent on a quadratic whose Hessian is at hand.

It crawls along correlated columns. So whenever its sweeps have cost as much as a factorisation,
the weights that are not zero take Newton's step, which ends the work once their signs are right.
"""

import numpy as np

from fastml.kernels.linear.cholesky import upper_factor
from fastml.kernels.linear.coordinates import Penalty, add_rows, sweep_gram
from fastml.linear._coordinates import penalty as penalties
from fastml.linear._triangular import solve_upper

MOST_WEIGHTS = 2048  # whose Hessian takes 32 MB
_ROUNDS, _NEWTON_STEPS = 40, 4
_FEWEST_SWEEPS, _PRODUCTS_PER_CALL = 4, 1 << 28
_NEWTON_OVERHEAD = 5e5  # in products of a sweep, each of which is as dear as 2 of a factorisation
_ROUNDING = 1e-29  # a gain of this share of the weights' own is lost


def minimise(
    gram: np.ndarray, slopes: np.ndarray, coef: np.ndarray, penalty: Penalty, share: float
) -> None:
    """Move `coef` and `slopes` in place, until a sweep gains this share of the first's gain."""
    goal = share * sweep_gram(gram, slopes, coef, penalty, 0.0, 1)
    for _ in range(_ROUNDS):
        size = int(np.count_nonzero(coef))
        sweep = max(size, 1) * len(coef)
        sweeps = min(max((size**3 / 12 + _NEWTON_OVERHEAD) / sweep, _FEWEST_SWEEPS), 1000)
        goal = max(goal, _ROUNDING * gram.diagonal() @ coef**2)
        most = int(min(sweeps, 1 + _PRODUCTS_PER_CALL / sweep))
        if not sweep_gram(gram, slopes, coef, penalty, goal, most) > goal:
            return
        for _ in range(_NEWTON_STEPS):
            if _newton(gram, slopes, coef, penalty):
                break


def _newton(gram: np.ndarray, slopes: np.ndarray, coef: np.ndarray, penalty: Penalty) -> bool:
    """A step in which no weight passes zero. Returns False if another should follow."""
    support = np.flatnonzero(coef)
    hessian, start = gram.take(support, 0).take(support, 1), coef[support]
    for damping in (1e-14, 1e-10, 1e-6):  # the columns may be dependent
        upper = upper_factor(hessian, (1 + damping) * hessian.diagonal() + penalty.l2, n_jobs=1)
        if upper is not None:
            break
    else:
        return True
    gradient = slopes[support] + penalty.l1 * np.sign(start) + penalty.l2 * start
    step = -solve_upper(upper, solve_upper(upper, gradient, transposed=True))
    reach = np.divide(-start, step, out=np.full(len(start), np.inf), where=start * step < 0)
    first = min(reach.min(initial=1), 1)

    def stopped_at_zero(length: float) -> np.ndarray:
        return np.where(reach <= length, 0, start + length * step)

    def objective(new: np.ndarray) -> float:
        move = new - start
        return move @ (slopes[support] + hessian @ move / 2) + penalties.value(penalty, new)

    # Up to the first zero it is sure to fall. Going further may drop many weights at once.
    lengths = [first, *(length for length in (1, 0.5, 0.1) if length > first)]
    new = min([*map(stopped_at_zero, lengths)], key=objective) if first < 1 else start + step
    move = np.zeros(len(coef))
    move[support], coef[support] = new - start, new
    add_rows(gram, move, slopes)
    return first == 1
