"""Parameters with a value for each class, which pandas may hold in an order of its own."""

from collections.abc import Iterable
from typing import Any

import numpy as np


def class_places(classes: np.ndarray, values: Any, axis: str = "index") -> list[int] | None:
    """Where each class is along that axis of a series or frame, or None if it has other labels.

    The labels may be the classes as text, as the header of a file is.
    """
    labels = getattr(values, axis, None)
    names = list(labels) if isinstance(labels, Iterable) else []  # a list's `index` is a method
    for wanted in (classes.tolist(), [*map(str, classes.tolist())]):
        if set(names) == set(wanted):
            return [names.index(name) for name in wanted]
    return None
