"""Least squares by factorisation, from the cheapest summary that is accurate enough.

The summaries are a Gram matrix in float32, one in float64, and an orthogonal factor. A Gram matrix
need only be good enough for refinement to converge, since the residuals come from the rows.
"""

from itertools import takewhile
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from fastml.linear._squares import dual
from fastml.linear._squares.factor import Factor, cholesky, orthogonal
from fastml.linear._squares.refinement import refine
from fastml.linear._squares.solution import Solution, joined
from fastml.linear._squares.summary import EPSILON, Summary
from fastml.linear._squares.table import FLOAT64, Passes

# Bounds on a Gram matrix's relative error, which overstate it by a digit or so.
_REFINABLE = {4: 3e-2, 8: 1e-4}  # by the bytes of the type that it was multiplied in
_FINAL = 1e-9
_UNSEEN = 1e-4  # an error of this share of the data's own rounding needs no refinement

# Refining a target costs about as much as this many columns of the Gram matrix.
_COLUMNS_PER_TARGET = 64
_ALWAYS_REFINED = 4


class _Request(NamedTuple):
    alpha: float
    targets: np.ndarray  # positions in [X, Y]
    table: Passes | None  # all the rows, if they are at hand for refinement
    errors: bool
    exact: bool
    n_jobs: int | None


def solve(
    table: Passes,
    alphas: np.ndarray,
    earlier: Summary | None = None,
    *,
    errors: bool = False,
    exact: bool = False,
) -> tuple[Solution, Summary]:
    """Fit the table's rows and the `earlier` ones, with a penalty for each target.

    `exact` asks for a summary that is accurate without refinement, as later rows and standard
    `errors` need.
    """
    rows, columns = None if earlier else table, table.layout.columns
    groups = [np.flatnonzero(alphas == alpha) for alpha in np.unique(alphas)]
    requests = [
        _Request(alphas[g[0]], columns + g, rows, errors, exact, table.n_jobs) for g in groups
    ]
    for dtype in _gram_types(table, earlier, exact):
        summary = table.gram(dtype)
        summary = earlier.squared().merge(summary) if earlier else summary
        found = list(takewhile(bool, (_from_gram(summary, dtype, r) for r in requests)))
        if len(found) == len(requests):
            parts, summaries = zip(*filter(None, found), strict=True)
            return joined(parts, groups), summaries[0]
    summary = earlier.merge(table.root()) if earlier else table.root()
    return joined([_from_root(summary, r) for r in requests], groups), summary


def _gram_types(table: Passes, earlier: Summary | None, exact: bool) -> list[np.dtype]:
    rows, columns, targets, dtype = table.layout
    if rows + (len(earlier.matrix) if earlier else 0) <= columns:
        return []
    if dtype == FLOAT64 or exact or columns < _COLUMNS_PER_TARGET * targets:
        return [FLOAT64]
    return [dtype, FLOAT64]


def _from_gram(
    summary: Summary, dtype: np.dtype, request: _Request
) -> tuple[Solution, Summary] | None:
    """The solution and a summary to carry on from, or None if this one is too coarse."""
    alpha, targets, table, _, exact, n_jobs = request
    columns, info = summary.columns, np.finfo(dtype)
    raw = summary.matrix.diagonal()
    empty = raw == 0
    empty[empty] = ~summary.matrix[empty].any(1)
    if not (np.isfinite(raw) & (empty | (raw > info.tiny / info.eps**2))).all() or empty[0]:
        return None  # a product overflowed or underflowed
    centred = summary.centred(n_jobs)
    spreads = centred.diagonal()
    if (raw[1:] > spreads / np.sqrt(info.eps)).any():
        return None  # the origin is so far off that centring cancels

    # The error of the coefficients is about `error` over the least eigenvalue.
    inflation = np.max(raw[1:] / np.where(empty[1:], 1, spreads), initial=1)
    error = 4 * float(info.eps) * np.sqrt(columns) * inflation
    table = table if _repays_refinement(len(targets), columns) else None
    limit = _REFINABLE[dtype.itemsize] if table and not exact else max(_FINAL, summary.rounding)
    factor = cholesky(summary, centred, alpha, error / limit, n_jobs)
    suspects = factor.lengths[factor.dropped] > 0
    if error > limit * (least := factor.least_eigenvalue()):
        return None
    if (factor.upper.diagonal() <= factor.noise[factor.kept]).any():
        return None
    if suspects.any() and (alpha or not table or not _repays_refinement(suspects.sum(), columns)):
        return None

    # A suspect is fitted as one more target: it is dependent if nothing but noise is left.
    moments = centred[np.ix_(factor.kept, targets)]
    basic = np.hstack([factor.solve(moments), factor.mixture[:, suspects]])
    fitted, count = np.append(targets, factor.dropped[suspects]), len(targets)
    intercepts = summary.intercepts(basic[:, :count], targets, factor.kept)
    squares = spreads[targets] - np.sum(basic[:, :count] * (moments + alpha * basic[:, :count]), 0)
    cancelled = (squares < spreads[targets] * EPSILON * 1e6).any()
    if table and (cancelled or suspects.any() or error > _UNSEEN * summary.rounding * least):
        basic, intercepts, squares, converged = refine(table, summary, factor, alpha, fitted, basic)
        if not converged or (np.sqrt(squares[count:]) > factor.noise[fitted[count:]]).any():
            return None
        factor.mixture[:, suspects] = basic[:, count:]
    elif cancelled:
        return None  # too few digits of the squares survive the subtraction
    basic, intercepts, squares = basic[:, :count], intercepts[:count], squares[:count]
    solution = _completed(summary, factor, request, Solution(basic, intercepts, squares))
    if suspects.any() and count == len(summary.origin) - columns:
        summary = _as_root(summary, factor, basic, squares)
    return solution, summary


def _from_root(summary: Summary, request: _Request) -> Solution:
    alpha, targets, table, errors, _, n_jobs = request
    wide = len(summary.matrix) <= summary.columns and not errors
    if wide and (solution := dual.solve(summary, alpha, targets, n_jobs)):
        return solution
    centred = summary.centred(n_jobs)
    factor, basic = orthogonal(summary, centred, alpha, targets)
    intercepts = summary.intercepts(basic, targets, factor.kept)
    squares = np.sum((centred[:, factor.kept] @ basic - centred[:, targets]) ** 2, 0)
    if table and _repays_refinement(len(targets), summary.columns):
        *better, converged = refine(table, summary, factor, alpha, targets, basic)
        if converged:
            basic, intercepts, squares = better
    return _completed(summary, factor, request, Solution(basic, intercepts, squares))


def _repays_refinement(targets: int, columns: int) -> bool:
    return targets <= max(_ALWAYS_REFINED, 4 * columns // _COLUMNS_PER_TARGET)


def _completed(summary: Summary, factor: Factor, request: _Request, basic: Solution) -> Solution:
    """From the solution on the kept columns to the shortest one on all."""
    coef = factor.shortest(basic.coef)
    moved = coef.copy()
    moved[factor.kept] -= basic.coef
    intercept = basic.intercept - summary.means()[: summary.columns] @ moved
    rank = np.full(len(intercept), len(factor.kept))
    errors = _errors(summary, factor, request.alpha, basic.squares) if request.errors else None
    return Solution(coef, intercept, basic.squares, rank, errors)


def _errors(summary: Summary, factor: Factor, alpha: float, squares: np.ndarray) -> np.ndarray:
    """With C the inverse of X'X + alpha I, the covariance is variance * (C - alpha C C)."""
    rank = len(factor.kept)
    root = factor.shortest(solve_triangular(factor.upper, np.eye(rank)) if rank else np.eye(0))
    rows = np.vstack([summary.means()[: summary.columns] @ root, root])
    spreads = np.sum(rows**2, 1)
    if alpha:
        spreads -= alpha * np.sum((rows @ root.T) ** 2, 1)
    spreads[0] += summary.intercept / summary.total
    freedom = summary.total - summary.intercept - (rank - alpha * np.sum(root**2))
    if freedom <= 0:
        return np.full((len(rows), len(squares)), np.inf)
    return np.sqrt(np.outer(spreads.clip(0), squares / freedom))


def _as_root(summary: Summary, factor: Factor, basic: np.ndarray, squares: np.ndarray) -> Summary:
    """A summary in which the dependence is exact, as it is not in the Gram matrix."""
    upper, rank, first = np.triu(factor.upper), len(factor.kept), 1 + summary.columns
    root = np.zeros((1 + rank + len(squares), len(summary.matrix)))
    root[0] = np.sqrt(summary.total) * np.r_[1, summary.shift()]
    body = root[1 : 1 + rank]
    body[:, 1 + factor.kept], body[:, 1 + factor.dropped] = upper, upper @ factor.mixture
    body[:, first:] = upper @ basic
    root[1 + rank :, first:] = np.diag(np.sqrt(squares))
    return summary._replace(matrix=root, is_root=True)
