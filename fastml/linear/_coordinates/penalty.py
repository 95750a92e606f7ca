"""The elastic net: l1 |x| + l2 x² / 2, and perhaps x >= 0."""

import numpy as np

from fastml.kernels.linear.coordinates import Penalty


def value(penalty: Penalty, coef: np.ndarray) -> float:
    return penalty.l1 * np.abs(coef).sum() + penalty.l2 / 2 * np.vdot(coef, coef)


def pulls(penalty: Penalty, slopes: np.ndarray) -> np.ndarray:
    """How hard the loss draws each weight away from zero, in a direction that it may take."""
    return -slopes if penalty.positive else np.abs(slopes)


def duality_gap(
    penalty: Penalty, coef: np.ndarray, slopes: np.ndarray, loss: float, squares: bool
) -> float:
    """A bound on how far the objective lies above its least.

    The dual point is the rows' slopes, shrunk by s until no pull exceeds l1. For `squares` that
    shrinking adds (1 - s)² times the loss to the gap, and by convexity at most 1 - s times for the
    log loss. With an L2 term the slopes need no shrinking.
    """
    pull, own, work = pulls(penalty, slopes), value(penalty, coef), np.vdot(slopes, coef)
    strongest = pull.max(initial=0)
    s = penalty.l1 / strongest if strongest > penalty.l1 else 1
    gap = (1 - s) ** (1 + squares) * loss + own + s * work
    if penalty.l2:
        excess = np.maximum(pull - penalty.l1, 0)
        gap = min(gap, own + work + np.vdot(excess, excess) / (2 * penalty.l2))
    return max(float(gap), 0)
