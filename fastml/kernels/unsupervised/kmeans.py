"""Distances from rows to centres; `src_cython/kmeans.pyx` is the kernel for dense rows.

Sparse rows go through SciPy's products in float64, at a cost that follows their entries.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastml.kernels import compiled
from fastml.kernels.nn.panels import Panels
from fastml.runtime.memory import aligned_zeros

# With more groups than this for each column, keeping the bounds costs more than they save.
_GROUPS_PER_COLUMN = 2
# Nor do groups pay if all of a row's distances take fewer vector products than this.
_LEAST_PRODUCTS = 200
_BYTES_OF_BOUNDS = 32 << 20
# Values within this factor of 1 can be squared and summed in float32.
_SAFE_SPREAD = 2.0**32


class Frame(NamedTuple):
    """Rows are read as (x - origin) * scale, which keeps the digits in which they differ."""

    origin: np.ndarray  # in the type of the rows
    scale: float  # a power of two

    @classmethod
    def around(cls, points: np.ndarray, dtype: np.dtype) -> "Frame":
        """The origin is the place in the points' box nearest zero, so no outlier can drag it."""
        origin = np.clip(0, points.min(0), points.max(0)).astype(dtype)
        spreads = np.sort(np.abs(points - origin).max(1))
        spread = float(spreads[-1 - np.count_nonzero(spreads) // 2])  # the median of those above 0
        if not spread or 1 / _SAFE_SPREAD < spread < _SAFE_SPREAD:
            return cls(origin, 1.0)
        most = np.finfo(dtype).maxexp - 4
        return cls(origin, 2.0 ** -int(np.clip(np.log2(spread), -most, most)))

    def enter(self, points: np.ndarray) -> np.ndarray:
        return np.subtract(points, self.origin, dtype=np.float64) * self.scale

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


class SparseCentres(NamedTuple):
    """Centres in a frame, with its origin added back, since sparse rows cannot be shifted."""

    frame: Frame
    columns: np.ndarray  # (columns, k)
    norms: np.ndarray


class Bounds(NamedTuple):
    """What the kernel remembers of each row."""

    labels: np.ndarray  # int32; -1 if nothing is known yet
    upper: np.ndarray  # (rows,)
    lower: np.ndarray  # (rows, groups), where groups is 1 or a number of whole vectors

    def of(self, rows: slice) -> "Bounds":
        return Bounds(self.labels[rows], self.upper[rows], self.lower[rows])


def no_bounds(X: Any, k: int, once: bool = False) -> Bounds:
    """Room for as many groups as pay and fit, or for one if the rows are assigned only `once`."""
    (rows, columns), lanes = X.shape, compiled.load("kmeans", X.dtype).lanes
    useful = -(-min(k, _GROUPS_PER_COLUMN * columns) // lanes)
    vectors = min(useful, _BYTES_OF_BOUNDS // (rows * lanes * X.dtype.itemsize))
    cheap = -(-k // lanes) * columns < _LEAST_PRODUCTS
    groups = 1 if once or cheap or sp.issparse(X) else max(1, vectors * lanes)
    lower = aligned_zeros((rows, groups), X.dtype)
    return Bounds(np.full(rows, -1, np.int32), np.zeros(rows, X.dtype), lower)


def prepare(X: Any, points: np.ndarray, frame: Frame) -> Centres | SparseCentres:
    """Lay out `points` (k, columns), which are in the frame, for passes over X."""
    if sp.issparse(X):
        points = points + frame.origin.astype(np.float64) * frame.scale
        return SparseCentres(frame, points.T.copy(), np.einsum("ij,ij->i", points, points))
    (k, columns), lanes = points.shape, compiled.load("kmeans", X.dtype).lanes
    limits = np.finfo(X.dtype)
    slack, tiny = (columns + 8) * float(limits.eps), 8 * (columns + 8) * float(limits.tiny)
    padded = aligned_zeros((k, columns + -columns % lanes), X.dtype)
    norms = np.full(k + -k % lanes, np.inf, X.dtype)
    panels = Panels({"points": (columns, k)}, X.dtype)
    with np.errstate(over="ignore"):  # it shows in the inertia
        padded[:, :columns] = points
        norms[:k] = np.einsum("ij,ij->i", padded, padded) * (1 - slack)
        panels["points"] = -2 * padded[:, :columns].T
    return Centres(frame.origin, frame.scale, slack, tiny, padded, panels.flat, norms)


def drifts(old: Any, new: Centres | SparseCentres, groups: int) -> tuple[Any, Any]:
    """At least how far each centre has moved, and the farthest in each group."""
    if isinstance(new, SparseCentres):
        return None, None
    with np.errstate(over="ignore", invalid="ignore"):
        steps = new.points - (old or new).points
        each = np.sqrt(np.einsum("ij,ij->i", steps, steps) + new.tiny) * (1 + new.slack)
        farthest = np.zeros(groups, each.dtype)
        np.maximum.at(farthest, np.arange(len(each)) % groups, each)
    return each, farthest


def assign(
    X: Any,
    centres: Centres | SparseCentres,
    bounds: Bounds,
    drifted: tuple[Any, Any] = (None, None),
    weights: np.ndarray | None = None,
    sums: np.ndarray | None = None,
) -> int:
    """Update the labels and return how many changed. Unless all are -1, `drifted` is needed.

    A row that changes takes its weighted values in the frame, and then its weight, from one row of
    `sums` (k, columns + 1) to another.
    """
    if isinstance(centres, Centres):
        sweep = compiled.load("kmeans", X.dtype).Pass(X, centres, aligned_zeros)
        return sweep.assign(bounds, *drifted, weights, sums)
    X = _scaled(X, centres)
    labels = (centres.norms - 2 * (X @ centres.columns)).argmin(1)
    moved = np.flatnonzero(labels != bounds.labels)
    if sums is not None:
        shares = np.ones(len(labels)) if weights is None else weights
        left = moved[bounds.labels[moved] >= 0]
        _add_sparse(X[left], bounds.labels[left], -shares[left], centres.frame, sums)
        _add_sparse(X[moved], labels[moved], shares[moved], centres.frame, sums)
    bounds.labels[:] = labels
    return len(moved)


def squares(X: Any, centres: Centres | SparseCentres, labels: Any = None) -> np.ndarray:
    """Squared distances in the frame: (k, rows), or with `labels` each row's to its own centre."""
    if isinstance(centres, Centres):
        out = np.empty((len(centres.points), len(X)) if labels is None else len(X), X.dtype)
        compiled.load("kmeans", X.dtype).Pass(X, centres, aligned_zeros).squares(labels, out)
        return out
    X = _scaled(X, centres)
    sizes = X.multiply(X).sum(1) + centres.norms[:, None]
    out = sizes - 2 * (X @ centres.columns).T
    out[out < 8 * np.finfo(np.float64).eps * sizes] = 0  # all that is left there is rounding
    return out if labels is None else out[labels, np.arange(len(labels))]


def _scaled(X: Any, centres: SparseCentres) -> Any:
    values = np.multiply(X.data, centres.frame.scale, dtype=np.float64)
    return sp.csr_array((values, X.indices, X.indptr), X.shape)


def _add_sparse(
    X: Any, labels: np.ndarray, weights: np.ndarray, frame: Frame, sums: np.ndarray
) -> None:
    counts, masses = np.diff(X.indptr), np.bincount(labels, weights, len(sums))
    places = np.repeat(labels.astype(np.int64) * sums.shape[1], counts) + X.indices
    np.add.at(sums.reshape(-1), places, np.repeat(weights, counts) * X.data)
    shifted = np.flatnonzero(frame.origin)
    sums[:, shifted] -= np.outer(masses * frame.scale, frame.origin[shifted])
    sums[:, -1] += masses
