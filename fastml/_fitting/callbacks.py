"""A user's function that is shown the model while it is fitted."""

from collections.abc import Callable
from typing import Any

import numpy as np

Callback = Callable[[Any], Any]


def require_callback(callback: Any) -> None:
    if not (callback is None or callable(callback)):
        raise TypeError(f"callback is {callback!r:.60}; give a function that takes the model.")


def asks_to_stop(callback: Callback, model: Any) -> bool:
    """Only True stops: a callback may well end in an expression that has some other value."""
    answer = callback(model)
    return answer is True or answer is np.True_
