"""The scores of linear models on dense rows: the kernel behind `predict`.

One call replaces NumPy's product, sum, finiteness check and argmax, each of which costs more to
start than a single row takes. A row's bits do not depend on the rows around it.
"""

import math

import numpy as np

from fastml.kernels.jit import kernel
from fastml.kernels.simd import dots, on_stack

# Models are scored in groups of this many, whose products lie on the stack.
GROUP = 32

_MODELS = np.arange(GROUP)


@kernel
def score_rows(
    X: np.ndarray,
    weights: np.ndarray,
    intercepts: np.ndarray,
    scores: np.ndarray,
    winners: np.ndarray,
) -> bool:
    """scores = X @ weights.T + intercepts, with each row's class in `winners`.

    The class is the model with the highest score or, for a lone model, whether its score is
    positive. Returns whether every score is finite.
    """
    products, finite = on_stack(GROUP), True
    for row in range(len(X)):
        best = 0
        for first in range(0, len(weights), GROUP):
            models = _MODELS[: min(GROUP, len(weights) - first)]
            dots(X[row], weights[first:], models, products, X[min(row + 2, len(X) - 1)])
            for k in range(first, first + len(models)):
                scores[row, k] = products[k - first] + intercepts[k]
                finite &= math.isfinite(scores[row, k])
                if scores[row, k] > scores[row, best]:
                    best = k
        winners[row] = best if len(weights) > 1 else scores[row, 0] > 0
    return finite
