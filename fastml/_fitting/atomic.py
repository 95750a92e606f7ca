"""A fit takes effect at once or not at all, and a call reads the model of one moment.

An estimator's fitted state is its `__dict__`. A fit works on a draft, which is a shallow copy, and
publishes it by one assignment. A call that only reads works on a second object over the present
`__dict__`, which it keeps to its end. So readers take no lock and copy nothing. For this to hold,
a fit must replace fitted arrays, and never write into them.
"""

import inspect
import os
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from sklearn.utils._param_validation import validate_parameter_constraints

from fastml._fitting import recovery

Method = TypeVar("Method", bound=Callable[..., Any])
Model = TypeVar("Model")

# The public methods that change an estimator, or that read only its parameters.
_NOT_READS = (
    "_",
    "fit",
    "partial_fit",
    "recover",
    "set_",
    "sparsify",
    "densify",
    "get_params",
    "get_metadata",
)
_new = object.__new__


def snapshot(estimator: Model) -> Model:
    """The estimator as it is now, whatever fit follows."""
    view = _new(type(estimator))
    view.__dict__ = estimator.__dict__
    return view


def atomic_read(method: Method) -> Method:
    @wraps(method)
    def reading(estimator: Any, /, *args: Any, **kwargs: Any) -> Any:
        view = _new(type(estimator))  # `snapshot`, spelled out: a call is 2% of a prediction
        view.__dict__ = estimator.__dict__
        return method(view, *args, **kwargs)

    reading._is_atomic = True  # type: ignore[attr-defined]
    return cast(Method, reading)


def atomic_reads(kind: type[Model]) -> type[Model]:
    """Make each public method and read-only property an `atomic_read`, inherited ones too.

    A method under `available_if` needs the decorator itself.
    """
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        if name in ("fit_transform", "fit_predict"):  # so that they answer from their own fit
            setattr(kind, name, atomic_update(member))
        if name.startswith(_NOT_READS) or hasattr(member, "_is_atomic"):
            continue
        if inspect.isfunction(member):
            setattr(kind, name, atomic_read(member))
        elif isinstance(member, property) and member.fget and not member.fset:
            setattr(kind, name, member.getter(atomic_read(member.fget)))
    return kind


def atomic_update(method: Method) -> Method:
    """Run the method on a draft, and publish that unless it raises."""

    @wraps(method)
    def updating(estimator: Any, /, *args: Any, **kwargs: Any) -> Any:
        draft = _new(type(estimator))
        draft.__dict__ = estimator.__dict__.copy()
        try:
            result = method(draft, *args, **kwargs)
        except BaseException:
            recovery.keep(estimator, recovery.take(draft))
            raise
        estimator.__dict__ = draft.__dict__
        recovery.take(estimator)  # an earlier fit's, which this one has overtaken
        return estimator if result is draft else result

    return exclusive(cast(Method, updating))


def atomic_fit(method: Method) -> Method:
    """An `atomic_update` that first checks the parameters."""

    @wraps(method)
    def checked(estimator: Any, /, *args: Any, **kwargs: Any) -> Any:
        constraints, kind = estimator._parameter_constraints, type(estimator).__name__
        validate_parameter_constraints(constraints, estimator.__dict__, kind)
        return method(estimator, *args, **kwargs)

    return atomic_update(cast(Method, checked))


def exclusive(method: Method) -> Method:
    """One estimator's methods with this decorator take turns, so that no update is lost.

    The lock lives only while it is wanted, so a model has none that would have to be copied.
    """

    @wraps(method)
    def in_turn(estimator: Any, /, *args: Any, **kwargs: Any) -> Any:
        key, locks = id(estimator), _locks
        with _registry_lock:
            lock, callers = locks.get(key) or (threading.RLock(), 0)
            locks[key] = lock, callers + 1
        try:
            with lock:
                return method(estimator, *args, **kwargs)
        finally:
            with _registry_lock:
                if callers := locks.pop(key)[1] - 1:
                    locks[key] = lock, callers

    return cast(Method, in_turn)


def finalise_only_originals(kind: Any) -> None:
    """Keep a class's `__del__` from running for drafts and snapshots, which bypass `__new__`."""
    create, finalise, originals = kind.__new__, kind.__del__, set()

    def creating(cls: type, *args: Any, **kwargs: Any) -> Any:
        estimator = _new(cls) if create is _new else create(cls, *args, **kwargs)
        originals.add(id(estimator))
        return estimator

    def finalising(estimator: Any) -> None:
        if id(estimator) in originals:
            originals.remove(id(estimator))
            finalise(estimator)

    kind.__new__, kind.__del__ = staticmethod(creating), finalising


def _forget_locks() -> None:
    """At the start, and in a forked child, which has none of the threads that held them."""
    global _locks, _registry_lock
    _locks, _registry_lock = {}, threading.RLock()


_locks: dict[int, tuple[Any, int]]  # by the estimator's id, with the number of its callers
_registry_lock: Any
_forget_locks()
os.register_at_fork(after_in_child=_forget_locks)
