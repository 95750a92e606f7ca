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
        ("action", np.int64),  # the last one; 0 if it is in `World.controls`
        ("reward", np.float64),  # the last one
        ("total", np.float64),  # the sum of this episode's rewards
        ("age", np.int64),  # this episode's steps
        ("key", np.uint64),  # this episode's
        ("steps", np.int64),  # of all episodes
        ("episode", np.int64),  # the number of the next one that `ready` starts
        ("recorded", np.int64),  # entries of `World.returns` that are filled
        ("cut", np.int64),  # episodes that `World.max_steps` ended
        ("masked", np.int64),  # whether any mask has forbidden an action
        ("failed", np.int64),  # whether the C function has
        ("draws", np.uint64),  # the counter of a compiled environment's random stream
        ("memory", np.uintp),  # where `World.observation` is; the controls and the mask follow it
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
    mask: Any  # (A,): what the environment allows at present; None if it never says
    offered: np.ndarray  # (S, A), which notes what the masks allow in each state; or (0, A)
    choices: np.ndarray  # how many options each part of an action has; empty if actions are real
    controls: np.ndarray  # float64: an action of several parts or of reals, as it is to be taken
    scaling: np.ndarray  # (4, controls): their centres, radii, lows and highs
    n_states: int  # 1 for vectors
    n_actions: int
    max_steps: int
    key: np.uint64  # `ready` starts episode i with draw(key, i)
    simulator: Any  # of an MDP, or None
    function: int  # the C function otherwise. It sets the status last, and not at all if it fails
    address: int  # of `now`


def words(options: int) -> int:
    """The room that a mask takes among float64 values."""
    return -(-options // 8)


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
    if not (len(world.controls) or (0 <= action < world.n_actions and allowed(world, action))):
        now.status = FAULT
        return FAULT
    now.age += 1
    _advance(world, world.simulator)
    now.steps += now.status != FAULT
    now.total += now.reward
    if now.status == RUNNING and now.age >= world.max_steps:
        now.status = TRUNCATED
        now.cut += 1
    if now.status < RUNNING and now.recorded < len(world.returns):
        world.returns[now.recorded] = now.total
        now.recorded += 1
    return now.status


@helper
def allowed(world: World, action: int) -> bool:
    entry = np.uint64(world.now.state), np.uint64(action)
    return (len(world.available) == 0 or world.available[entry]) and permits(world.mask, action)


@helper
def permits(mask: Any, action: int) -> bool:
    if mask is None:
        return True
    return mask[np.uint64(action)]


@helper
def steer(world: World, signals: np.ndarray) -> None:
    """Set the controls from an agent's numbers, as `Controls.values` does."""
    for i in range(len(world.controls)):
        centre, radius, low, high = world.scaling[:, i]
        world.controls[i] = min(max(centre + radius * signals[i], low), high)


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
def follow(world: World, steps: int, policy: np.ndarray, q: np.ndarray) -> None:
    """Take `policy[h, state]`, where h counts down from the last row at each episode's start.

    If a mask forbids that, take the best other action by `q[h, state]`.
    """
    now = world.now
    for _ in range(steps):
        if not ready(world):
            return
        h = max(len(policy) - 1 - now.age, 0)
        action = policy[h, now.state]
        if 0 <= action < world.n_actions and not permits(world.mask, action):
            values, action = q[h, now.state], -1
            for a in range(world.n_actions):
                if permits(world.mask, a) and (action < 0 or values[a] > values[action]):
                    action = a
        step(world, action)


@kernel
def ready_once(world: World) -> bool:
    return ready(world)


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
        now.failed = now.status == FAULT
        sound = 0 <= now.state < world.n_states and np.isfinite(now.reward)
        for value in world.observation:
            sound &= np.isfinite(value)
        if not (sound and not now.failed and _take_mask(world, world.mask)):
            now.status = FAULT
    if simulator is not None:
        u = uniform(now.key, now.age)
        if now.action == RESET:
            now.state, now.status = first_state(simulator, u), RUNNING
        else:
            now.state, now.reward, ended = transition(simulator, now.state, now.action, u)
            now.status = TERMINATED if ended else RUNNING


@helper
def _take_mask(world: World, mask: Any) -> bool:
    """Whether it leaves an option in each part. At an episode's end it need not, and is lifted."""
    if mask is None:
        return True
    now, start = world.now, 0
    goes_on = now.status == RUNNING and now.age < world.max_steps
    for size in world.choices:
        options = 0
        for a in range(start, start + size):
            options += mask[a]
        if not options:
            if goes_on:
                return False
            mask[start : start + size] = True
        elif options < size:
            now.masked = 1
        start += size
    if len(world.offered) and goes_on:
        for a in range(len(mask)):
            if mask[a] and not world.offered[now.state, a]:  # other threads may share the table
                world.offered[now.state, a] = True
    return True


@intrinsic
def _call(_: Any, function: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [arguments[1].type])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), [arguments[1]])
        return context.get_dummy_value()

    return types.void(types.intp, types.intp), generate
