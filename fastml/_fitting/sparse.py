"""The check of a sparse matrix's indices, which kernels and SciPy's conversions trust."""

from typing import Any

import numpy as np

from fastml.runtime import cost, team


def check_structure(X: Any, name: str, n_jobs: int | None = None) -> None:
    def require(condition: Any, fault: str) -> None:
        if not condition:
            raise ValueError(f"{name} is a malformed sparse matrix: {fault}. Build it again.")

    def require_within(indices: np.ndarray, size: int) -> None:
        require(indices.ndim == 1 and indices.dtype.kind == "i", "its indices are not integers")
        unsigned = indices.view(f"u{indices.itemsize}")  # negatives become huge: one pass does
        threads = team.threads_for(n_jobs, cost.seconds(streamed=2 * indices.nbytes))
        tops = team.run(lambda member: unsigned[member.share(len(indices))].max(initial=0), threads)
        require(not indices.size or max(tops) < size, f"an index is outside 0..{size - 1}")

    def rises(starts: np.ndarray) -> bool:
        def check(member: team.Member) -> bool:
            mine = member.share(len(starts) - 1)
            return bool((starts[1:][mine] >= starts[mine]).all())

        return all(team.run(check, team.threads_for(n_jobs, cost.seconds(values=len(starts)))))

    if X.ndim != 2:
        raise ValueError(f"{name} must be 2-D, but is a sparse array of shape {X.shape}.")
    if X.format == "coo":
        for indices, size in zip(X.coords, X.shape, strict=True):
            require(len(indices) == len(X.data), "its coordinates and data differ in length")
            require_within(indices, size)
    elif X.format in ("csr", "csc", "bsr"):
        height, width = X.blocksize if X.format == "bsr" else (1, 1)
        lines, size = X.shape[0] // height, X.shape[1] // width
        if X.format == "csc":
            lines, size = size, lines
        starts = X.indptr
        require(starts.shape == (lines + 1,), f"indptr does not have {lines + 1} entries")
        require(starts.dtype.kind == "i", "indptr does not hold integers")
        require(starts[0] == 0 and rises(starts), "indptr does not rise from 0")
        require(starts[-1] <= min(len(X.indices), len(X.data)), "indptr points past the data")
        require_within(X.indices[: starts[-1]], size)
    else:
        check_structure(X.tocsr(), name, n_jobs)
