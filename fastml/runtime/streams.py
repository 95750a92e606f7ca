"""Counter-based random streams: a draw is a function of a key and a counter, and of no state.

Any thread can therefore make any draw. A draw also serves as the key of a further stream, which
is how draws are keyed by seed, step and row. `fastml.reference.streams` states the functions.
"""

from typing import Any

import numpy as np

from fastml.runtime._native import draw, shuffle

__all__ = ["draw", "key_from", "shuffled"]


def key_from(random_state: int | np.random.RandomState | np.random.Generator | None) -> int:
    """A 64-bit key. As in scikit-learn, None draws from NumPy's global generator."""
    if isinstance(random_state, int | np.integer) and 0 <= random_state < 2**64:
        return draw(int(random_state), 0)
    source: Any = np.random if random_state is None else random_state
    if not hasattr(source, "bytes"):
        raise ValueError(
            f"random_state is {random_state!r}; give a whole number from 0 to 2**64 - 1, "
            "a NumPy generator or None."
        )
    return int.from_bytes(source.bytes(8), "little")


def shuffled(rows: np.ndarray, key: int) -> np.ndarray:
    """A random permutation of the integers `rows`."""
    order = rows.astype(np.int64)
    shuffle(order, key)
    return order
