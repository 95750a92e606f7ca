"""The losses of networks: from outputs `z` and targets `y`, each term and its gradient in `z`."""

import numpy as np
from scipy.special import expit, log_softmax, xlogy


def terms_and_gradient(loss: str, z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log losses take logits, and "poisson" the logarithm of the mean."""
    if loss == "log_loss":
        log_p, chosen = log_softmax(z, axis=-1), y[..., None] == np.arange(z.shape[-1])
        return -log_p * chosen, np.exp(log_p) - chosen
    y = y.reshape(z.shape).astype(z.dtype)
    match loss:
        case "squared_error":
            return (z - y) ** 2, 2 * (z - y)
        case "half_squared_error":
            return (z - y) ** 2 / 2, z - y
        case "binary_log_loss":
            return np.logaddexp(0, z) - y * z, expit(z) - y
        case "poisson":
            return np.exp(z) - y + xlogy(y, y) - y * z, np.exp(z) - y
    raise ValueError(f"There is no loss {loss!r}.")
