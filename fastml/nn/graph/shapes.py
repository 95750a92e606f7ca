"""The shape of one sample. Its last axis holds the features or channels."""

from enum import IntEnum

Shape = tuple[int, ...]


class _Axis(IntEnum):
    STEPS = 1


# A first axis of any length. It counts as 1, so sizes and costs come out for one step.
STEPS = _Axis.STEPS


class ShapeError(ValueError):
    """Raised with the end of a sentence; the builder puts the layer's name and path before it."""


def has_steps(shape: Shape) -> bool:
    return bool(shape) and shape[0] is STEPS


def has_features(shape: Shape) -> bool:
    """Whether it has an axis besides that of the steps."""
    return bool(shape) and shape[-1] is not STEPS


def width_of(shape: Shape) -> int:
    return int(shape[-1]) if shape else 1


def show(shape: Shape) -> str:
    return "x".join("*" if size is STEPS else str(size) for size in shape) or "a single number"
