"""Grid worlds, drawn as text."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np
import scipy.sparse as sp

from fastml._fitting.arguments import Call, require_number
from fastml.mdp.model import MDP

MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}  # clockwise
_WALL, _FREE, _START = "#.S"


def grid_world(
    layout: str | Sequence[str],
    discount: float = 1.0,
    *,
    step_reward: float = -0.04,
    slip: float = 0.2,
    exits: Mapping[str, float] | None = None,
) -> MDP:
    """An agent that moves up, right, down or left, and stays where it is if it meets a wall.

    Parameters
    ----------
    layout : text, or its lines
        A character for each cell: `.` is free, `#` a wall and `S` a start. Spaces are ignored.
    discount : float
    step_reward : float
        Paid in each cell that is no exit.
    slip : float
        The probability of moving at right angles instead, half of it to each side.
    exits : mapping, default={"+": 1, "-": -1}
        The characters of terminal cells, with their rewards.

    Returns
    -------
    MDP
        Its states are the cells other than walls, row by row, and are named (row, column).
    """
    call = Call(slip=slip, step_reward=step_reward)
    require_number(call, "slip", at_least=0, at_most=1)
    require_number(call, "step_reward", above=-np.inf)
    exits = {"+": 1.0, "-": -1.0} if exits is None else exits
    _check_exits(exits)
    cells = _cells(layout, {_WALL, _FREE, _START, *exits})
    rows, columns = np.nonzero(cells != _WALL)
    marks, states = cells[rows, columns], np.arange(len(rows))

    numbers = np.full(np.add(cells.shape, 1), -1)  # index -1 is a wall, too
    numbers[rows, columns] = states
    ahead = np.stack([numbers[rows + down, columns + right] for down, right in MOVES.values()], 1)
    ahead = np.where(ahead < 0, states[:, None], ahead)
    successors = np.stack([ahead, np.roll(ahead, 1, 1), np.roll(ahead, -1, 1)], axis=2).ravel()
    chances = np.tile([1 - slip, slip / 2, slip / 2], ahead.size)
    starts = np.arange(0, len(chances) + 1, 3)
    transitions = sp.csr_array((chances, successors, starts), (ahead.size, len(states)))

    rewards, terminal = np.full(len(states), float(step_reward)), np.isin(marks, list(exits))
    for mark, reward in exits.items():
        rewards[marks == mark] = reward
    start = next(mask for mask in (marks == _START, ~terminal, terminal) if mask.any())
    names = zip(rows.tolist(), columns.tolist(), strict=True)
    return MDP(
        transitions,
        rewards,
        discount,
        None,
        terminal,
        start / start.sum(),
        states=names,
        actions=MOVES,
    )


def _check_exits(exits: Mapping[str, float]) -> None:
    if not isinstance(exits, Mapping):
        raise TypeError(f"exits must be a dict from characters to rewards, not {exits!r:.60}.")
    for mark, reward in exits.items():
        if not (isinstance(mark, str) and len(mark) == 1 and mark != _WALL):
            raise ValueError(f"exits has the key {mark!r}; use one character, other than '#'.")
        if not (isinstance(reward, Real) and math.isfinite(reward)):
            raise ValueError(f"The exit {mark!r} pays {reward!r}; it must pay a finite number.")


def _cells(layout: str | Sequence[str], known: set[str]) -> np.ndarray:
    lines = layout.splitlines() if isinstance(layout, str) else layout
    try:
        rows = [row for line in lines if (row := "".join("".join(line).split()))]
    except TypeError:
        raise TypeError(f"layout must be text or lines of text, not {layout!r:.60}.") from None
    for number, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise ValueError(f"Row {number} has {len(row)} cells, but row 0 has {len(rows[0])}.")
        if odd := set(row) - known:
            raise ValueError(f"Row {number} has the cell {min(odd)!r}; give its reward in exits.")
    if not "".join(rows).strip(_WALL):
        raise ValueError("The layout has no cell that is not a wall.")
    return np.array([list(row) for row in rows])
