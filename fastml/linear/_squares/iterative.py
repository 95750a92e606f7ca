"""Conjugate gradients for sparse X with many rows and columns, centred implicitly.

There is no preconditioner. The iterates then stay in the span of the rows, and so lead to the
shortest solution where columns are dependent.
"""

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from fastml._fitting.alerts import warn
from fastml._fitting.inputs import Matrix
from fastml.kernels.summaries.moments import column_moments
from fastml.kernels.summaries.residuals import sparse_residual_sums
from fastml.linear._squares.solution import Solution
from fastml.linear._squares.table import Table

# A factorisation is preferred while it takes a few milliseconds, or about fifty iterations.
_FREE_PRODUCTS = 1e9
_PRODUCTS_PER_ENTRY = 3000

_SINGLE_TOL = 1e-4

# The squared gradient is measured against at most so many times the squared residuals, which count
# as at least this share of the objective.
_RESIDUALS, _LEAST_RESIDUALS = 10, 1e-4


def suits(X: Matrix) -> bool:
    rows, columns = X.shape
    dense_cost = rows * columns * min(rows, columns)
    return sp.issparse(X) and dense_cost > _FREE_PRODUCTS + _PRODUCTS_PER_ENTRY * X.nnz


def solve(table: Table, alphas: np.ndarray, tol: float, max_iter: int | None) -> Solution:
    """Stops once the gradient is `tol` times its size at zero, and small beside the residuals too,
    lest one column that explains most of y hide the others. The columns count at unit length."""
    X, weights, columns = table.X, table.weights, table.X.shape[1]
    moments = column_moments(X, weights, n_jobs=table.n_jobs)
    means = moments.means * table.intercept
    squares = table.total * (moments.variances + (moments.means - means) ** 2)
    if not np.isfinite(squares).all():
        raise FloatingPointError("The squares of X overflow float64. Scale it down.")
    varying = squares > 0
    # In float32 twice as many coefficients fit the cache. It serves where few digits are asked
    # for, centring cancels none, and the products are far from overflow and underflow.
    sizes = np.r_[squares[varying], np.einsum("ij,ij->j", table.Y, table.Y)]
    tame = (means**2 <= moments.variances).all() and ((sizes > 1e-10) & (sizes < 1e10)).all()
    dtype = X.dtype if tame and tol >= _SINGLE_TOL else np.float64

    def pull(y: np.ndarray | None, coef: np.ndarray) -> tuple[np.ndarray, float]:
        """The residuals' products with the centred columns, and with themselves."""
        sums = sparse_residual_sums(X, y, weights, coef.astype(dtype), -means @ coef, table.n_jobs)
        return (sums[:columns] - sums[-2] * means) * varying, sums[-1]

    def fit(y: np.ndarray, alpha: float) -> tuple[np.ndarray, float, float, int]:
        level = np.average(y, weights=weights) * table.intercept
        y, coef = y - level, np.zeros(columns)
        metric = 1 / np.where(varying, squares + alpha, np.inf)
        downhill = -pull(y, coef)[0]
        direction, length = downhill.copy(), downhill @ downhill
        start = size = metric @ downhill**2
        objective = table.total * np.average(y * y, weights=weights)

        def goal() -> float:
            residuals = max(objective - alpha * (coef @ coef), _LEAST_RESIDUALS * objective)
            return max(tol**2 * min(start, _RESIDUALS * residuals), 1e-28 * start)

        steps = 0
        while size > goal() and steps < (max_iter or 10 * min(X.shape)):
            bend = pull(None, direction)[0] + alpha * direction
            rate = length / (direction @ bend)
            coef += rate * direction
            objective -= rate * length
            downhill -= rate * bend
            length, before = downhill @ downhill, length
            direction = downhill + length / before * direction
            size, steps = metric @ downhill**2, steps + 1
        if size > goal():
            warn(
                f"After {steps} iterations the gradient is {np.sqrt(size / start):.1e} of its "
                f"first size, short of tol={tol}. Scale the columns, or raise alpha or max_iter.",
                ConvergenceWarning,
            )
        return coef, level - means @ coef, pull(y, coef)[1], steps

    fits = [fit(y, alpha) for y, alpha in zip(table.Y.T, alphas, strict=True)]
    coef, intercept, residual, steps = map(np.array, zip(*fits, strict=True))
    return Solution(coef.T, intercept, residual, iterations=steps)
