"""Standardising columns."""

from typing import Any

import numpy as np
import scipy.sparse as sp


def standardize(X: Any) -> Any:
    """Columns of variance 1, or constant ones as they are. Dense columns are also centred."""
    if sp.issparse(X):
        variances = X.power(2).mean(axis=0) - X.mean(axis=0) ** 2
        return X @ sp.diags_array(np.where(variances > 0, variances, 1) ** -0.5)
    centred = X - X.mean(axis=0, dtype=np.float64).astype(X.dtype)
    variances = np.square(centred).mean(axis=0, dtype=np.float64)
    centred /= np.sqrt(np.where(variances > 0, variances, 1)).astype(X.dtype)
    return centred
