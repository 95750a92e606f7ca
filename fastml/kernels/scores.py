"""The scores of a few linear models on dense rows: the kernel behind `predict`.

One call replaces NumPy's product, sum, finiteness check and argmax, each of which costs more to
start than a single row takes. A row's bits do not depend on the rows around it.
"""

import math

import numpy as np

from fastml.kernels.jit import kernel
from fastml.kernels.simd import dots, on_stack

# With more models than this, a matrix product makes better use of each row.
MAX_MODELS = 32

_MODELS = np.arange(MAX_MODELS)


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
    models, products = _MODELS[: len(weights)], on_stack(MAX_MODELS)
    finite = True
    for row in range(len(X)):
        dots(X[row], weights, models, products, X[min(row + 2, len(X) - 1)])
        best = 0
        for k in range(len(models)):
            scores[row, k] = products[k] + intercepts[k]
            finite &= math.isfinite(scores[row, k])
            if scores[row, k] > scores[row, best]:
                best = k
        winners[row] = best if len(models) > 1 else scores[row, 0] > 0
    return finite
