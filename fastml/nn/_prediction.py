"""Forward passes. Threads take runs of samples through the whole network, so they never wait.

A few samples through a large network are the exception: there the threads divide each layer.
"""

import math
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from fastml._fitting.inputs import Matrix
from fastml._fitting.progress import Pacer
from fastml.kernels import compiled
from fastml.kernels.nn.panels import Panels
from fastml.nn._data import engine_inputs, is_very_sparse
from fastml.nn._sequences import Sequences
from fastml.nn.graph.binding import Capacity, bind, sample_bytes
from fastml.nn.graph.nodes import Graph
from fastml.nn.graph.passes import Purpose, keep_sparse, lower
from fastml.runtime import cost, pieces, team

# A batch's activations should fit L2. If the weights do not, they may be as large as those, up to
# the few tiles of samples that make reading the weights a small cost.
_BATCH_BYTES = 1 << 20
_BATCH_SAMPLES, _TILED_SAMPLES = 192, 24
_BATCH_SECONDS = 0.3  # for which Ctrl-C may have to wait
# Fewer weights than this stay in cache, where one thread reads them sooner than a second wakes.
_CACHED_BYTES = 8 << 20
# A sample that takes so long may repay a second thread, if whole samples would keep the threads
# less than so busy.
_LONG_SAMPLE, _BUSY = 2e-4, 0.85
# Sequences go side by side, in windows of so many steps with the state carried on.
_BATCH_SEQUENCES = 48
_WINDOW = 64
_SEQUENCE_BATCH_BYTES = 8 << 20
_STATES_AT_ONCE = 1024


class Predictor:
    """Runs `graph` on `weights`, which it shares. Any number of threads may call it at once."""

    def __init__(self, graph: Graph, weights: Panels) -> None:
        self.graph, self.dtype, self._weights = graph, weights.dtype, weights
        self._idle_programs: list[Any] = []
        self._idle_joint_programs: list[Any] = []
        # If each weight serves a sample about once, a few samples wait for the weights to be read.
        bound_by_weights = graph.operations < 3 * graph.weight_count
        streamed = bound_by_weights * graph.weight_count * self.dtype.itemsize
        self._reading = cost.seconds(streamed=streamed if streamed > _CACHED_BYTES else 0)
        self._large = bool(self._reading) or graph.forward_seconds > _LONG_SAMPLE

    @cached_property
    def lowered(self) -> Graph:
        return self.graph if self.graph.sparse else lower(self.graph, Purpose.PREDICTION)

    @cached_property
    def _of_sparse_rows(self) -> "Predictor":
        graph = keep_sparse(self.lowered)
        return Predictor(self.graph if graph is None else graph, self._weights)

    def __call__(self, X: Matrix, n_jobs: int | None, rows: np.ndarray | None = None) -> np.ndarray:
        """The outputs of all samples, or of some `rows`. Sequences' steps come end to end."""
        if self.graph.ragged:
            return self._sequences(X, n_jobs, np.arange(len(X.lengths)) if rows is None else rows)
        samples = X.shape[0] if rows is None else len(rows)
        out = np.empty((samples, *self.graph.output_shape), self.dtype)
        inputs = engine_inputs(X, self.dtype)
        if type(X) is not np.ndarray and is_very_sparse(X):
            entries = X.nnz / X.shape[0]
            self._of_sparse_rows.fill(out, inputs, samples, n_jobs, rows, entries=entries)
        elif samples == 1 and not self._large:
            self._predict((inputs, rows, out, None, None, 1), 0, 1)
        else:
            self.fill(out, inputs, samples, n_jobs, rows)
        return out

    def _sequences(self, X: Sequences, n_jobs: int | None, rows: np.ndarray) -> np.ndarray:
        graph, firsts, lengths = self.graph, X.firsts[rows], X.lengths[rows]
        stepwise = graph.stepwise
        sizes = lengths if stepwise else np.ones_like(lengths)
        places = np.cumsum(sizes) - sizes
        out = np.empty((sizes.sum(), *graph.output_shape[stepwise:]), self.dtype)
        window = _WINDOW if graph.causal and not graph.attends else int(lengths.max())
        if lengths.max() <= window:
            inputs = engine_inputs(Sequences(X.values, firsts, lengths), self.dtype)
            self.fill(out, inputs, len(rows), n_jobs, None, places, None, lengths)
            return out

        for start in range(0, len(rows), _STATES_AT_ONCE):
            left = start + np.argsort(-lengths[start : start + _STATES_AT_ONCE], kind="stable")
            state = np.zeros((len(left), graph.state_size), self.dtype)
            for t in range(0, lengths[left[0]], window):
                left = left[lengths[left] > t]
                steps = np.minimum(lengths[left] - t, window)
                inputs = engine_inputs(Sequences(X.values, firsts[left] + t, steps), self.dtype)
                at = places[left] + t * stepwise
                self.fill(out, inputs, len(left), n_jobs, None, at, state, steps)
        return out

    def fill(
        self,
        out: np.ndarray,
        inputs: Any,
        samples: int,
        n_jobs: int | None,
        rows: np.ndarray | None = None,
        places: np.ndarray | None = None,
        state: np.ndarray | None = None,
        lengths: np.ndarray | None = None,
        entries: float = 0,
    ) -> None:
        """`rows`, `places` and `state` are as in the engine's `Program.predict`."""
        each, longest = self.graph.forward_seconds + entries * self.graph.entry_seconds, 1
        if lengths is not None:
            each, longest = each * lengths.sum() / samples, int(lengths.max())

        job = inputs, rows, out, places, state, longest
        seconds = samples * each
        turns = longest if self.graph.state_size else 1  # at reading the weights
        if (self._large or self.graph.attends) and samples <= _BATCH_SAMPLES and turns <= _WINDOW:
            phases = 2 * turns * len(self.lowered.nodes)
            threads = team.threads_for(n_jobs, seconds + turns * self._reading, phases, True)
            if self._divides_layers(samples, threads) and seconds < threads * _BATCH_SECONDS:
                self._predict_jointly(job, samples, threads)
                return
        threads = team.threads_for(n_jobs, min(seconds, cost.LONGEST_CALL)) if samples > 1 else 1
        if threads == 1 and seconds < cost.LONGEST_CALL:
            self._predict(job, 0, samples)
            return
        if lengths is not None:
            runs = _even_runs(lengths, threads * math.ceil(seconds / threads / _BATCH_SECONDS * 2))
            pieces.each(lambda run: self._predict(job, *run), runs, threads)
            return
        batch = 1 if self.graph.ragged else self._capacity
        for rounds in Pacer(each * batch).slices(-(-samples // (batch * threads))):
            run = slice(rounds.start * batch * threads, min(rounds.stop * batch * threads, samples))
            team.run(partial(self._predict_share, job, run), threads)

    def _divides_layers(self, samples: int, threads: int) -> bool:
        if self.graph.state_size:  # threads then take whole sequences anyway
            return threads > samples
        idle = samples < _BUSY * threads * -(-samples // threads)
        return threads > 1 and (idle or bool(self._reading))

    def _predict_jointly(self, job: tuple, samples: int, threads: int) -> None:
        inputs, rows, out, places, state, longest = job
        try:
            program = self._idle_joint_programs.pop()
        except IndexError:
            program = None
        if not program or (
            program.threads < threads
            or program.capacity < samples
            or program.most_rows < samples * longest
        ):
            capacity = Capacity(samples, samples * longest)
            program = bind(self.lowered, self._weights, capacity, threads=threads)
        engine = compiled.load("engine", self.dtype)
        prediction = engine.JointPrediction(program, inputs, rows, samples, out, places, state)
        team.run_native(prediction, team.uncrowded(threads))
        self._idle_joint_programs.append(program)
        if not prediction.finite:
            raise overflowed(self.dtype)

    def _predict_share(self, job: tuple, run: slice, member: team.Member) -> None:
        mine = member.share(run.stop - run.start)
        self._predict(job, run.start + mine.start, run.start + mine.stop)

    def _predict(self, job: tuple, start: int, stop: int) -> None:
        inputs, rows, out, places, state, longest = job
        program = self.borrow(longest)
        finite = program.predict(inputs, rows, start, stop, out, places, state)
        if longest <= _WINDOW or longest <= program.most_rows // 2:  # not one made to measure
            self._idle_programs.append(program)
        if not finite:
            raise overflowed(self.dtype)

    def borrow(self, longest: int = 1) -> Any:
        """A program that nobody else is using, with room for a sequence of `longest` steps."""
        try:  # popping is atomic, so concurrent callers never share working memory
            program = self._idle_programs.pop()
            if longest == 1 or longest <= program.most_rows:
                return program
        except IndexError:
            pass
        if self.graph.ragged:
            each = sample_bytes(self.lowered, self.dtype)
            steps = min(_SEQUENCE_BATCH_BYTES // each, _BATCH_SEQUENCES * _WINDOW)
            steps = max(steps, _WINDOW, longest)
            return bind(self.lowered, self._weights, Capacity(_BATCH_SEQUENCES, steps))
        return bind(self.lowered, self._weights, Capacity(self._capacity))

    @cached_property
    def _capacity(self) -> int:
        """The samples in one thread's batch."""
        each = sample_bytes(self.lowered, self.dtype)
        like_weights = self.graph.weight_count * self.dtype.itemsize // each
        wanted = max(min(_BATCH_BYTES // each, _BATCH_SAMPLES), min(like_weights, _TILED_SAMPLES))
        return max(1, min(wanted, int(_BATCH_SECONDS / self.graph.forward_seconds)))


def _even_runs(lengths: np.ndarray, count: int) -> list[tuple[int, int]]:
    """At most `count` runs of the sequences, with about as many steps in each."""
    middles = np.cumsum(lengths) - lengths / 2
    bounds = np.searchsorted(middles, np.linspace(0, lengths.sum(), count + 1))
    return list(pairwise(np.unique(bounds).tolist()))


def overflowed(dtype: np.dtype) -> FloatingPointError:
    return FloatingPointError(
        f"The network's output overflowed {dtype}. Scale X as the training data was."
    )
