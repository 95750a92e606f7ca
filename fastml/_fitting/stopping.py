"""When an iterative fit stops, and what it says when that went badly."""

import math
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from fastml._fitting.alerts import warn
from fastml.runtime.streams import draw

# A loss this many times that of a model which has learnt nothing is no slow start.
_BLOW_UP = 100.0
_CURE = "Scale the data (with StandardScaler, say) or use a smaller step size."


class Plateau:
    """Counts the epochs in a row whose loss did not fall `tol` below the best before them.

    Feed it the negative of a score. With `tol` None it is never reached.
    """

    def __init__(self, tol: float | None, patience: float) -> None:
        self.tol, self.patience = tol, patience
        self.best = math.inf
        self.stalled = 0

    def update(self, loss: float) -> bool:
        """Record an epoch, and return whether it is the best so far."""
        stalled = self.tol is not None and loss > self.best - self.tol
        self.stalled = self.stalled + 1 if stalled else 0
        improved = loss < self.best
        if improved:
            self.best = loss
        return improved

    @property
    def reached(self) -> bool:
        return self.stalled >= self.patience


def hold_out(
    rows: int, fraction: float, key: int, labels: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Sorted row numbers for training and for validation, stratified by `labels` if given."""
    try:
        train, validation = train_test_split(
            np.arange(rows), test_size=fraction, random_state=draw(key, 0) >> 32, stratify=labels
        )
    except ValueError as error:
        raise ValueError(
            f"Early stopping cannot set aside {fraction:.0%} of {rows} rows: {error} "
            "Change validation_fraction, or pass X_val and y_val."
        ) from error
    return np.sort(train), np.sort(validation)


def has_validation_rows(X_val: Any, y_val: Any) -> bool:
    if (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val must be given together.")
    return X_val is not None


def diverged(epoch: int) -> FloatingPointError:
    return FloatingPointError(
        f"The fit diverged in epoch {epoch}: its weights or its loss overflowed. {_CURE}"
    )


def warn_if_blown_up(loss: float, untrained_loss: float) -> None:
    if loss > _BLOW_UP * untrained_loss > 0:
        warn(
            f"The loss blew up to {loss:.3g}, from {untrained_loss:.3g} for an untrained model. "
            f"{_CURE}",
            ConvergenceWarning,
        )


def warn_not_converged(parameter: str, value: int) -> None:
    warn(
        f"The fit reached {parameter}={value} before it converged. "
        f"Raise {parameter} or tol, or scale the data.",
        ConvergenceWarning,
    )
