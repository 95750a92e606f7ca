"""Exact normal and gamma variates. Each is a function of one key, whose stream it uses up."""

import math

import numpy as np

from fastml.kernels.jit import helper
from fastml.kernels.streams import draw, uniform

# The ziggurat covers exp(-x^2 / 2) with layers of equal area. With this many, they reach the top
# exactly if the lowest, which includes the tail, meets the curve at _TAIL.
_LAYERS = 256
_TAIL = 3.6541528853610088


def _layer_widths() -> np.ndarray:
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    widths = [area / height, _TAIL]
    while len(widths) < _LAYERS:
        height += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    return np.array([*widths, 0])


_WIDTHS = _layer_widths()
_HEIGHTS = np.exp(-(_WIDTHS**2) / 2)


@helper
def normal(key: np.uint64) -> float:
    """A point in a random layer, kept if it is under the curve. `key` must be a fresh draw."""
    while True:
        layer = key % np.uint64(_LAYERS)
        x = (np.int64(key) >> 11) * 2.0**-52 * _WIDTHS[layer]
        above = layer + np.uint64(1)
        if abs(x) < _WIDTHS[above]:
            return x
        if layer == 0:
            return math.copysign(_tail(key), x)
        height = _HEIGHTS[layer] + uniform(key, 0) * (_HEIGHTS[above] - _HEIGHTS[layer])
        if height < math.exp(-x * x / 2):
            return x
        key = draw(key, 1)


@helper
def _tail(key: np.uint64) -> float:
    while True:
        excess = -math.log(1 - uniform(key, 0)) / _TAIL
        if excess * excess < -2 * math.log(1 - uniform(key, 1)):
            return _TAIL + excess
        key = draw(key, 2)


@helper
def gamma(key: np.uint64, shape: float) -> float:
    """Marsaglia and Tsang's method: d (1 + y)^3 for a narrow normal y, with rare rejections."""
    factor = 1.0
    if shape < 1:
        factor = max(uniform(key, 0) ** (1 / shape), 1e-150)  # so that ratios stay finite
        shape += 1
    d = shape - 1 / 3
    scale = 1 / math.sqrt(9 * d)
    while True:
        y, u = scale * normal(draw(key, 1)), uniform(key, 2)
        # The log of the chance to accept is 3d times the remainder of log(1 + y) after its cubic.
        # Bounding that remainder settles nearly every case without a logarithm.
        if u * min(1, 1 + y) > 0.75 * d * y**4:
            break
        # Negated, so that a NaN ends the loop.
        if not (y <= -1 or math.log(1 - u) > 3 * d * (math.log1p(y) - y + y**2 / 2 - y**3 / 3)):
            break
        key = draw(key, 3)
    return factor * d * (1 + y) ** 3
