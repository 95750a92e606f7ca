"""Each row's cluster and each cluster's sum, kept up to date from pass to pass as centres move.

A pass has two steps. Pieces of the rows find their nearest centres. Then pieces of the sums take in
the rows that moved, in the order of the rows. Every number has one writer, so the pieces follow the
number of threads and the bits do not.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastml.kernels import compiled
from fastml.kernels.products import in_panels
from fastml.kernels.rows import as_rows
from fastml.kernels.unsupervised import kmeans, sparse_kmeans
from fastml.kernels.unsupervised.kmeans import Frame, Sketches
from fastml.runtime import cost, pieces, team
from fastml.runtime.memory import CACHE_LINE, aligned_zeros

_PIECES_PER_THREAD = 8  # since bounds make some rows far cheaper than others
_SPARSE_ENTRIES_AT_ONCE = 1 << 23


class Moves(NamedTuple):
    """The rows that changed cluster in the last pass."""

    bits: np.ndarray  # uint64, each for 64 rows
    former: np.ndarray  # int32 (rows,): their labels before it


class DenseAssignment:
    """`sums` (k, columns + 1) has each cluster's weighted rows in the frame, then their weight."""

    def __init__(
        self,
        X: np.ndarray,
        k: int,
        frame: Frame,
        weights: np.ndarray | None,
        n_jobs: int | None,
        sketches: Sketches | None,
    ) -> None:
        (rows, columns), self._module = X.shape, compiled.load("kmeans", X.dtype)
        self._X, self._weights, self._n_jobs, self._sketches = X, weights, n_jobs, sketches
        self.centres, self._bounds = kmeans.no_centres(k, frame, X.dtype), kmeans.no_bounds(X, k)
        self._moves = Moves(aligned_zeros(-(-rows // 64), np.uint64), np.empty(rows, np.int32))
        padded = aligned_zeros((k, columns + 1 + -(columns + 1) % (CACHE_LINE // 8)), float)
        self.labels, self.sums = self._bounds.labels, padded[:, : columns + 1]

        seconds = rows * kmeans.seconds_per_row(X, k)
        self._threads = threads = team.threads_for(n_jobs, seconds, native=True)
        wanted = max(_PIECES_PER_THREAD * threads * (threads > 1), seconds / (4 * cost.PIECE), 1)
        passes = [self._module.Pass(X, self.centres, aligned_zeros) for _ in range(threads)]
        if sketches:
            width = sketches.rows.shape[1]
            self._panels = in_panels(np.zeros((width, k)), X.dtype)
            self._blocks = aligned_zeros((threads, self._module.block_rows, width), X.dtype)
            for one, block in zip(passes, self._blocks, strict=True):
                one.use_sketches(sketches.rows, self._panels, block)
        size = 64 * max(1, int(len(self._moves.bits) / wanted + 0.5))
        self._sweep = self._module.Sweep(passes, self._bounds, self._moves, size)
        self._transfer = self._module.Transfer(
            X, self.centres, self.labels, self._moves, weights, padded
        )

    def assign(self, points: np.ndarray) -> int:
        """To the centres `points`, which are in the frame. Returns how many labels changed."""
        points = np.ascontiguousarray(points, float)
        self._module.move_centres(self.centres, points, self._bounds.lower.shape[1])
        if self._sketches:
            own = self._sketches.sketcher.sketch_few(self.centres.points)
            self._panels[:] = in_panels(-2 * own.T, own.dtype)
        pieces.loop(self._sweep, self._sweep.pieces, self._threads)
        if moves := self._sweep.collect_moves():
            # A row is read, and two sums are read and written.
            seconds = moves * cost.seconds(lookups=4, streamed=4 * self.sums[0].nbytes)
            threads = team.threads_for(self._n_jobs, seconds, native=True)
            count = self._transfer.cut(threads * (1 + int(seconds / threads / cost.LONGEST_CALL)))
            pieces.loop(self._transfer, count, threads)
        return moves


class SparseAssignment:
    """The same for a CSR matrix."""

    def __init__(
        self, X: Any, k: int, frame: Frame, weights: np.ndarray | None, n_jobs: int | None
    ) -> None:
        self._X, self._frame, self._weights, self._n_jobs = X, frame, weights, n_jobs
        self.labels, self.sums = np.full(X.shape[0], -1, np.int32), np.zeros((k, X.shape[1] + 1))
        self._shift = as_rows(sp.csr_array(frame.origin[None].astype(np.float64) * frame.scale))

    def assign(self, points: np.ndarray) -> int:
        X, k, former = self._X, len(points), self.labels.copy()
        self.centres = kmeans.prepare(X, points, self._frame)

        def label(rows: slice) -> None:
            self.labels[rows] = kmeans.nearest(X, self.centres, rows)[0]

        kmeans.over_rows(label, X, k, self._n_jobs)
        moved = np.flatnonzero(self.labels != former)
        lengths = X.indptr[moved + 1] - X.indptr[moved]
        threads = team.threads_for(self._n_jobs, cost.seconds(lookups=2 * lengths.sum()))
        bands = pieces.of_size(k, -(-k // threads))
        for run in pieces.of_cost(lengths, _SPARSE_ENTRIES_AT_ONCE):
            pieces.each(partial(self._transfer, moved[run], former), bands, threads)
        return len(moved)

    def _transfer(self, rows: np.ndarray, former: np.ndarray, clusters: slice) -> None:
        weights = np.ones(len(rows)) if self._weights is None else self._weights[rows]
        source, sums = (as_rows(self._X), self._frame.scale, self._shift), self.sums[clusters]
        for signed, labels in ((-weights, former), (weights, self.labels)):
            sparse_kmeans.transfer(*source, rows, labels[rows], signed, clusters.start, sums)


def assignment(
    X: Any,
    k: int,
    frame: Frame,
    weights: np.ndarray | None,
    n_jobs: int | None,
    sketches: Sketches | None = None,
) -> DenseAssignment | SparseAssignment:
    """With no row in a cluster yet: the labels are -1, and the sums 0."""
    if sp.issparse(X):
        return SparseAssignment(X, k, frame, weights, n_jobs)
    return DenseAssignment(X, k, frame, weights, n_jobs, sketches)
