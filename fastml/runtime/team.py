"""All parallelism: teams of persistent threads that run kernels without the GIL.

Each call has a team to itself, so calls from several user threads neither queue nor share a
barrier. A worker is a Python thread that waits in native code (`src_cython/workers.h`), and takes
the GIL only to run a Python function. A forked child simply starts new ones.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any, Protocol, TypeVar

from fastml.runtime import blas, cost, schedule, sharing
from fastml.runtime._native import Member, Team, run_alone
from fastml.runtime.cpu import unpin, usable_cores
from fastml.runtime.crowding import Crowding

__all__ = ["Member", "Native", "borrowed", "run", "run_native", "threads_for", "uncrowded"]

T = TypeVar("T")

# For how long a waiter spins before it sleeps: a few times what waking a sleeper costs.
_PATIENCE = 3e-4
_ALONE = Team().members[0]


class Native(Protocol):
    """A Cython object. `function` is the address of a `Task` or `Piece` whose context it is."""

    @property
    def function(self) -> int: ...


def threads_for(n_jobs: int | None, seconds: float, phases: float = 1, native: bool = False) -> int:
    """How many threads to use for a call of about `seconds` with `phases` barriers.

    `n_jobs` is a ceiling: None or -1 for all usable cores, -2 for all but one, and so on.
    """
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning; use None for all cores, or a count.")
    repaid = cost.threads_repaid(seconds, phases, native)
    if repaid == 1:
        return 1
    if n_jobs is None or n_jobs < 0:
        model = schedule.current.get()
        n_jobs = max(1, (model.cores if model else usable_cores()) + 1 + (n_jobs or -1))
    crew = sharing.current.get()
    return min(int(n_jobs), repaid, crew.cores_each if crew else repaid)


def uncrowded(threads: int) -> int:
    """For a call with many barriers: fewer threads while the machine is busy. Ask at each call."""
    return threads if schedule.current.get() else _crowding.allowed(threads)


def run(task: Callable[[Member], T], threads: int, optional: bool = False) -> list[T]:
    """Call `task` on `threads` threads at once, the caller's being rank 0; return the results.

    If a member raises, or the caller is interrupted, the barrier is broken so that nobody waits
    for the missing member. The error is raised once all have stopped. `optional` members that have
    not begun when the caller has finished are let off, and their result is None.
    """
    sharing.raise_if_cancelled()
    if threads == 1:
        return [task(_ALONE)]
    confined = sharing.one_core()(task) if schedule.current.get() else task

    def held(member: Member) -> T:
        with blas.in_this_thread():
            return confined(member)

    with blas.single_threaded():
        return _in_step(lambda team: team.call(held, threads, optional), threads, native=False)


def run_native(task: Native, threads: int) -> None:
    """As `run`, but no worker takes the GIL."""
    sharing.raise_if_cancelled()
    if threads == 1:
        run_alone(task.function, task)
    else:
        _in_step(lambda team: team.run(task.function, task, threads), threads, native=True)


def _in_step(launch: Callable[[Any], T], threads: int, native: bool) -> T:
    if model := schedule.current.get():
        with model.region(), borrowed(threads, timed=True) as team:
            result = launch(team)
            phases, span, _ = team.account(threads)
            model.add_phases(threads, phases, span, native)
        return result
    with borrowed(threads) as team:
        began = perf_counter()
        result = launch(team)
        phases, _, delayed = team.account(threads)
        _crowding.observe(phases, perf_counter() - began, delayed)
    return result


@contextmanager
def borrowed(threads: int, timed: bool = False) -> Iterator[Any]:
    """An idle team with at least so many members: the last that was used, if it is free."""
    idle = _idle
    try:
        team = idle.pop()
    except IndexError:
        team = Team()
    while len(team.members) < threads:
        member = team.next_member()
        try:  # after Ctrl-C the thread may or may not have begun, so the team is then dropped
            threading.Thread(target=_serve, args=(member,), name="fastml", daemon=True).start()
        except RuntimeError as error:
            idle.append(team)
            raise RuntimeError(
                f"The system gave {len(team.members)} of {threads} threads ({error}); lower n_jobs."
            ) from error
        team.members.append(member)
    # With more threads than cores, a waiter's core is what the others are waiting for.
    team.prepare(_PATIENCE if threads <= usable_cores() else 0, timed)
    try:
        yield team
    finally:
        idle.append(team)


def _serve(member: Member) -> None:
    unpin()
    member.serve()


def _start_afresh() -> None:
    global _idle, _crowding
    _idle, _crowding = [], Crowding()


_idle: list[Any]
_crowding: Crowding
_start_afresh()
os.register_at_fork(after_in_child=_start_afresh)
