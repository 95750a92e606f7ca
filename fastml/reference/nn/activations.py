"""Activations and their backward passes."""

import math
from typing import Any

import numpy as np
from scipy.special import expit, ndtr, softmax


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
        case "gelu":
            return z * ndtr(z)
        case "silu":
            return z * expit(z)
    return z


def through(name: str | None, y: np.ndarray, g: np.ndarray, z: Any = None) -> np.ndarray:
    """The gradient before the activation, from that of its output `y`. Two need its input `z`."""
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
        case "gelu":
            return g * (ndtr(z) + z * np.exp(-z * z / 2) / math.sqrt(2 * math.pi))
        case "silu":
            return g * expit(z) * (1 + z * expit(-z))
    return g
