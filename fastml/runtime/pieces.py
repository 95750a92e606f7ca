"""Independent pieces of work of uneven cost, which a team's threads take as they come free."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from time import thread_time
from typing import TypeVar

import numpy as np

from fastml.runtime import cost, schedule, sharing, team
from fastml.runtime._native import OrderedSum, loop_alone, time_piece

Piece = TypeVar("Piece")
T = TypeVar("T")

_WAITING_BYTES = 8 << 20  # of terms that wait to be added, unless each thread's alone are more


def loop(work: team.Native, count: int, threads: int) -> None:
    """The native parallel-for: `work.function(work, piece, rank)` for each piece of range(count).

    No worker takes the GIL. A rank is below `threads` and does one piece at a time, so it may index
    working memory. From call to call a piece goes to the same rank, unless that falls behind.
    Ctrl-C ends the loop between two pieces.
    """
    if (threads := min(threads, count)) <= 1:
        return loop_alone(work.function, work, count, sharing.raise_if_cancelled)
    sharing.raise_if_cancelled()
    if model := schedule.current.get():
        with model.region():
            seconds = [time_piece(work.function, work, piece) for piece in range(count)]
            return model.add_pieces(threads, seconds, setup=None)
    with team.borrowed(threads) as crew:
        return crew.loop(work.function, work, count, threads, sharing.raise_if_cancelled)


def share_out(
    work: Callable[[Iterator[Piece]], None], pieces: Sequence[Piece], threads: int
) -> None:
    """Call `work` once on each thread, with an iterator over the pieces that fall to it.

    After an error or Ctrl-C, each thread ends with the piece that it has.
    """
    waiting, threads = iter(pieces), max(1, min(threads, len(pieces)))
    if threads > 1 and (model := schedule.current.get()):
        with model.region():
            return _time_each(work, pieces, threads, model)

    def serve(_: team.Member) -> None:
        try:
            work(waiting)
        finally:
            deque(waiting, maxlen=0)

    team.run(serve, threads, optional=True)
    return None


def _time_each(
    work: Callable[[Iterator[Piece]], None],
    pieces: Sequence[Piece],
    threads: int,
    model: schedule.Schedule,
) -> None:
    began, seconds = thread_time(), []

    def timed() -> Iterator[Piece]:
        for piece in pieces:
            start = thread_time()
            yield piece
            seconds.append(thread_time() - start)

    work(timed())
    model.add_pieces(threads, seconds, setup=thread_time() - began - sum(seconds))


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


def add_in_order(
    parts: Sequence[np.ndarray] | np.ndarray, threads: int, total: np.ndarray | None = None
) -> np.ndarray:
    """The one way to merge a shared sum: in float64, the first part first, whatever the threads.

    The parts are C-contiguous and of one shape and float type. They are added to `total`, or to 0.
    """
    total = np.zeros(parts[0].shape) if total is None else total
    work, seconds = OrderedSum(total, list(parts)), cost.seconds(values=len(parts) * total.size / 2)
    loop(work, work.pieces, team.threads_for(threads, seconds, native=True))
    return total


def total(
    function: Callable[[Piece], np.ndarray], pieces: Sequence[Piece], threads: int
) -> np.ndarray:
    """`add_in_order` of `function` over the pieces, with only a few of its terms in memory."""

    def term(piece: Piece) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):  # the caller sees it in the sum
            found = function(piece)
        return np.asarray(found, np.result_type(found, np.float32), order="C")

    result, done, at_once = None, 0, threads
    while done < len(pieces):
        terms = each(term, pieces[done : done + at_once], threads)
        result, done = add_in_order(terms, threads, result), done + at_once
        at_once = threads * max(1, _WAITING_BYTES // max(1, threads * terms[0].nbytes))
    return np.empty(0) if result is None else result


def of_size(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def of_cost(costs: np.ndarray, budget: float) -> list[slice]:
    """Runs of items that cost about `budget`. A dearer item ends its run."""
    spent = (np.cumsum(costs) - costs) // budget
    cuts = np.flatnonzero(spent[1:] > spent[:-1]) + 1
    return [slice(*ends) for ends in pairwise([0, *cuts.tolist(), len(costs)]) if len(costs)]
