"""Logistic regression: the log loss, its first two derivatives, and a fit by L-BFGS.

`theta` is (models, columns + 1), with the intercepts last. Two classes share one model, whose
score is the log odds of the second; more classes have a model each.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import log_softmax


def log_probabilities(X: Any, theta: np.ndarray) -> np.ndarray:
    """(rows, classes)."""
    scores = X @ theta[:, :-1].T + theta[:, -1]
    if len(theta) == 1:
        scores = np.hstack([np.zeros_like(scores), scores])
    return log_softmax(scores, axis=1)


def loss(
    X: Any, labels: np.ndarray, weights: np.ndarray, theta: np.ndarray
) -> tuple[float, np.ndarray]:
    """The weighted sum of -log p(label), and its gradient."""
    logs, own = log_probabilities(X, theta), (np.arange(len(labels)), labels)
    errors = np.exp(logs)
    errors[own] -= 1
    slopes = (weights[:, None] * errors)[:, -len(theta) :]
    return -(weights * logs[own]).sum(dtype=float), np.c_[(X.T @ slopes).T, slopes.sum(0)]


def curvature(X: Any, weights: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, ...]:
    """The two factors of the Hessian, which is the sum over rows of S ⊗ xx'.

    S = weight * (diag(p) - pp') is the Hessian of a row's loss in its scores. Returns the sum of S,
    and the columns' means and scatter with each row weighted by the trace of its S.
    """
    X = X.toarray() if sp.issparse(X) else X
    p = np.exp(log_probabilities(X, theta))[:, -len(theta) :]
    S = weights[:, None, None] * p[:, :, None] * (np.eye(len(theta)) - p[:, None, :])
    traces = np.einsum("ikk->i", S)
    means = traces @ X / traces.sum()
    return S.sum(0), means, (X - means).T @ (traces[:, None] * (X - means))


def fit(
    X: Any, labels: np.ndarray, C: float = 1.0, tol: float = 1e-4, max_iter: int = 100
) -> np.ndarray:
    """Minimise (loss + |coef|² / 2C) / rows, with no preconditioner."""
    classes, rows = labels.max() + 1, len(labels)
    shape = (1 if classes == 2 else classes, X.shape[1] + 1)
    weights = np.ones(rows, X.dtype)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        theta = flat.reshape(shape)
        value, gradient = loss(X, labels, weights, theta.astype(X.dtype))
        gradient, coef = gradient.astype(float), theta[:, :-1]
        gradient[:, :-1] += coef / C
        return (value + np.sum(coef**2) / (2 * C)) / rows, gradient.ravel() / rows

    options = {"maxiter": max_iter, "gtol": tol, "ftol": 1e-14}
    start = np.zeros(shape).ravel()
    return minimize(objective, start, method="L-BFGS-B", jac=True, options=options).x.reshape(shape)
