"""Three ways to propose each query's nearest points, quickly and up to rounding."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree
from sklearn.utils.extmath import row_norms

from fastml.kernels.jit import helper, kernel
from fastml.kernels.recommend.top_k import top_k
from fastml.kernels.rows import Csr, as_rows, sparse_rows
from fastml.kernels.unsupervised.points import TREE_COLUMNS, Points, centre_of, sample_of
from fastml.kernels.unsupervised.sketch import Sketcher, sketcher_for
from fastml.runtime import cost, pieces, team

_TREE_ROWS = 1024  # in one query
_STEPS_PER_TREE_CANDIDATE = 15  # nodes visited
# Rows whose centre is within so many of their spreads of the origin lose no digit uncentred.
_NEAR_ORIGIN = 2
# Sketches take as long to make as so many queries, and a call as long as so many more than it has.
_WORTH_SKETCHING, _QUERIES_PER_CALL = 192, 16
_POINTS_PER_CANDIDATE = 200  # with fewer, they rule out too little


class Proposal(NamedTuple):
    columns: np.ndarray  # (queries, count)
    floors: np.ndarray  # squared distances that no other point is below, but for rounding
    norms: Any  # the queries' squared lengths, which the rounding grows with


class Tile:
    """The highest a . b - |b|^2 / 2, by `top_k`."""

    def __init__(self, points: Points, dtype: np.dtype, n_jobs: int | None) -> None:
        sample = points.take(sample_of(len(points.gains))).placed()
        centre = centre_of(sample)
        spread = np.median(row_norms(sample - centre))
        near = (points.gains == 1).all() and row_norms(centre[None])[0] <= _NEAR_ORIGIN * spread
        self.dtype, self._centre = dtype, None if near and points.X.dtype == dtype else centre
        self._rows, self._norms = points.around(self._centre, dtype, n_jobs)
        self._bias, self._asked = (-self._norms / 2).astype(dtype), 0
        self._sketched: tuple[Sketcher, np.ndarray] | None = None

    def propose(self, queries: Points, count: int, n_jobs: int | None) -> Proposal:
        (A, norms), sketches = queries.around(self._centre, self.dtype, n_jobs), None
        if self.dtype == np.float32 and count * _POINTS_PER_CANDIDATE <= len(self._rows):
            sketches = self._sketches(A, norms, n_jobs)
        columns, scores = top_k(A, self._rows, count, self._bias, None, n_jobs, sketches)
        return Proposal(columns, norms - 2 * scores[:, -1], norms)

    def _sketches(
        self, A: np.ndarray, norms: np.ndarray, n_jobs: int | None
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """They are made once the queries so far would have repaid them."""
        before = self._asked
        self._asked = asked = before + len(A) + _QUERIES_PER_CALL
        if before < _WORTH_SKETCHING <= asked and (sketcher := sketcher_for(self._rows, n_jobs)):
            self._sketched = sketcher, sketcher.sketch(self._rows, self._norms, n_jobs)
        if self._sketched is None:
            return None
        sketcher, rows = self._sketched
        return sketcher.sketch(A, norms, n_jobs), rows


class Tree:
    """SciPy's k-d tree. It takes differences, so lengths do not matter to its rounding."""

    dtype = np.dtype(np.float64)

    def __init__(self, points: Points) -> None:
        self._tree = KDTree(points.placed(), balanced_tree=False)

    def propose(self, queries: Points, count: int, n_jobs: int | None) -> Proposal:
        A = queries.placed()
        seconds = cost.seconds(steps=len(A) * count * _STEPS_PER_TREE_CANDIDATE)
        parts = pieces.each(
            lambda rows: self._tree.query(A[rows], range(1, count + 1)),
            pieces.of_size(len(A), _TREE_ROWS),
            team.threads_for(n_jobs, seconds),
        )
        distances, columns = map(np.concatenate, zip(*parts, strict=True))
        return Proposal(columns, distances[:, -1] ** 2, 0.0)


class InvertedIndex:
    """Sparse points by column: a query's entry adds to the scores of those that share it."""

    dtype = np.dtype(np.float64)

    def __init__(self, points: Points) -> None:
        placed = points.placed()
        self._by_column = placed.T.tocsr()
        self._bias = -(row_norms(placed, squared=True) + (points.gains == 0)) / 2

    def propose(self, queries: Points, count: int, n_jobs: int | None) -> Proposal:
        A, postings = queries.placed(), as_rows(self._by_column)
        shape = A.shape[0], count
        columns, best = np.empty(shape, np.int64), np.empty(shape)

        def search(run: slice) -> None:
            scores = np.empty_like(self._bias)
            _search(sparse_rows(A, run), postings, self._bias, scores, columns[run], best[run])

        shared = np.diff(self._by_column.indptr)[A.indices].sum() / len(best)
        per_query = cost.seconds(values=len(self._bias), lookups=shared, steps=count)
        runs = pieces.of_size(len(best), int(4 * cost.PIECE / per_query) + 1)
        pieces.each(search, runs, team.threads_for(n_jobs, len(best) * per_query))
        norms = row_norms(A, squared=True)
        return Proposal(columns, norms - 2 * best[:, 0], norms)


Search = Tile | Tree | InvertedIndex


def search_for(points: Points, dtype: np.dtype, n_jobs: int | None) -> Search:
    """`dtype` is the least precision that will do."""
    if sp.issparse(points.X):
        return InvertedIndex(points)
    if points.X.shape[1] <= TREE_COLUMNS and points.gains.all():
        return Tree(points)
    return Tile(points, dtype, n_jobs)


@kernel
def _search(
    A: Csr,
    postings: Csr,
    bias: np.ndarray,
    scores: np.ndarray,
    columns: np.ndarray,
    best: np.ndarray,
) -> None:
    """Each row of `best` becomes a heap of the highest scores, with the lowest at its root."""
    for row in range(len(best)):
        for j in range(len(bias)):
            scores[j] = bias[j]
        for at in range(A.starts[row], A.starts[row + 1]):
            value, column = A.values[at], np.int64(A.columns[at])
            for posting in range(postings.starts[column], postings.starts[column + 1]):
                scores[postings.columns[posting]] += value * postings.values[posting]
        best[row], columns[row], bar = -np.inf, 0, -np.inf
        for j in range(len(bias)):
            if scores[j] > bar:
                _replace_root(best[row], columns[row], scores[j], j)
                bar = best[row, 0]


@helper
def _replace_root(scores: np.ndarray, columns: np.ndarray, score: float, column: int) -> None:
    """Of equal scores, the later column is the lower."""
    at, child = 0, 1
    while child < len(scores):
        if child + 1 < len(scores):
            child += (scores[child + 1], -columns[child + 1]) < (scores[child], -columns[child])
        if scores[child] >= score:
            break
        scores[at], columns[at] = scores[child], columns[child]
        at, child = child, 2 * child + 1
    scores[at], columns[at] = score, column
