"""Acting on a plan, and counting what happens. `fastml.reference.rl.model_based` is the twin."""

import numpy as np

from fastml.kernels.jit import kernel
from fastml.kernels.rl.q_learning import choose, scheduled
from fastml.kernels.rl.worlds import FAULT, TERMINATED, World, ready, step
from fastml.kernels.streams import uniform


@kernel
def explore(
    world: World,
    steps: int,
    q: np.ndarray,
    epsilons: np.ndarray,
    key: np.uint64,
    first_step: int,
    visits: np.ndarray,
    earnings: np.ndarray,
    outcomes: np.ndarray,
) -> None:
    """Take epsilon-greedy steps on `q` (1, S, A), and add to `visits` and `earnings` (S, A).

    Each step's outcome is written as ((s * A + a) * S + s') * 2 + terminated.
    """
    now = world.now
    for i in range(steps):
        if not ready(world):
            return
        state, t = now.state, first_step + now.steps
        exploring = uniform(key, 2 * t) < scheduled(epsilons, t)
        action = choose(q, state, world.mask, exploring, uniform(key, 2 * t + 1))
        status = step(world, action)
        if status == FAULT:
            return
        visits[state, action] += 1
        earnings[state, action] += now.reward
        pair = state * world.n_actions + action
        outcomes[i] = (pair * world.n_states + now.state) * 2 + (status == TERMINATED)
