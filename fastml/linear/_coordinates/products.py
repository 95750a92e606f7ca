"""The Gram matrix of a tall table and of its folds, in float32 where that is as good."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from fastml.kernels.linear.cholesky import upper_factor
from fastml.linear._coordinates.gram import MOST_WEIGHTS
from fastml.linear._squares.selection import training_rows
from fastml.linear._squares.summary import Summary
from fastml.linear._squares.table import FLOAT64, Passes, Table

_SPARSE_COLUMNS = 256  # a Gram matrix of more would lose much by treating the zeros as values
_FLOAT32_COLUMNS = 128  # with fewer, float64 costs little more
_LEAST_EIGENVALUE = 1e-3  # of the correlations, for float32's rounding to be far below it


def suits_gram(table: Passes) -> bool:
    if not isinstance(table, Table):
        return True
    most = _SPARSE_COLUMNS if sp.issparse(table.X) else MOST_WEIGHTS
    return table.X.shape[1] <= most and not table.is_wide


class Products(NamedTuple):
    summary: Summary
    dtype: np.dtype  # in which they were made

    @classmethod
    def of(cls, table: Passes) -> "Products":
        _, columns, _, dtype = table.layout
        if dtype != FLOAT64 and columns >= _FLOAT32_COLUMNS:
            squares = (summary := table.gram(dtype)).matrix.diagonal()
            held = np.where(squares, (squares > 1e-20) & (squares < 1e30), ~summary.matrix.any(1))
            if held.all() and _is_clear_of_rounding(summary, summary, table.n_jobs):
                return cls(summary, dtype)
        summary = table.gram(FLOAT64)
        if not np.isfinite(summary.matrix).all():
            raise FloatingPointError("The squares of X or y overflow float64. Scale them down.")
        return cls(summary, FLOAT64)

    def of_fold(self, table: Table, train: np.ndarray) -> tuple[Table, Summary]:
        fold, summary = training_rows(table, train, self.summary, self.dtype)
        if self.dtype == FLOAT64 or _is_clear_of_rounding(summary, self.summary, table.n_jobs):
            return fold, summary
        return fold, fold.gram()


def _is_clear_of_rounding(summary: Summary, whole: Summary, n_jobs: int | None) -> bool:
    """Whether every mixture of its columns varies by far more than the `whole` was rounded."""
    columns = summary.columns
    products, sizes = summary.centred()[:columns, :columns], whole.matrix.diagonal()[1:][:columns]
    diagonal = np.where(sizes > 0, products.diagonal() - _LEAST_EIGENVALUE * sizes, 1)
    return upper_factor(products, diagonal, n_jobs=n_jobs) is not None
