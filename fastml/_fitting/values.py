"""Arrays of values that may be names."""

from typing import Any

import numpy as np


def faithful_array(values: Any) -> np.ndarray:
    """As `np.asarray`, but one object an item if items differ in shape or mix text with the rest.

    NumPy refuses the former, and would make "1" and "nan" of the numbers in the latter.
    """
    try:
        array = np.asarray(values)
    except ValueError:
        return np.fromiter(values, object)
    if array.dtype.kind in "US" and array.ndim and not isinstance(values, np.ndarray):
        text = str if array.dtype.kind == "U" else bytes
        if not all(isinstance(item, text) for item in np.asarray(values, object).flat):
            return np.fromiter(values, object)
    return array
