"""The perceptron in a kernel's basis, where its weights are a sum of the rows that it mistook."""

import numpy as np

from fastml.reference.linear.sgd import one_vs_rest
from fastml.reference.streams import draw, shuffled


def fit(
    gram: np.ndarray, y: np.ndarray, epochs: int, seed: int | None = 0, average: bool = False
) -> np.ndarray:
    """Each row's signed mistakes (models, rows), given the kernel of every pair of rows.

    Adding 1 to the kernel gives an intercept. With `seed` None the rows are taken in order.
    """
    signs, rows = one_vs_rest(y).T, np.arange(len(y))
    dual, total = np.zeros(signs.shape), np.zeros(signs.shape)
    for epoch in range(epochs):
        order = rows if seed is None else shuffled(rows, int(draw(draw(seed, 0), epoch * len(y))))
        for row in order:
            mistaken = signs[:, row] * (dual @ gram[row]) <= 0
            dual[:, row] += mistaken * signs[:, row]
            if average:
                total += dual
    return total / (epochs * len(y)) if average else dual
