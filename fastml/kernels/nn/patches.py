"""The offset tables through which convolution and pooling read their windows in place."""

import math
from typing import NamedTuple

import numpy as np

Pair = tuple[int, int]

# Small images are convolved several at a time, until about so many patches share the weights.
_PATCHES_PER_GROUP = 192


class Window(NamedTuple):
    """A window that slides over a zero-padded image. A signal is an image of one row."""

    image: Pair
    size: Pair
    stride: Pair
    before: Pair = (0, 0)
    after: Pair = (0, 0)

    @property
    def padded(self) -> Pair:
        height, width = map(sum, zip(self.before, self.image, self.after, strict=True))
        return height, width

    @property
    def output(self) -> Pair:
        axes = zip(self.padded, self.size, self.stride, strict=True)
        height, width = ((extent - size) // stride + 1 for extent, size, stride in axes)
        return height, width

    def origins(self) -> np.ndarray:
        """The number of each window's first pixel in the padded image."""
        return _grid(self.output, (self.stride[0] * self.padded[1], self.stride[1]))

    def slots(self) -> np.ndarray:
        """The distance from a window's first pixel to each of its pixels."""
        return _grid(self.size, (self.padded[1], 1))


class Patches:
    """Value k of patch i is at `origins[i] + taps[k]`, in `group` padded images laid end to end.

    With `pooling`, patches are listed window by window, and those in no window are left out.
    """

    def __init__(self, filters: Window, channels: int, pooling: Window | None = None) -> None:
        self.shape = (*filters.image, channels)
        self.image_row = filters.padded[1] * channels
        self.image_size = filters.padded[0] * self.image_row
        self.corner = filters.before[0] * self.image_row + filters.before[1] * channels
        self._runs = filters.size[0], filters.size[1] * channels  # of adjacent values in a patch
        self.taps = _grid(self._runs, (self.image_row, 1))

        origins = filters.origins() * channels
        self.window = math.prod(pooling.size) if pooling else 1
        if pooling:
            origins = origins[np.add.outer(pooling.origins(), pooling.slots()).ravel()]
        self.group = max(1, _PATCHES_PER_GROUP // len(origins))
        self.origins = np.add.outer(np.arange(self.group) * self.image_size, origins).ravel()

    def in_vectors(self, lanes: int) -> tuple[np.ndarray, np.ndarray]:
        """The offsets of the vectors that cover a patch, and the place of each tap among them."""
        runs, vectors = self._runs[0], -(-self._runs[1] // lanes)
        lines = _grid((runs, vectors), (self.image_row, lanes))
        return lines, _grid(self._runs, (vectors * lanes, 1))


def _grid(counts: Pair, steps: Pair) -> np.ndarray:
    return np.add.outer(np.arange(counts[0]) * steps[0], np.arange(counts[1]) * steps[1]).ravel()
