"""Noticing a model whose float type is too short for its own predictions."""

from typing import Any

import numpy as np

from fastml._fitting.alerts import warn

_SHARE = 0.02  # of the scores' spread, that rounding may take unremarked


def warn_if_coarse(intercept: np.ndarray, spread: Any) -> None:
    """A score near a huge intercept, or one that cancels it, is rounded at the intercept's size."""
    rounding = np.finfo(intercept.dtype).eps * np.abs(intercept)
    if intercept.dtype == np.float32 and np.any((rounding > _SHARE * spread) & (spread > 0)):
        warn(
            f"The intercept is {np.abs(intercept).max():.3g}, so in float32 the predictions are "
            f"rounded by about {rounding.max():.2g}. Pass X as float64, or centre the data.",
            RuntimeWarning,
        )
