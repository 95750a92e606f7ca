"""Schedules of exploration and step size, as the tables that kernels read."""

from collections.abc import Callable

import numpy as np

from fastml._fitting.schedules import CosineDecay, values_at
from fastml.kernels.rl.q_learning import grid

FINAL_EPSILON = 0.1

Schedule = Callable[[np.ndarray], np.ndarray]
Setting = float | str | Schedule


def epsilons(setting: Setting, steps: int) -> np.ndarray:
    return tabulated("epsilon", setting, CosineDecay(steps, final=FINAL_EPSILON), steps)


def tabulated(name: str, setting: Setting, auto: Schedule, steps: int) -> np.ndarray:
    """A setting that must stay in [0, 1], on the kernels' grid of the counts below `steps`."""
    counts = grid(steps)
    table = values_at(f"The {name} schedule", auto if isinstance(setting, str) else setting, counts)
    if not (sound := (table >= 0) & (table <= 1)).all():
        at = sound.argmin()
        raise ValueError(
            f"The {name} schedule gives {table[at]} at {counts[at]}; it must stay in [0, 1]."
        )
    return table
