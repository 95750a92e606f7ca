"""What the k-means solver may ask of the data. Every answer merges over blocks of rows.

`Rows` answers for a matrix in memory. Anything that puts the same questions to several `Rows` and
merges their answers is a `Clusters` too, at one round of messages a question. Only `take`, `locate`
and `exclude` go to particular blocks, and speak of rows by their numbers in the whole.

Centres, sums and squared distances are those of the frame that was last given to `begin`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from fastml.kernels.rows import dense_rows
from fastml.kernels.summaries.moments import Moments, column_moments
from fastml.kernels.unsupervised import kmeans
from fastml.kernels.unsupervised.assignment import assignment
from fastml.kernels.unsupervised.kmeans import Frame, over_rows
from fastml.runtime import pieces

T = TypeVar("T")

_LEAST_REMAINDER = 1e-5  # of a sum's peak, which leaves it eleven digits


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

    def audition(self, candidates: np.ndarray) -> np.ndarray:
        """The inertia of the centres admitted so far, together with each candidate."""

    def admit(self, candidate: int) -> None:
        """Keep one of the last audition. A row's chance becomes its part of the inertia."""

    def assign(self, centres: np.ndarray) -> Tally:
        """Give each row to its nearest centre."""

    def strays(self, wanted: int) -> Strays:
        """Of the last assignment, among rows that have weight and do not lie on their centre."""

    def inertia(self) -> float:
        """Of the last assignment."""

    def labels(self) -> np.ndarray:
        """Of the last assignment. They merge by concatenation."""


class Rows:
    """The `Clusters` of a checked array or CSR matrix."""

    _peaks: np.ndarray  # (2, k): the largest that each sum and each total weight has been

    def __init__(self, X: Any, weights: np.ndarray | None, n_jobs: int | None) -> None:
        self.X, self.weights, self.n_jobs = X, weights, n_jobs
        self.shape, self.dtype = X.shape, X.dtype

    def moments(self) -> Moments:
        return column_moments(self.X, n_jobs=self.n_jobs)

    def take(self, rows: np.ndarray) -> np.ndarray:
        return dense_rows(self.X, rows)

    def begin(self, frame: Frame) -> float:
        self._frame = frame
        self._assignment: Any = None
        self._closest: Any = None  # the squared distances to the centres admitted
        self._trials: list[np.ndarray] = []
        self._excluded = np.empty(0, np.intp)
        return float(self.shape[0] if self.weights is None else self.weights.sum())

    def locate(self, draws: np.ndarray) -> np.ndarray:
        totals = self._chances()
        np.cumsum(totals, out=totals)
        return np.minimum(totals.searchsorted(draws, "right"), totals.searchsorted(totals[-1]))

    def exclude(self, rows: np.ndarray) -> float:
        self._excluded = np.append(self._excluded, rows)
        return float(self._chances().sum())

    def audition(self, candidates: np.ndarray) -> np.ndarray:
        centres = kmeans.prepare(self.X, candidates, self._frame)

        def trial(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            squares = kmeans.squares(self.X[rows], centres)
            if self._closest is not None:
                np.minimum(squares, self._closest[rows], out=squares)
            return squares, self._weighted_sum(squares, rows)

        found = over_rows(trial, self.X, len(candidates), self.n_jobs)
        self._trials = [squares for squares, _ in found]
        return pieces.add_in_order([inertias for _, inertias in found], 1)

    def admit(self, candidate: int) -> None:
        self._closest = np.concatenate([squares[candidate] for squares in self._trials])
        self._trials = []

    def assign(self, centres: np.ndarray) -> Tally:
        if self._assignment is None:
            self._assignment = assignment(
                self.X, len(centres), self._frame, self.weights, self.n_jobs
            )
            self._peaks, self._closest = np.zeros((2, len(centres))), None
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
        parts = self._by_own_centre(lambda rows: self._weighted_sum(self._own_squares(rows), rows))
        return float(pieces.add_in_order(np.reshape(parts, (-1, 1)), 1)[0])

    def labels(self) -> np.ndarray:
        return self._assignment.labels

    def _chances(self) -> np.ndarray:
        chances = np.ones(self.shape[0]) if self.weights is None else self.weights.copy()
        chances[self._excluded] = 0
        return chances if self._closest is None else np.multiply(chances, self._closest, chances)

    def _own_squares(self, rows: slice) -> np.ndarray:
        return kmeans.squares(self.X[rows], self._assignment.centres, self.labels()[rows])

    def _weighted_sum(self, values: np.ndarray, rows: slice) -> np.ndarray:
        if self.weights is None:
            return values.sum(-1, np.float64)
        return np.einsum("...i,i", values, self.weights[rows])

    def _by_own_centre(self, function: Callable[[slice], T]) -> list[T]:
        k = 1 if isinstance(self.X, np.ndarray) else len(self._assignment.centres.norms)
        return over_rows(function, self.X, k, self.n_jobs)
