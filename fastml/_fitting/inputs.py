"""Turns whatever the user passes as X into something a kernel can trust."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array

from fastml._fitting import causes, columns
from fastml._fitting.frames import plain_values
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

    is_frame = hasattr(X, "columns")
    places = columns.fitted_places(estimator, X) if is_frame and not reset else None
    matrix = as_matrix(X, dtypes, allow_nd, computed_in, estimator.n_jobs, name, scan)
    if isinstance(places, list):
        dense = type(matrix) is np.ndarray
        return matrix.take(places, 1) if dense else as_matrix(matrix[:, places], dtypes, scan=False)
    if reset and is_frame:
        columns.record_columns(estimator, X)
    elif reset:
        columns.forget_columns(estimator)
        estimator.n_features_in_ = matrix.shape[1]
    elif places is None:
        columns.check_other_columns(estimator, X if is_frame else matrix)
    return matrix


def check_dense_X(estimator: BaseEstimator, X: Any, **options: Any) -> np.ndarray:
    """As `check_X`, for an estimator that takes no sparse matrices."""
    if sp.issparse(X):
        raise TypeError(
            f"{type(estimator).__name__} needs dense rows, but X is sparse; pass X.toarray()."
        )
    matrix = check_X(estimator, X, **options)
    return matrix if type(matrix) is np.ndarray else matrix.toarray()  # a frame of sparse columns


def require_finite(estimator: BaseEstimator, X: Matrix) -> None:
    """The scan that `check_X` was told to leave out."""
    values = X if type(X) is np.ndarray else X.data
    if not all_finite(values, None, estimator.n_jobs):
        raise causes.not_finite(X, None, "X", columns.fitted_labels(estimator))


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
    frame = X if hasattr(X, "columns") else None
    values = None if frame is None else plain_values(frame, dtypes)
    if _is_ready(values, dtypes, allow_nd):
        return _require_finite(values, computed_in, n_jobs, name, frame) if scan else values
    X = _converted(X, dtypes, allow_nd, n_jobs, name) if values is None else values
    if sp.issparse(X):
        index = np.int32 if X.indices.dtype == X.indptr.dtype == np.int32 else np.int64
        parts = [(X.data[: X.nnz], dtypes[0] if X.dtype not in dtypes else X.dtype)]
        parts += [(X.indices[: X.nnz], index), (X.indptr, index)]
        X = sp.csr_array(X.shape)  # filled by hand: the constructor would narrow the indices
        X.data, X.indices, X.indptr = (in_c_order(np.asarray(*part)) for part in parts)
    else:
        X = in_c_order(np.asarray(X, X.dtype if X.dtype in dtypes else dtypes[0]), n_jobs)
    return _require_finite(X, computed_in, n_jobs, name, frame) if scan else X


def _converted(
    X: Any, dtypes: tuple[np.dtype, ...], allow_nd: bool, n_jobs: int | None, name: str
) -> Any:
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
    copied = isinstance(X, np.ndarray) and X.dtype not in dtypes
    try:
        with np.errstate(over="ignore"):
            return check_array(
                X,
                accept_sparse="csr",
                dtype=list(dtypes),
                order="C" if copied else None,  # one copy at most, and ours is quicker
                allow_nd=allow_nd,
                ensure_all_finite=False,
                input_name=name,
            )
    except (TypeError, ValueError) as error:
        if clearer := causes.unlike_samples(X, name) or causes.not_numbers(X, name, error):
            raise clearer from error
        raise


def _is_ready(X: Any, dtypes: tuple[np.dtype, ...], allow_nd: bool) -> bool:
    return (
        type(X) is np.ndarray
        and (X.ndim == 2 or (allow_nd and X.ndim > 2))
        and X.size > 0
        and X.dtype in dtypes
        and (flags := X.flags).c_contiguous
        and flags.aligned
    )


def _require_finite(
    X: Matrix, dtype: np.dtype | None, n_jobs: int | None, name: str, frame: Any = None
) -> Matrix:
    values = X if type(X) is np.ndarray else X.data
    if values.dtype.kind != "f" or all_finite(values, dtype, n_jobs):
        return X
    raise causes.not_finite(X, dtype, name, None if frame is None else columns.labels_of(frame))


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
