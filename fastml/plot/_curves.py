"""Curves: of training, of play, and of a prediction."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.pipeline import Pipeline

from fastml.plot._axes import add_legend, axes_or_new, fitted

_FAINT = 0.2


def loss_curves(model: Any, *, ax: Axes | None = None, label: str | None = None) -> Axes:
    """The training loss by epoch and, dashed, the validation loss if there is one."""
    training = fitted(model, "loss_curve_")
    last = model[-1] if isinstance(model, Pipeline) else model
    ax, prefix = axes_or_new(ax), "" if label is None else f"{label}, "
    epochs, marker = np.arange(1, len(training) + 1), "o" if len(training) < 3 else ""
    (line,) = ax.plot(epochs, training, marker=marker, label=f"{prefix}training")
    if held_out := getattr(last, "validation_loss_curve_", None):
        style: Any = {"color": line.get_color(), "marker": marker, "label": f"{prefix}validation"}
        ax.plot(epochs[-len(held_out) :], held_out, "--", **style)
    ax.set(xlabel="epoch", ylabel="loss")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend(ax)
    return ax


def returns(
    agent: Any, *, window: int | None = None, ax: Axes | None = None, label: str | None = None
) -> Axes:
    """The return of each training episode, and their mean over the last `window` episodes.

    `agent` may be an array of returns. By default the window is a twentieth of the episodes.
    """
    values = np.asarray(agent if np.iterable(agent) else fitted(agent, "returns_"), float)
    if values.ndim != 1 or not values.size:
        raise ValueError(f"There must be one return an episode, but the shape is {values.shape}.")
    window = max(1, len(values) // 20) if window is None else window
    if not isinstance(window, int | np.integer) or window < 1:
        raise ValueError(f"window must be a whole number of at least 1, but is {window}.")
    episodes, sums = np.arange(1, len(values) + 1), np.r_[0, values.cumsum()]
    means = (sums[1:] - sums[(episodes - window).clip(0)]) / episodes.clip(max=window)
    ax = axes_or_new(ax)
    (line,) = ax.plot(episodes, means, label=label)
    ax.plot(episodes, values, ".", color=line.get_color(), alpha=_FAINT, markersize=2)
    ax.set(xlabel="episode", ylabel="return")
    add_legend(ax)
    return ax


def regret(result: Any, *, ax: Axes | None = None, label: str | None = None) -> Axes:
    """The mean regret of a bandit's `simulate`, in a band that holds the middle 80% of its runs."""
    if not hasattr(result, "curves"):
        raise TypeError(f"regret draws what `simulate` returns, not a {type(result).__name__}.")
    ax = axes_or_new(ax)
    (line,) = ax.plot(result.steps, result.mean, label=label)
    low, high = np.quantile(result.curves, [0.1, 0.9], axis=0)
    ax.fill_between(result.steps, low, high, color=line.get_color(), alpha=_FAINT, linewidth=0)
    ax.set(xlabel="pulls", ylabel="regret")
    add_legend(ax)
    return ax


def predictive_band(
    model: Any,
    X: Any,
    *,
    column: int | str = 0,
    deviations: float = 1,
    ax: Axes | None = None,
    label: str | None = None,
) -> Axes:
    """The mean of `model.predict(X, return_std=True)` against one `column` of X, and so many
    standard `deviations` to each side."""
    mean, std = model.predict(X, return_std=True)
    if mean.size != len(mean):
        raise ValueError(f"A band is for one target, but the model has {mean.shape[1]}.")
    x = np.asarray(X[column] if isinstance(column, str) else np.asarray(X)[:, column], float)
    order, ax = np.argsort(x), axes_or_new(ax)
    x, mean, reach = x[order], mean.ravel()[order], deviations * std.ravel()[order]
    (line,) = ax.plot(x, mean, label=label)
    ax.fill_between(
        x, mean - reach, mean + reach, color=line.get_color(), alpha=_FAINT, linewidth=0
    )
    add_legend(ax)
    return ax
