"""Each class's weighted sums of columns."""

from typing import Any

import numpy as np


def class_sums(X: Any, weights: np.ndarray | None, codes: np.ndarray, classes: int) -> np.ndarray:
    """(classes, columns), as the product of the one-hot labels with X."""
    members = np.eye(classes)[codes].T
    return (members if weights is None else members * weights) @ X
