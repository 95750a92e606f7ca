"""All that PCA needs of a tall table. It merges over blocks of rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastml.kernels.summaries.gram import column_products, rough_centre

# Below this mean square, products in float32 may have underflowed.
_SMALLEST_SAFE = 1e-20


class Scatter(NamedTuple):
    """In float64. The mean is in two parts, so that merging loses nothing far from the origin."""

    rows: int
    origin: np.ndarray
    offset: np.ndarray  # the mean, less the origin
    matrix: np.ndarray  # the sum of the centred rows' outer products

    @classmethod
    def of(cls, X: Any, dtype: DTypeLike, n_jobs: int | None) -> "Scatter":
        """Of an array or CSR matrix, multiplied in `dtype`. NaN or overflow shows in the trace."""
        rows = X.shape[0]
        with np.errstate(over="ignore", invalid="ignore"):
            origin = rough_centre(X).astype(np.float64)
            full = column_products(X, origin, None, np.dtype(dtype), n_jobs)
            sums, matrix = full[0, 1:], full[1:, 1:]
            if dtype == np.float32 and not _SMALLEST_SAFE < matrix.trace() / rows < np.inf:
                return cls.of(X, np.float64, n_jobs)
            shift = np.outer(sums, sums / rows)
            return cls(rows, origin, sums / rows, np.subtract(matrix, shift, out=shift))

    def merge(self, other: "Scatter") -> "Scatter":
        rows = self.rows + other.rows
        with np.errstate(over="ignore", invalid="ignore"):
            gap = (other.origin - self.origin) + (other.offset - self.offset)
            step = gap * (other.rows / rows)
            matrix = np.outer(self.rows * gap, step)
            matrix += self.matrix
            matrix += other.matrix
            return Scatter(rows, self.origin, self.offset + step, matrix)
