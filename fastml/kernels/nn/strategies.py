"""Which kernel computes a convolution.

The choice follows from the layer's shape alone. A sample's result so depends neither on the batch
around it nor on the number of threads.
"""

import math

from fastml.kernels.nn.patches import Window

_FEW_FILTERS = 8  # half of the widest vector
_FEW_CHANNELS = 8  # fewer are better read from packed pixels than from a row each
# Winograd's transforms of a channel take about as long as its products with so many filters, and
# likewise the other way round. Its products are also short, which slows them by a third.
_TRANSFORMS, _SLOWER = 10, 1.3


def choose(window: Window, channels: int, filters: int, groups: int) -> str:
    """The name of a class in `src_cython/network/`."""
    if groups > 1:
        return "Depthwise" if groups == channels == filters else "Grouped"
    if _winograd_time(window, channels, filters) < 1:
        return "Winograd"
    if filters <= _FEW_FILTERS:
        return "Narrow"
    pointwise = window.size == (1, 1) and window.output == window.padded == window.image
    return "Dense" if pointwise and channels >= _FEW_CHANNELS else "Direct"


def pooling_beats_winograd(window: Window, channels: int, filters: int, pooled: int) -> bool:
    """In training. Its two backward products skip all patches but one of each `pooled`, at about
    half the tile's speed."""
    return 1 + 2 * 2 / pooled < 3 * _winograd_time(window, channels, filters) / _SLOWER


def winograd_products(window: Window) -> int:
    """For one sample, channel and filter: 36 for each block of 4 x 4 outputs."""
    return 36 * math.prod(-(-extent // 4) for extent in window.output)


def _winograd_time(window: Window, channels: int, filters: int) -> float:
    """As a share of the direct product's."""
    if (window.size, window.stride) != ((3, 3), (1, 1)) or channels < _FEW_CHANNELS:
        return math.inf
    share = winograd_products(window) / (9 * math.prod(window.output))
    return share * (_SLOWER + _TRANSFORMS / channels + _TRANSFORMS / filters)
