"""A grid world's values and policy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastml.mdp import MDP
from fastml.mdp.grid import MOVES
from fastml.plot._axes import axes_or_new, fitted

# Beyond these numbers of cells a side, there is no room for a number, or for an arrow.
_MOST_NUMBERS, _MOST_ARROWS = 12, 50


def grid_world(
    m: MDP,
    result: Any,
    *,
    shape: tuple[int, int] | None = None,
    moves: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each cell's value as a colour, and its action as an arrow. Walls are grey.

    Parameters
    ----------
    m : MDP
    result : a solution, or a fitted tabular agent
        Of a finite horizon, the first step is drawn.
    shape : (rows, columns), optional
        For states that are numbered row by row, rather than named (row, column).
    moves : sequence of "up", "right", "down" and "left", optional
        What each action does, if that is not its name. Any other word draws no arrow.
    """
    tabular = not hasattr(result, "values")
    values = np.asarray(fitted(result, "q_").max(1) if tabular else result.values)
    policy = np.asarray(result.policy_ if tabular else result.policy)
    if values.ndim == 2:  # a finite horizon, with all its steps still to go
        values, policy = values[-1], policy[-1]
    if values.shape != (m.n_states,):
        raise ValueError(f"The MDP has {m.n_states} states, but the values are {values.shape}.")
    if tabular:
        values, policy = _in_order_of(m, result.spaces_, values, policy)
    names = m.actions if moves is None else moves
    if len(names) != m.n_actions or not any(name in MOVES for name in names):
        raise ValueError(f"Give moves: for each of {m.n_actions} actions, one of {list(MOVES)}.")
    rows, columns = _cells(m, shape)
    picture = np.full((rows.max() + 1, columns.max() + 1), np.nan)
    picture[rows, columns] = values

    ax, side = axes_or_new(ax), max(picture.shape)
    image = ax.imshow(picture, interpolation="nearest")
    ax.set(facecolor="0.6", xticks=[], yticks=[])
    ax.figure.colorbar(image, ax=ax, label="value")
    ink = np.where(np.asarray(image.norm(values)) < 0.5, "white", "black")
    numbered = side <= _MOST_NUMBERS
    for state in range(m.n_states if numbered else 0):
        below = 0 if m.terminal[state] else 0.28
        style: Any = {
            "ha": "center",
            "va": "center",
            "color": ink[state],
            "size": min(11, 80 / side),
        }
        ax.text(columns[state], rows[state] + below, f"{values[state]:.3g}", **style)
    steps = np.array([MOVES.get(name, (0, 0)) for name in names])[policy]
    drawn = ~m.terminal & steps.any(1)
    if side <= _MOST_ARROWS and drawn.any():
        down, right = steps[drawn].T * (0.4 if numbered else 0.7)
        style = {"angles": "xy", "units": "xy", "scale": 1, "pivot": "middle", "width": 0.05}
        ax.quiver(
            columns[drawn], rows[drawn] - 0.1 * numbered, right, down, color=ink[drawn], **style
        )
    return ax


def _in_order_of(
    m: MDP, spaces: Any, values: np.ndarray, policy: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """An agent may number the same names otherwise: one that learned from a log sorts them."""
    if spaces.state_names and any(map(m._states.has, spaces.state_names)):
        order = np.argsort([m._states.number(name, "The agent") for name in spaces.state_names])
        values, policy = values[order], policy[order]
    if spaces.action_names and any(map(m._actions.has, spaces.action_names)):
        numbers = [m._actions.number(name, "The agent") for name in spaces.action_names]
        return values, np.array(numbers)[policy]
    if spaces.n_actions > m.n_actions:
        raise ValueError(
            f"The agent has {spaces.n_actions} actions, but the MDP {m.n_actions}; fit it on this "
            "MDP, or give that to `fit_log` as env."
        )
    return values, policy


def _cells(m: MDP, shape: tuple[int, int] | None) -> tuple[np.ndarray, np.ndarray]:
    if shape is not None:
        if shape[0] * shape[1] != m.n_states:
            raise ValueError(f"A grid of shape {shape} cannot hold just {m.n_states} states.")
        return np.divmod(np.arange(m.n_states), shape[1])
    cells = np.array(m.states)
    if cells.shape[1:] != (2,) or cells.dtype.kind != "i" or cells.min() < 0:
        raise ValueError("The states are not named (row, column); give the grid's shape.")
    return cells[:, 0], cells[:, 1]
