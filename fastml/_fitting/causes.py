"""Why some input is no matrix of finite numbers, and what to do about it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fastml._fitting.columns import column_name

TEXT_CURE = (
    "Turn texts into numbers first: with scikit-learn's TfidfVectorizer or, for a network that "
    "begins with an Embedding, into a number for each token."
)


def not_numbers(X: Any, name: str, error: Exception) -> Exception | None:
    """An error that says more than `error`, which came of converting X; or None."""
    if hasattr(X, "columns"):
        cause = _odd_cell(X)
        return ValueError(f"{name} must hold numbers, but {cause}") if cause else None
    if isinstance(X, Mapping):
        return TypeError(
            f"{name} is a dict, but must be one table or array. For named columns, pass "
            f"pandas.DataFrame({name}); join several inputs side by side, as with numpy.hstack."
        )
    if isinstance(X, Iterator):
        return TypeError(
            f"{name} is an iterator, but must be a table or array. Make a list of its rows, or "
            "give its chunks to partial_fit in turn."
        )
    if not isinstance(X, list | tuple | str | np.ndarray) and not hasattr(X, "to_numpy"):
        return None
    if type(X) is np.ndarray and X.dtype.kind not in "OUS":
        return None
    cells = np.asarray(X, object)
    odd = next((cell for cell in cells.flat if not is_number(cell)), 0)
    if cells.ndim < 2 and isinstance(odd, str | bytes):
        return ValueError(f"{name} must hold numbers, but has the text {odd[:40]!r}. {TEXT_CURE}")
    if cells.ndim < 2 and isinstance(odd, Mapping):
        return TypeError(
            f"{name} must hold numbers, but its rows are dicts. Pass pandas.DataFrame({name}), or "
            "use scikit-learn's DictVectorizer."
        )
    if cells.ndim >= 2 and not is_number(odd):
        cure = "Encode text, and impute what is missing."
        return type(error)(f"{name} must hold numbers: {error}. {cure}")
    return None


def not_finite(X: Any, dtype: np.dtype | None, name: str, labels: list[str] | None) -> ValueError:
    """For the first value of an array or CSR matrix that is not finite in `dtype`."""
    values = X if type(X) is np.ndarray else X.data
    limit = np.finfo(dtype or values.dtype).max
    flat = values.reshape(-1)
    first = int(np.argmin(np.abs(flat) <= limit))
    if values is X:
        row, at = divmod(first, X[0].size)
    else:
        row, at = int(np.searchsorted(X.indptr, first, "right")) - 1, X.indices[first]
    column = f"column {column_name(labels, at)}"
    place = f"row {row}, {column}"
    if values is X and X[row].size > 1 and np.isnan(X[row]).all():
        cause = f"NaN in all of row {row}; drop empty rows, as with frame.dropna(how='all')"
    elif values is X and len(X) > 1 and np.isnan(X.reshape(len(X), -1)[:, at]).all():
        cause = f"NaN in all of {column}; drop the empty column"
    elif np.isnan(flat[first]):
        cause = f"NaN at {place}; impute or drop missing values"
    elif np.isinf(flat[first]):
        cause = f"infinity, or a value too large for {limit.dtype}, at {place}; clip or drop it"
    else:
        cause = f"{flat[first]:g} at {place}, too large for {limit.dtype}; scale the data"
    return ValueError(f"{name} contains {cause}.")


def _odd_cell(frame: Any) -> str | None:
    """Describe the first cell that is no number, with the likely reason."""
    for label, cells in zip(frame.columns, np.asarray(frame, dtype=object).T, strict=True):
        for row, cell in enumerate(cells):
            if cell is None or is_number(cell):  # None becomes NaN, which has its own message
                continue
            if not isinstance(cell, str):
                return f"column {label!r} has {cell!r:.60} in row {row}. Convert or impute it."
            if is_number(cell.replace(",", ".")) and frame.shape[1] > 1:
                cure = "If that is a decimal comma, read the file with decimal=','."
            elif frame.shape[1] == 1 and (seen := [s for s in ";\t|, " if s in cell]):
                cure = f"If the file separates its columns so, read it with sep={seen[0]!r}."
            else:
                cure = "Encode text columns, and read missing-value marks with na_values."
            return f"column {label!r} has the text {cell[:60]!r} in row {row}. {cure}"
    return None


def is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True


def unlike_samples(X: Any, name: str) -> ValueError | None:
    """For a list of images, or other arrays of several axes."""
    shapes = [getattr(sample, "shape", ()) for sample in X] if isinstance(X, list | tuple) else []
    other = next((i for i, shape in enumerate(shapes) if shape != shapes[0]), None)
    if other is None or len(shapes[0]) < 2:
        return None
    return ValueError(
        f"Sample {other} of {name} has shape {shapes[other]}, but sample 0 has {shapes[0]}; "
        "resize or crop them to one shape."
    )
