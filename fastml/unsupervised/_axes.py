"""The principal axes of a table, by the route that suits its shape."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import gammaln

from fastml.kernels.rows import dense_rows
from fastml.kernels.scan import all_finite
from fastml.kernels.summaries.gram import row_products
from fastml.kernels.summaries.moments import Moments, column_moments
from fastml.kernels.summaries.randomized import Centred, randomized_svd
from fastml.kernels.summaries.residuals import residual_sums
from fastml.runtime import blas, cost, pieces, team
from fastml.unsupervised._lanczos import deflated_lanczos, lanczos
from fastml.unsupervised._scatter import Scatter

# LAPACK reduces a whole matrix, however few vectors are wanted. Lanczos is quicker if the matrix
# is this large, and the vectors are no more than this share of it.
_FEW = 1 / 8
_LANCZOS = ((1200, _FEW), (600, 1 / 100))
# A pass over the rows costs this many columns of a Gram matrix, for each byte of a value.
_COLUMNS_PER_PASS_BYTE = 6
_LEAST_SIDE = 1200

_GLANCE, _FAINT = 1024, 1e-138

_COLUMNS_PER_PIECE = 1024
_ENTRIES_PER_PIECE = 1 << 19


class Axes(NamedTuple):
    rows: int
    mean: np.ndarray
    total: float  # the sum of all squared deviations from the mean
    squares: np.ndarray  # the part of it along each axis, largest first
    directions: np.ndarray  # (axes, columns), orthonormal


class NotFiniteError(ValueError):
    """The table has NaN or infinity, or its squares overflow."""


def wants_lanczos(count: int, size: int) -> bool:
    return any(size > least and count <= share * size for least, share in _LANCZOS)


def wants_passes(X: np.ndarray, count: int) -> bool:
    """Whether the passes that Lanczos is likely to need cost less than a Gram matrix in float64."""
    passes, side = 20 + 4 * count, min(X.shape)
    return side > max(_LEAST_SIDE, passes * X.itemsize * _COLUMNS_PER_PASS_BYTE)


def wants_sketch(X: Any, width: int, iterations: int) -> bool:
    """Whether its products cost less than the exact answer: a Gram matrix and its eigenvectors."""
    side, entries = min(X.shape), X.size
    gram = entries * min(side, entries / max(X.shape)) / 2
    return (2 * iterations + 2) * width * (entries + sum(X.shape) * width) < gram + 4 * side**3


def from_scatter(scatter: Scatter, count: int) -> Axes:
    """For tall tables."""
    total = finite(scatter.matrix.trace())
    squares, vectors = _leading(scatter.matrix, count)
    return Axes(scatter.rows, scatter.origin + scatter.offset, total, squares, vectors.T)


def from_row_products(X: Any, count: int, n_jobs: int | None) -> Axes:
    """For wide tables: if u is an eigenvector of Z Z', then Z' u is one of Z' Z."""
    (rows, columns), mean = X.shape, column_moments(X, n_jobs=n_jobs).means
    matrix = row_products(X, mean, np.dtype(np.float64), n_jobs)
    total = finite(matrix.trace())
    squares, vectors = _leading(matrix, count)

    def span(strip: slice) -> np.ndarray:
        return vectors.T @ (dense_rows(X[:, strip], slice(None)) - mean[strip])

    threads = team.threads_for(
        n_jobs, cost.seconds(products=rows * columns * count, values=rows * columns)
    )
    with blas.single_threaded():
        spans = np.hstack(pieces.each(span, pieces.of_size(columns, _COLUMNS_PER_PIECE), threads))
        # Unlike dividing by the norms, this also gives axes that have no variance a direction.
        directions = linalg.qr(spans.T, mode="economic", overwrite_a=True, check_finite=False)[0]
    return Axes(rows, mean, total, squares, directions.T)


def from_svd(X: Any, count: int) -> Axes:
    """Nothing is squared, so variances far below the largest keep their digits."""
    mean, Z = _centred(dense_rows(X, slice(None)))
    total = finite(np.einsum("ij,ij", Z, Z))
    with blas.single_threaded():
        if len(Z) > Z.shape[1]:
            Z = np.asarray(np.linalg.qr(Z, mode="r"))
        _, singular, directions = linalg.svd(Z, full_matrices=False, check_finite=False)
    return Axes(X.shape[0], mean, total, singular[:count] ** 2, directions[:count])


def from_passes(X: Any, count: int, n_jobs: int | None) -> Axes:
    """For a few axes of a large table: Lanczos, with a pass over the rows for each product."""
    moments = _finite_moments(X, n_jobs)
    (rows, columns), mean = X.shape, moments.means
    total, times = finite(rows * moments.variances.sum()), scatter_product(X, mean, n_jobs)
    varies = moments.variances > 0  # a large constant would drown the other columns' scores
    squares, vectors = deflated_lanczos(
        lambda v: varies * times(varies * v), columns, count, total, np.finfo(X.dtype).eps
    )
    return Axes(rows, mean, total, squares, vectors.T)


def from_sketch(
    X: Any, count: int, spare: int, iterations: int, rng: np.random.RandomState, n_jobs: int | None
) -> Axes:
    """An approximation, from a few products with a block of `count + spare` random vectors."""
    moments = _finite_moments(X, n_jobs)
    total, centred = finite(X.shape[0] * moments.variances.sum()), Centred(X, moments.means, n_jobs)
    singular, directions = randomized_svd(centred, count, spare, iterations, rng)
    return Axes(X.shape[0], moments.means, total, singular**2, directions)


def oriented(directions: np.ndarray) -> np.ndarray:
    """Each row with the sign that makes its largest entry positive."""
    sizes = np.abs(directions)
    # Of entries that differ only by rounding, the first decides, so every route agrees.
    largest = (sizes >= (1 - 1e-10) * sizes.max(1, keepdims=True)).argmax(1)
    return directions * np.sign(np.take_along_axis(directions, largest[:, None], 1))


def scatter_product(X: Any, centre: np.ndarray, n_jobs: int | None) -> Callable:
    """v -> Z' Z v, where Z = X - centre."""
    dense = isinstance(X, np.ndarray)
    return (_dense_covariance if dense else _sparse_covariance)(X, centre, n_jobs)


def _finite_moments(X: Any, n_jobs: int | None) -> Moments:
    if not all_finite(X if isinstance(X, np.ndarray) else X.data, n_jobs=n_jobs):
        raise NotFiniteError
    return column_moments(X, n_jobs=n_jobs)


def _dense_covariance(X: np.ndarray, mean: np.ndarray, n_jobs: int | None) -> Callable:
    """Z' Z v is the product of the centred columns with the residuals of the model v."""
    nothing = np.empty((len(X), 0))

    def times(vector: np.ndarray) -> np.ndarray:
        model = np.append(-mean @ vector, vector)
        return residual_sums(X, nothing, mean, None, model[None], n_jobs)[0, 1:-1]

    return times


def _sparse_covariance(X: Any, mean: np.ndarray, n_jobs: int | None) -> Callable:
    """X is centred only in the products."""
    parts = pieces.of_cost(np.diff(X.indptr), max(_ENTRIES_PER_PIECE, 4 * X.shape[1]))
    blocks = [X[part].astype(np.float64) for part in parts]
    threads = team.threads_for(n_jobs, cost.seconds(lookups=X.nnz))

    def times(vector: np.ndarray) -> np.ndarray:
        def share(block: Any) -> np.ndarray:
            scores = block @ vector - mean @ vector
            return scores @ block - scores.sum() * mean

        return pieces.total(share, blocks, threads)

    return times


def likeliest_count(variances: np.ndarray, rows: int) -> int:
    """The number of axes with the most evidence, by Minka's Laplace approximation."""
    size, evidence = len(variances), [-np.inf]
    halves = (size - np.arange(size)) / 2
    priors = np.cumsum(gammaln(halves) - halves * np.log(np.pi) - np.log(2))
    floor, gaps, within = 1e-15 * variances[0], 0.0, 0.0
    for rank in range(1, min(size, int((variances > floor).sum()) + 1)):
        kept, last = variances[:rank], variances[rank - 1]
        noise = max(floor, variances[rank:].mean())
        free = size * rank - rank * (rank + 1) / 2
        with np.errstate(divide="ignore", invalid="ignore"):  # equal variances
            gaps += np.log(last - variances[rank:]).sum()
            within += np.log(1 / last - 1 / kept[:-1]).sum()
            curvature = gaps + within + (size - rank) * np.log(1 / noise - 1 / kept).sum()
        fit = -rows / 2 * (np.log(kept).sum() + (size - rank) * np.log(noise))
        volume = (free + rank) / 2 * np.log(2 * np.pi / rows) - curvature / 2
        evidence.append(priors[rank - 1] + fit + volume)
    return max(1, int(np.nanargmax(evidence)))


def _leading(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues of a Gram matrix, in falling order, and their vectors as columns."""
    size = len(matrix)
    if wants_lanczos(count, size):
        return lanczos(lambda v: linalg.blas.dsymv(1, matrix.T, v), size, count, matrix.trace())
    with blas.single_threaded():
        values: Any = ()
        if count <= _FEW * size:
            last = (size - count, size - 1)
            values, vectors = linalg.eigh(matrix.T, subset_by_index=last, check_finite=False)
        if len(values) < count:  # bisection may also come back short from equal eigenvalues
            values, vectors = linalg.eigh(matrix.T, driver="evd", check_finite=False)
    return values[::-1][:count].clip(0), vectors[:, ::-1][:, :count].copy()


def _centred(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Starting from the first row makes a constant column exactly zero."""
    with np.errstate(over="ignore", invalid="ignore"):
        Z = np.subtract(X, X[0], dtype=np.float64)
        offset = Z.mean(0)
        Z -= offset
        return X[0] + offset, Z


def require_visible(X: Any, n_jobs: int | None) -> None:
    """Refuse a table that would pass for a constant one, since all its squares underflow."""
    values = X.reshape(-1) if isinstance(X, np.ndarray) else X.data
    # Only tiny values can differ by so little, and a glance at both ends spares others the pass.
    ends = np.abs(np.append(values[:_GLANCE], values[-_GLANCE:]), dtype=np.float64)
    if ((ends > 0) & (ends < _FAINT)).any():
        variances = column_moments(X, n_jobs=n_jobs, round_up=True).variances
        if 0 < variances.max() < np.finfo(np.float64).tiny:
            raise ValueError("The variance of X is too small for float64; scale the data.")


def finite(total: float) -> float:
    if not np.isfinite(total):
        raise NotFiniteError("The variance of X is too large for float64; scale the data.")
    return max(float(total), 0.0)
