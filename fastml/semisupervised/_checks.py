"""Checks of partial labels, and of fitted arrays that a user may have replaced."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import column_or_1d

from fastml._fitting.inputs import Matrix, as_matrix
from fastml._fitting.targets import check_labels, is_missing


def labelled_rows(y: Any, rows: int, name: str = "y") -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a label, and their labels.

    -1 marks a row without one. So do "-1", which NumPy makes of it among text, an empty text, and
    None or NaN among objects.
    """
    if y is not None and not sp.issparse(y) and not np.ma.is_masked(y):
        given, y = y, np.asarray(y)
        if y.dtype.kind == "U" and isinstance(given, list | tuple):  # a NaN has become "nan"
            y = np.array(given, dtype=object)
        y = column_or_1d(y, warn=True, input_name=name)
        if y.dtype == object:
            known = np.array([not (is_missing(v) or v in (-1, "-1", "")) for v in y], dtype=bool)
        elif y.dtype.kind in "US":
            known = ~np.isin(y, np.array(["-1", ""], y.dtype.kind))
        else:
            known = y != -1
        if not known.any():
            raise ValueError(f"{name} marks every row as unlabelled; label some of each class.")
        if y.dtype.kind == "f" and np.isnan(y).any():
            row = np.isnan(y).argmax()
            raise ValueError(f"{name} contains NaN in row {row}; mark unlabelled rows with -1.")
        y = np.where(known, y, y[known.argmax()])  # so that errors name the right row
    labels = check_labels(y, rows, name)
    return np.flatnonzero(known), labels[known]


def fitted_rows(estimator: Any) -> Matrix:
    """`X_`, as kernels can trust it."""
    X = as_matrix(estimator.X_, n_jobs=estimator.n_jobs, name="X_")
    if X.shape[1] != (columns := estimator.n_features_in_):
        raise ValueError(f"X_ has shape {X.shape}, but needs {columns} columns; fit it again.")
    return X
