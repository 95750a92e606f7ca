"""What an agent's kernel sees of an environment, whatever its kind.

An MDP is simulated inline. Anything else is a C function, `void(Now *)`: the user's Numba
functions, or a call back into Python for Gymnasium. So an agent has one loop for all three, and
that loop is cached on disk. It has this shape:

    for _ in range(steps):
        if not ready(world):
            return
        state = world.now.state              # or features(world, row)
        status = step(world, action)
        if status == FAULT:
            return
        ...                                  # world.now.reward, world.now.state

Everything that the environment gives is checked here, so short of a FAULT a kernel may trust it.
Everything that lasts is in `world.now`, so a loop can be cut into calls anywhere. An episode is a
function of its key and of the actions taken.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastml.kernels.jit import helper, kernel
from fastml.kernels.mdp.simulation import first_state, transition
from fastml.kernels.streams import draw, uniform

# After TERMINATED nothing follows. After TRUNCATED the state reached still has its value.
TRUNCATED, TERMINATED, RUNNING, FAULT = range(4)
RESET = -1  # in place of an action

NOW = np.dtype(
    [
        ("status", np.int64),
        ("state", np.int64),  # the observation's number; 0 if observations are vectors
        ("action", np.int64),  # the last one
        ("reward", np.float64),  # the last one
        ("total", np.float64),  # the sum of this episode's rewards
        ("age", np.int64),  # this episode's steps
        ("key", np.uint64),  # this episode's
        ("steps", np.int64),  # of all episodes
        ("episode", np.int64),  # the number of the next one that `ready` starts
        ("recorded", np.int64),  # entries of `World.returns` that are filled
        ("cut", np.int64),  # episodes that `World.max_steps` ended
        ("draws", np.uint64),  # the counter of a compiled environment's random stream
        ("memory", np.uintp),  # where `World.observation` is; a hidden state follows it
    ],
    align=True,
)


class World(NamedTuple):
    """One running copy of an environment. Only one thread at a time may use it."""

    now: Any  # a NOW record
    observation: np.ndarray  # float64; empty if observations are discrete
    returns: np.ndarray  # receives the sum of rewards of each episode that ends, while it has room
    sizes: np.ndarray  # of the parts of a discrete observation; empty for vectors
    available: np.ndarray  # (S, A), or (0, A) if every action always is
    n_states: int  # 1 for vectors
    n_actions: int
    max_steps: int
    key: np.uint64  # `ready` starts episode i with draw(key, i)
    simulator: Any  # of an MDP, or None
    function: int  # the C function otherwise. It sets the status last, and not at all if it fails
    address: int  # of `now`


@helper
def ready(world: World) -> bool:
    """Start the next episode unless one is running. False after a fault or if `returns` is full."""
    now = world.now
    if now.status == RUNNING:
        return True
    if now.status == FAULT or now.recorded == len(world.returns):
        return False
    now.episode += 1
    return reset(world, draw(world.key, now.episode - 1)) == RUNNING


@helper
def reset(world: World, key: int) -> int:
    """Start the episode that has this key. Returns RUNNING or FAULT."""
    now = world.now
    if now.status != FAULT:
        now.key, now.action, now.age, now.reward, now.total = key, RESET, 0, 0.0, 0.0
        _advance(world, world.simulator)
    return now.status


@helper
def step(world: World, action: int) -> int:
    """Act in the running episode, and return the status."""
    now = world.now
    if now.status == FAULT:
        return FAULT
    now.action = action
    if not (0 <= action < world.n_actions and allowed(world, now.state, action)):
        now.status = FAULT
        return FAULT
    now.age += 1
    now.steps += 1
    _advance(world, world.simulator)
    now.total += now.reward
    if now.status == RUNNING and now.age >= world.max_steps:
        now.status = TRUNCATED
        now.cut += 1
    if now.status < RUNNING and now.recorded < len(world.returns):
        world.returns[now.recorded] = now.total
        now.recorded += 1
    return now.status


@helper
def allowed(world: World, state: int, action: int) -> bool:
    return len(world.available) == 0 or world.available[np.uint64(state), np.uint64(action)]


@helper
def features(world: World, row: np.ndarray) -> None:
    """Write the observation as a network's input: a vector as it is, each discrete part one-hot."""
    for i in range(len(world.observation)):
        row[i] = world.observation[i]
    rest, end = world.now.state, world.sizes.sum()
    row[:end] = 0
    for size in world.sizes[::-1]:
        end -= size
        row[end + rest % size] = 1
        rest //= size


@kernel
def follow(world: World, steps: int, policy: np.ndarray) -> None:
    """Take `policy[state]` at each step."""
    for _ in range(steps):
        if not ready(world):
            return
        step(world, policy[world.now.state])


@kernel
def reset_once(world: World, key: int) -> None:
    reset(world, key)


@kernel
def step_once(world: World, action: int) -> None:
    step(world, action)


@helper
def _advance(world: World, simulator: Any) -> None:
    now = world.now
    if simulator is None:
        now.status = FAULT
        _call(world.function, world.address)
        sound = 0 <= now.state < world.n_states and np.isfinite(now.reward)
        for value in world.observation:
            sound &= np.isfinite(value)
        if not sound:
            now.status = FAULT
    if simulator is not None:
        u = uniform(now.key, now.age)
        if now.action == RESET:
            now.state, now.status = first_state(simulator, u), RUNNING
        else:
            now.state, now.reward, ended = transition(simulator, now.state, now.action, u)
            now.status = TERMINATED if ended else RUNNING


@intrinsic
def _call(_: Any, function: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [arguments[1].type])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), [arguments[1]])
        return context.get_dummy_value()

    return types.void(types.intp, types.intp), generate
