"""Fitted attributes are public, so they are checked again before a kernel reads them."""

from typing import Any

import numpy as np


def fitted_array(estimator: Any, name: str, shape: tuple[int | None, ...]) -> np.ndarray:
    """The attribute as finite float64 values of this shape, in which None is any length."""
    values = np.asarray(getattr(estimator, name), np.float64)
    if values.ndim != len(shape) or any(
        wanted not in (None, size) for wanted, size in zip(shape, values.shape, strict=True)
    ):
        needed = str(shape).replace("None", "any")
        raise ValueError(f"{name} has the shape {values.shape}, but needs {needed}; fit again.")
    if not np.isfinite(values).all():
        raise ValueError(f"{name} contains NaN or infinity; fit again.")
    return values
