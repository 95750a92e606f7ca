"""Warnings that point at the user's line, however deep in the package they arise."""

import sys
import warnings
from typing import Any

_LIBRARIES = ("fastml", "sklearn", "contextlib")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
