"""What the k-means solver may ask of the data. Every answer merges over blocks of rows.

`ClusteredRows` answers for a matrix in memory. Anything that puts the same questions to several of
them and merges their answers is a `Clusters` too, at one round of messages a question. Only `take`,
`locate` and `exclude` go to particular blocks, and speak of rows by their numbers in the whole.

Centres, sums and squared distances are those of the frame that was last given to `begin`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from fastml.kernels.rows import dense_rows
from fastml.kernels.summaries.moments import Moments, column_moments
from fastml.kernels.unsupervised import kmeans
from fastml.kernels.unsupervised.assignment import assignment
from fastml.kernels.unsupervised.kmeans import Frame, Sketches, over_rows
from fastml.kernels.unsupervised.seeding import Seeding
from fastml.runtime import pieces

T = TypeVar("T")

_LEAST_REMAINDER = 1e-5  # of a sum's peak, which leaves it eleven digits
_MANY_CENTRES = 128  # with fewer, sketches save less than their looser bounds cost later


class Tally(NamedTuple):
    """The clusters after a pass."""

    sums: np.ndarray  # (k, columns + 1): the weighted sum of each one's rows, then of their weights
    moves: int  # how many rows changed cluster

    def merge(self, other: "Tally") -> "Tally":
        return Tally(self.sums + other.sums, self.moves + other.moves)


class Strays(NamedTuple):
    """The rows that are farthest from their centres: the farthest first, then the earliest."""

    wanted: int
    squares: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    labels: np.ndarray

    def merge(self, other: "Strays") -> "Strays":
        fields = [np.concatenate(pair) for pair in zip(self[1:], other[1:], strict=True)]
        kept = np.argsort(-fields[0], kind="stable")[: self.wanted]
        return Strays(self.wanted, *(field[kept] for field in fields))


class Clusters(Protocol):
    """Answers that are numbers or arrays merge by addition, except those about particular rows."""

    shape: tuple[int, int]
    dtype: np.dtype

    def moments(self) -> Moments:
        """Of the columns, without weights."""

    def take(self, rows: np.ndarray) -> np.ndarray:
        """These rows, dense and as they are stored."""

    def begin(self, frame: Frame) -> float:
        """Forget all clusters and make each row's chance its weight. Returns the total chance."""

    def locate(self, draws: np.ndarray) -> np.ndarray:
        """The rows at which the running total of the chances passes the `draws`."""

    def exclude(self, rows: np.ndarray) -> float:
        """Take these rows' chances away. Returns the total that is left."""

    def try_out(self, candidates: np.ndarray) -> np.ndarray:
        """The inertia of the centres admitted so far, together with each candidate.

        One that clearly loses may get a lower figure, with which it still does.
        """

    def admit(self, candidate: int) -> None:
        """Keep one of the last candidates. A row's chance becomes its part of the inertia."""

    def assign(self, centres: np.ndarray) -> Tally:
        """Give each row to its nearest centre."""

    def strays(self, wanted: int) -> Strays:
        """Of the last assignment, among rows that have weight and do not lie on their centre."""

    def inertia(self) -> float:
        """Of the last assignment."""

    def labels(self) -> np.ndarray:
        """Of the last assignment. They merge by concatenation."""


class ClusteredRows:
    """The `Clusters` of a checked array or CSR matrix."""

    _peaks: np.ndarray  # (2, k): the largest that each sum and each total weight has been

    def __init__(self, X: Any, weights: np.ndarray | None, n_jobs: int | None) -> None:
        self.X, self.weights, self.n_jobs = X, weights, n_jobs
        self.shape, self.dtype = X.shape, X.dtype
        self._sketches: dict[tuple, Sketches | None] = {}  # by the last frame that asked

    def moments(self) -> Moments:
        return column_moments(self.X, n_jobs=self.n_jobs)

    def take(self, rows: np.ndarray) -> np.ndarray:
        return dense_rows(self.X, rows)

    def begin(self, frame: Frame) -> float:
        self._frame = frame
        self._assignment: Any = None
        self._seeding: Any = None
        self._excluded = np.empty(0, np.intp)
        return float(self.shape[0] if self.weights is None else self.weights.sum())

    def locate(self, draws: np.ndarray) -> np.ndarray:
        if self._seeding and self._seeding.has_centres:
            return self._seeding.locate(draws)
        totals = self._chances()
        np.cumsum(totals, out=totals)
        return np.minimum(totals.searchsorted(draws, "right"), totals.searchsorted(totals[-1]))

    def exclude(self, rows: np.ndarray) -> float:
        self._excluded = np.append(self._excluded, rows)
        return float(self._chances().sum())

    def try_out(self, candidates: np.ndarray, exactly: bool = False) -> np.ndarray:
        """A block of a larger table cannot tell who loses, and must answer `exactly`."""
        if self._seeding is None:
            self._seeding = Seeding(self.X, self._frame, self.weights, self._sketched, self.n_jobs)
        return self._seeding.try_out(candidates, exactly)

    def admit(self, candidate: int) -> None:
        self._seeding.admit(candidate)

    def assign(self, centres: np.ndarray) -> Tally:
        if self._assignment is None:
            k, self._seeding = len(centres), None
            sketches = self._sketched() if k >= _MANY_CENTRES else None
            self._assignment = assignment(
                self.X, k, self._frame, self.weights, self.n_jobs, sketches
            )
            self._peaks = np.zeros((2, k))
        moves, sums = self._assignment.assign(centres), self._assignment.sums
        # Sums are kept up to date by the rows that move. If most of one has left it, what remains
        # is largely rounding error, so all are taken afresh.
        sizes = np.array([np.maximum(sums[:, :-1].max(1), -sums[:, :-1].min(1)), sums[:, -1]])
        self._peaks = np.maximum(self._peaks, sizes)
        if (sizes < _LEAST_REMAINDER * self._peaks).any():
            sums[:], self._assignment.labels[:], self._peaks[:] = 0, -1, 0
            self._assignment.assign(centres)
        return Tally(sums.copy(), moves)

    def strays(self, wanted: int) -> Strays:
        squares = np.concatenate(self._by_own_centre(self._own_squares))
        if self.weights is not None:
            squares[self.weights == 0] = 0
        bar = np.partition(squares, -min(wanted, len(squares)))[-min(wanted, len(squares))]
        rows = np.flatnonzero((squares >= bar) & (squares > 0))
        rows = rows[np.argsort(-squares[rows], kind="stable")[:wanted]]
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        points = self._frame.enter(self.take(rows))
        return Strays(wanted, squares[rows], points, weights, self.labels()[rows])

    def inertia(self) -> float:
        parts = self._by_own_centre(self._own_inertia)
        return float(pieces.add_in_order(np.reshape(parts, (-1, 1)), 1)[0])

    def labels(self) -> np.ndarray:
        return self._assignment.labels

    def _chances(self) -> np.ndarray:
        chances = np.ones(self.shape[0]) if self.weights is None else self.weights.copy()
        chances[self._excluded] = 0
        return chances

    def _sketched(self) -> Sketches | None:
        """A start and its iterations mostly have the same frame, and then share them."""
        key = self._frame.origin.tobytes(), self._frame.scale
        if key not in self._sketches:
            self._sketches.clear()
            self._sketches[key] = kmeans.sketches_of(self.X, self._frame, self.n_jobs)
        return self._sketches[key]

    def _own_squares(self, rows: slice) -> np.ndarray:
        return kmeans.squares(self.X, self._assignment.centres, rows, self.labels()[rows])

    def _own_inertia(self, rows: slice) -> float:
        squares = self._own_squares(rows)
        if self.weights is None:
            return squares.sum(dtype=np.float64)
        return np.einsum("i,i", squares, self.weights[rows])

    def _by_own_centre(self, function: Callable[[slice], T]) -> list[T]:
        k = 1 if isinstance(self.X, np.ndarray) else len(self._assignment.centres.norms)
        return over_rows(function, self.X, k, self.n_jobs)
