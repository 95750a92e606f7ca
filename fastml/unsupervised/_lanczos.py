"""The leading eigenvectors of a Gram matrix that is known only by its products with vectors."""

from collections.abc import Callable
from functools import partial
from inspect import signature

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from fastml.runtime import blas

Product = Callable[[np.ndarray], np.ndarray]

_TOLERANCE = 1e-12
_DWARFED = 1e-6  # of the largest eigenvalue: below that, half of the tolerance's digits are lost
_NOISE = 1e-14  # of the table's norm: what rounding leaves of a product with the rows
# The chance that a random vector has too little of an eigenvector to reveal it.
_RISK = 1e-4
# From SciPy 1.17, ARPACK's own restarts are drawn afresh unless it is given a seed.
_SEED = {"rng": 0} if "rng" in signature(eigsh).parameters else {}


def lanczos(
    times: Product, size: int, count: int, trace: float, resolution: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The `count` largest eigenvalues, in falling order, and their vectors as columns.

    One start reveals a repeated eigenvalue only once, but for rounding, and one-hot columns of
    equal counts have them. So more starts follow while a large one is left beside those found.
    """
    if not trace:
        return np.zeros(count), np.eye(size, count)
    tol, random = max(resolution, _TOLERANCE), np.random.default_rng(0)
    # ARPACK's tolerance is relative to each eigenvalue, so a shift keeps them away from zero.
    shift = _TOLERANCE / tol / size

    def shifted(vector: np.ndarray) -> np.ndarray:
        return times(vector) / trace + shift * vector

    def solve(product: Product) -> tuple[np.ndarray, np.ndarray]:
        operator, start = (
            LinearOperator((size, size), product, dtype=float),
            random.normal(size=size),
        )
        values, vectors = eigsh(operator, count, which="LA", tol=tol, v0=start, **_SEED)
        return values[::-1], vectors[:, ::-1].copy()

    with blas.single_threaded():
        values, vectors = solve(shifted)
        for _ in range(count - 1):
            # Only a copy of one of these would displace the last.
            above = values[values > values[-1] * (1 + 10 * tol) + _TOLERANCE / size]
            rest = partial(_beside, vectors, shifted)
            if not len(above) or _is_below(
                rest, 0.9 * above[-1] + 0.1 * values[-1], random.normal(size=size)
            ):
                break
            more, directions = solve(rest)
            both = np.append(values, more)
            best = np.argsort(-both, kind="stable")[:count]
            values, vectors = both[best], np.hstack([vectors, directions])[:, best]
    return (trace * (values - shift)).clip(0), vectors


def deflated_lanczos(
    times: Product, size: int, count: int, trace: float, resolution: float
) -> tuple[np.ndarray, np.ndarray]:
    """As `lanczos`, for products that go through the rows, and so lose no digits to squaring.

    Eigenvalues that the first ones dwarf, as beside a column of timestamps, are sought again at
    right angles to those.
    """
    values, vectors = lanczos(times, size, count, trace, resolution)
    probe, clear = np.random.default_rng(0).normal(size=size), 0
    while (clear := max(clear + 1, int((values > _DWARFED * values[clear]).sum()))) < count:
        rest = partial(_beside, vectors[:, :clear], times)
        with blas.single_threaded():
            left = probe @ rest(probe)  # estimates the trace
            if not left > _NOISE**2 * trace:
                values[clear:] = 0
                break
            rounding = max(resolution, _NOISE * (trace / left) ** 0.5 / 100)
            values[clear:], more = lanczos(rest, size, count - clear, left, rounding)
            vectors = np.linalg.qr(np.hstack([vectors[:, :clear], more]))[0]
    return values, vectors


def _beside(found: np.ndarray, times: Product, vector: np.ndarray) -> np.ndarray:
    """The product within the space at right angles to the columns of `found`."""
    image = times(vector - found @ (vector @ found))
    return image - found @ (image @ found)


def _is_below(times: Product, limit: float, start: np.ndarray) -> bool:
    """Whether every eigenvalue is below `limit`, in far fewer products than finding the largest.

    Each Lanczos vector is p(A) start, and has length 1. While p(limit) stays positive, p only
    grows beyond `limit`, so the start's part along any eigenvector there is at most 1 / p(limit).
    """
    vector, previous = start / np.linalg.norm(start), np.zeros_like(start)
    height, earlier, link = 1.0, 0.0, 0.0
    for _ in range(len(start)):
        image = times(vector) - link * previous
        image -= (diagonal := image @ vector) * vector
        rise, link = (limit - diagonal) * height - link * earlier, float(np.linalg.norm(image))
        if rise <= 0 or _RISK * rise > link * len(start) ** 0.5:
            return bool(rise > 0)
        vector, previous, height, earlier = image / link, vector, rise / link, height
    return False
