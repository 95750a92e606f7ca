"""All parallelism: persistent threads that run kernels without the GIL.

`run` gives each call workers of its own, so calls from several user threads neither queue nor
share a barrier. Workers are plain Python threads, which a forked child simply starts afresh.
"""

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Generic, NamedTuple, TypeVar

from fastml.runtime import blas, sharing
from fastml.runtime._native import Barrier, current_cpu, leave_cpu
from fastml.runtime.cpu import unpin, usable_cores

T = TypeVar("T")

# What a thread must have to do, in seconds, to repay being woken (about 0.1 ms with the GIL
# changing hands) and to repay meeting the others at a barrier, with the cache misses that follow.
MIN_SECONDS_PER_CALL = 5e-4
MIN_SECONDS_PER_PHASE = 4e-6


class Member(NamedTuple):
    """One thread's place in a team."""

    rank: int
    threads: int
    barrier: Barrier

    def share(self, count: int) -> slice:
        """This member's part of `count` items."""
        return slice(count * self.rank // self.threads, count * (self.rank + 1) // self.threads)


def threads_for(n_jobs: int | None, seconds: float, phases: float = 1) -> int:
    """How many threads to use for a call of about `seconds` with `phases` barriers.

    `n_jobs` is a ceiling: None or -1 for all usable cores, -2 for all but one, and so on.
    """
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning; use None for all cores, or a count.")
    worthwhile = int(seconds / max(MIN_SECONDS_PER_CALL, phases * MIN_SECONDS_PER_PHASE))
    if worthwhile < 2:
        return 1
    if n_jobs is None or n_jobs < 0:
        n_jobs = max(1, usable_cores() + 1 + (n_jobs or -1))
    crew = sharing.current.get()
    return min(int(n_jobs), worthwhile, crew.cores_each if crew else worthwhile)


def run(task: Callable[[Member], T], threads: int) -> list[T]:
    """Call `task` on `threads` threads at once, the caller's being rank 0; return the results.

    If a member raises, or the caller is interrupted, the barrier is broken so that nobody waits
    for the missing member. The error is raised once all have stopped.
    """
    sharing.raise_if_cancelled()
    barrier = Barrier(threads)
    if threads == 1:
        return [task(Member(0, 1, barrier))]
    jobs: list[_Job[T]] = []
    with blas.single_threaded():
        try:
            for rank in range(1, threads):
                jobs.append(_pool.start(_Job(task, Member(rank, threads, barrier))))
            own = task(Member(0, threads, barrier))
            return [own, *(job.result() for job in jobs)]
        except BaseException:
            barrier.abort()
            for job in jobs:
                job.wait()
            raise


class _Job(Generic[T]):
    def __init__(self, task: Callable[[Member], T], member: Member) -> None:
        self._task, self._member, self._callers_cpu = task, member, current_cpu()
        self._error: BaseException | None = None
        # A bare lock and a flag, because Ctrl-C can leave an Event's own lock held.
        self._finished = False
        self._running = threading.Lock()
        self._running.acquire()

    def execute(self) -> None:
        try:
            leave_cpu(self._callers_cpu)
            with blas.in_this_thread():
                self._value = self._task(self._member)
        except BaseException as error:
            self._error = error
            self._member.barrier.abort()

    def finish(self) -> None:
        self._finished = True
        self._running.release()

    def wait(self) -> None:
        if not self._finished:
            self._running.acquire()

    def result(self) -> T:
        self.wait()
        if self._error is not None:
            raise self._error
        return self._value


class _Pool:
    def __init__(self) -> None:
        self._idle: list[SimpleQueue[_Job]] = []

    def start(self, job: _Job[T]) -> _Job[T]:
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), name="fastml", daemon=True).start()
        inbox.put(job)
        return job

    def _serve(self, inbox: SimpleQueue[_Job]) -> None:
        unpin()
        while True:
            job = inbox.get()
            job.execute()
            self._idle.append(inbox)  # before the caller wakes, so that its next call finds us
            job.finish()
            del job  # or an idle worker would keep the caller's data alive


def _start_afresh() -> None:
    global _pool
    _pool = _Pool()


_pool = _Pool()
os.register_at_fork(after_in_child=_start_afresh)
