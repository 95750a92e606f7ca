"""The margin of a perceptron's separator.

Its training is `kernels.linear.sgd.descend` on the hinge loss at a constant step size: a row on
the wrong side of the margin is added to the weights, and any other row changes nothing.
"""

import numpy as np

from fastml.kernels.jit import kernel
from fastml.kernels.linear.sgd import Data, State
from fastml.kernels.rows import row_dots


@kernel
def lower_margins(
    data: Data,
    state: State,
    chosen: np.ndarray,
    rows: np.ndarray,
    products: np.ndarray,
    smallest: np.ndarray,
) -> None:
    """Lower `smallest` (chosen,) to each model's least target * score on `rows`.

    The models' scales are 1. `products` (chosen,) is scratch.
    """
    for at in range(len(rows)):
        row, upcoming = rows[at], rows[min(at + data.ahead, len(rows) - 1)]
        row_dots(data.X, row, upcoming, state.vectors, chosen, products)
        for k in range(len(chosen)):
            model = state.models[chosen[k]]
            score = products[k] + model.intercept
            smallest[k] = min(smallest[k], score if data.targets[row] == model.label else -score)
