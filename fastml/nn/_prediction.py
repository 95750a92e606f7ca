"""Forward passes. Threads take runs of samples through the whole network, so they never wait.

A few samples through large weights are the exception: there the threads divide each layer.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fastml._fitting.inputs import Matrix
from fastml._fitting.progress import Pacer
from fastml.kernels import compiled
from fastml.kernels.nn.panels import Panels
from fastml.nn._assembly import Assembly
from fastml.nn._data import engine_inputs
from fastml.nn._layer import STEPS, Layer, Shape
from fastml.nn._plan import Plan
from fastml.nn._sequences import Sequences
from fastml.runtime import cost, team

# A batch's activations should fit L2, but have enough rows, if there is room, to make reading the
# weights a small cost.
_BATCH_BYTES = 1 << 20
_BATCH_SAMPLES = 192
# Fewer weights than this stay in cache, where one thread reads them sooner than a second wakes.
_CACHED_BYTES = 8 << 20
# Sequences go side by side, in windows of so many steps with the state carried on.
_BATCH_SEQUENCES = 48
_WINDOW = 64
_SEQUENCE_BATCH_BYTES = 8 << 20
_STATES_AT_ONCE = 1024


class Predictor:
    """Runs `plan` on `weights`, which it shares. Any number of threads may call it at once."""

    def __init__(self, plan: Plan, weights: Panels) -> None:
        self.plan, self.dtype, self._weights = plan, weights.dtype, weights
        self._idle_programs: list[Any] = []
        self._idle_joint_programs: list[Any] = []
        streamed = plan.bound_by_weights * plan.weight_count * self.dtype.itemsize
        self._reading = cost.seconds(streamed=streamed if streamed > _CACHED_BYTES else 0)
        self._splits: dict[int, tuple[Predictor, Predictor]] = {}

    def split(
        self, layers: Sequence[Layer], input_shape: Shape, at: int
    ) -> tuple["Predictor", "Predictor"]:
        """Those of the plan's `layers` before and from `at`, on the same weights."""
        if at not in self._splits:
            first = Plan(layers[:at], input_shape)
            second = Plan(layers[at:], first.output_shape, at)
            self._splits[at] = Predictor(first, self._weights), Predictor(second, self._weights)
        return self._splits[at]

    def __call__(self, X: Matrix, n_jobs: int | None, rows: np.ndarray | None = None) -> np.ndarray:
        """The outputs of all samples, or of some `rows`. Sequences' steps come end to end."""
        if self.plan.ragged:
            return self._sequences(X, n_jobs, np.arange(len(X.lengths)) if rows is None else rows)
        samples = X.shape[0] if rows is None else len(rows)
        out = np.empty((samples, *self.plan.output_shape), self.dtype)
        inputs = engine_inputs(X, self.dtype)
        if samples == 1 and not self._reading:
            self._predict((inputs, rows, out, None, None, 1), 0, 1)
        else:
            self.fill(out, inputs, samples, n_jobs, rows)
        return out

    def _sequences(self, X: Sequences, n_jobs: int | None, rows: np.ndarray) -> np.ndarray:
        plan, firsts, lengths = self.plan, X.firsts[rows], X.lengths[rows]
        stepwise = plan.output_shape[0] is STEPS
        sizes = lengths if stepwise else np.ones_like(lengths)
        places = np.cumsum(sizes) - sizes
        out = np.empty((sizes.sum(), *plan.output_shape[stepwise:]), self.dtype)
        window = _WINDOW if plan.causal else int(lengths.max())
        if lengths.max() <= window:
            inputs = engine_inputs(Sequences(X.values, firsts, lengths), self.dtype)
            self.fill(out, inputs, len(rows), n_jobs, None, places, None, lengths)
            return out

        for start in range(0, len(rows), _STATES_AT_ONCE):
            left = start + np.argsort(-lengths[start : start + _STATES_AT_ONCE], kind="stable")
            state = np.zeros((len(left), plan.state_size), self.dtype)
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
    ) -> None:
        """`rows`, `places` and `state` are as in the engine's `Program.predict`."""
        each, longest = self.plan.forward_seconds, 1
        if lengths is not None:
            each, longest = each * lengths.sum() / samples, int(lengths.max())

        job = inputs, rows, out, places, state, longest
        seconds = samples * each
        if self._reading and samples <= _BATCH_SAMPLES and longest <= _WINDOW:
            phases = 2 * longest * len(self.plan.stages)
            threads = team.threads_for(n_jobs, seconds + longest * self._reading, phases, True)
            if threads > (samples if self.plan.ragged else 1):
                self._predict_jointly(job, samples, threads)
                return
        threads = team.threads_for(n_jobs, min(seconds, cost.LONGEST_CALL)) if samples > 1 else 1
        if threads == 1 and seconds < cost.LONGEST_CALL:
            self._predict(job, 0, samples)
        else:
            for run in Pacer(each).slices(samples):
                team.run(partial(self._predict_share, job, run), threads)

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
            assembly = Assembly(self.plan, self._weights, samples, steps=samples * longest)
            program = assembly.program(threads)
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
        sample_bytes = Assembly(self.plan, self._weights, 1).sample_bytes
        if self.plan.ragged:
            steps = min(_SEQUENCE_BATCH_BYTES // sample_bytes, _BATCH_SEQUENCES * _WINDOW)
            steps = max(steps, _WINDOW, longest)
            return Assembly(self.plan, self._weights, _BATCH_SEQUENCES, steps=steps).program()
        fitting = _BATCH_BYTES // sample_bytes
        capacity = max(min(fitting, _BATCH_SAMPLES), min(8 * fitting, 24), 1)
        return Assembly(self.plan, self._weights, capacity).program()


def overflowed(dtype: np.dtype) -> FloatingPointError:
    return FloatingPointError(
        f"The network's output overflowed {dtype}. Scale X as the training data was."
    )
