"""A fit either succeeds or leaves the estimator as it was."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from sklearn.utils._param_validation import validate_parameter_constraints

Method = TypeVar("Method", bound=Callable[..., Any])


def atomic_fit(method: Method) -> Method:
    """Check the parameters, run the method, and put every attribute back if it raises.

    The method must replace fitted arrays rather than write into them.
    """

    @wraps(method)
    def guarded(estimator: Any, *args: Any, **kwargs: Any) -> Any:
        before, kind = dict(estimator.__dict__), type(estimator).__name__
        validate_parameter_constraints(estimator._parameter_constraints, before, kind)
        try:
            return method(estimator, *args, **kwargs)
        except BaseException:
            estimator.__dict__ = before
            raise

    return cast(Method, guarded)
