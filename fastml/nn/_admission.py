"""Which samples a network takes, and their passage into the form that its plan reads."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

from fastml._fitting.inputs import Matrix
from fastml.nn._layer import STEPS, Layer, Shape, show
from fastml.nn._plan import Plan, reads_sequences
from fastml.nn._sequences import Sequences, dense, require_tokens


def check_input_shape(shape: Any) -> tuple[Any, ...]:
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    free = len(sizes) in (1, 2) and sizes[0] is None
    message = f"input_shape={shape!r} must be whole numbers of at least 1, or (None, features)."
    for size in sizes[free:]:
        if isinstance(size, bool) or not isinstance(size, Integral):
            raise TypeError(message)
        if int(size) < 1:
            raise ValueError(message)
    return (None,) * free + tuple(map(int, sizes[free:]))


def planned_shape(layers: Sequence[Layer], shape: tuple[Any, ...]) -> Shape:
    """The input's shape, with its steps left free if these layers read sequences and allow it."""
    free = shape[0] is None or (
        reads_sequences(layers)
        and all(getattr(layer, "_any_length", False) for layer in layers)
        and (len(shape) == 2 or (len(shape) == 1 and layers[0]._vocabulary()))
    )
    return (STEPS, *shape[1:]) if free else shape


def admit(X: Matrix, plan: Plan, input_shape: tuple[Any, ...], name: str) -> Matrix:
    """Checked samples as `Sequences` if the plan is ragged, and otherwise as a matrix."""
    if plan.ragged:
        X = _as_steps(X, plan, input_shape, name)
    else:
        if type(X) is Sequences:
            X = _stacked(X, plan, name)
        given, shape = X.shape[1:], plan.input_shape
        if given != shape and given != (math.prod(shape),) and _squeezed(given) != _squeezed(shape):
            raise _mismatch(given, plan, name)
    if plan.vocabulary:
        tokens = X if plan.ragged else Sequences.of_array(dense(X, name).reshape(X.shape[0], -1))
        require_tokens(tokens, plan.vocabulary, name)
    if plan.prompted and getattr(X, "prompts", None) is None:
        raise ValueError("This network has a decoder; use its estimator's fit.")
    return X


def _as_steps(X: Matrix, plan: Plan, input_shape: tuple[Any, ...], name: str) -> Sequences:
    if type(X) is not Sequences:
        X = Sequences.of_array(dense(X, name))
    steps, features = input_shape[0], math.prod(input_shape[1:])
    if _squeezed(X.values.shape[1:]) == _squeezed((features,)):
        return X
    if steps and X.shape[1:] == (steps * features,):
        return Sequences.of_array(X.values.reshape(-1, steps, features))
    raise _mismatch((X.shape[1] or STEPS, *X.shape[2:]), plan, name)


def _stacked(X: Sequences, plan: Plan, name: str) -> Matrix:
    if X.shape[1] is None:
        other = (X.lengths != X.lengths[0]).argmax()
        raise ValueError(
            f"Sequence {other} of {name} has {X.lengths[other]} steps and sequence 0 has "
            f"{X.lengths[0]}, but this network takes samples of {show(plan.input_shape)} only."
        )
    return X.values.reshape(X.shape)


def _squeezed(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]


def _mismatch(given: Shape, plan: Plan, name: str) -> ValueError:
    return ValueError(
        f"{name} has samples of shape {show(given)}, but "
        f"{type(plan.stages[0].layer).__name__} (layer 0) takes {show(plan.input_shape)}."
    )
