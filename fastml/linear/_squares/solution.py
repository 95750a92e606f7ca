"""What a solver of least squares returns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Solution(NamedTuple):
    """The last axis of each array runs over the targets."""

    coef: np.ndarray  # (columns, targets)
    intercept: np.ndarray
    squares: np.ndarray  # the weighted sum of squared residuals
    rank: np.ndarray | None = None
    errors: np.ndarray | None = None  # the standard errors of [intercept, coef]
    iterations: np.ndarray | None = None


def joined(parts: Sequence[Solution], groups: Sequence[np.ndarray]) -> Solution:
    """One solution from those of each group of targets."""
    order = np.argsort(np.concatenate(groups))
    fields: list = [
        None if any(a is None for a in arrays) else np.concatenate(arrays, -1)[..., order]
        for arrays in zip(*parts, strict=True)
    ]
    return Solution(*fields)
