"""What a product in bfloat16 computes. The layers' twins hold for all the rest."""

import numpy as np


def rounded(x: np.ndarray) -> np.ndarray:
    """The nearest float32 of 8 significant bits, and of two the even one. Denormals become 0."""
    with np.errstate(invalid="ignore", over="ignore"):
        x = np.asarray(x, np.float32)
        fraction, exponent = np.frexp(x)
        nearest = np.ldexp(np.rint(fraction * 256) / 256, exponent)
        return np.where(np.abs(x) < np.finfo(np.float32).tiny, 0, nearest)


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return rounded(a) @ rounded(b)
