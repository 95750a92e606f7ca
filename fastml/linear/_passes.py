"""The three ways in which threads share a run of gradient steps."""

import numpy as np

from fastml._fitting.inputs import Matrix
from fastml.kernels.barrier import KernelMember
from fastml.kernels.linear.minibatch import Chunks, descend_in_chunks
from fastml.kernels.linear.sgd import Data, State, StepSettings, descend
from fastml.kernels.rows import seconds_per_row, zero_vectors
from fastml.runtime import team
from fastml.runtime.memory import aligned_copy

# A chunk must outweigh the clearing and merging of its dense sums this many times over, and
# take long enough to pay for the barriers around it. These limits decide a fit's bits, so they
# take no notice of the machine.
_MIN_ROWS_PER_CHUNK = 64
_MIN_BYTES_PER_CHUNK = 250_000
_BYTES_PER_ROW, _BYTES_PER_ENTRY = 1000, 100  # of dense values that are as much work
_MAX_CHUNKS = 16
_MAX_CHUNK_BYTES = 32 << 20

# Lock-free threads each keep their own scale, so they meet before it has decayed by more than
# this. Where that would be too soon to pay, so many steps are taken in order instead.
_MAX_DRIFT = 0.1
_ORDERED_STEPS = 2048

NO_OBJECTIVES = np.empty((0, 0))


class Passes:
    """Shares the models among threads. Each thread reads every row."""

    def __init__(
        self, X: Matrix, data: Data, state: State, settings: StepSettings, n_jobs: int | None
    ) -> None:
        self.data, self.state, self.settings, self.n_jobs = data, state, settings, n_jobs
        self.seconds_per_row = seconds_per_row(X)
        self._updates = self._scratch()

    def run(
        self, chosen: np.ndarray, orders: np.ndarray, rates: np.ndarray, objectives: np.ndarray
    ) -> None:
        """Do what `descend` does with these arguments."""
        problem = self.data, self.state, self.settings
        threads = min(self._threads(orders.size * len(chosen)), len(chosen))
        if threads == 1:
            descend(*problem, chosen, orders, rates, objectives, self._updates)
            return

        def train(member: team.Member) -> None:
            own = chosen[member.share(len(chosen))]
            descend(*problem, own, orders, rates, objectives, self._scratch())

        team.run(train, threads)

    def _threads(self, products: int, phases: int = 1) -> int:
        return team.threads_for(self.n_jobs, products * self.seconds_per_row, phases)

    def _scratch(self) -> np.ndarray:
        return zero_vectors(self.settings.batch_size, len(self.state.models), np.float64)


class ChunkedPasses(Passes):
    """Shares the rows of each large batch among threads."""

    def __init__(
        self, X: Matrix, data: Data, state: State, settings: StepSettings, n_jobs: int | None
    ) -> None:
        super().__init__(X, data, state, settings, n_jobs)
        self._chunks = Chunks.allocate(count_chunks(X, state, settings.batch_size), state)

    def run(
        self, chosen: np.ndarray, orders: np.ndarray, rates: np.ndarray, objectives: np.ndarray
    ) -> None:
        work = self.data, self.state, self.settings, chosen, orders, rates, objectives

        def train(member: team.Member) -> None:
            descend_in_chunks(*work, self._scratch(), self._chunks, KernelMember.of(member))

        threads = self._threads(orders.size * len(chosen), phases=2 * rates.size)
        team.run(train, team.uncrowded(min(threads, len(self._chunks.tallies))))

    def _scratch(self) -> np.ndarray:
        return zero_vectors(1, len(self.state.models), np.float64)[0]


class LockFreePasses(Passes):
    """Hogwild: threads take different rows, and update the same weight vectors without locks.

    The scalars of a model change at every step, so each thread has a copy. It charges its copy
    the penalties of all the threads' steps, and the copies are averaged when the threads meet.
    """

    def run(
        self, chosen: np.ndarray, orders: np.ndarray, rates: np.ndarray, objectives: np.ndarray
    ) -> None:
        if self._threads(orders.shape[1] * len(chosen)) <= len(chosen):
            super().run(chosen, orders, rates, objectives)  # every thread has models of its own
            return
        size = self.settings.batch_size
        for epoch in range(len(orders)):
            order, left = orders[epoch], rates[epoch]
            while len(left):
                decay = left[0] * self.settings.l2  # step sizes never grow
                steps = len(left) if decay * len(left) < _MAX_DRIFT else int(_MAX_DRIFT / decay)
                threads = min(self._threads(steps * size * len(chosen)), steps)
                if threads > 1 and self.state.models["scale"].min() > 2 * self.settings.min_scale:
                    self._race(chosen, order[: steps * size], left[:steps], threads)
                else:
                    steps = _ORDERED_STEPS
                    part = order[None, : steps * size], left[None, :steps]
                    super().run(chosen, *part, NO_OBJECTIVES)
                order, left = order[steps * size :], left[steps:]
            super().run(chosen, order[None], left[None], objectives[epoch : epoch + 1])

    def _race(self, chosen: np.ndarray, order: np.ndarray, rates: np.ndarray, threads: int) -> None:
        models, size = self.state.models, self.settings.batch_size
        l2, l1 = self.settings.l2 * threads, self.settings.l1 * threads
        settings = self.settings._replace(l2=l2, l1=l1, min_scale=0.0)

        def train(member: team.Member) -> np.ndarray:
            state = self.state._replace(models=aligned_copy(models))
            steps = member.share(len(rates))
            rows = order[None, steps.start * size : steps.stop * size]
            own = rates[None, ::threads][:, : steps.stop - steps.start].copy()
            if steps.stop == len(rates):
                own[0, -1] = rates[-1]  # this batch may be short, and its rate with it
            descend(self.data, state, settings, chosen, rows, own, NO_OBJECTIVES, self._scratch())
            return state.models

        copies = team.run(train, threads)
        with np.errstate(over="ignore", invalid="ignore"):  # the epoch's objective will tell
            for field in ("intercept", "scale", "l1_due"):
                models[field] += sum(copy[field] - models[field] for copy in copies) / threads
            for field in ("loss", "mistakes"):
                models[field] += sum(copy[field] - models[field] for copy in copies)


def count_chunks(X: Matrix, state: State, batch_size: int) -> int:
    """Into how many chunks to cut a batch: a power of two, which most teams divide evenly."""
    dense_row = _BYTES_PER_ROW + X.shape[1] * X.dtype.itemsize
    sparse_row = _BYTES_PER_ROW + _BYTES_PER_ENTRY * X.size / X.shape[0]
    batch = batch_size * (dense_row if isinstance(X, np.ndarray) else sparse_row)
    most = min(
        batch / (_MIN_ROWS_PER_CHUNK * dense_row),
        batch * len(state.models) / _MIN_BYTES_PER_CHUNK,
        max(2, _MAX_CHUNK_BYTES / state.vectors.nbytes),
        _MAX_CHUNKS,
        batch_size,
    )
    return 1 << max(int(most).bit_length() - 1, 0)


def choose_passes(
    X: Matrix,
    data: Data,
    state: State,
    settings: StepSettings,
    n_jobs: int | None,
    asynchronous: bool,
) -> Passes:
    kind = Passes
    if count_chunks(X, state, settings.batch_size) > 1:
        kind = ChunkedPasses
    elif asynchronous and state.sums is None:  # the lazy average cannot survive a lost update
        kind = LockFreePasses
    return kind(X, data, state, settings, n_jobs)
