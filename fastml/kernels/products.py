"""Products of a large matrix with a thin one, on the tile and on all cores."""

from collections.abc import Iterator

import numpy as np

from fastml.kernels import compiled
from fastml.runtime import cost, pieces, team
from fastml.runtime.memory import aligned_zeros

_TILE_ROWS = 24  # whole tiles of either height
_PIECES_PER_THREAD = 4


def in_panels(matrix: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A right operand as the tile reads it: (panels, rows, columns of a panel)."""
    (rows, columns), module = matrix.shape, compiled.load("primitives", dtype)
    panels = aligned_zeros((-(-columns // module.panel), rows, module.panel), dtype)
    module.pack(np.ascontiguousarray(matrix, dtype), panels, rows, columns)
    return panels


def product(
    X: np.ndarray,
    thin: np.ndarray,
    n_jobs: int | None,
    *,
    origin: np.ndarray | None = None,
    scale: float = 1.0,
    transposed: bool = False,
) -> np.ndarray:
    """Z @ thin, or Z.T @ thin, in X's type, where Z = (X - origin) * scale is never made whole.

    X is C-contiguous, and `origin` has its type. Each element is summed in one order.
    """
    module, width = compiled.load("primitives", X.dtype), thin.shape[1]
    panels, rows = in_panels(thin, X.dtype), X.shape[transposed]
    out = np.empty((rows, width + -width % module.lanes), X.dtype)
    origin = np.zeros(X.shape[1], X.dtype) if origin is None else origin
    seconds = cost.seconds(products=X.size * width, itemsize=X.itemsize, streamed=2 * X.nbytes)
    threads = team.threads_for(n_jobs, seconds)
    count = max(_PIECES_PER_THREAD * threads if threads > 1 else 1, seconds / cost.LONGEST_CALL)

    def work(runs: Iterator[slice]) -> None:
        block = aligned_zeros(module.block_size, X.dtype)
        for run in runs:
            module.centred_product(X, origin, scale, transposed, panels, block, out[run], run.start)

    size = _TILE_ROWS * int(np.ceil(rows / count / _TILE_ROWS))
    pieces.share_out(work, pieces.of_size(rows, size), threads)
    return np.ascontiguousarray(out[:, :width])
