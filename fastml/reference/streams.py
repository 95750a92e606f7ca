"""Counter-based random streams.

A draw scrambles `key + counter * odd constant`: SplitMix64 for 64 bits, and the finaliser of
MurmurHash3 for 32. Nothing is carried from one draw to the next.
"""

import numpy as np
from numpy.typing import ArrayLike


def draw(key: ArrayLike, counter: ArrayLike) -> np.ndarray:
    key, counter = np.asarray(key, np.uint64), np.asarray(counter, np.uint64)
    with np.errstate(over="ignore"):
        z = key + (counter + 1) * 0x9E3779B97F4A7C15
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
        z = (z ^ z >> 27) * 0x94D049BB133111EB
    return z ^ z >> 31


def uniform(key: ArrayLike, counter: ArrayLike) -> np.ndarray:
    """In [0, 1)."""
    return (draw(key, counter) >> 11) * 2.0**-53


def draw32(key: np.ndarray, counter: np.ndarray) -> np.ndarray:
    z = key.astype(np.uint32) + counter.astype(np.uint32) * 0x9E3779B9
    z = (z ^ z >> 16) * 0x85EBCA6B
    z = (z ^ z >> 13 ^ (key >> 32).astype(np.uint32)) * 0xC2B2AE35
    return z ^ z >> 16


def normal(keys: np.ndarray, count: int) -> np.ndarray:
    """`count` standard normal values for each key, in Box-Muller pairs."""
    bits = draw(keys[:, None], np.arange((count + 1) // 2))
    radius = np.sqrt(-2 * np.log(((bits >> 32) + 0.5) / 2**32))
    angle = 2 * np.pi * (bits & 0xFFFFFFFF) / 2**32
    pairs = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=-1)
    return pairs.reshape(len(keys), -1)[:, :count]


def shuffled(rows: np.ndarray, key: int) -> np.ndarray:
    """The Fisher-Yates shuffle."""
    order = rows.astype(np.int64)
    for i, bits in enumerate(draw(key, np.arange(len(order))).tolist()):
        j = bits % (i + 1)
        order[i], order[j] = order[j], order[i]
    return order
