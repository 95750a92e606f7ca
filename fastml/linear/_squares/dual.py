"""More columns than rows: the coefficients are X' a, where (X X' + alpha I) a = y."""

import numpy as np
from scipy.linalg import blas, lapack

from fastml.kernels.summaries.gram import row_products
from fastml.linear._squares.refinement import converges, relative_size
from fastml.linear._squares.solution import Solution
from fastml.linear._squares.spectrum import from_root
from fastml.linear._squares.summary import EPSILON, Summary
from fastml.linear._squares.table import FLOAT64


def solve(
    summary: Summary, alpha: float, targets: np.ndarray, n_jobs: int | None
) -> Solution | None:
    """From a root. None if there is no penalty and the rows are close to dependent."""
    single: list[np.dtype] = [np.dtype(np.float32)] if summary.rounding > EPSILON else []
    for dtype in [*single, FLOAT64]:
        if solution := _by_cholesky(summary, alpha, targets, dtype, n_jobs):
            return solution
    if not alpha:
        return None
    spectrum, chosen = from_root(summary), targets - summary.columns
    coef = spectrum.coefficients(alpha)[:, chosen]
    return Solution(coef, summary.intercepts(coef, targets), spectrum.squares(alpha)[chosen])


def _by_cholesky(
    summary: Summary, alpha: float, targets: np.ndarray, dtype: np.dtype, n_jobs: int | None
) -> Solution | None:
    root, info = summary.matrix, np.finfo(dtype)
    X = root[:, 1 : 1 + summary.columns]
    ones = root[:, :1] / np.linalg.norm(root[:, 0]) * summary.intercept

    def centred(vectors: np.ndarray) -> np.ndarray:
        return vectors - ones @ (ones.T @ vectors)

    # Centring makes `ones` a null vector. Any eigenvalue would do for it, since y has none of it.
    products = row_products(X, None, dtype, n_jobs)
    typical = products.diagonal().mean()
    if not info.tiny / info.eps**2 < typical < float(info.max * info.eps) - alpha:
        return None
    cross = products @ ones
    cross -= ones * ((ones.T @ cross + typical) / 2)
    products = blas.dsyr2(-1, ones[:, 0], cross[:, 0], a=products.T, overwrite_a=True)
    np.fill_diagonal(products, products.diagonal() + alpha)
    # A factor is no more accurate than its products, so it is found in their type.
    factorise = lapack.dpotrf if dtype == FLOAT64 else lapack.spotrf
    upper, failed = factorise(products.astype(dtype, copy=False), clean=False, overwrite_a=True)
    upper = upper.astype(FLOAT64, copy=False)
    if failed or upper.diagonal().min() ** 2 < np.sqrt(info.eps) * typical:
        return None

    y = centred(root[:, 1 + targets])
    duals, residuals, coef = np.zeros_like(y), y, np.zeros((summary.columns, len(targets)))

    def improve() -> float:
        nonlocal duals, residuals, coef
        step = centred(lapack.dpotrs(upper, residuals - alpha * duals)[0])
        change = X.T @ step
        duals, coef = duals + step, coef + change
        residuals = y - centred(X @ coef)
        return relative_size(change, np.linalg.norm(coef, axis=0))

    improve()  # from zero to the plain solution
    if not converges(improve, summary.rounding):
        return None
    rank = None if alpha else np.full(len(targets), len(root) - summary.intercept)
    return Solution(coef, summary.intercepts(coef, targets), np.sum(residuals**2, 0), rank)
