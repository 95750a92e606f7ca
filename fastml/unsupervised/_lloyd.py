"""The k-means solver: starts and Lloyd's iterations, over any `Clusters`.

All random draws are made here, in scikit-learn's order, so a start depends neither on how the rows
are split nor on which of the two libraries draws it.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastml._fitting.progress import Progress
from fastml.kernels.unsupervised.kmeans import Frame, step_to_means
from fastml.unsupervised._clusters import Clusters

_FRAME_ROWS = 32
# A later start must win by more than rounding, or it may be the same clusters in another order.
_CLEARLY_LOWER = 1 - 1e-9


class Solution(NamedTuple):
    centres: np.ndarray  # float64, in the units of the data
    masses: np.ndarray  # each cluster's total weight
    labels: np.ndarray
    inertia: float
    iterations: int
    converged: bool


def draw_start(data: Clusters, method: str, k: int, rng: np.random.RandomState) -> np.ndarray:
    """k of the rows, by "k-means++" or at "random"."""
    frame = Frame.around(_sample(data), data.dtype)
    total = data.begin(frame)
    chosen: list[int] = []
    if method == "random":
        while len(chosen) < k and total > 0:
            drawn = data.locate(rng.uniform(size=k - len(chosen)) * total)
            chosen += dict.fromkeys(drawn.tolist())
            total = data.exclude(drawn)
    else:
        while len(chosen) < k and total > 0:
            rows = data.locate(rng.uniform(size=2 + int(np.log(k)) if chosen else 1) * total)
            inertias = data.try_out(frame.enter(data.take(rows)))
            best = int((inertias * _CLEARLY_LOWER <= inertias.min()).argmax())
            total = require_finite(inertias[best], data.dtype)
            data.admit(best)
            chosen.append(rows[best])
    return data.take(np.resize(chosen, k))  # if the rows run out, they repeat


def solve(
    data: Clusters, starts: Iterable[np.ndarray], max_iter: int, tol: float, verbose: int = 0
) -> Solution:
    """The best of Lloyd's algorithm from each start. `tol` is a share of the mean variance."""
    least_shift = tol * data.moments().variances.mean() if tol else 0
    best = None
    for start in starts:
        with Progress(verbose, max_iter, "iteration") as progress:
            found = _iterate(data, start, max_iter, least_shift, progress)
        if best is None or found.inertia < _CLEARLY_LOWER * best.inertia:
            best = found
    assert best is not None
    return best


def absorb(data: Clusters, centres: np.ndarray, masses: np.ndarray) -> Solution:
    """Move each centre to the mean of its new rows and of the weight `masses` that it has."""
    frame, centres = _begin(data, centres)
    sums = data.assign(centres).sums
    masses = masses + sums[:, -1]
    centres += (sums[:, :-1] - sums[:, -1:] * centres) / np.where(masses, masses, 1)[:, None]
    data.assign(centres)
    return Solution(frame.leave(centres), masses, data.labels(), _inertia(data, frame), 1, True)


def inertia_of(data: Clusters, centres: np.ndarray) -> float:
    frame, centres = _begin(data, centres)
    data.assign(centres)
    return _inertia(data, frame)


def require_finite(value: float, dtype: np.dtype) -> float:
    if not np.isfinite(value):
        raise ValueError(
            f"The squared distances from the rows to the centres are too large for {dtype}; "
            "scale X and any weights down, or drop the outliers."
        )
    return float(value)


def _iterate(
    data: Clusters, start: np.ndarray, max_iter: int, least_shift: float, progress: Progress
) -> Solution:
    frame, centres = _begin(data, start)
    tally, iterations, converged = data.assign(centres), 0, False
    while iterations < max_iter and not converged:
        shift = _step(data, tally.sums, centres) / frame.scale
        converged = not tally.moves or shift <= least_shift * frame.scale
        tally = data.assign(centres)
        iterations += 1
        progress.advance()
    masses, inertia = tally.sums[:, -1].copy(), _inertia(data, frame)
    converged = converged or not tally.moves
    return Solution(frame.leave(centres), masses, data.labels(), inertia, iterations, converged)


def _step(data: Clusters, sums: np.ndarray, centres: np.ndarray) -> float:
    """Move the centres to their means, and return the sum of the squared steps.

    Empty clusters take the rows that are served worst. If there are none, they stay put.
    """
    masses = sums[:, -1]
    require_finite(masses.sum(), data.dtype)
    if len(empty := np.flatnonzero(masses == 0)):
        strays, sums = data.strays(len(empty)), sums.copy()
        for cluster, point, weight, label in zip(empty, *strays[2:], strict=False):
            sums[cluster] = weight * np.append(point, 1)
            sums[label] -= sums[cluster]
    kept = sums[:, -1] > 1e-9 * masses  # the rest have given all their rows away
    if not np.isfinite(shift := step_to_means(centres, sums, kept)):
        require_finite(sums.sum(), data.dtype)
    return shift


def _begin(data: Clusters, centres: np.ndarray) -> tuple[Frame, np.ndarray]:
    frame = Frame.around(np.vstack([centres, _sample(data)]), data.dtype)
    data.begin(frame)
    return frame, frame.enter(centres)


def _sample(data: Clusters) -> np.ndarray:
    rows = data.shape[0]
    return data.take(np.arange(0, rows, -(-rows // _FRAME_ROWS)))


def _inertia(data: Clusters, frame: Frame) -> float:
    return require_finite(data.inertia() / frame.scale / frame.scale, data.dtype)
