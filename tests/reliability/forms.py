"""Ways to change an array: into another form of the same numbers, or into bad input."""

import numpy as np
import pandas as pd
import scipy.sparse as sp


def with_cell(value, dtype=float):
    def change(X):
        X = X.astype(dtype)
        X[(3,) + (0,) * (X.ndim - 1)] = value
        return X

    return change


def frame(X):
    return pd.DataFrame(X).add_prefix("x") if X.ndim == 2 else X


def nullable(X):
    return frame(X).convert_dtypes() if X.ndim == 2 else X


def read_only(X):
    return np.frombuffer(X.tobytes()).reshape(X.shape)


def malformed(part, at, value, layout=sp.csr_array):
    def change(X):
        X = layout(X.reshape(len(X), -1))
        getattr(X, part)[at] = value
        return X

    return change


def short_data(X):
    X = sp.csr_array(X.reshape(len(X), -1))
    X.data = X.data[:2].copy()
    return X


def doubled_entries(X):
    X = sp.csr_array(X.reshape(len(X), -1))
    return sp.csr_array((X.data.repeat(2) / 2, X.indices.repeat(2), X.indptr * 2), X.shape)


# The same numbers in another form. A table of features must be taken in each of the first.
FORMS = {
    "read-only": read_only,
    "strided": lambda X: X.repeat(2, -1)[..., ::2],
    "backwards": lambda X: X[::-1].copy()[::-1],
    "Fortran order": np.asfortranarray,
    "unaligned": lambda X: np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape),
    "big-endian": lambda X: X.astype(">f8"),
    "half precision": lambda X: X.astype(np.float16),
    "long double": lambda X: X.astype(np.longdouble),
    "lists": np.ndarray.tolist,
    "objects": lambda X: X.astype(object),
    "object columns": lambda X: frame(X).astype(object),
    "nullable columns": nullable,
}
BAD = {
    "NaN": with_cell(np.nan),
    "None": with_cell(None, object),
    "NA": lambda X: nullable(with_cell(np.nan)(X)),
    "masked": lambda X: np.ma.masked_invalid(with_cell(np.nan)(X)),
    "infinity": with_cell(np.inf),
    "minus infinity": with_cell(-np.inf),
    "a word": with_cell("many", object),
    "a dict": with_cell({}, object),
    "complex": with_cell(1j, complex),
    "no rows": lambda X: X[:0],
    "no columns": lambda X: X[..., :0],
    "column too high": malformed("indices", 1, 1 << 30),
    "column negative": malformed("indices", 1, -(1 << 30)),
    "row too high": malformed("indices", 1, 1 << 30, sp.csc_array),
    "coordinate too high": malformed("col", 1, 1 << 30, sp.coo_array),
    "pointer too high": malformed("indptr", 2, 1 << 30),
    "pointer negative": malformed("indptr", 2, -(1 << 30)),
    "too few values": short_data,
}
