"""The one cost model: about how long work takes on one core, and how many threads it repays.

Callers count their work in these units. The rates are those of a recent x86 core, and need only be
right to a factor of two or three. They choose the number of threads and the length of a call, and
must never decide a result's bits: cut a sum by counts of rows or values, not by seconds.
"""

import math

_PRODUCT_BYTE = 7e-12
_BYTE = 6e-11
_VALUE = 1e-9
_LOOKUP = 4e-9
_STEP = 2e-8
_CALL = 1e-6

# Long enough to hide a call from Python, and short enough that threads finish together.
PIECE = 1e-3
# Python regains control about this often, to see Ctrl-C and to move a progress bar.
LONGEST_CALL = 0.1

# What a thread must have to do to repay being woken for a Python function, with the GIL changing
# hands; being woken for native code; and meeting the others, with the cache misses that follow.
_WORTH_WAKING, _WORTH_WAKING_NATIVELY, _WORTH_MEETING = 5e-4, 1e-4, 4e-6


def seconds(
    *,
    products: float = 0,
    itemsize: int = 4,
    streamed: float = 0,
    values: float = 0,
    lookups: float = 0,
    steps: float = 0,
    calls: float = 0,
) -> float:
    """The time of some work on one core. The counts may be arrays.

    Parameters
    ----------
    products, itemsize
        Multiply-adds of a matrix product, and the bytes of their type.
    streamed
        Bytes that a vectorised loop reads or writes in order.
    values
        Elements of a NumPy operation, or of a loop with a few scalar operations for each.
    lookups
        Reads or writes through an index, which may miss the cache.
    steps
        Short runs of branching code: the overhead of a row, a draw, a step of a simulation.
    calls
        Calls of a Python or NumPy function.
    """
    return (
        products * (itemsize * _PRODUCT_BYTE)
        + streamed * _BYTE
        + values * _VALUE
        + lookups * _LOOKUP
        + steps * _STEP
        + calls * _CALL
    )


def threads_repaid(work: float, phases: float = 1, native: bool = False) -> int:
    """By `work` seconds in so many phases between barriers."""
    waking = _WORTH_WAKING_NATIVELY if native else _WORTH_WAKING
    return max(1, int(work / max(waking, phases * _WORTH_MEETING)))


def overhead(threads: int, phases: int = 1, python_calls: int = 0) -> float:
    """What a schedule adds to its pieces: waking down a tree, barriers, and turns with the GIL."""
    waking = 2e-5 * math.log2(threads)
    return waking + phases * (3e-7 + 5e-8 * threads) + python_calls * 1e-5
