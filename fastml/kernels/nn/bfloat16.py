"""Whether products are made in bfloat16, and which.

The choice here follows from the CPU and a layer's shape alone. The kernels still keep float32 for a
weight's gradient over few rows, and for attention with a cache. The threads never matter.
"""

import math
import os

from fastml.kernels import compiled
from fastml.runtime.cpu import has_bfloat16

# Rounding a row of the left operand takes as long as multiplying it by a few columns, and every
# product has its fixed costs.
_LEAST_DEPTH, _LEAST_COLUMNS, _LEAST_WEIGHTS = 32, 32, 64 * 64
_LEAST_HEAD = 32


def support() -> str | None:
    """Either "native" or "emulated", or None where bfloat16 networks compute in float32."""
    if compiled.active_isa() == "avx512":
        return "native" if has_bfloat16() else None
    return "emulated" if os.environ.get("FASTML_EMULATE_BFLOAT16") == "1" else None


def repays_weight(shape: tuple[int, ...]) -> bool:
    depth, columns = math.prod(shape[:-1]), shape[-1]
    return depth >= _LEAST_DEPTH and columns >= _LEAST_COLUMNS and depth * columns >= _LEAST_WEIGHTS


def repays_head(width: int) -> bool:
    """Of attention. An odd width would leave half a pair."""
    return width >= _LEAST_HEAD and width % 2 == 0
