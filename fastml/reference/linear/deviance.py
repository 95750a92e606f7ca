"""Generalised linear models with a log link, whose variance is the mean to a `power`.

`theta` has the intercept last.
"""

from typing import Any

import numpy as np


def derivatives(X: Any, y: np.ndarray, power: float, theta: np.ndarray) -> tuple[np.ndarray, ...]:
    """The gradient of half the deviance, and each row's expected curvature in its score."""
    means = np.exp(X @ theta[:-1] + theta[-1])
    slopes = (means - y) * means ** (1 - power)
    return np.append(slopes @ X, slopes.sum()), means ** (2 - power)


def fit(X: np.ndarray, y: np.ndarray, power: float, alpha: float, tol: float = 1e-6) -> np.ndarray:
    """Fisher's scoring, on the mean of those losses plus alpha |coef|² / 2."""
    theta = np.append(np.zeros(X.shape[1]), np.log(y.mean()))
    design, penalties = np.c_[X, np.ones(len(X))], len(X) * np.append(np.full(X.shape[1], alpha), 0)
    while True:
        gradient, curvatures = derivatives(X, y, power, theta)
        hessian = design.T @ (curvatures[:, None] * design) + np.diag(penalties)
        theta -= (step := np.linalg.solve(hessian, gradient + penalties * theta))
        if np.abs(step).max() <= tol:
            return theta
