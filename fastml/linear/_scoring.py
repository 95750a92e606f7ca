"""X @ coef.T + intercept, with bits that follow neither our threads nor those of BLAS."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml._fitting.inputs import FLOATS, Matrix
from fastml.kernels.linear.scores import GROUP, score_rows
from fastml.kernels.rows import seconds_per_row
from fastml.runtime import blas, cost, pieces, team

# Input smaller than this is scored without a thought of threads.
_FEW_VALUES = 1 << 14
# Past a group of models and so many rows, a matrix product makes better use of each row.
_FEW_ROWS = 8
_VALUES_PER_PIECE, _LEAST_ROWS = 1 << 17, 128

Scored = tuple[np.ndarray, np.ndarray, bool]  # the scores, the winners, and whether all are finite


def evaluate(
    X: Matrix, coef: Any, intercept: Any, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The finite scores (rows, models) of a checked X, and the number of each row's class."""
    if type(coef) is not np.ndarray and not sp.issparse(coef):  # memory-mapped, or a user's list
        coef = np.asarray(coef)
    if coef.ndim == 1:
        coef = coef[None]
    intercept = np.asarray(intercept)
    if type(X) is not np.ndarray or type(coef) is not np.ndarray:
        scores, winners, finite = _by_product(X, coef, intercept)
    elif _suits_kernel(X, coef, intercept) and (len(coef) <= GROUP or len(X) <= _FEW_ROWS):
        scores, winners, finite = _by_rows(X, coef, intercept, n_jobs)
    elif len(X) <= _FEW_ROWS and _suits_kernel(*(alike := _of_one_type(X, coef, intercept))):
        scores, winners, finite = _by_rows(alike[0], alike[1], alike[2], n_jobs)
    else:
        scores, winners, finite = _by_pieces(X, coef, intercept, n_jobs)
    if not finite:
        raise FloatingPointError(
            f"The score of row {np.isfinite(scores).all(1).argmin()} overflows {scores.dtype}. "
            "Scale the data as the training data was scaled."
        )
    return scores, winners


def evaluate_row(X: Any, coef: Any, intercept: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """As `evaluate`, for a server's one unchecked row; None if anything about it is unusual.

    It needs no scan, since NaN and infinity show in its scores.
    """
    if not (type(X) is type(coef) is np.ndarray and X.shape[:1] == (1,) and X.ndim == 2):
        return None
    if coef.ndim == 1:
        coef = coef[None]
    intercept = np.asarray(intercept)
    if not (X.dtype in FLOATS and X.flags.carray and _suits_kernel(X, coef, intercept)):
        return None
    scored = np.empty((1, len(coef)), X.dtype), np.empty(1, np.intp)
    finite = score_rows(X, coef, intercept if intercept.ndim else intercept[None], *scored)
    return scored if finite else None


def _suits_kernel(X: np.ndarray, coef: np.ndarray, intercept: np.ndarray) -> bool:
    """The kernel trusts its arguments, and users may assign anything to `coef_`."""
    return (
        X.dtype == coef.dtype == intercept.dtype
        and intercept.size > 0
        and coef.shape == (intercept.size, X.shape[1])
        and intercept.ndim <= 1
        and coef.flags.c_contiguous
    )


def _of_one_type(*arrays: np.ndarray) -> Any:
    dtype = np.result_type(*arrays)
    return tuple(np.ascontiguousarray(a, dtype) for a in arrays) if dtype in FLOATS else arrays


def _by_rows(X: np.ndarray, coef: np.ndarray, intercept: np.ndarray, n_jobs: int | None) -> Scored:
    scores, winners = np.empty((len(X), len(coef)), X.dtype), np.empty(len(X), np.intp)
    intercept = intercept if intercept.ndim else intercept[None]
    if X.size < _FEW_VALUES:
        return scores, winners, score_rows(X, coef, intercept, scores, winners)

    def score(member: team.Member) -> bool:
        part = member.share(len(X))
        return score_rows(X[part], coef, intercept, scores[part], winners[part])

    threads = team.threads_for(n_jobs, scores.size * seconds_per_row(X))
    return scores, winners, all(team.run(score, threads))


def _by_pieces(
    X: np.ndarray, coef: np.ndarray, intercept: np.ndarray, n_jobs: int | None
) -> Scored:
    scores = np.empty((len(X), len(coef)), np.result_type(X, coef, intercept))
    coef, winners = coef.astype(scores.dtype, copy=False), np.empty(len(X), np.intp)

    def score(part: slice) -> bool:
        scores[part], winners[part], finite = _by_product(X[part], coef, intercept)
        return finite

    size = max(_LEAST_ROWS, _VALUES_PER_PIECE // (X.shape[1] + len(coef)))
    threads = team.threads_for(n_jobs, cost.seconds(products=X.size * max(len(coef), GROUP)))
    with blas.single_threaded():
        return scores, winners, all(pieces.each(score, pieces.of_size(len(X), size), threads))


def _by_product(X: Matrix, coef: Any, intercept: np.ndarray) -> Scored:
    with np.errstate(over="ignore", invalid="ignore"):
        product = X @ coef.T
        scores = (product.toarray() if sp.issparse(product) else product) + intercept
    winners = scores.argmax(1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(np.intp)
    return scores, winners, bool(np.isfinite(scores).all())
