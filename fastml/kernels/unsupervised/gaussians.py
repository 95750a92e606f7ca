"""The log densities of rows under several Gaussians, and under a Gaussian on every point."""

import math
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from fastml.kernels import compiled
from fastml.runtime import cost, pieces, team
from fastml.runtime.memory import aligned_zeros

_PRODUCTS_PER_EXPONENTIAL = 12
# Queries share the transposition of the points, unless that would keep Ctrl-C waiting.
_QUERIES_PER_PIECE = 64
# Within this factor of 1, a common bandwidth can be applied after the squares are summed.
_MODERATE = 1e9
# Whole blocks and strips, and enough to repay a piece's own sums for all rows.
_AFFINITY_ROWS = 384


class Gaussians(NamedTuple):
    """Row x scores offsets[k] - |factors[k] (x - means[k])|^2 / 2 under the Gaussian k."""

    means: np.ndarray  # (2, count, columns): rounded to the dtype, and what the rounding lost
    factors: np.ndarray  # (count or 1, columns, columns), or (count, columns) for diagonals
    offsets: np.ndarray  # (count,)
    lower: bool  # whether the factors are lower triangular


class Scores(NamedTuple):
    table: np.ndarray  # (count, rows), or None if it was not asked for
    totals: np.ndarray  # (rows,) float64: the logarithm of the sum of a row's exp(score)
    winners: np.ndarray  # (rows,)


def gaussians(
    means: np.ndarray, factors: np.ndarray, offsets: np.ndarray, dtype: np.dtype
) -> Gaussians:
    """From float64 arrays. A factor F whitens rows, as (x - mean) @ F, or as (x - mean) * F."""
    with np.errstate(over="ignore", invalid="ignore"):  # it shows in the scores
        split = np.empty((2, *means.shape), dtype)
        split[0] = means
        split[1] = means - split[0]
        full = factors.ndim == 3
        lower = full and not np.tril(factors, -1).any()
        factors = np.require(factors.swapaxes(1, 2) if full else factors, dtype, ["C", "A"])
        return Gaussians(split, factors, offsets.astype(dtype), lower)


def score_rows(
    X: np.ndarray,
    model: Gaussians,
    table: Literal["scores", "shares"] | None = None,
    n_jobs: int | None = None,
) -> Scores:
    """Score a checked array. Shares are exp(score - total), with 0 for those too small to count."""
    module = compiled.load("gaussians", X.dtype)
    (rows, columns), count = X.shape, len(model.offsets)
    cells: np.ndarray = np.empty((count, rows), X.dtype) if table else None  # type: ignore[assignment]
    out = Scores(cells, np.empty(rows), np.empty(rows, np.int64))
    products = count * (model.factors[0].size + 2 * columns + _PRODUCTS_PER_EXPONENTIAL)
    per_row = cost.seconds(products=products, itemsize=X.itemsize, steps=0.5)

    def work(parts: Iterator[slice]) -> None:
        scratch = aligned_zeros((2 * columns + module.band + count + 3, module.block), X.dtype)
        for part in parts:
            module.score_rows(X, model, part.start, part.stop, out, table == "shares", scratch)

    size = module.block * math.ceil(cost.PIECE / (module.block * per_row))
    pieces.share_out(work, pieces.of_size(rows, size), team.threads_for(n_jobs, rows * per_row))
    if not (finite := np.isfinite(out.totals)).all():
        raise FloatingPointError(
            f"The log density of row {finite.argmin()} overflows {X.dtype}. "
            "Scale the data, in the same way for fitting and for prediction."
        )
    return out


def log_kernel_density(
    points: np.ndarray,
    weights: np.ndarray | None,
    bandwidths: np.ndarray,
    queries: np.ndarray,
    n_jobs: int | None = None,
) -> np.ndarray:
    """The float64 log density at each query. The checked points and queries have one dtype."""
    dtype, (rows, columns) = points.dtype, points.shape
    module = compiled.load("gaussians", dtype)
    log_weights = np.full(rows + -rows % module.block, -np.inf, dtype)
    shares = 1.0 if weights is None else weights / weights.max()
    with np.errstate(divide="ignore"):
        log_weights[:rows] = np.log(shares)
    common = (bandwidths == bandwidths[0]).all() and 1 / _MODERATE < bandwidths[0] < _MODERATE
    scales, gain = (None, 0.5 / bandwidths[0] ** 2) if common else (1 / bandwidths, 0.5)
    scales = None if scales is None else scales.astype(dtype)
    tops, totals = np.full(len(queries), -np.inf), np.zeros(len(queries))

    def work(parts: Iterator[slice]) -> None:
        scratch = aligned_zeros((columns, module.block), dtype)
        for at in parts:
            module.add_bumps(
                points, log_weights, queries[at], scales, gain, tops[at], totals[at], scratch
            )

    products = rows * (2 * columns + _PRODUCTS_PER_EXPONENTIAL)
    per_query = cost.seconds(products=products, itemsize=dtype.itemsize)
    size = max(_QUERIES_PER_PIECE, cost.PIECE / per_query)
    size = math.ceil(min(size, cost.LONGEST_CALL / per_query))
    threads = team.threads_for(n_jobs, len(queries) * per_query)
    pieces.share_out(work, pieces.of_size(len(queries), size), threads)
    mass = rows if weights is None else np.sum(shares)
    with np.errstate(divide="ignore"):
        return tops + np.log(totals / mass) - np.log(math.sqrt(2 * math.pi) * bandwidths).sum()


def affinity_product(
    left: np.ndarray, right: np.ndarray, n_jobs: int | None = None
) -> Callable[[np.ndarray], np.ndarray]:
    """values -> W @ values, for the symmetric float64 W = exp(left @ right.T) less its diagonal."""
    module, (rows, depth) = compiled.load("gaussians", left.dtype), left.shape
    height = rows + -rows % module.block

    def padded(matrix: np.ndarray, width: int) -> np.ndarray:
        out = aligned_zeros((height, width), np.float64)
        out[:rows, : matrix.shape[1]] = matrix
        return out

    left, blocks = padded(left, depth), padded(right, depth).reshape(-1, module.block, depth)
    right = aligned_zeros((len(blocks), depth, module.block), np.float64)
    right[:] = blocks.swapaxes(1, 2)
    seconds = cost.seconds(products=rows**2 * (depth + 2 * _PRODUCTS_PER_EXPONENTIAL))
    parts, threads = pieces.of_size(height, _AFFINITY_ROWS), team.threads_for(n_jobs, seconds)

    def times(values: np.ndarray) -> np.ndarray:
        count = values.shape[1]
        values = padded(values, count + -count % module.vector)

        def sums(part: slice) -> np.ndarray:
            own, out, scratch = (
                aligned_zeros(shape, np.float64)
                for shape in (values[part].shape, (count, height), (module.strip, module.block))
            )
            module.add_affinities(left, right, values, part.start, part.stop, own, out, scratch)
            out[:, part] = own[:, :count].T
            return out

        return pieces.total(sums, parts, threads)[:, :rows].T.copy()

    return times
