"""The passes of greedy k-means++: what each of a few candidates would do for the inertia.

Rows are kept in pieces of a fixed size, each with its own total. So the sums do not depend on the
threads, and a draw finds its row without a pass over all of them.

On a wide table, a round reads little of X. Sketches rule most pairs of a row and a candidate out.
For the rest, coarse rows give floors that are close enough to rule most candidates out.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastml.kernels import compiled
from fastml.kernels.products import in_panels
from fastml.kernels.unsupervised import kmeans
from fastml.kernels.unsupervised.kmeans import Frame, Sketches
from fastml.kernels.unsupervised.sketch import Sketcher
from fastml.runtime import cost, pieces, team
from fastml.runtime.memory import aligned_zeros

_PIECE = 256  # as in the kernel
# Sketches take about as long to make as so many distances for each row. They are made once that
# much has been spent without them, by which time there are enough centres to rule rows out.
_WORTH_SKETCHING = 48
# Coarse rows take a byte for each value. So many candidates mean 149 centres or more, which repay
# that on a table whose width is in this range.
_MANY_CANDIDATES, _COARSE_WIDTHS = 7, range(64, 100_000)
_CLOSE = 1 + 1e-8  # an inertia within this factor of the least is always exact


class Floors(NamedTuple):
    """What bounds a row's distance to a candidate from below."""

    sketcher: Sketcher
    panels: np.ndarray  # the rows' sketches, as the tile's right operand
    norms: np.ndarray  # their squared lengths, less their slack


class Seeding:
    """`sketched` is asked for the rows' sketches when they would pay, and may have none."""

    def __init__(
        self,
        X: Any,
        frame: Frame,
        weights: np.ndarray | None,
        sketched: Callable[[], Sketches | None],
        n_jobs: int | None,
    ) -> None:
        self._X, self._frame, self._sketched, self._n_jobs = X, frame, sketched, n_jobs
        self._dense, rows = isinstance(X, np.ndarray), X.shape[0]
        dtype = X.dtype if self._dense else np.float64
        self._closest = _in_pieces(np.full(rows, np.inf, dtype))  # squared distances
        self._weights = None if weights is None else _in_pieces(weights)
        self._totals: np.ndarray | None = None  # of each piece's weighted `_closest`
        self._trials = np.empty((len(self._closest), 0, _PIECE), dtype)
        self._rivals, self._measured = np.empty(self._closest.shape, np.uint64), 0
        if not self._dense:
            self._norms = kmeans.sparse_norms(X, frame.scale, slice(0, rows))
        self._floors: Floors | None = None
        self._coarse: np.ndarray | None = None

    @property
    def has_centres(self) -> bool:
        return self._totals is not None

    def try_out(self, candidates: np.ndarray, exactly: bool) -> np.ndarray:
        """The inertia of the centres admitted so far, together with each candidate.

        Unless `exactly`, one that clearly loses may get a lower figure with which it still does.
        """
        centres = kmeans.prepare(self._X, candidates, self._frame)
        if self._trials.shape[1] != len(candidates):
            shape = len(self._closest), len(candidates), _PIECE
            self._trials = aligned_zeros(shape, self._trials.dtype)
        self._inertias = np.empty(self._trials.shape[:2])
        if self._dense:
            self._try_dense(centres, exactly)
        else:
            self._try_sparse(centres)
        return self._inertias.sum(0)

    def admit(self, candidate: int) -> None:
        self._closest[:], self._totals = self._trials[:, candidate], self._inertias[:, candidate]

    def locate(self, draws: np.ndarray) -> np.ndarray:
        """The rows at which the running total of the inertia passes the `draws`."""
        assert self._totals is not None
        ends = self._totals.cumsum()
        at = np.minimum(ends.searchsorted(draws, "right"), ends.searchsorted(ends[-1]))
        chances = self._closest[at] * (1 if self._weights is None else self._weights[at])
        running = chances.cumsum(1, np.float64)
        passed = running <= (draws - np.where(at, ends[at - 1], 0))[:, None]
        return at * _PIECE + (passed & (running < running[:, -1:])).sum(1)

    def _try_dense(self, centres: Any, exactly: bool) -> None:
        X, count, own = self._X, len(centres.points), None
        self._prepare_bounds(centres)
        if self._floors:
            own = -2 * self._floors.sketcher.sketch_few(centres.points)
        seconds = len(X) * kmeans.seconds_per_row(X if own is None else own, count)
        threads = team.threads_for(self._n_jobs, seconds, native=True)
        work = compiled.load("kmeans", X.dtype).Trials(X, centres, aligned_zeros, threads)
        work.pose(self._closest, self._weights, self._rivals, self._trials, self._inertias)
        if self._floors:
            work.use_sketches(self._floors, own)
        if self._coarse is not None:
            work.use_coarse_rows(self._coarse, aligned_zeros)
        pieces.loop(work, len(self._closest), threads)
        if self._coarse is not None:
            if exactly:
                work.wanted = (1 << count) - 1
                pieces.loop(work, len(self._closest), threads)
                return
            floors, least = self._inertias.sum(0), np.inf
            for candidate in np.argsort(floors).tolist():
                if floors[candidate] > least * _CLOSE:
                    break
                work.wanted = 1 << candidate
                pieces.loop(work, len(self._closest), threads)
                least = min(least, self._inertias[:, candidate].sum())

    def _prepare_bounds(self, centres: Any) -> None:
        X, count, module = self._X, len(centres.points), compiled.load("kmeans", self._X.dtype)
        before, self._measured = self._measured, self._measured + count
        if before < _WORTH_SKETCHING <= self._measured and (sketches := self._sketched()):
            norms = _in_pieces(sketches.norms * X.dtype.type(1 - centres.slack))
            self._floors = Floors(sketches.sketcher, in_panels(sketches.rows.T, X.dtype), norms)
        if self._coarse is None and count >= _MANY_CANDIDATES and X.shape[1] in _COARSE_WIDTHS:
            self._coarse = coarse = aligned_zeros((len(X), module.record_size(X.shape[1])), np.int8)

            def fill(rows: slice) -> None:
                module.coarse_rows(module.Distances(X[rows], centres, aligned_zeros), coarse[rows])

            kmeans.over_rows(fill, X, 1, self._n_jobs)

    def _try_sparse(self, centres: Any) -> None:
        X, count = self._X, len(centres.norms)

        def trial(run: slice) -> None:
            rows = slice(run.start * _PIECE, min(run.stop * _PIECE, X.shape[0]))
            squares = kmeans.sparse_squares(X, centres, rows, self._norms[rows])
            squares = _in_pieces(squares.T).swapaxes(0, 1)
            trials = np.minimum(squares, self._closest[run, None], out=self._trials[run])
            with np.errstate(over="ignore", invalid="ignore"):  # the caller sees it in the sum
                parts = trials if self._weights is None else trials * self._weights[run, None]
                self._inertias[run] = parts.sum(2)

        seconds = X.shape[0] * kmeans.seconds_per_row(X, count)
        size = max(1, int(len(self._closest) * 4 * cost.PIECE / seconds))
        threads = team.threads_for(self._n_jobs, seconds)
        pieces.each(trial, pieces.of_size(len(self._closest), size), threads)


def _in_pieces(values: np.ndarray) -> np.ndarray:
    """The last axis as two, (pieces, _PIECE), padded with zeros."""
    *first, rows = values.shape
    padded = aligned_zeros((*first, rows + -rows % _PIECE), values.dtype)
    padded[..., :rows] = values
    return padded.reshape(*first, -1, _PIECE)
