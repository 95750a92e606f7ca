"""A network's first weights."""

import math
from collections.abc import Mapping
from itertools import product

import numpy as np

from fastml.kernels.nn.panels import Panels
from fastml.nn.graph.weights import Weight
from fastml.runtime import cost, pieces, team

# A matrix of more values than this is drawn in blocks, each from a generator of its own. A block's
# columns are a whole number of panels on any CPU.
_LARGE = 1 << 18
_BLOCK_VALUES, _BLOCK_COLUMNS = 1 << 14, 32


def draw(weights: Mapping[str, Weight], into: Panels, key: int, n_jobs: int | None) -> None:
    rng = np.random.default_rng(key)
    blocks: list[tuple[str, slice, slice]] = []
    for name, weight in weights.items():
        rows, columns = math.prod(weight.shape[:-1]), weight.shape[-1]
        if weight.given:
            with np.errstate(over="ignore"):
                into[name] = weight.given()
            if not np.isfinite(into.packed(name)).all():
                raise ValueError(f"The values given for {name!r} are too large for {into.dtype}.")
            continue
        if rows == 1 or rows * columns <= _LARGE:
            into[name] = np.broadcast_to(weight.initial(rng, weight.shape), weight.shape)
            continue
        height = min(rows, _BLOCK_VALUES // _BLOCK_COLUMNS)
        width = _BLOCK_VALUES // height // _BLOCK_COLUMNS * _BLOCK_COLUMNS
        blocks += product([name], pieces.of_size(rows, height), pieces.of_size(columns, width))

    def fill(number: int) -> None:
        name, rows, columns = blocks[number]
        size = rows.stop - rows.start, columns.stop - columns.start
        values = weights[name].initial(np.random.default_rng([key, number + 1]), size)
        into.set_block(name, rows, columns.start, np.broadcast_to(values, size))

    threads = team.threads_for(n_jobs, cost.seconds(steps=len(blocks) * _BLOCK_VALUES))
    pieces.each(fill, range(len(blocks)), threads)
