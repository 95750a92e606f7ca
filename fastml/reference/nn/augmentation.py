"""Random moves of each image of a batch shaped (samples, height, width, ...)."""

from typing import Any

import numpy as np

from fastml.reference import streams
from fastml.reference.nn.layers import Result, Site


def random_flip(layer: Any, site: Site, x: np.ndarray) -> Result:
    flips = site.training & (_draws(site, len(x), 0) >= 2**63)

    def mirrored(images: np.ndarray) -> np.ndarray:
        return np.where(flips.reshape(-1, *[1] * (x.ndim - 1)), images[:, :, ::-1], images)

    return mirrored(x), mirrored


def random_shift(layer: Any, site: Site, x: np.ndarray) -> Result:
    most = np.broadcast_to(layer.pixels, 2).tolist()
    moves = [
        (_draws(site, len(x), axis) % (2 * n + 1)).astype(int) - n for axis, n in enumerate(most)
    ]

    def moved(images: np.ndarray, sign: int) -> np.ndarray:
        padded = np.pad(images, [(0, 0), *((n, n) for n in most), *[(0, 0)] * (x.ndim - 3)])
        corners = most - sign * site.training * np.transpose(moves)
        height, width = x.shape[1:3]
        windows = zip(padded, corners, strict=True)
        return np.array([image[i : i + height, j : j + width] for image, (i, j) in windows])

    return moved(x, 1), lambda g: moved(g, -1)


def _draws(site: Site, samples: int, counter: int) -> np.ndarray:
    return streams.draw(streams.draw(site.key, np.arange(samples)), counter)


LAYERS = {"RandomFlip": random_flip, "RandomShift": random_shift}
