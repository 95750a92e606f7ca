"""Turns whatever the user passes as X into something a kernel can trust."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from fastml._fitting.sparse import check_structure
from fastml.kernels.layout import in_c_order
from fastml.kernels.scan import all_finite

# A C-contiguous array, or a CSR matrix whose structure has been checked.
Matrix = Any

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def check_X(
    estimator: BaseEstimator,
    X: Any,
    *,
    reset: bool,
    dtypes: tuple[np.dtype, ...] = FLOATS,
    allow_nd: bool = False,
    computed_in: np.dtype | None = None,
    name: str = "X",
    scan: bool = True,
) -> Matrix:
    """Validate X as `as_matrix` does, and record its columns (`reset`) or match them to the fit's.

    A frame with the fitted columns in another order is put in the fitted order.
    """
    known = estimator.__dict__
    if (
        not reset
        and _is_ready(X, dtypes, allow_nd)
        and X.shape[1] == known.get("n_features_in_")
        and "feature_names_in_" not in known
    ):  # the path of a server that predicts row by row: a microsecond or two
        return _require_finite(X, computed_in, estimator.n_jobs, name) if scan else X

    X = X if reset else in_fitted_order(estimator, X)
    matrix = as_matrix(X, dtypes, allow_nd, computed_in, estimator.n_jobs, name, scan)
    if reset and not hasattr(X, "columns"):
        known.pop("feature_names_in_", None)
        estimator.n_features_in_ = matrix.shape[1]
    else:
        validate_data(
            estimator, X if hasattr(X, "columns") else matrix, reset=reset, skip_check_array=True
        )
    return matrix


def check_dense_X(estimator: BaseEstimator, X: Any, **options: Any) -> np.ndarray:
    """As `check_X`, for an estimator that takes no sparse matrices."""
    if sp.issparse(X):
        raise TypeError(
            f"{type(estimator).__name__} needs dense rows, but X is sparse; pass X.toarray()."
        )
    return check_X(estimator, X, **options)


def in_fitted_order(estimator: BaseEstimator, X: Any) -> Any:
    """X, reordered if it is a frame with just the fitted columns."""
    if "feature_names_in_" in estimator.__dict__ and hasattr(X, "columns"):
        fitted, given = list(estimator.feature_names_in_), list(X.columns)
        if given != fitted and len(given) == len(fitted) and set(given) == set(fitted):
            return X[fitted]
    return X


def as_matrix(
    X: Any,
    dtypes: tuple[np.dtype, ...] = FLOATS,
    allow_nd: bool = False,
    computed_in: np.dtype | None = None,
    n_jobs: int | None = None,
    name: str = "X",
    scan: bool = True,
) -> Matrix:
    """X as a non-empty, finite, C-contiguous array or a sound CSR matrix.

    It keeps its dtype if that is one of `dtypes`, and otherwise takes the first. It is not copied
    if it is ready as it is. `computed_in` is the float type that its values must fit. Without
    `scan`, NaN and infinity are left for the caller to find.
    """
    if _is_ready(X, dtypes, allow_nd):
        return _require_finite(X, computed_in, n_jobs, name) if scan else X
    if sp.issparse(X):
        check_structure(X, name, n_jobs)  # before SciPy's conversions, which trust it too
    elif np.ma.is_masked(X):
        raise ValueError(f"{name} has masked entries; fill them in or drop their rows.")
    if hasattr(X, "columns") and not len(X.columns):
        raise ValueError(
            f"{name} has no columns. If it was cut from a file that was read as one column, "
            "read that with its separator, as in sep=';'."
        )
    refuse_dates(X, name)
    converted = isinstance(X, np.ndarray) and X.dtype not in dtypes
    try:
        with np.errstate(over="ignore"):
            X = check_array(
                X,
                accept_sparse="csr",
                dtype=list(dtypes),
                order="C" if converted else None,  # one copy at most, and ours is quicker
                allow_nd=allow_nd,
                ensure_all_finite=False,
                input_name=name,
            )
    except (TypeError, ValueError) as error:
        if hasattr(X, "columns") and (cause := _odd_cell(X)):
            raise ValueError(f"{name} must hold numbers, but {cause}") from error
        if type(X) is np.ndarray and X.dtype.kind in "OUS" and not all(map(_is_number, X.flat)):
            cure = "Encode text, and impute what is missing."
            raise type(error)(f"{name} must hold numbers: {error}. {cure}") from error
        raise
    if sp.issparse(X):
        index = np.int32 if X.indices.dtype == X.indptr.dtype == np.int32 else np.int64
        parts = [(X.data[: X.nnz], dtypes[0] if X.dtype not in dtypes else X.dtype)]
        parts += [(X.indices[: X.nnz], index), (X.indptr, index)]
        X = sp.csr_array(X.shape)  # filled by hand: the constructor would narrow the indices
        X.data, X.indices, X.indptr = (in_c_order(np.asarray(*part)) for part in parts)
    else:
        X = in_c_order(np.asarray(X, X.dtype if X.dtype in dtypes else dtypes[0]), n_jobs)
    return _require_finite(X, computed_in, n_jobs, name) if scan else X


def _is_ready(X: Any, dtypes: tuple[np.dtype, ...], allow_nd: bool) -> bool:
    return (
        type(X) is np.ndarray
        and (X.ndim == 2 or (allow_nd and X.ndim > 2))
        and X.size > 0
        and X.dtype in dtypes
        and X.flags.c_contiguous
        and X.flags.aligned
    )


def _require_finite(X: Matrix, dtype: np.dtype | None, n_jobs: int | None, name: str) -> Matrix:
    values = X if type(X) is np.ndarray else X.data
    if values.dtype.kind != "f" or all_finite(values, dtype, n_jobs):
        return X

    limit = np.finfo(dtype or values.dtype).max
    flat = values.reshape(-1)
    first = int(np.argmin(np.abs(flat) <= limit))
    if values is X:
        row, column = divmod(first, X[0].size)
    else:
        row, column = int(np.searchsorted(X.indptr, first, "right")) - 1, X.indices[first]
    place = f"row {row}, column {column}"
    if values is X and X[row].size > 1 and np.isnan(X[row]).all():
        cause = f"NaN in all of row {row}; drop empty rows, as with frame.dropna(how='all')"
    elif values is X and len(X) > 1 and np.isnan(X.reshape(len(X), -1)[:, column]).all():
        cause = f"NaN in all of column {column}; drop the empty column"
    elif np.isnan(flat[first]):
        cause = f"NaN at {place}; impute or drop missing values"
    elif np.isinf(flat[first]):
        cause = f"infinity, or a value too large for {limit.dtype}, at {place}; clip or drop it"
    else:
        cause = f"{flat[first]:g} at {place}, too large for {limit.dtype}; scale the data"
    raise ValueError(f"{name} contains {cause}.")


def refuse_dates(X: Any, name: str) -> None:
    """They would be cast to counts of an arbitrary unit, and a missing one to -2**63."""
    is_frame = hasattr(X, "columns") and hasattr(X, "dtypes")
    dtypes: list[Any] = list(X.dtypes) if is_frame else [getattr(X, "dtype", None)]
    for at, dtype in enumerate(dtypes):
        in_polars = hasattr(dtype, "is_temporal") and dtype.is_temporal()
        if in_polars or getattr(dtype, "kind", None) in ("m", "M"):
            place = f" in column {X.columns[at]!r}" if is_frame else ""
            raise ValueError(
                f"{name} holds dates or durations{place}; convert them to numbers of some unit."
            )


def _odd_cell(frame: Any) -> str | None:
    """Describe the first cell that is no number, with the likely reason."""
    for label, cells in zip(frame.columns, np.asarray(frame, dtype=object).T, strict=True):
        for row, cell in enumerate(cells):
            if cell is None or _is_number(cell):  # None becomes NaN, which has its own message
                continue
            if not isinstance(cell, str):
                return f"column {label!r} has {cell!r:.60} in row {row}. Convert or impute it."
            if _is_number(cell.replace(",", ".")) and frame.shape[1] > 1:
                cure = "If that is a decimal comma, read the file with decimal=','."
            elif frame.shape[1] == 1 and (seen := [s for s in ";\t|, " if s in cell]):
                cure = f"If the file separates its columns so, read it with sep={seen[0]!r}."
            else:
                cure = "Encode text columns, and read missing-value marks with na_values."
            return f"column {label!r} has the text {cell[:60]!r} in row {row}. {cure}"
    return None


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True


def in_output_order(transformer: Any, codes: Any) -> Any:
    """A frame that has the columns of the transformer's output, with them in their order."""
    if not hasattr(codes, "columns"):
        return codes
    names = transformer.get_feature_names_out().tolist()
    return codes[names] if set(codes.columns) == set(names) else codes
