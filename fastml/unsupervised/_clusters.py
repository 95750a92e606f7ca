"""What the k-means solver may ask of the data. Every answer merges over blocks of rows.

`Rows` answers for a matrix in memory. Anything that puts the same questions to several `Rows` and
merges their answers is a `Clusters` too, at one round of messages a question. Only `take`, `locate`
and `exclude` go to particular blocks, and speak of rows by their numbers in the whole.

Centres, sums and squared distances are those of the frame that was last given to `begin`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from fastml.kernels.rows import dense_rows
from fastml.kernels.summaries.moments import Moments, column_moments
from fastml.kernels.unsupervised import kmeans
from fastml.kernels.unsupervised.kmeans import Frame
from fastml.runtime import pieces, team

T = TypeVar("T")

# Each part of the rows has sums of its own, which are added in order after every pass.
_MOST_PARTS = 16
_BYTES_OF_SUMS = 12 << 20
_ROWS_PER_SUM = 96  # that repay its being added
_LEAST_PART_SECONDS = 1e-3
_LEAST_REMAINDER = 1e-5  # of a sum's peak, which leaves it eleven digits

_LONGEST_CALL = 0.05  # seconds
_DISTANCES_PER_CALL = 1 << 19
# A row costs a fixed time, and then a time for each product of one of its values with a centre's.
_DENSE_SECONDS, _SPARSE_SECONDS = (3e-8, 3e-11), (2e-7, 1e-9)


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
        self._centres: Any = None
        self._bounds: Any = None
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
        return np.sum([inertias for _, inertias in found], 0)

    def admit(self, candidate: int) -> None:
        self._closest = np.concatenate([squares[candidate] for squares in self._trials])
        self._trials = []

    def assign(self, centres: np.ndarray) -> Tally:
        if self._bounds is None:
            self._start_clusters(len(centres))
        old, self._centres = self._centres, kmeans.prepare(self.X, centres, self._frame)
        moves = self._sweep(kmeans.drifts(old, self._centres, self._bounds.lower.shape[1]))
        sums = self._sums.sum(0)
        # Sums are kept up to date by the rows that move. If most of one has left it, what remains
        # is largely rounding error, so all are taken afresh.
        sizes = np.stack([np.abs(sums[:, :-1]).max(1), sums[:, -1]])
        self._peaks = np.maximum(self._peaks, sizes)
        if (sizes < _LEAST_REMAINDER * self._peaks).any():
            self._sums[:], self._bounds.labels[:], self._peaks[:] = 0, -1, 0
            self._sweep((None, None))
            sums = self._sums.sum(0)
        return Tally(sums, moves)

    def strays(self, wanted: int) -> Strays:
        squares = np.concatenate(self._by_own_centre(self._own_squares))
        if self.weights is not None:
            squares[self.weights == 0] = 0
        bar = np.partition(squares, -min(wanted, len(squares)))[-min(wanted, len(squares))]
        rows = np.flatnonzero((squares >= bar) & (squares > 0))
        rows = rows[np.argsort(-squares[rows], kind="stable")[:wanted]]
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        points = self._frame.enter(self.take(rows))
        return Strays(wanted, squares[rows], points, weights, self._bounds.labels[rows])

    def inertia(self) -> float:
        parts = self._by_own_centre(lambda rows: self._weighted_sum(self._own_squares(rows), rows))
        return float(np.sum(parts))

    def labels(self) -> np.ndarray:
        return self._bounds.labels

    def _start_clusters(self, k: int) -> None:
        (rows, columns), seconds = self.shape, self.shape[0] * seconds_per_row(self.X, k)
        room = max(2, _BYTES_OF_SUMS // (8 * k * (columns + 1)))
        most = min(_MOST_PARTS, room, rows / (_ROWS_PER_SUM * k), seconds / _LEAST_PART_SECONDS)
        parts = 1 << int(np.log2(max(most, 2 if seconds > 4 * _LEAST_PART_SECONDS else 1)))
        self._sums, self._peaks = np.zeros((parts, k, columns + 1)), np.zeros((2, k))
        self._bounds, self._closest = kmeans.no_bounds(self.X, k), None

    def _sweep(self, drifted: tuple[Any, Any]) -> int:
        """In each round every part takes a run of rows, so Ctrl-C is seen between rounds."""

        def assign(runs: list[slice], part: int) -> int:
            rows = runs[part]
            weights = None if self.weights is None else self.weights[rows]
            bounds, sums = self._bounds.of(rows), self._sums[part]
            return kmeans.assign(self.X[rows], self._centres, bounds, drifted, weights, sums)

        count, (parts, k, _) = self.shape[0], self._sums.shape
        seconds = count * seconds_per_row(self.X, k)
        longest = min(count / seconds * _LONGEST_CALL, 4 * _DISTANCES_PER_CALL / k)
        rounds = int(count / (parts * max(longest, 1))) + 1
        runs = pieces.of_size(count, -(-count // (parts * rounds)))
        threads = team.threads_for(self.n_jobs, seconds / rounds)
        batches = (runs[first : first + parts] for first in range(0, len(runs), parts))
        return sum(sum(pieces.each(partial(assign, b), range(len(b)), threads)) for b in batches)

    def _chances(self) -> np.ndarray:
        chances = np.ones(self.shape[0]) if self.weights is None else self.weights.copy()
        chances[self._excluded] = 0
        return chances if self._closest is None else np.multiply(chances, self._closest, chances)

    def _own_squares(self, rows: slice) -> np.ndarray:
        return kmeans.squares(self.X[rows], self._centres, self._bounds.labels[rows])

    def _weighted_sum(self, values: np.ndarray, rows: slice) -> np.ndarray:
        if self.weights is None:
            return values.sum(-1, np.float64)
        return np.einsum("...i,i", values, self.weights[rows])

    def _by_own_centre(self, function: Callable[[slice], T]) -> list[T]:
        k = 1 if isinstance(self.X, np.ndarray) else len(self._centres.norms)
        return over_rows(function, self.X, k, self.n_jobs)


def seconds_per_row(X: Any, k: int) -> float:
    """Reading a value takes about as long as 16 products."""
    fixed, product = _DENSE_SECONDS if isinstance(X, np.ndarray) else _SPARSE_SECONDS
    return fixed + product * (k + 16) * (X.size / X.shape[0] + 8)


def over_rows(function: Callable[[slice], T], X: Any, k: int, n_jobs: int | None) -> list[T]:
    """`function` of each run of rows, where a row meets `k` centres."""
    seconds = seconds_per_row(X, k)
    size = max(24, int(min(2 * pieces.SECONDS_PER_PIECE / seconds, _DISTANCES_PER_CALL / k)))
    threads = team.threads_for(n_jobs, X.shape[0] * seconds)
    return pieces.each(function, pieces.of_size(X.shape[0], size), threads)
