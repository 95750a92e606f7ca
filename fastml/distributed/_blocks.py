"""Checked blocks of rows on the workers, and the rounds of questions that a fit puts to them.

An answer depends only on the block and on the question. So when a worker is lost, Dask makes its
blocks again from their source and repeats the question, and the fit notices nothing.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

import numpy as np
from dask.sizeof import sizeof
from dask.task_spec import Task, TaskRef
from distributed import Client, Future

from fastml._fitting.inputs import Matrix
from fastml.runtime import blas, pieces, sharing

T = TypeVar("T")

# No process, the client included, merges more answers than this at once.
_FAN_IN = 8


@dataclass
class Block:
    X: Matrix
    y: Any  # labels, real targets or None
    weights: np.ndarray | None
    first_row: int  # among the rows of all blocks
    column_names: list[str] | None
    # What one round leaves for the next, to save time only: a block that moves or spills loses it.
    # A question takes out what it uses, so that a repeat of itself never shares it.
    memo: dict[str, Any] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return Block, (self.X, self.y, self.weights, self.first_row, self.column_names)

    def __sizeof__(self) -> int:
        """From this Dask learns to send the question to the block, and not the other way."""
        return sum(map(sizeof, (self.X, self.y, self.weights)))


class Census(NamedTuple):
    """The labels that occur, and how much of each there is."""

    classes: np.ndarray
    rows: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, rows: np.ndarray | None, weights: Any) -> "Census":
        classes, codes = np.unique(labels, return_inverse=True)
        return cls(classes, np.bincount(codes, rows), np.bincount(codes, weights))

    def merge(self, other: "Census") -> "Census":
        return Census.of(*map(np.concatenate, zip(self, other, strict=True)))


@dataclass(frozen=True)
class Blocks:
    """The client's handle on the blocks, none of which is empty."""

    client: Client
    futures: list[Future]
    sizes: np.ndarray  # each one's rows
    masses: np.ndarray  # and their total weight, which may be 0
    weighted: bool
    columns: int
    dtype: np.dtype
    target_shape: tuple[int, ...]  # of one row's y
    census: Any  # a `Census` for a classifier
    _last_round: list[Future] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.sizes.sum()), self.columns

    @property
    def with_weight(self) -> list[int]:
        return np.flatnonzero(self.masses).tolist()

    def each(self, question: Callable[..., T], *args: Any, among: Any = None) -> list[T]:
        """`question(block, *args)` for all blocks, or those numbered in `among`, in one round."""
        return self.apiece(question, dict.fromkeys(self._numbers(among), args))

    def apiece(self, question: Callable[..., T], args: Mapping[int, tuple]) -> list[T]:
        """As `each`, for the blocks that are the keys of `args`, with arguments of their own."""
        tasks = self._tasks(question, args)
        return self._run(tasks, tasks)

    def merged(
        self, question: Callable[..., T], *args: Any, among: Any = None, merge: Any = None
    ) -> T:
        """The answers of `each`, joined by `merge` or else by their own method of that name.

        The tree of merges depends only on the number of blocks, and so do the result's bits.
        """
        tasks = level = self._tasks(question, dict.fromkeys(self._numbers(among), args))
        while len(level) > _FAN_IN:
            name, refs = unique("merge"), [TaskRef(task.key) for task in level]
            level = [
                Task((name, at), on_one_core, _merged, merge, *refs[group])
                for at, group in enumerate(pieces.of_size(len(refs), _FAN_IN))
            ]
            tasks = tasks + level
        return on_one_core(_merged, merge, *self._run(tasks, level))

    def _numbers(self, among: Iterable[int] | None) -> Iterable[int]:
        return range(len(self.futures)) if among is None else among

    def _tasks(self, question: Callable, args: Mapping[int, tuple]) -> list[Task]:
        name = unique(question.__name__)
        return [
            Task((name, at), on_one_core, question, TaskRef(self.futures[at].key), *own)
            for at, own in args.items()
        ]

    def _run(self, tasks: list[Task], wanted: list[Task]) -> list:
        """The last round is freed only once this one is sent. The client pauses for 10 ms after
        each message, so freeing it first would hold this one up."""
        graph, keys = {task.key: task for task in tasks}, [task.key for task in wanted]
        self._last_round[:] = self.client.get(graph, keys, sync=False)
        return self.client.gather(self._last_round)


def unique(name: str) -> str:
    """The name of a new group of tasks. Dask learns their usual duration under its first part."""
    return f"fastml_{name.strip('_')}-{uuid4().hex}"


def on_one_core(function: Callable[..., T], *args: Any) -> T:
    """Dask runs a task for each core, so a task starts no threads."""
    with sharing.one_core(), blas.single_threaded():
        return function(*args)


def _merged(merge: Callable | None, *answers: Any) -> Any:
    with np.errstate(over="ignore", invalid="ignore"):  # the solvers look for it in the result
        return reduce(merge or type(answers[0]).merge, answers)
