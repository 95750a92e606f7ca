"""The part of a kernel perceptron's training that is sequential: one block of rows in turn."""

import numpy as np

from fastml.kernels.jit import kernel


@kernel
def correct_block(gram: np.ndarray, steps: np.ndarray, scores: np.ndarray, out: np.ndarray) -> None:
    """Visit each row; on a mistake, add its step times its line of `gram` to the later scores.

    `gram` is (rows, rows) and the rest are (models, rows). A step is the row's label, -1 or +1,
    times its weight. `out` gets the steps that were taken, and zero elsewhere.
    """
    for model in range(len(steps)):
        for row in range(len(gram)):
            step = steps[model, row]
            out[model, row] = step if step * scores[model, row] <= 0 else 0.0
            if out[model, row] != 0:
                later, similarity = scores[model, row + 1 :], gram[row, row + 1 :]
                for j in range(len(later)):
                    later[j] += step * similarity[j]
