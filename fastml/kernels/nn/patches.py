"""The offset tables through which convolution and pooling read their windows in place."""

import math
from typing import NamedTuple

import numpy as np

Pair = tuple[int, int]

# A band has enough patches to repay reading the weights, enough lines that few rows are copied for
# two bands, and, if its patches are small, so many values.
_BAND_PATCHES, _BAND_LINES, _BAND_VALUES = 192, 8, 1 << 13
_GROUP_ROWS = 48  # the engine's MOMENT_ROWS, which a band holds and a bundle divides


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

    def spans(self, axis: int) -> np.ndarray:
        """Where each window starts and stops along an axis of the unpadded image."""
        starts = np.arange(self.output[axis]) * self.stride[axis] - self.before[axis]
        return np.add.outer(starts, (0, self.size[axis])).clip(0, self.image[axis])

    def readers(self, axis: int) -> np.ndarray:
        """For each pixel along an axis, the first window over it and the one after the last."""
        pixels = np.arange(self.image[axis])
        return np.stack([np.searchsorted(e, pixels, "right") for e in self.spans(axis).T[::-1]], 1)

    def transposed(self) -> "Window":
        """Of one row, that is the same in memory, and can be shared out by its rows."""
        return Window(*((width, height) for height, width in self))


class Bundle(NamedTuple):
    """The patches of several `outputs` as one: value k of bundle i is at `origins[i] + taps[k]`."""

    outputs: int
    origins: np.ndarray
    taps: np.ndarray
    places: np.ndarray  # (patches, taps of one): their numbers among `taps`


class Patches:
    """Value k of patch i is at `origins[i] + taps[k]`, in padded images laid end to end.

    With `pooling`, patches are listed window by window, and those in no window are left out. The
    `outputs` of a sample are then windows. They come in lines, each of which reads `reach` rows of
    the image, `advance` rows below those of the last.
    """

    def __init__(self, filters: Window, channels: int, pooling: Window | None = None) -> None:
        pooling = pooling or Window(filters.output, (1, 1), (1, 1))
        if filters.padded[0] == 1:
            filters, pooling = filters.transposed(), pooling.transposed()
        self.shape, self.corner = (*filters.image, channels), filters.before
        self.padded_height, self.image_row = filters.padded[0], filters.padded[1] * channels
        self.tap_count, self.run = math.prod(filters.size), filters.size[1] * channels
        if self.run == self.image_row:  # then all of a patch's values are adjacent
            self.run *= filters.size[0]
        self._runs = self.tap_count * channels // self.run, self.run
        self.taps = _grid(self._runs, (self.image_row, 1))

        self.window, self.outputs = math.prod(pooling.size), math.prod(pooling.output)
        self.line, self.advance = pooling.output[1], pooling.stride[0] * filters.stride[0]
        self.reach = (pooling.size[0] - 1) * filters.stride[0] + filters.size[0]
        self.band = self._band()
        patches = np.add.outer(pooling.origins(), pooling.slots()).ravel()
        images = np.arange(self.band[2]) * self.padded_height * self.image_row
        self.origins = np.add.outer(images, filters.origins()[patches] * channels).ravel()

    def _band(self) -> tuple[int, int, int]:
        """At most: the outputs of a band, its unpadded rows, and the samples that it meets."""
        lines = max(_BAND_LINES, _BAND_VALUES // (self.advance * self.image_row))
        outputs = max(lines * self.line, _BAND_PATCHES // self.window, _GROUP_ROWS)
        rows = max(outputs * self.shape[0] // self.outputs, _BAND_LINES * self.reach)
        return outputs, rows, max(outputs // self.outputs, rows // self.shape[0]) + 2

    def in_vectors(self, lanes: int) -> tuple[np.ndarray, np.ndarray]:
        """The offsets of the vectors that cover a patch, and the place of each tap among them."""
        runs, vectors = self._runs[0], -(-self._runs[1] // lanes)
        lines = _grid((runs, vectors), (self.image_row, lanes))
        return lines, _grid(self._runs, (vectors * lanes, 1))

    def bundle(self, filters: int, lanes: int) -> Bundle | None:
        """The bundle of neighbours in a line that needs the fewest vector products, if it pays."""
        best, least = None, 0.8 * self.window * len(self.taps) * -(-filters // lanes)
        for outputs in (1, 2, 3, 4, 6, 8):
            if (self.line if self.line > 1 else self.outputs) % outputs:
                continue
            patches = outputs * self.window
            offsets = np.add.outer(self.origins[:patches], self.taps)
            taps, places = np.unique(offsets, return_inverse=True)
            products = len(taps) * -(-patches * filters // lanes) / outputs
            if products < least:
                best = Bundle(outputs, self.origins[::patches], taps, places.reshape(offsets.shape))
                least = products
        return best


def _grid(counts: Pair, steps: Pair) -> np.ndarray:
    return np.add.outer(np.arange(counts[0]) * steps[0], np.arange(counts[1]) * steps[1]).ravel()
