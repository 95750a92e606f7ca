"""Short forms of rows, from which exact bounds on their distances follow.

A row's sketch is its coordinates along a few principal axes, and then the length of the remainder.
By Cauchy-Schwarz, sketch(a) . sketch(b) >= a . b, so |a|^2 + |b|^2 - 2 sketch(a) . sketch(b) is a
floor under the squared distance. The remainder is lengthened by more than all the rounding, so the
floor holds as computed. No answer depends on the axes: poor ones only rule out less.
"""

from typing import NamedTuple

import numpy as np

from fastml.kernels import compiled
from fastml.kernels.products import in_panels, product
from fastml.kernels.summaries.randomized import Centred, randomized_svd
from fastml.runtime import blas

_WIDTHS = ((256, 64), (96, 32))  # from so many columns on, a sketch has this width
_SAMPLE, _LEAST_ROWS = 1024, 4096
_PROBES = 64
# A distance that is measured alone costs as much as so many on the tile. Sketches must save at
# least this share of the tile's time.
_MEASURING_COST, _LEAST_SAVING = 8, 0.4


class Sketcher(NamedTuple):
    axes: np.ndarray  # (columns, width): orthonormal but for the last column, which is 0
    panels: np.ndarray  # the same, for the tile

    @classmethod
    def of(cls, axes: np.ndarray) -> "Sketcher":
        return cls(axes, in_panels(axes, axes.dtype))

    def sketch(
        self,
        X: np.ndarray,
        norms: np.ndarray,
        n_jobs: int | None,
        origin: np.ndarray | None = None,
        scale: float = 1.0,
    ) -> np.ndarray:
        """Of the rows (X - origin) * scale, whose squared lengths are `norms`."""
        out = product(X, self.axes, n_jobs, origin=origin, scale=scale)
        return self._completed(out, norms)

    def sketch_few(self, points: np.ndarray) -> np.ndarray:
        """Of rows that may be padded with zeros."""
        rows = np.ascontiguousarray(points[:, : len(self.axes)])
        out = np.empty((len(rows), self.axes.shape[1]), rows.dtype)
        compiled.load("primitives", rows.dtype).matmul(rows, self.panels, out)
        return self._completed(out, np.einsum("ij,ij->i", rows, rows))

    def _completed(self, out: np.ndarray, norms: np.ndarray) -> np.ndarray:
        (columns, width), limits = self.axes.shape, np.finfo(out.dtype)
        # The coordinates are off by up to sqrt(width) * columns roundings of the row's length.
        # That counts twice in a product and twice in the remainder; the other sums add the 2.
        margin = 2 * (width**0.5 + 2) * (columns + 8) * limits.eps
        with np.errstate(over="ignore", invalid="ignore"):  # NaN rules nothing out
            remainders = np.maximum(norms - np.einsum("ij,ij->i", out, out), 0)
            out[:, -1] = np.sqrt(remainders + margin * norms + 8 * columns * limits.tiny)
        return out


def sketcher_for(
    X: np.ndarray, n_jobs: int | None, origin: np.ndarray | None = None, scale: float = 1.0
) -> Sketcher | None:
    """For the rows (X - origin) * scale, or None if a sample shows that too little is ruled out."""
    width = next((width for least, width in _WIDTHS if X.shape[1] >= least), None)
    if width is None or len(X) < _LEAST_ROWS:
        return None
    rng = np.random.RandomState(0)
    with np.errstate(over="ignore", invalid="ignore"):
        sample = X[np.sort(rng.randint(len(X), size=_SAMPLE + _PROBES))]
        sample = (sample if origin is None else sample - origin) * X.dtype.type(scale)
        norms = np.einsum("ij,ij->i", sample, sample)
        if not np.isfinite(4 * norms.sum()):
            return None
    found = randomized_svd(Centred(sample, None, n_jobs), width - 1, 1, 1, rng)[1]
    axes = np.zeros((X.shape[1], width), X.dtype)
    with blas.single_threaded():
        axes[:, :-1] = np.linalg.qr(found.T.astype(np.float64))[0]  # to the last digit
    sketcher = Sketcher.of(axes)
    survivors = _share_left(sample, sketcher.sketch(sample, norms, n_jobs), norms)
    saving = 1 - width / X.shape[1] - _MEASURING_COST * survivors
    return sketcher if saving > _LEAST_SAVING else None


def _share_left(sample: np.ndarray, sketches: np.ndarray, norms: np.ndarray) -> float:
    """Of the pairs of a probe and a row, the share whose floor is below the probe's nearest."""
    probes = np.arange(0, len(sample), len(sample) // _PROBES)
    squares, floors = (
        norms[:, None] - 2 * product(rows, rows[probes].T, 1) for rows in (sample, sketches)
    )
    nearest = np.partition(squares, 1, axis=0)[1]  # after the probe itself
    return float(np.mean(floors < nearest))
