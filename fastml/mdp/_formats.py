"""Reads MDPs in the layouts of Gymnasium and of the MDP Toolbox."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml.mdp._frames import square
from fastml.mdp._inputs import floats, matrix
from fastml.mdp._wrappers import reward_function, warn_if_overridden


def gymnasium_outcomes(env: Any) -> tuple[tuple[int, int], list[np.ndarray], Any]:
    """(S, A); the outcomes' pairs, successors, probabilities, rewards and ends; the start."""
    if not hasattr(env, "unwrapped"):
        raise TypeError(f"env must be a Gymnasium environment, not {env!r:.60}.")
    core = env.unwrapped
    for kind in "observation", "action":
        space = getattr(env, f"{kind}_space")
        if type(space).__name__ != "Discrete" or space.start != 0:
            raise ValueError(f"The {kind} space is {space}, but must be Discrete and start at 0.")
    if not hasattr(core, "P"):
        raise ValueError(f"{core} has no table of transitions P; learn it with fastml.rl.")
    if getattr(core, "fickle_passenger", False):
        raise ValueError("Taxi's table P leaves out the fickle passenger; learn it with fastml.rl.")
    transformed = reward_function(env)
    warn_if_overridden(core)

    states, actions = int(env.observation_space.n), int(env.action_space.n)
    outcomes = []
    for state, action in np.ndindex(states, actions):
        try:
            for probability, successor, reward, ends in core.P[state][action]:
                if successor not in range(states):
                    raise ValueError(f"{successor!r} is no state")
                outcomes.append((state * actions + action, successor, probability, reward, ends))
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(
                f"P does not list (probability, state, reward, terminated) for state {state}, "
                f"action {action}: {error}"
            ) from error
    pairs, successors, chances, _, ends = floats(outcomes, "P").reshape(-1, 5).T
    rewards = floats([transformed(outcome[3]) for outcome in outcomes], "The wrapped reward")
    columns = [pairs.astype(np.int64), successors.astype(np.int64), chances, rewards, ends]
    return (states, actions), columns, getattr(core, "initial_state_distrib", None)


def is_by_action(values: Any) -> bool:
    """Whether this is a matrix for each action, rather than one matrix or vector."""
    if sp.issparse(values) or hasattr(values, "columns") or not np.iterable(values):
        return False
    return np.ndim(next(iter(values), 0)) == 2


def by_state(values: Any, name: str, state_names: tuple | None) -> Any:
    """A matrices of shape (S, S) as one of shape (S * A, S), with row `s * A + a`."""
    given = values if is_by_action(values) else []
    blocks = [matrix(square(block, name, state_names), name) for block in given]
    if not blocks or any(block.shape != (blocks[0].shape[0],) * 2 for block in blocks):
        raise ValueError(f"{name} must be an (S, S) matrix for each action: (A, S, S), or a list.")
    states, actions = blocks[0].shape[0], len(blocks)
    if not any(map(sp.issparse, blocks)):
        return np.stack(blocks, axis=1).reshape(-1, states)
    order = np.arange(actions * states).reshape(actions, states).T.ravel()
    return sp.vstack([sp.csr_array(block) for block in blocks], format="csr")[order]
