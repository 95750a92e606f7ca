"""The k highest scores in each row of A @ B.T + bias; `src_cython/top_k.pyx` is the kernel.

For nearest neighbours in B, the bias is minus half the squared norm of each of its rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastml.kernels import compiled
from fastml.runtime import cost, pieces, sharing, team
from fastml.runtime.memory import aligned_zeros

# A call packs B as it goes, which takes as long as scoring this many rows.
_PACKING_ROWS = 8
# Its rows are whole blocks of the kernel's: enough of them to repay that.
_BLOCK_ROWS = 24
_MOST_BLOCKS = 24


class Excluded(NamedTuple):
    """Row i leaves out `columns[spans[i, 0]:spans[i, 1]]`, which are sorted and may repeat.

    For a CSR pattern, the spans are `np.column_stack([indptr[:-1], indptr[1:]])`.
    """

    columns: np.ndarray  # int32
    spans: np.ndarray


def top_k(
    A: np.ndarray,
    B: np.ndarray,
    k: int,
    bias: np.ndarray | None = None,
    excluded: Excluded | None = None,
    n_jobs: int | None = 1,
    sketches: tuple[np.ndarray, np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The columns and scores (len(A), k), best first and, among equals, the first column first.

    A, B and bias are C-contiguous and of one float type, and k is at least 1. A column whose bias
    is -inf is left out of every row. A row that runs out of columns ends in -1 and -inf.

    `sketches` are narrow forms of A and B, whose products are at least theirs. They need a bias.
    """
    (whole_A, whole_B), (A, B) = (A, B), sketches or (A, B)
    per_row = cost.seconds(products=B.size, itemsize=B.itemsize, streamed=2 * len(B), steps=1)
    threads = team.threads_for(n_jobs, (len(A) + _PACKING_ROWS) * per_row)
    blocks = -(-len(A) // _BLOCK_ROWS)
    # Where there are too few rows to share, threads take parts of B and their lists are merged.
    parts = threads if blocks < 2 * threads else 1
    blocks = -(-blocks * parts // threads)  # of a thread, which has them in calls of one size
    blocks = -(-blocks // -(-blocks // _MOST_BLOCKS)) if blocks else 1
    at_once = max(256, int(len(B) * cost.LONGEST_CALL / (blocks * _BLOCK_ROWS * per_row)))
    calls = [
        (rows, part)
        for rows in pieces.of_size(len(A), blocks * _BLOCK_ROWS)
        for part in range(parts)
    ]
    columns, scores = np.empty((parts, len(A), k), np.int64), np.empty((parts, len(A), k), B.dtype)
    build = compiled.load("top_k", B.dtype).Search

    def work(calls: Iterator[tuple[slice, int]]) -> None:
        search = build(B, bias, excluded.columns if excluded else None, aligned_zeros)
        if sketches:
            search.stand_for(whole_B)
        for rows, part in calls:
            spans = np.array(excluded.spans[rows], np.int64, order="C") if excluded else None
            first, end, sound = len(B) * part // parts, len(B) * (part + 1) // parts, True
            found = columns[part, rows], scores[part, rows]
            found[0][:], found[1][:] = -1, -np.inf
            for start in range(first, end, at_once):
                sharing.raise_if_cancelled()
                stop = min(start + at_once, end)
                sound &= search.run(A[rows], whole_A[rows], spans, start, stop, *found, stop == end)
            if not sound or scores[part, rows, 0].max() == np.inf:
                raise FloatingPointError(f"A score overflows {B.dtype}; scale the data.")

    pieces.share_out(work, calls, threads)
    if parts == 1:
        return columns[0], scores[0]
    columns, scores = np.hstack(list(columns)), np.hstack(list(scores))
    best = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(columns, best, 1), np.take_along_axis(scores, best, 1)
