"""Shifting and scaling the columns of a matrix, and undoing that.

The shift is taken in float64, so float32 values far from zero are centred on their true mean.
Both kernels pass NaN on, and return whether they wrote no infinity.
"""

import numpy as np

from fastml.kernels.jit import kernel


@kernel
def scale_dense(
    values: np.ndarray, means: np.ndarray, scales: np.ndarray, inverse: bool, out: np.ndarray
) -> bool:
    """out = (values - means) / scales, or values * scales + means, for rows laid end to end.

    `means` and `scales` may span several rows, which gives narrow rows whole vectors.
    """
    infinite = False
    for start in range(0, len(values), len(means)):
        x, y = values[start : start + len(means)], out[start : start + len(means)]
        if inverse:
            for j in range(len(x)):
                y[j] = np.float64(x[j]) * scales[j] + means[j]
                infinite |= np.isinf(y[j])
        else:
            for j in range(len(x)):
                y[j] = out.dtype.type(x[j] - means[j]) / scales[j]
                infinite |= np.isinf(y[j])
    return not infinite


@kernel
def scale_entries(
    values: np.ndarray, columns: np.ndarray, scales: np.ndarray, inverse: bool, out: np.ndarray
) -> bool:
    """out = values / scales[columns], or their product."""
    infinite = False
    for at in range(len(values)):
        scale = scales[columns[at]]
        out[at] = values[at] * scale if inverse else values[at] / scale
        infinite |= np.isinf(out[at])
    return not infinite
