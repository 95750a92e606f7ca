"""Proximal Newton steps, until the duality gap is small."""

import math
from typing import NamedTuple

import numpy as np

from fastml._fitting.progress import Progress
from fastml.kernels.linear.coordinates import Penalty
from fastml.linear._coordinates import penalty as penalties
from fastml.linear._coordinates.losses import SmoothLoss
from fastml.linear._smooth.likelihood import Loss

# A quadratic is minimised until a sweep gains this share of what the first did: roughly if it is
# only a model of the loss, well if it is the loss, and to the end for the sake of exact zeros.
_ROUGH, _CLOSE, _EXACT = 1e-3, 1e-5, 1e-16
_EXACT_GAP = 1e-12
_SUFFICIENT, _HALVINGS = 1e-4, 40


class Stop(NamedTuple):
    tol: float  # of the gap, as a share of `scale`
    max_iter: int
    scale: float | None = None  # None for the objective
    # Go on below `tol` where that costs little, which settles which weights are zero.
    exact: bool = True


class Optimum(NamedTuple):
    theta: np.ndarray
    loss: Loss
    gap: float
    iterations: int
    converged: bool


def minimise(
    smooth: SmoothLoss,
    penalty: Penalty,
    theta: np.ndarray,
    stop: Stop,
    loss: Loss | None = None,
    verbose: int = 0,
) -> Optimum:
    """From `theta`, whose `loss` may be known."""
    loss, stalled = loss or smooth.at(theta), False
    with Progress(verbose, stop.max_iter, "iteration") as progress:
        for iteration in range(stop.max_iter + 1):
            objective = loss.value + penalties.value(penalty, theta[:, :-1])
            if not (math.isfinite(objective) and np.isfinite(loss.gradient).all()):
                raise FloatingPointError("The fit diverged: its loss overflows. Scale X and y.")
            gap, scale = gap_at(smooth, penalty, theta, loss), stop.scale or objective
            close, exact = gap <= stop.tol * scale, stop.exact and smooth.can_be_exact(theta)
            done = close and (not exact or gap <= max(_EXACT_GAP, smooth.resolution) * scale)
            if done or stalled or iteration == stop.max_iter:
                break
            share = _EXACT if exact and close else _CLOSE if smooth.squares else _ROUGH
            proposal = smooth.proposal(theta, loss, penalty, share)
            rise = _predicted_rise(penalty, theta, proposal, loss)
            # The gap of a tiny penalty may never show what rounding hides.
            stalled = not -rise > smooth.resolution / 16 * max(scale, objective)
            found = _search(smooth, penalty, theta, proposal, objective, rise)
            stalled, (theta, loss) = stalled or found is None, found or (theta, loss)
            progress.advance()
    return Optimum(theta, loss, gap, iteration, close or stalled)


def gap_at(smooth: SmoothLoss, penalty: Penalty, theta: np.ndarray, loss: Loss) -> float:
    """The intercepts of least squares are always at their best. Others' slopes count in full."""
    slopes = smooth.centred_slopes(loss)
    gap = penalties.duality_gap(penalty, theta[:, :-1], slopes, loss.value, smooth.squares)
    return gap + (smooth.intercept and not smooth.squares) * np.abs(loss.gradient[:, -1]).sum()


def _predicted_rise(penalty: Penalty, old: np.ndarray, new: np.ndarray, loss: Loss) -> float:
    """By the loss's slope. The penalty's part is summed term by term, lest it cancel."""
    before, after = old[:, :-1], new[:, :-1]
    own = penalty.l1 * (np.abs(after) - np.abs(before))
    own += penalty.l2 / 2 * (after - before) * (after + before)
    return float(np.vdot(loss.gradient, new - old) + own.sum())


def _search(
    smooth: SmoothLoss,
    penalty: Penalty,
    theta: np.ndarray,
    trial: np.ndarray,
    objective: float,
    rise: float,
) -> tuple[np.ndarray, Loss] | None:
    """Halve the step until the objective falls, as far as its rounding shows."""
    for _ in range(_HALVINGS):
        loss = smooth.at(trial)
        change = loss.value + penalties.value(penalty, trial[:, :-1]) - objective
        if smooth.squares or change <= _SUFFICIENT * rise + 8 * smooth.resolution * objective:
            return trial, loss
        trial, rise = (theta + trial) / 2, rise / 2
    return None
