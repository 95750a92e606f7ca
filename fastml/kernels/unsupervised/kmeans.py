"""Distances from rows to centres, by `src_cython/kmeans.pyx` or by `sparse_kmeans`."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp

from fastml.kernels import compiled
from fastml.kernels.rows import sparse_rows, zero_vectors
from fastml.kernels.unsupervised import sparse_kmeans
from fastml.kernels.unsupervised.sketch import Sketcher, sketcher_for
from fastml.runtime import cost, pieces, team
from fastml.runtime.memory import aligned_zeros

T = TypeVar("T")

# With more groups than this for each column, keeping the bounds costs more than they save.
_GROUPS_PER_COLUMN = 2
# Nor do groups pay if all of a row's distances take fewer vector products than this.
_LEAST_PRODUCTS = 200
_BYTES_OF_BOUNDS = 32 << 20
# Values within this factor of 1 can be squared and summed in float32.
_SAFE_SPREAD = 2.0**32
# A piece of rows has so many dense or sparse products, and no more than so many distances.
_DENSE_PIECE, _SPARSE_PIECE, _DISTANCES_PER_PIECE = 1 << 26, 1 << 22, 1 << 19


class Frame(NamedTuple):
    """Rows are read as (x - origin) * scale, which keeps the digits in which they differ."""

    origin: np.ndarray  # in the type of the rows
    scale: float  # a power of two

    @classmethod
    def around(cls, points: np.ndarray, dtype: np.dtype) -> "Frame":
        """The origin is the place in the points' box nearest zero, so no outlier can drag it."""
        origin = np.clip(0, points.min(0), points.max(0)).astype(dtype)
        offsets = points - origin if origin.any() else points
        spreads = np.sort(np.maximum(offsets.max(1), -offsets.min(1)))
        spread = float(spreads[-1 - np.count_nonzero(spreads) // 2])  # the median of those above 0
        if not spread or 1 / _SAFE_SPREAD < spread < _SAFE_SPREAD:
            return cls(origin, 1.0)
        most = np.finfo(dtype).maxexp - 4
        return cls(origin, 2.0 ** -int(np.clip(np.log2(spread), -most, most)))

    def enter(self, points: np.ndarray) -> np.ndarray:
        return np.subtract(points, self.origin, dtype=np.float64, order="C") * self.scale

    def leave(self, points: np.ndarray) -> np.ndarray:
        return points / self.scale + self.origin


class Centres(NamedTuple):
    """Centres in a frame, as the kernel reads them."""

    origin: np.ndarray
    scale: float
    slack: float  # more than the relative rounding error of any sum over the columns
    tiny: float  # more than such a sum can lose by underflow
    points: np.ndarray  # (k, columns padded to whole vectors)
    panels: np.ndarray  # -2 points', for the tile
    norms: np.ndarray  # the squared norms less their slack, padded with infinity
    drifts: np.ndarray  # at least how far each has last moved
    group_drifts: np.ndarray  # and the farthest in each group


class SparseCentres(NamedTuple):
    """Centres in a frame, with its origin added back, since sparse rows cannot be shifted."""

    scale: float
    columns: np.ndarray  # (columns, k)
    norms: np.ndarray


class Sketches(NamedTuple):
    """Of dense rows in a frame."""

    sketcher: Sketcher
    rows: np.ndarray
    norms: np.ndarray  # the squared lengths of the whole rows


class Bounds(NamedTuple):
    """What the kernel remembers of each row."""

    labels: np.ndarray  # int32; -1 if nothing is known yet
    upper: np.ndarray  # (rows,)
    lower: np.ndarray  # (rows, groups), where groups is 1 or a number of whole vectors


def sketches_of(X: Any, frame: Frame, n_jobs: int | None) -> Sketches | None:
    """None where they would not pay."""
    if sp.issparse(X) or not (sketcher := sketcher_for(X, n_jobs, *frame)):
        return None
    zero = prepare(X, np.zeros((1, X.shape[1])), frame)
    norms = np.concatenate(over_rows(lambda rows: squares(X, zero, rows)[0], X, 1, n_jobs))
    return Sketches(sketcher, sketcher.sketch(X, norms, n_jobs, *frame), norms)


def no_bounds(X: np.ndarray, k: int) -> Bounds:
    """Room for as many groups as pay and fit."""
    (rows, columns), lanes = X.shape, compiled.load("kmeans", X.dtype).lanes
    useful = -(-min(k, _GROUPS_PER_COLUMN * columns) // lanes)
    vectors = min(useful, _BYTES_OF_BOUNDS // (rows * lanes * X.dtype.itemsize))
    cheap = -(-k // lanes) * columns < _LEAST_PRODUCTS
    groups = 1 if cheap else max(1, vectors * lanes)
    lower = aligned_zeros((rows, groups), X.dtype)
    return Bounds(np.full(rows, -1, np.int32), np.zeros(rows, X.dtype), lower)


def prepare(X: Any, points: np.ndarray, frame: Frame) -> Centres | SparseCentres:
    """Lay out `points` (k, columns), which are in the frame, for passes over X."""
    if sp.issparse(X):
        columns, norms = np.empty(points.shape[::-1]), np.zeros(len(points))
        shift = frame.origin.astype(np.float64) * frame.scale
        sparse_kmeans.lay_out(np.ascontiguousarray(points, float), shift, columns, norms)
        return SparseCentres(frame.scale, columns, norms)
    centres = no_centres(len(points), frame, X.dtype)
    compiled.load("kmeans", X.dtype).move_centres(centres, np.ascontiguousarray(points, float), 1)
    return centres


def no_centres(k: int, frame: Frame, dtype: np.dtype) -> Centres:
    """Room for the kernel's `move_centres`."""
    columns, module, limits = len(frame.origin), compiled.load("kmeans", dtype), np.finfo(dtype)
    slack, tiny = (columns + 8) * float(limits.eps), 8 * (columns + 8) * float(limits.tiny)
    points = aligned_zeros((k, columns + -columns % module.lanes), dtype)
    panels = aligned_zeros((k + -k % module.panel) * columns, dtype)
    norms, drifts, group_drifts = np.full((3, k + -k % module.lanes), np.inf, dtype)
    return Centres(*frame, slack, tiny, points, panels, norms, drifts, group_drifts)


def step_to_means(points: np.ndarray, sums: np.ndarray, kept: np.ndarray) -> float:
    """Move the `kept` points to their means, in place; returns the sum of their squared steps."""
    squares = np.zeros(points.shape[1])
    compiled.load("kmeans", points.dtype).step_to_means(points, sums, kept, squares)
    return float(squares.sum())


def nearest(X: Any, centres: Centres | SparseCentres, rows: slice) -> tuple[np.ndarray, float]:
    """These rows' nearest centres, and a number that is finite unless a distance overflowed."""
    count = rows.stop - rows.start
    labels = np.full(count, -1, np.int32)
    if isinstance(centres, SparseCentres):
        scores = zero_vectors(1, len(centres.norms), float)[0]
        sparse_kmeans.nearest(sparse_rows(X, rows), *centres, scores, labels)
        return labels, 0.0
    bounds = Bounds(labels, np.empty(count, X.dtype), np.empty((count, 1), X.dtype))
    compiled.load("kmeans", X.dtype).Pass(X[rows], centres, aligned_zeros).assign(bounds)
    return labels, bounds.upper.max()


def squares(
    X: Any, centres: Centres | SparseCentres, rows: slice, labels: Any = None
) -> np.ndarray:
    """Squared distances in the frame: (k, rows), or with `labels` each row's to its own centre."""
    count = rows.stop - rows.start
    if isinstance(centres, Centres):
        out = np.empty((len(centres.points), count) if labels is None else count, X.dtype)
        compiled.load("kmeans", X.dtype).Distances(X[rows], centres, aligned_zeros).squares(
            labels, out
        )
        return out
    out = sparse_squares(X, centres, rows, sparse_norms(X, centres.scale, rows))
    return out.T if labels is None else out[np.arange(count), labels]


def sparse_norms(X: Any, scale: float, rows: slice) -> np.ndarray:
    out = np.empty(rows.stop - rows.start)
    sparse_kmeans.square_rows(sparse_rows(X, rows), scale, np.zeros(X.shape[1]), out)
    return out


def sparse_squares(X: Any, centres: SparseCentres, rows: slice, norms: np.ndarray) -> np.ndarray:
    """(rows, k), given the rows' `sparse_norms`."""
    out, scores = np.empty((len(norms), k := len(centres.norms))), zero_vectors(1, k, float)[0]
    sparse_kmeans.squares(sparse_rows(X, rows), *centres, scores, norms, out)
    return out


def seconds_per_row(X: Any, k: int) -> float:
    if isinstance(X, np.ndarray):
        return cost.seconds(products=_products_per_row(X, k))
    return cost.seconds(values=_products_per_row(X, k) / 4)


def over_rows(function: Callable[[slice], T], X: Any, k: int, n_jobs: int | None) -> list[T]:
    """`function` of each run of rows, where a row meets `k` centres. Sizes alone cut the runs."""
    products = _DENSE_PIECE if isinstance(X, np.ndarray) else _SPARSE_PIECE
    size = max(24, min(products // _products_per_row(X, k), _DISTANCES_PER_PIECE // k))
    threads = team.threads_for(n_jobs, X.shape[0] * seconds_per_row(X, k))
    return pieces.each(function, pieces.of_size(X.shape[0], size), threads)


def _products_per_row(X: Any, k: int) -> int:
    """Reading a value counts as 16 products, and a row has an overhead besides."""
    overhead = 1000 if isinstance(X, np.ndarray) else 200
    return overhead + (k + 16) * (X.size // X.shape[0] + 8)
