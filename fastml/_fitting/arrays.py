"""Small arrays that the user controls: parameters, and fitted attributes, which can be assigned."""

from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

_RULES: dict[str, Any] = {
    "finite": np.isfinite,
    "finite and positive": lambda values: np.isfinite(values) & (values > 0),
    "finite and at least 0": lambda values: np.isfinite(values) & (values >= 0),
    "finite or -inf": lambda values: values < np.inf,
    "free of NaN": lambda values: ~np.isnan(values),
}
Rule = Literal[
    "finite", "finite and positive", "finite and at least 0", "finite or -inf", "free of NaN"
]


def checked_array(
    owner: object,
    name: str,
    shape: tuple[int, ...],
    rule: Rule = "finite",
    dtype: DTypeLike = np.float64,
    at: int | None = None,
) -> np.ndarray:
    """The attribute `name`, or its item `at`, if it has this shape and keeps to the rule."""
    given = getattr(owner, name) if at is None else getattr(owner, name)[at]
    subject = f"{name}{'' if at is None else [at]} of {type(owner).__name__}"
    try:
        with np.errstate(over="ignore"):  # it shows as infinity
            values = np.asarray(given).astype(dtype, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{subject} must be real numbers in the shape {shape}.") from error
    if values.shape != shape:
        raise ValueError(f"{subject} must have the shape {shape}, but has {values.shape}.")
    if not (sound := _RULES[rule](values)).all():
        raise ValueError(f"{subject} must be {rule}, but holds {values[~sound][0]}.")
    return values


def with_dropped_digits(shown: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """`exact` if the attribute `shown` is its rounding to float32, and so was not replaced."""
    with np.errstate(over="ignore"):
        return exact if np.array_equal(exact.astype(np.float32), shown) else shown
