"""The loop between an environment and one of the network engine's learners.

`fastml.reference.rl.learners` is the twin of both.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastml.kernels.jit import helper, kernel
from fastml.kernels.rl.worlds import FAULT, RUNNING, World, allowed, features, ready, steer, step

BEGUN = -1  # the event of an episode's first observation; that of any other is its step's status
SILENT = -2  # in place of an event: there is no observation
DIVERGED = -1  # in place of an action


class Row(NamedTuple):
    """Views of the float64 row that a learner is shown, and in which it writes its action."""

    features: np.ndarray
    mask: np.ndarray  # booleans; empty if every action is always allowed
    action: np.ndarray
    numbered: bool  # whether the one feature is the state's number


@kernel
def converse(world: World, steps: int, handle: tuple[int, int], row: Row, afresh: bool) -> bool:
    """Take the learner's actions and tell it what they bring. False if it has diverged.

    Its last answer waits in the world. With `afresh`, it is asked for that again.
    """
    now = world.now
    for i in range(steps):
        if now.status != RUNNING or (afresh and i == 0):
            if not ready(world):
                break
            now.action = _tell(world, handle, row, BEGUN)
        if now.action == DIVERGED:
            return False
        if step(world, now.action) == FAULT:
            break
        now.action = _tell(world, handle, row, now.status)
        if now.status != RUNNING:
            now.episode -= now.action  # 1 asks for the same random numbers again
    return True


@helper
def _tell(world: World, handle: tuple[int, int], row: Row, event: int) -> int:
    if row.numbered:
        row.features[0] = world.now.state
    else:
        features(world, row.features)
    for a in range(len(row.mask)):
        row.mask[a] = allowed(world, a)
    answer = _call(handle[0], handle[1], row.features.ctypes.data, world.now.reward, event)
    steer(world, row.action)
    return answer


@intrinsic
def _call(_: Any, function: Any, learner: Any, row: Any, reward: Any, event: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, *rest = arguments
        kind = ir.FunctionType(ir.IntType(64), [argument.type for argument in rest])
        return builder.call(builder.inttoptr(address, kind.as_pointer()), rest)

    return types.int64(types.intp, types.intp, types.uintp, types.float64, types.int64), generate
