"""What an unfinished fit had reached, kept beside its estimator for `recover` to adopt.

It is not in the estimator's `__dict__`, which a failed fit leaves exactly as it was.
"""

import weakref
from typing import Any

_unfinished: dict[int, dict[str, Any]] = {}  # by the estimator's id, since not all can be hashed


def keep(estimator: Any, state: dict[str, Any] | None) -> None:
    if state is not None:
        _unfinished[id(estimator)] = state
        weakref.finalize(estimator, _unfinished.pop, id(estimator), None)


def take(estimator: Any) -> dict[str, Any] | None:
    return _unfinished.pop(id(estimator), None)
