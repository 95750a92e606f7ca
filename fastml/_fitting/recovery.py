"""What an unfinished fit had reached, kept beside its estimator for `recover` to adopt.

It is not in the estimator's `__dict__`, which a failed fit leaves exactly as it was.
"""

import weakref
from collections.abc import Callable
from typing import Any

# Gives the estimator's `__dict__`, or an empty one. It is a function so that Ctrl-C need not wait.
State = Callable[[], dict[str, Any]]

_unfinished: dict[int, State] = {}  # by the estimator's id, since not all can be hashed


def keep(estimator: Any, state: State | None) -> None:
    if state is not None:
        _unfinished[id(estimator)] = state
        weakref.finalize(estimator, _unfinished.pop, id(estimator), None)


def take(estimator: Any) -> State | None:
    return _unfinished.pop(id(estimator), None)


def adopt(estimator: Any, progress: str) -> None:
    """Its parameters stay as they are now. A fit must have made `progress` to leave anything."""
    if not (state := _unfinished.get(id(estimator), dict)()):
        raise ValueError(
            f"There is nothing to recover: no fit of this model has ended early after {progress}."
        )
    parameters = estimator.__dict__.keys() & estimator.get_params(deep=False).keys()
    estimator.__dict__ = state | {name: estimator.__dict__[name] for name in parameters}
    take(estimator)
