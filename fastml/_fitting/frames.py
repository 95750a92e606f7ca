"""The values of a pandas or Polars frame of dense numbers, far sooner than from `check_array`."""

from typing import Any

import numpy as np

_NUMBERS = {bool, int, float}
_POLARS_NUMBERS = {"Float64", "Int64", "Int32", "Boolean"}


def plain_values(frame: Any, dtypes: tuple[np.dtype, ...]) -> np.ndarray | None:
    """None for any other frame. `dtypes` are those that the caller takes, the first by default."""
    library = type(frame).__module__.partition(".")[0]
    if library not in ("pandas", "polars") or 0 in (shape := getattr(frame, "shape", (0,))):
        return None
    if library == "polars":
        row = _polars_row(frame) if shape[0] == 1 else None
        return _of_polars(frame) if row is None else row
    row = _pandas_row(frame) if shape[0] == 1 else None
    return _of_pandas(frame, dtypes) if row is None else row


def _polars_row(frame: Any) -> np.ndarray | None:
    kinds, row = {type(kind).__name__ for kind in frame.dtypes}, frame.row(0)
    plain = "Float64" in kinds and kinds <= _POLARS_NUMBERS and None not in row
    return np.array([row], np.float64) if plain else None


def _pandas_row(frame: Any) -> np.ndarray | None:
    """`frame.dtypes` alone takes longer than a prediction, so the values must tell their type."""
    row = frame.to_numpy()
    if row.dtype != object:
        return row if row.dtype.kind in "fi" else None
    if not set(map(type, row[0])) <= _NUMBERS:  # a boolean column makes objects of all
        return None
    row = row.astype(np.float64)
    with np.errstate(over="ignore"):  # if float32 holds them all, it may be the frame's type
        return None if (row.astype(np.float32) == row).all() else row


def _of_polars(frame: Any) -> np.ndarray | None:
    plain = all(kind.to_python() in _NUMBERS for kind in set(frame.dtypes))
    values = frame.to_numpy() if plain else None
    return None if values is None or values.dtype == object else values


def _of_pandas(frame: Any, dtypes: tuple[np.dtype, ...]) -> np.ndarray | None:
    kinds = set(frame.dtypes.values)
    if not all(kind.kind in "fiub" for kind in kinds):
        return None
    sparse = [kind for kind in kinds if hasattr(kind, "fill_value")]
    if len(sparse) == len(kinds) and all(kind.fill_value == 0 for kind in sparse):
        return None
    with np.errstate(over="ignore"):
        if not all(isinstance(kind, np.dtype) for kind in kinds):
            return frame.to_numpy(dtypes[0], na_value=np.nan)
        common = np.result_type(*kinds)
        return frame.to_numpy(common if common in dtypes else dtypes[0])
