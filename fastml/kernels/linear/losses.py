"""The losses of linear models, as functions of a score and its target."""

import math

import numpy as np

from fastml.kernels.jit import helper

(
    HINGE,
    LOG,
    SQUARED_HINGE,
    MODIFIED_HUBER,
    SQUARED_ERROR,
    HUBER,
    EPSILON_INSENSITIVE,
    SQUARED_EPSILON_INSENSITIVE,
) = range(8)

# These take targets of -1 and +1. The perceptron's loss is the hinge with a threshold of 0.
MARGIN_LOSSES = {
    "hinge": HINGE,
    "perceptron": HINGE,
    "log_loss": LOG,
    "squared_hinge": SQUARED_HINGE,
    "modified_huber": MODIFIED_HUBER,
}
RESIDUAL_LOSSES = {
    "squared_error": SQUARED_ERROR,
    "huber": HUBER,
    "epsilon_insensitive": EPSILON_INSENSITIVE,
    "squared_epsilon_insensitive": SQUARED_EPSILON_INSENSITIVE,
}
LOSSES = MARGIN_LOSSES | RESIDUAL_LOSSES

# Their slope grows with the error, so too large a step feeds on itself.
UNBOUNDED_SLOPE = (SQUARED_HINGE, SQUARED_ERROR, SQUARED_EPSILON_INSENSITIVE)

# Below minus this margin the log loss is a straight line, to rounding, and exp might overflow.
_LINEAR = 37.0


def saturation(dtype: np.dtype, heaviest: float) -> float:
    """The margin past which the log loss of a row with the `heaviest` weight is lost in rounding.

    Calling its slope 0 there saves the update, and keeps denormal numbers out of it.
    """
    return math.log(max(heaviest, 1.0)) - math.log(np.finfo(dtype).epsneg)


@helper
def loss_and_slope(loss: int, threshold: float, score: float, target: float) -> tuple[float, float]:
    """The loss and its derivative in the score.

    `threshold` is a hinge's margin, the log loss's `saturation`, or epsilon.
    """
    margin = score * target
    if loss == HINGE:
        return (threshold - margin, -target) if margin <= threshold else (0.0, 0.0)
    if loss == LOG:
        if margin > threshold:
            return 0.0, 0.0
        if margin < -_LINEAR:
            return -margin, -target
        odds = math.exp(-margin)
        return math.log(1 + odds), -target * odds / (1 + odds)
    if loss == MODIFIED_HUBER and margin < -1:
        return -4 * margin, -4 * target
    if loss <= MODIFIED_HUBER:
        shortfall = 1 - margin if margin < 1 else 0.0
        return shortfall * shortfall, -2 * target * shortfall

    error = score - target
    excess, sign = abs(error) - threshold, math.copysign(1.0, error)
    if loss == SQUARED_ERROR or (loss == HUBER and excess <= 0):
        return error * error / 2, error
    if loss == HUBER:
        return threshold * (excess + threshold / 2), threshold * sign
    if excess <= 0:
        return 0.0, 0.0
    if loss == EPSILON_INSENSITIVE:
        return excess, sign
    return excess * excess, 2 * sign * excess
