"""Independent pieces of work of uneven cost, which a team's threads take as they come free."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from fastml.runtime import sharing, team

Piece = TypeVar("Piece")
T = TypeVar("T")

# Long enough to hide a call from Python, and short enough that threads finish together.
SECONDS_PER_PIECE = 1e-3


def share_out(
    work: Callable[[Iterator[Piece]], None], pieces: Sequence[Piece], threads: int
) -> None:
    """Call `work` once on each thread, with an iterator over the pieces that fall to it.

    After an error or Ctrl-C, each thread ends with the piece that it has.
    """
    waiting = iter(pieces)

    def serve(_: team.Member) -> None:
        try:
            work(waiting)
        finally:
            deque(waiting, maxlen=0)

    team.run(serve, max(1, min(threads, len(pieces))))


def each(function: Callable[[Piece], T], pieces: Sequence[Piece], threads: int) -> list[T]:
    """`[function(piece) for piece in pieces]` on several threads."""
    if threads == 1 or len(pieces) == 1:
        sharing.raise_if_cancelled()
        return [function(piece) for piece in pieces]
    results: dict[int, T] = {}

    def work(numbers: Iterator[int]) -> None:
        for number in numbers:
            results[number] = function(pieces[number])

    share_out(work, range(len(pieces)), threads)
    return [results[number] for number in range(len(pieces))]


def total(
    function: Callable[[Piece], np.ndarray], pieces: Sequence[Piece], threads: int
) -> np.ndarray:
    """The float64 sum of `function` over the pieces, added in their order as they become ready."""
    ready: dict[int, np.ndarray] = {}
    lock, added, result = threading.Lock(), 0, np.empty(0)

    def work(numbers: Iterator[int]) -> None:
        nonlocal added, result
        for number in numbers:
            with np.errstate(over="ignore", invalid="ignore"):  # the caller sees it in the sum
                ready[number] = function(pieces[number])
                with lock:
                    while added in ready:
                        term = ready.pop(added)
                        result = np.add(result, term, result) if added else term.astype(np.float64)
                        added += 1

    share_out(work, range(len(pieces)), threads)
    return result


def of_size(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def of_cost(costs: np.ndarray, budget: float) -> list[slice]:
    """Runs of items that cost about `budget`. A dearer item ends its run."""
    spent = (np.cumsum(costs) - costs) // budget
    cuts = np.flatnonzero(spent[1:] > spent[:-1]) + 1
    return [slice(*ends) for ends in pairwise([0, *cuts.tolist(), len(costs)]) if len(costs)]
