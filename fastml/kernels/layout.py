"""Copying a table that is stored by columns, as frames are, into rows."""

import numpy as np
from numpy.typing import DTypeLike

from fastml.kernels import compiled
from fastml.runtime import cost, team


def in_c_order(array: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
    """The array itself if it is C-contiguous and aligned, and otherwise such a copy."""
    if array.flags.c_contiguous and array.flags.aligned:
        return array
    by_columns = array.ndim == 2 and array.flags.f_contiguous and array.flags.aligned
    if not by_columns or array.dtype not in (np.float32, np.float64):
        return array.copy("C")
    copy_transposed = compiled.load("primitives", array.dtype).copy_transposed
    copy = np.empty(array.shape, array.dtype)

    def fill(member: team.Member) -> None:
        rows = member.share(len(array))
        copy_transposed(array.T, copy, rows.start, rows.stop)

    team.run(fill, team.threads_for(n_jobs, cost.seconds(values=array.size)))
    return copy


def copied(array: np.ndarray, dtype: DTypeLike, n_jobs: int | None = None) -> np.ndarray:
    """`array.astype(dtype)` in C order. Each thread first touches the rows that it will sweep."""
    out = np.empty(array.shape, dtype)

    def fill(member: team.Member) -> None:
        rows = member.share(len(array))
        out[rows] = array[rows]

    team.run(fill, team.threads_for(n_jobs, cost.seconds(values=array.size)))
    return out
