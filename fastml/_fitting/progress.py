"""Keeping a long compiled loop responsive, and showing how far it is."""

import math
from collections.abc import Iterator
from typing import Any, Self

from fastml.runtime import cost
from fastml.runtime.schedule import clock


class Pacer:
    """Cuts runs of steps into kernel calls, from a guess at a step's time and then by the clock.

    Where the cuts fall must not change the kernel's result.
    """

    def __init__(self, seconds_per_step: float, longest: float = math.inf) -> None:
        longest = min(longest, cost.LONGEST_CALL)
        self._steps, self._longest = max(1, int(longest / seconds_per_step)), longest

    def slices(self, count: int) -> Iterator[slice]:
        start = 0
        while start < count:
            stop, began = min(start + self._steps, count), clock()
            yield slice(start, stop)
            pace = (stop - start) / max(clock() - began, 1e-6)
            self._steps = max(1, min(int(self._longest * pace), 4 * self._steps))
            start = stop


class Progress:
    """A progress bar on stderr if `verbose`, and otherwise nothing at no cost."""

    def __init__(self, verbose: int, total: float, unit: str = "epoch") -> None:
        self._bar: Any = None
        if verbose:
            from tqdm.auto import tqdm

            layout = "{l_bar}{bar}| {n:.1f}/{total} {unit}s [{elapsed}<{remaining}{postfix}]"
            self._bar = tqdm(total=total, unit=unit, bar_format=layout)

    def advance(self, amount: float = 1) -> None:
        if self._bar is not None:
            self._bar.update(min(amount, self._bar.total - self._bar.n))

    def __bool__(self) -> bool:
        return self._bar is not None

    def show(self, **figures: float) -> None:
        if self._bar is not None:
            self._bar.set_postfix(figures, refresh=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()
