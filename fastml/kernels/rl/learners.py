"""The loop between an environment and one of the network engine's learners.

`fastml.reference.rl.learners` is the twin of both.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastml.kernels.jit import helper, kernel
from fastml.kernels.rl.worlds import FAULT, RUNNING, World, features, ready, step

BEGUN = -1  # the event of an episode's first observation; that of any other is its step's status
DIVERGED = -1  # in place of an action


@kernel
def converse(world: World, steps: int, handle: tuple[int, int], row: np.ndarray) -> bool:
    """Take the learner's actions and tell it what they bring. False if it has diverged.

    `row` is float64 room for an observation. The learner's last answer waits in `now.action`.
    """
    now = world.now
    for _ in range(steps):
        if now.status != RUNNING:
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
def _tell(world: World, handle: tuple[int, int], row: np.ndarray, event: int) -> int:
    if len(world.sizes) == 1:
        row[0] = world.now.state
    else:
        features(world, row)
    return _call(handle[0], handle[1], row.ctypes.data, world.now.reward, event)


@intrinsic
def _call(_: Any, function: Any, learner: Any, row: Any, reward: Any, event: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, *rest = arguments
        kind = ir.FunctionType(ir.IntType(64), [argument.type for argument in rest])
        return builder.call(builder.inttoptr(address, kind.as_pointer()), rest)

    return types.int64(types.intp, types.intp, types.uintp, types.float64, types.int64), generate
