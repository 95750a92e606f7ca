"""Gaussian log densities, and the models that are made of them."""

import numpy as np
from scipy.special import logsumexp, softmax

_QUERIES_AT_ONCE = 128


def scores(
    X: np.ndarray, means: np.ndarray, factors: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """(count, rows): each Gaussian's offset, less half the squared length of the whitened row.

    A factor is a matrix F whose F F' is the precision, or the diagonal of one.
    """
    whiten = np.matmul if factors.ndim == 3 else np.multiply
    whitened = (whiten(X - mean, factor) for mean, factor in zip(means, factors, strict=True))
    return offsets[:, None] - np.array([np.einsum("ij,ij->i", z, z) for z in whitened]) / 2


def naive_bayes(
    X: np.ndarray, codes: np.ndarray, smoothing: float = 1e-9
) -> tuple[np.ndarray, ...]:
    """The means, factors and offsets of a Gaussian with independent columns for each class."""
    counts = np.bincount(codes)
    members = (X[codes == k] for k in range(len(counts)))
    means, variances = np.stack([(rows.mean(0), rows.var(0)) for rows in members], 1)
    priors = counts / len(X)
    overall = priors @ (variances + (means - priors @ means) ** 2)
    variances += smoothing * overall.max()
    return means, variances**-0.5, np.log(priors) - np.log(2 * np.pi * variances).sum(1) / 2


def mixture(
    X: np.ndarray, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The means, factors and offsets of a mixture with full covariances, in X's type."""
    lower = np.linalg.cholesky(covariances)
    volumes = np.log(np.sqrt(2 * np.pi) * lower.diagonal(0, 1, 2)).sum(1)
    parts = means, np.linalg.inv(lower).swapaxes(1, 2), np.log(weights) - volumes
    return tuple(part.astype(X.dtype) for part in parts)


def em_step(
    X: np.ndarray, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray, ridge: float
) -> tuple[np.ndarray, ...]:
    """Share each row among the components by Bayes' rule, and fit each to its share of the rows."""
    shares = softmax(scores(X, *mixture(X, weights, means, covariances)), axis=0)
    shares[shares < np.finfo(X.dtype).eps ** 2] = 0  # they would only make slow denormals
    masses = shares.sum(1)
    means = shares @ X / masses[:, None]
    gaps = (np.sqrt(share)[:, None] * (X - mean) for share, mean in zip(shares, means, strict=True))
    covariances = np.array([gap.T @ gap for gap in gaps]) / masses[:, None, None]
    return masses / len(X), means, covariances + ridge * np.eye(X.shape[1])


def log_kernel_density(
    points: np.ndarray, weights: np.ndarray | None, bandwidths: np.ndarray, queries: np.ndarray
) -> np.ndarray:
    """The logarithm of the mean, over the points, of a Gaussian's density around each.

    -|q - p|^2 / 2 is expanded as q.p - |p|^2 / 2 - |q|^2 / 2, to make it a matrix product.
    """
    centre, widths = points.mean(0), bandwidths.astype(points.dtype)
    points, queries = (points - centre) / widths, (queries - centre) / widths
    offsets = -(points**2).sum(1) / 2
    with np.errstate(divide="ignore"):
        offsets += -np.log(len(points)) if weights is None else np.log(weights / weights.sum())
    blocks = np.array_split(queries, -(-len(queries) // _QUERIES_AT_ONCE))
    sums = np.concatenate([logsumexp(block @ points.T + offsets, axis=1) for block in blocks])
    return sums - (queries**2).sum(1) / 2 - np.log(np.sqrt(2 * np.pi) * bandwidths).sum()


def affinity_product(left: np.ndarray, right: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each row's sum of the other rows' values, weighted by the affinities exp(left @ right.T)."""
    affinities = np.exp(left @ right.T)
    np.fill_diagonal(affinities, 0)
    return affinities @ values
