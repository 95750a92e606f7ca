"""Held-out predictions for a path of penalties, from one spectrum for each training set."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse as sp

from fastml.kernels.rows import dense_rows
from fastml.kernels.summaries.gram import row_products
from fastml.linear._splits import Split, training_weights
from fastml.linear._squares.spectrum import Spectrum, from_gram, from_root
from fastml.linear._squares.summary import EPSILON, Summary, root_of, triangle
from fastml.linear._squares.table import FLOAT64, Table
from fastml.runtime import cost, pieces, team

_ERROR = 1e-6  # in a prediction that only serves to choose the penalty
_NO_FREEDOM = 64 * EPSILON  # a leverage this near 1 is 1
_BLOCK_VALUES = 1 << 17


def leave_one_out(table: Table, alphas: np.ndarray) -> np.ndarray:
    """Each row's error (rows, targets, alphas) under the model of all the others.

    It is the row's residual in the full fit, divided by one minus its leverage.
    """
    table = _narrowed(table, alphas.min())
    summary = table.gram()
    spectrum = _spectrum(table, summary, alphas.min(), summary)
    rows, columns = table.X.shape
    weights = np.ones(rows) if table.weights is None else table.weights
    shrinkage = alphas / np.add.outer(spectrum.singular**2, alphas)
    given_up = spectrum.projections[:, :, None] * shrinkage[:, None]
    basis = spectrum.vectors / spectrum.singular
    saturated = len(shrinkage) + table.intercept >= np.count_nonzero(weights)
    errors = np.empty((rows, table.Y.shape[1], len(alphas)))

    def fill(part: slice) -> None:
        left = (dense_rows(table.X, part) - spectrum.means[:columns]) @ basis
        residuals = table.Y[part] - spectrum.means[columns:] - left @ spectrum.projections
        shares = weights[part, None] * left**2
        free = 1 - shares.sum(1) - weights[part] * table.intercept / table.total
        # Where an unpenalised fit passes through a row, what it leaves is zero, not rounding.
        exact = (weights[part] > 0) & (saturated | (free < _NO_FREEDOM))
        residuals[exact], free[exact] = 0, 0
        errors[part] = residuals[..., None] + np.tensordot(left, given_up, 1)
        errors[part] /= (free[:, None] + shares @ shrinkage)[:, None]

    threads = team.threads_for(table.n_jobs, cost.seconds(products=rows * basis.size, itemsize=8))
    pieces.each(fill, _blocks(rows, columns), threads)
    return errors


def k_fold(
    table: Table,
    alphas: np.ndarray,
    splits: Sequence[Split],
    score: Callable[[np.ndarray, np.ndarray], float],
) -> np.ndarray:
    """`score(test, predictions)` for each split and penalty."""
    table = _narrowed(table, alphas.min())
    columns, whole = table.X.shape[1], table.gram()
    seconds = cost.seconds(products=4 * len(splits) * columns**3, itemsize=8)
    threads = team.threads_for(table.n_jobs, seconds)
    if threads > 1:  # the threads take whole folds, since an eigensolver would use only one
        table = table._replace(n_jobs=1)

    def scores(split: Split) -> list[float]:
        train, test = split
        fold, summary = training_rows(table, train, whole)
        spectrum = _spectrum(fold, summary, alphas.min(), whole)
        coefs = spectrum.vectors @ np.hstack([spectrum.coordinates(alpha) for alpha in alphas])
        centre, levels = np.split(spectrum.means, [columns])
        blocks = (dense_rows(table.X, test[part]) for part in _blocks(len(test), columns))
        predicted = np.vstack([(block - centre) @ coefs for block in blocks])
        return [score(test, part + levels) for part in np.hsplit(predicted, len(alphas))]

    return np.array(pieces.each(scores, splits, threads))


def training_rows(
    table: Table, train: np.ndarray, whole: Summary, dtype: np.dtype = FLOAT64
) -> tuple[Table, Summary]:
    """A fold's table and summary: that of all rows, less that of the others, if those are few."""
    rows = len(table.Y)
    chosen = training_weights(table.weights, train, rows)
    fold = table._replace(weights=chosen)
    others = (1.0 if table.weights is None else table.weights) - chosen
    if others.min() < 0 or fold.total <= table.total / 3:
        return fold, fold.gram()
    left_out = table._replace(weights=others).gram(dtype)
    return fold, whole._replace(matrix=whole.matrix - left_out.matrix, total=fold.total)


def _spectrum(table: Table, summary: Summary, alpha: float, whole: Summary) -> Spectrum:
    largest = whole.matrix.diagonal()[1 : 1 + whole.columns].max()
    return from_gram(summary, alpha, _ERROR, largest) or from_root(table.root())


def _narrowed(table: Table, alpha: float) -> Table:
    """If X is wide, a table with no more columns than rows and the same products between rows.

    Ridge predicts the same from it, whatever the weights and the penalty.
    """
    if not table.is_wide:
        return table
    X, centre = table.X, table.origin[: table.X.shape[1]]
    if sp.issparse(X):
        products = (X.astype(FLOAT64) @ X.astype(FLOAT64).T).toarray()
    else:
        products = row_products(X, centre, FLOAT64, table.n_jobs)
    if 0 < EPSILON * products.trace() <= _ERROR * alpha:
        root = root_of(products)
    else:
        root = triangle((dense_rows(X, slice(None)) - centre).T)
    narrow = np.ascontiguousarray(root.T)
    return Table.of(narrow, table.Y, table.weights, table.intercept, table.n_jobs)


def _blocks(rows: int, columns: int) -> list[slice]:
    return pieces.of_size(rows, max(128, _BLOCK_VALUES // columns))
