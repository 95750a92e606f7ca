"""Which kernel computes a convolution.

The choice follows from the layer's shape alone. A sample's result so depends neither on the batch
around it nor on the number of threads.
"""

import math

from fastml.kernels.nn.patches import Window

_FEW_FILTERS = 8  # half of the widest vector
# With fewer channels on either side, the transforms cost more than they save.
_WINOGRAD_CHANNELS = 12
_WINOGRAD_SHARE = 0.6  # of the plain multiplications, above which the same holds


def choose(window: Window, channels: int, filters: int, groups: int) -> str:
    """The name of a class in `src_cython/network/`."""
    if groups > 1:
        return "Depthwise" if groups == channels == filters else "Grouped"
    wide = min(channels, filters) >= _WINOGRAD_CHANNELS
    if wide and window.size == (3, 3) and window.stride == (1, 1):
        plain = math.prod((*window.output, *window.size))
        if winograd_products(window) <= _WINOGRAD_SHARE * plain:
            return "Winograd"
    if filters <= _FEW_FILTERS:
        return "Narrow"
    pointwise = window.size == (1, 1) and window.output == window.padded == window.image
    return "Dense" if pointwise and channels >= _WINOGRAD_CHANNELS else "Direct"


def winograd_products(window: Window) -> int:
    """For one sample, channel and filter: 36 for each block of 4 x 4 outputs."""
    return 36 * math.prod(-(-extent // 4) for extent in window.output)
