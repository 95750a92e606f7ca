"""Exact nearest neighbours: a fast search proposes candidates, and their true distances decide.

The search scores a . b - |b|^2 / 2 in float32, which rounds. It returns a few candidates more
than are wanted, so its last score, less a bound on the rounding, is a floor under the distance of
every row that it left out. A row whose k-th distance is below that floor is settled. The others
are searched again, in float64 and for more candidates.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree
from sklearn.utils.extmath import row_norms

from fastml.kernels.jit import frozen, kernel, summing
from fastml.kernels.recommend.top_k import top_k
from fastml.runtime import cost, pieces, team

_SPARE = 2  # candidates beyond the k wanted: enough to settle nearly every row at once
_WIDENING = 4
_TREE_COLUMNS = 4  # with more, a k-d tree visits so many leaves that the tile is faster
_TREE_ROWS = 1024  # in one query
_DENSE_SHARE = 0.05  # a sparse matrix that is fuller is searched as an array
_VALUES_AT_ONCE = 1 << 19
_CENTRE_ROWS = 256
_LARGEST = 1e150  # its square must be finite
_STEPS_PER_TREE_CANDIDATE = 15  # nodes visited

# (rows of A, count) -> their `count` candidates, a squared distance that no other row of B is
# below but for rounding, and the squared norms that the rounding grows with.
Search = Callable[[Any, int], tuple[np.ndarray, np.ndarray, Any]]


def nearest(A: Any, B: Any, k: int, n_jobs: int | None = 1) -> np.ndarray:
    """For each row of A, the k <= len(B) nearest rows of B: the nearest, then the earliest, first.

    A and B are checked arrays or CSR matrices of one width. Of more than k exact copies of a row,
    any may be given.
    """
    A, B = in_one_layout(A, B)
    scale = 2.0 ** -max(int(np.frexp(largest_value(A, B))[1]), -1000)  # so no square overflows
    found, pending = np.empty((A.shape[0], k), np.int64), np.arange(A.shape[0])
    count = k + _SPARE
    dtype: np.dtype = np.dtype(np.float32)
    while len(pending):
        count = min(count, B.shape[0])
        search, rounding = _searcher(B, scale, dtype, n_jobs)
        unsettled = []
        for run in pieces.of_size(len(pending), _rows_at_once(A, count)):
            rows = pending[run]
            queries = A[rows]
            columns, floor, norms = search(queries, count)
            columns.sort(axis=1)
            distances = pair_distances(queries, B, columns, scale, n_jobs)
            order = np.argsort(distances, axis=1, kind="stable")[:, :k]
            found[rows] = np.take_along_axis(columns, order, 1)
            reach = np.take_along_axis(distances, order[:, -1:], 1)[:, 0]
            # A row within that reach has a norm of at most |a| + reach.
            error = rounding.eps * (B.shape[1] + 4) * (2 * np.sqrt(norms) + np.sqrt(reach)) ** 2
            error += 4 * rounding.tiny * B.shape[1]
            unsettled.append(rows[(reach >= floor - error) & (reach > 0) & (count < B.shape[0])])
        pending = np.concatenate(unsettled)
        count, dtype = count * _WIDENING, np.dtype(np.float64)
    return found


def in_one_layout(A: Any, B: Any) -> tuple[Any, Any]:
    """Both as arrays, or both as float64 CSR matrices without repeated entries, as suits B."""
    if not sp.issparse(B) or B.shape[1] <= _TREE_COLUMNS or B.nnz > _DENSE_SHARE * np.prod(B.shape):
        convert = _as_array
    else:
        convert = _as_canonical
    converted = convert(B)
    return converted if A is B else convert(A), converted


def largest_value(*matrices: Any) -> float:
    """The largest magnitude in any of them, which must leave room for squares."""
    values = [X.data if sp.issparse(X) else X for X in matrices]
    largest = float(max(max(part.max(initial=0), -part.min(initial=0)) for part in values))
    if largest > _LARGEST:
        raise ValueError(f"X holds {largest:g}, too large to take distances of; scale the data.")
    return largest


def centre_of(B: np.ndarray) -> np.ndarray:
    """A point amid the rows, which outliers do not move."""
    return np.median(B[:: -(-len(B) // _CENTRE_ROWS)].astype(np.float64), axis=0)


def pair_distances(
    A: Any, B: Any, columns: np.ndarray, scale: float, n_jobs: int | None = 1
) -> np.ndarray:
    """The squared distance from A[i] to B[columns[i, j]], with differences times `scale`."""
    out = np.empty(columns.shape)
    width = B.nnz // B.shape[0] + 1 if sp.issparse(B) else B.shape[1]

    def fill(rows: slice) -> None:
        if sp.issparse(B):
            owners = np.arange(rows.start, rows.stop).repeat(columns.shape[1])
            differences = (A[owners] - B[columns[rows].ravel()]) * scale
            out[rows] = row_norms(differences, squared=True).reshape(-1, columns.shape[1])
        else:
            _pair_distances(frozen(A[rows]), frozen(B), columns[rows], scale, out[rows])

    runs = pieces.of_size(len(out), max(1, _VALUES_AT_ONCE // (columns.shape[1] * width)))
    pieces.each(fill, runs, team.threads_for(n_jobs, cost.seconds(values=out.size * width)))
    return out


@kernel
def _pair_distances(
    A: np.ndarray, B: np.ndarray, columns: np.ndarray, scale: float, out: np.ndarray
) -> None:
    for i in range(len(columns)):
        for j in range(columns.shape[1]):
            out[i, j] = _squared_distance(A[i], B[columns[i, j]], scale)


@summing
def _squared_distance(a: np.ndarray, b: np.ndarray, scale: float) -> float:
    total = 0.0
    for j in range(len(a)):
        difference = (np.float64(a[j]) - np.float64(b[j])) * scale
        total += difference * difference
    return total


def _as_array(X: Any) -> np.ndarray:
    return X.toarray() if sp.issparse(X) else X


def _as_canonical(X: Any) -> Any:
    X = sp.csr_array(X, dtype=np.float64, copy=True)
    X.sum_duplicates()
    return X


def _rows_at_once(A: Any, count: int) -> int:
    """Few enough that the candidates, and the copies of the rows, take some megabytes."""
    return max(1, 4 * _VALUES_AT_ONCE // (4 * count + (0 if sp.issparse(A) else A.shape[1])))


def _searcher(B: Any, scale: float, dtype: np.dtype, n_jobs: int | None) -> tuple[Search, np.finfo]:
    """The search that suits B, and the precision that it works in."""
    if sp.issparse(B):
        return _by_sparse_products(B, scale, n_jobs), np.finfo(np.float64)
    if B.shape[1] <= _TREE_COLUMNS:
        return _by_tree(B, scale, n_jobs), np.finfo(np.float64)
    return _by_tile(B, scale, dtype, n_jobs), np.finfo(dtype)


def _by_tile(B: np.ndarray, scale: float, dtype: np.dtype, n_jobs: int | None) -> Search:
    centre = centre_of(B)

    def centred(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        out = np.empty(X.shape, dtype)
        for rows in pieces.of_size(len(X), max(1, _VALUES_AT_ONCE // (8 * X.shape[1]))):
            out[rows] = (X[rows] - centre) * scale
        return out, np.einsum("ij,ij->i", out, out, dtype=np.float64)

    points, norms = centred(B)
    bias = (-norms / 2).astype(dtype)

    def search(A: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, Any]:
        A, norms = centred(A)
        columns, scores = top_k(A, points, count, bias, n_jobs=n_jobs)
        return columns, norms - 2 * scores[:, -1], norms

    return search


def _by_tree(B: np.ndarray, scale: float, n_jobs: int | None) -> Search:
    tree = KDTree(B * np.float64(scale), balanced_tree=False)

    def search(A: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, Any]:
        parts = pieces.each(
            lambda rows: tree.query(A[rows] * np.float64(scale), range(1, count + 1)),
            pieces.of_size(len(A), _TREE_ROWS),
            team.threads_for(
                n_jobs, cost.seconds(steps=len(A) * count * _STEPS_PER_TREE_CANDIDATE)
            ),
        )
        distances, columns = map(np.concatenate, zip(*parts, strict=True))
        return columns, distances[:, -1] ** 2, 0.0  # it takes differences, so norms do not matter

    return search


def _by_sparse_products(B: Any, scale: float, n_jobs: int | None) -> Search:
    points = B * scale
    transposed, halves = points.T.tocsr(), row_norms(points, squared=True) / 2

    def search(A: Any, count: int) -> tuple[np.ndarray, np.ndarray, Any]:
        def best(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            costs = halves - (A[rows] @ transposed).toarray()
            columns = np.argpartition(costs, count - 1, axis=1)[:, :count].copy()
            return columns, np.take_along_axis(costs, columns[:, -1:], 1)[:, 0]

        A = A * scale
        runs = pieces.of_size(A.shape[0], max(1, _VALUES_AT_ONCE // len(halves)))
        threads = team.threads_for(n_jobs, cost.seconds(lookups=A.shape[0] * len(halves)))
        columns, last = map(np.concatenate, zip(*pieces.each(best, runs, threads), strict=True))
        norms = row_norms(A, squared=True)
        return columns, norms + 2 * last, norms

    return search
