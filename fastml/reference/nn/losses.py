"""The losses of networks: from outputs `z` and targets `y`, each term and its gradient in `z`."""

from typing import Any

import numpy as np
from scipy.special import expit, log_softmax, xlogy

Terms = tuple[np.ndarray, np.ndarray]


def terms_and_gradient(loss: Any, z: np.ndarray, y: np.ndarray, smoothing: float = 0.0) -> Terms:
    """The log losses take logits, and "poisson" the logarithm of the mean."""
    if loss == "log_loss":
        chances = y if y.shape == z.shape else y[..., None] == np.arange(z.shape[-1])
        chances = ((1 - smoothing) * chances + smoothing / z.shape[-1]).astype(z.dtype)
        log_p = log_softmax(z, axis=-1)
        return -log_p * chances, np.exp(log_p) - chances
    y = y.reshape(z.shape).astype(z.dtype)
    error = z - y
    match loss if isinstance(loss, str) else type(loss).__name__:
        case "squared_error":
            return error**2, 2 * error
        case "half_squared_error":
            return error**2 / 2, error
        case "absolute_error":
            return abs(error), np.sign(error)
        case "Huber":
            far = loss.delta * (abs(error) - loss.delta / 2)
            slope = error.clip(-loss.delta, loss.delta)
            return np.where(abs(error) <= loss.delta, error**2 / 2, far), slope
        case "Quantile":
            slope = (1 - loss.q) * (error > 0) - loss.q * (error < 0)
            return slope * error, slope
        case "binary_log_loss":
            y = (1 - smoothing) * y + smoothing / 2
            return np.logaddexp(0, z) - y * z, expit(z) - y
        case "poisson":
            return np.exp(z) - y + xlogy(y, y) - y * z, np.exp(z) - y
        case "CustomLoss":
            terms, gradient = np.zeros((2, *z.shape), z.dtype)
            for row in np.ndindex(z.shape[:-1]):
                terms[row][0] = loss.f(z[row], y[row], gradient[row])
            return terms, gradient
    raise ValueError(f"There is no loss {loss!r}.")
