"""How whole fits that run side by side, such as folds, share the cores and stop together."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Cancelled(BaseException):
    """Ends a fit whose neighbour has failed or been interrupted."""


class Crew:
    """Threads that divide `cores` evenly. One that has run out of work leaves its part to the rest.

    A thread joins by setting `current`, which the teams that it starts then obey.
    """

    def __init__(self, cores: int, threads: int) -> None:
        self._cores, self._working, self._outer = cores, set(range(threads)), current.get()
        self._cancelled = False

    @property
    def cores_each(self) -> int:
        return max(1, self._cores // len(self._working))

    @property
    def working(self) -> bool:
        return bool(self._working)

    def leave(self, rank: int) -> None:
        self._working.discard(rank)

    def cancel(self) -> None:
        self._cancelled = True

    def raise_if_cancelled(self) -> None:
        if self._outer:
            self._outer.raise_if_cancelled()
        if self._cancelled:
            raise Cancelled


current: ContextVar[Crew | None] = ContextVar("crew", default=None)


def raise_if_cancelled() -> None:
    if crew := current.get():
        crew.raise_if_cancelled()


@contextmanager
def one_core() -> Iterator[None]:
    """For a task of another scheduler, such as Dask's, which runs one task for each core."""
    token = current.set(Crew(cores=1, threads=1))
    try:
        yield
    finally:
        current.reset(token)
