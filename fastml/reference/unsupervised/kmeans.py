"""k-means by Lloyd's algorithm, and its greedy k-means++ start."""

import numpy as np
import scipy.sparse as sp


def squared_distances(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(rows, centres)."""
    return np.column_stack([((X - centre) ** 2).sum(1) for centre in centres])


def assign(
    X: np.ndarray, centres: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's nearest centre, and each cluster's weighted sum of rows and total weight."""
    labels = ((centres**2).sum(1) - 2 * (X @ centres.T)).argmin(1)  # |x|^2 is common to all
    members = sp.csr_array((weights, (labels, np.arange(len(X)))), (len(centres), len(X)))
    return labels, members @ X, members.sum(1)


def lloyd(X: np.ndarray, centres: np.ndarray, weights: np.ndarray, iterations: int) -> np.ndarray:
    """Move each centre to the mean of its rows. One that has none takes the worst-served row."""
    for _ in range(iterations):
        labels, sums, masses = assign(X, centres, weights)
        if len(empty := np.flatnonzero(masses == 0)):
            farthest = np.argsort(-((X - centres[labels]) ** 2).sum(1), kind="stable")
            for cluster, row in zip(empty, farthest, strict=False):
                sums[labels[row]] -= weights[row] * X[row]
                masses[labels[row]] -= weights[row]
                sums[cluster], masses[cluster] = weights[row] * X[row], weights[row]
        centres = sums / masses[:, None]
    return centres


def plus_plus(X: np.ndarray, k: int, weights: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Draw a few rows by their shares of the inertia, keep the one that lowers it most, repeat."""
    chosen = [rng.choice(len(X), p=weights / weights.sum())]
    closest = squared_distances(X, X[chosen])[:, 0]
    while len(chosen) < k:
        draws = rng.uniform(size=2 + int(np.log(k))) * (weights @ closest)
        candidates = np.cumsum(weights * closest).searchsorted(draws)
        trials = np.minimum(squared_distances(X, X[candidates]), closest[:, None])
        best = (weights @ trials).argmin()
        chosen.append(candidates[best])
        closest = trials[:, best]
    return X[chosen]
