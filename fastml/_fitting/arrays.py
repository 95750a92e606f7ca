"""Small arrays that the user controls: parameters, and fitted attributes, which can be assigned."""

from typing import Any, Literal

import numpy as np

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
    owner: object, name: str, shape: tuple[int, ...], rule: Rule = "finite"
) -> np.ndarray:
    """The attribute `name` in float64, if it has this shape and its values keep to the rule."""
    subject = f"{name} of {type(owner).__name__}"
    try:
        values = np.asarray(getattr(owner, name)).astype(
            np.float64, casting="same_kind", copy=False
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"{subject} must be real numbers in the shape {shape}.") from error
    if values.shape != shape:
        raise ValueError(f"{subject} must have the shape {shape}, but has {values.shape}.")
    if not (sound := _RULES[rule](values)).all():
        raise ValueError(f"{subject} must be {rule}, but holds {values[~sound][0]}.")
    return values
