"""Activations, each with its backward pass written in terms of its output."""

import numpy as np
from scipy.special import expit, softmax


def activate(name: str | None, z: np.ndarray) -> np.ndarray:
    match name:
        case "relu":
            return np.maximum(z, 0)
        case "sigmoid":
            return expit(z)
        case "tanh":
            return np.tanh(z)
        case "softmax":
            return softmax(z, axis=-1)
        case "step":
            return (z > 0).astype(z.dtype)
    return z


def through(name: str | None, y: np.ndarray, g: np.ndarray) -> np.ndarray:
    """The gradient before the activation, from the gradient `g` of its output `y`."""
    match name:
        case "relu":
            return g * (y > 0)
        case "sigmoid":
            return g * y * (1 - y)
        case "tanh":
            return g * (1 - y * y)
        case "softmax":
            return y * (g - (g * y).sum(axis=-1, keepdims=True))
        case "step":
            return np.zeros_like(g)
    return g
