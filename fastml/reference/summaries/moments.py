"""Weighted counts, means and variances of columns, leaving NaN out."""

from typing import Any

import numpy as np
import scipy.sparse as sp


def column_moments(
    X: Any, weights: np.ndarray | None = None, codes: np.ndarray | None = None, classes: int = 1
) -> tuple[np.ndarray, ...]:
    """Three arrays (columns,); with `codes`, (classes, columns). All are 0 where nothing counts."""
    X = (X.toarray() if sp.issparse(X) else X).astype(np.float64)
    weights = np.ones(len(X)) if weights is None else weights
    if codes is not None:
        by_class = [column_moments(X[codes == k], weights[codes == k]) for k in range(classes)]
        return tuple(np.array(field) for field in zip(*by_class, strict=True))

    present = ~np.isnan(X)
    counts = weights @ present
    divisor = np.where(counts > 0, counts, 1)
    means = weights @ np.where(present, X, 0) / divisor
    return counts, means, weights @ np.where(present, X - means, 0) ** 2 / divisor
