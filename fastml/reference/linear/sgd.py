"""Stochastic gradient descent on linear models, one for each class against the rest.

The objective is the mean of loss(w . x + b, y) plus l1 |w|_1 + l2 |w|² / 2. A step at rate r

1. finds the loss's slope in each score of a batch,
2. decays the weights by 1 - r l2,
3. moves them by -r times the batch's mean of slope * x, and
4. pulls them towards zero, and no further, by what they owe of the L1 penalty.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from fastml.reference.streams import draw, shuffled

Separators = tuple[np.ndarray, np.ndarray]

# The derivative of each loss in the score s. These take targets y of -1 and +1 ...
MARGIN_SLOPES: dict[str, Callable[..., np.ndarray]] = {
    "hinge": lambda s, y, _: -y * (y * s <= 1),
    "perceptron": lambda s, y, _: -y * (y * s <= 0),
    "log_loss": lambda s, y, _: -y * expit(-y * s),
    "squared_hinge": lambda s, y, _: -2 * y * np.maximum(1 - y * s, 0),
    "modified_huber": lambda s, y, _: -2 * y * np.clip(1 - y * s, 0, 2),
}
# ... and these take real targets, and a width e.
RESIDUAL_SLOPES: dict[str, Callable[..., np.ndarray]] = {
    "squared_error": lambda s, y, _: s - y,
    "huber": lambda s, y, e: np.clip(s - y, -e, e),
    "epsilon_insensitive": lambda s, y, e: np.sign(s - y) * (abs(s - y) > e),
    "squared_epsilon_insensitive": lambda s, y, e: 2 * (s - y - np.clip(s - y, -e, e)),
}


def fit(
    X: Any,
    y: np.ndarray,
    epochs: int,
    seed: int | None = 0,
    loss: str = "log_loss",
    alpha: float = 1e-4,
    *,
    l1_ratio: float = 0.0,
    learning_rate: str = "optimal",
    eta0: float = 0.01,
    power_t: float = 0.5,
    epsilon: float = 0.1,
    batch_size: int = 1,
    fit_intercept: bool = True,
    average: bool = False,
) -> Separators:
    """Weights (models, features) and intercepts (models,).

    X is dense or CSR, and `y` holds class numbers or, for a residual loss, real values. With
    `seed` None the rows are taken in order.
    """
    slope = (MARGIN_SLOPES | RESIDUAL_SLOPES)[loss]
    targets = (one_vs_rest(y) if loss in MARGIN_SLOPES else y[:, None]).astype(X.dtype)
    l1, l2 = alpha * l1_ratio, alpha * (1 - l1_ratio)
    rate_at: Callable[[int], float] = {
        "constant": lambda t: eta0,
        "inverse": lambda t: eta0 / t,
        "invscaling": lambda t: eta0 / t**power_t,
        "optimal": lambda t: 1 / (alpha**0.25 + alpha * (t - 1)),
    }[learning_rate]

    # Rare features give small scores, which full steps of the intercept would drown in noise.
    damping, sample = 1.0, sp.csr_array(X[:: len(y) // 32 + 1])
    if learning_rate == "optimal" and sample.count_nonzero() < 0.05 * np.prod(sample.shape):
        damping = min(1.0, max(0.01, 100 * alpha) * min(batch_size, len(y)))

    # The weights are scale * vectors, so that decay need not visit the columns a row lacks.
    scale, vectors = 1.0, np.zeros((targets.shape[1], X.shape[1]), X.dtype)
    intercepts = np.zeros(len(vectors), X.dtype)
    l1_due, l1_paid = 0.0, np.zeros(vectors.shape)
    weight_sum, intercept_sum = np.zeros(vectors.shape), np.zeros(len(vectors))
    steps_per_epoch = -(-len(y) // batch_size)

    def collect_l1(columns: Any) -> None:
        """The cumulative penalty of Tsuruoka, Tsujii and Ananiadou (2009)."""
        weights, paid = scale * vectors[:, columns], l1_paid[:, columns]
        owed = np.maximum(l1_due + np.sign(weights) * paid, 0)
        shrunk = np.sign(weights) * np.maximum(abs(weights) - owed, 0)
        l1_paid[:, columns] += shrunk - weights
        vectors[:, columns] = shrunk / scale

    for step, (rows, columns, block) in enumerate(batches(X, epochs, seed, batch_size), start=1):
        rate = rate_at(step) * len(rows) / min(batch_size, len(y))  # less for a short batch
        scores = scale * block.dot(vectors[:, columns].T) + intercepts
        updates = slope(scores, targets[rows], epsilon) * (-rate / len(rows))
        scale *= max(0.0, 1 - rate * l2)
        if scale < 1e-9:
            scale, vectors = 1.0, scale * vectors
        vectors[:, columns] += (updates / scale).T.dot(block)
        if fit_intercept:
            intercepts += damping * updates.sum(axis=0)
        if l1:
            l1_due += rate * l1
            collect_l1(np.arange(X.shape[1])[columns][block.any(axis=0)])
        if average:
            weight_sum += scale * vectors
            intercept_sum += intercepts
        if l1 and step % steps_per_epoch == 0:
            collect_l1(slice(None))

    if average:
        return weight_sum / step, intercept_sum / step
    return scale * vectors, intercepts


def one_vs_rest(y: np.ndarray) -> np.ndarray:
    """Signs (rows, models) for class numbers. Two classes need only the second's model."""
    classes = np.arange(y.max() + 1)
    return np.where(y[:, None] == (classes[1:] if len(classes) == 2 else classes), 1, -1)


def batches(
    X: Any, epochs: int, seed: int | None, size: int
) -> Iterator[tuple[np.ndarray, Any, np.ndarray]]:
    """Each step's row numbers, the columns that they use, and that block of X as an array."""
    sparse, count = sp.issparse(X), X.shape[0]
    if sparse and not X.has_canonical_format:
        X = X.tocoo().tocsr()  # sums repeated columns
    for epoch in range(epochs):
        order = np.arange(count)
        if seed is not None and size < count:
            first_step = epoch * -(-count // size)
            order = shuffled(order, int(draw(draw(seed, 0), first_step)))
        for first in range(0, count, size):
            rows = order[first : first + size]
            if not sparse:
                yield rows, slice(None), X.take(rows, axis=0)
            elif size == 1:
                stored = slice(X.indptr[rows[0]], X.indptr[rows[0] + 1])
                yield rows, X.indices[stored], X.data[None, stored]
            else:
                columns = np.unique(X[rows].indices)
                yield rows, columns, X[rows][:, columns].toarray()
