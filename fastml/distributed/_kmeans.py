"""k-means: the solver runs on the client, and makes the draws that it would on one machine.

A block's answers depend on earlier steps, such as the centres admitted or the last assignment.
So every question carries the steps that still matter, and a block first takes those it has missed.
"""

from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from fastml.distributed._blocks import Block, Blocks
from fastml.kernels.summaries.moments import Moments
from fastml.kernels.unsupervised.kmeans import Frame
from fastml.unsupervised import KMeans
from fastml.unsupervised._clusters import ClusteredRows, Strays, Tally


class _Step(NamedTuple):
    number: int  # never used twice in a fit
    action: Callable[[ClusteredRows, Any], Any]
    argument: Any


def fit_kmeans(model: KMeans, blocks: Blocks) -> None:
    model._fit(_Clusters(blocks), None)


class _Clusters:
    """The `Clusters` of all blocks."""

    def __init__(self, blocks: Blocks) -> None:
        self.shape, self.dtype = blocks.shape, blocks.dtype
        self._blocks, self._ends, self._numbers = blocks, blocks.sizes.cumsum(), count()
        self._steps: tuple[_Step, ...] = ()
        self._chances = blocks.masses  # each block's total

    def moments(self) -> Moments:
        return self._blocks.merged(_ask, (), ClusteredRows.moments)

    def take(self, rows: np.ndarray) -> np.ndarray:
        owners = self._ends.searchsorted(rows, "right")
        own = rows - (self._ends - self._blocks.sizes)[owners]
        return self._from_owners(owners, (), ClusteredRows.take, own)

    def begin(self, frame: Frame) -> float:
        self._steps, self._chances = (self._step(ClusteredRows.begin, frame),), self._blocks.masses
        return float(self._chances.sum())

    def locate(self, draws: np.ndarray) -> np.ndarray:
        totals = self._chances.cumsum()
        owners = np.minimum(totals.searchsorted(draws, "right"), totals.searchsorted(totals[-1]))
        own = self._from_owners(
            owners, self._steps, ClusteredRows.locate, draws - np.r_[0, totals][owners]
        )
        return own + (self._ends - self._blocks.sizes)[owners]

    def exclude(self, rows: np.ndarray) -> float:
        step = self._step(_exclude, rows)
        self._chances = np.array(self._blocks.each(_advance, self._steps, step))
        self._steps += (step,)
        return float(self._chances.sum())

    def try_out(self, candidates: np.ndarray) -> np.ndarray:
        self._candidates = candidates
        self._inertias = np.array(
            self._blocks.each(_ask, self._steps, ClusteredRows.try_out, candidates, True)
        )
        return self._inertias.sum(0)

    def admit(self, candidate: int) -> None:
        self._chances = self._inertias[:, candidate]
        self._steps += (self._step(_admit, self._candidates[[candidate]]),)

    def assign(self, centres: np.ndarray) -> Tally:
        step = self._step(ClusteredRows.assign, centres.copy())
        tally = self._blocks.merged(_advance, self._steps, step)
        self._steps = (self._steps[0], step)
        return tally

    def strays(self, wanted: int) -> Strays:
        return self._blocks.merged(_ask, self._steps, ClusteredRows.strays, wanted)

    def inertia(self) -> float:
        return self._blocks.merged(_ask, self._steps, ClusteredRows.inertia, merge=np.add)

    def labels(self) -> np.ndarray:
        return np.concatenate(self._blocks.each(_ask, self._steps, ClusteredRows.labels))

    def _step(self, action: Callable, argument: Any) -> _Step:
        return _Step(next(self._numbers), action, argument)

    def _from_owners(
        self, owners: np.ndarray, steps: tuple, question: Callable, values: np.ndarray
    ) -> np.ndarray:
        """Put each value to the block that owns it. The answers come in the values' order."""
        args = {at: (steps, question, values[owners == at]) for at in np.unique(owners).tolist()}
        answers = np.concatenate(self._blocks.apiece(_ask, args))
        return answers[np.argsort(np.argsort(owners, kind="stable"))]


class _Part(ClusteredRows):
    """One block's rows, and the number of the last step that they took."""

    def __init__(self, block: Block) -> None:
        super().__init__(block.X, block.weights, None)
        self.first_row, self.last_step = block.first_row, -1

    def take_step(self, step: _Step) -> Any:
        answer, self.last_step = step.action(self, step.argument), step.number
        return answer


def _ask(block: Block, steps: tuple[_Step, ...], question: Callable, *args: Any) -> Any:
    part, numbers = block.memo.pop("part", None) or _Part(block), [step.number for step in steps]
    taken = numbers.index(part.last_step) + 1 if part.last_step in numbers else 0
    for step in steps[taken:]:
        part.take_step(step)
    answer = question(part, *args)
    block.memo["part"] = part
    return answer


def _advance(block: Block, steps: tuple[_Step, ...], step: _Step) -> Any:
    return _ask(block, steps, _Part.take_step, step)


def _exclude(part: _Part, rows: np.ndarray) -> float:
    own = rows - part.first_row
    return part.exclude(own[(own >= 0) & (own < part.shape[0])])


def _admit(part: _Part, centre: np.ndarray) -> None:
    part.try_out(centre)
    part.admit(0)
