"""A training program on its team of threads."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from fastml._fitting.progress import Pacer
from fastml.kernels import compiled
from fastml.kernels.nn.panels import Panels
from fastml.nn._assembly import Assembly
from fastml.nn._data import Examples, dense_samples, engine_inputs, engine_targets
from fastml.nn._plan import Plan
from fastml.nn._windows import in_windows
from fastml.runtime import cost, crowding, pieces, streams, team

NOISE_STREAM, SHUFFLE_STREAM, SPLIT_STREAM = range(3)

_CONVERTED_VALUES = 1 << 20  # at a time, where samples are their own targets


class Session:
    """Runs batches of at most `capacity` samples through `plan`. `state` is as in `Assembly`.

    With `truncate`, sequences are taken in windows of so many steps, the state being carried on.
    """

    def __init__(
        self,
        plan: Plan,
        loss: str,
        key: int,
        weights: Panels,
        state: tuple[Panels | None, Panels | None, Panels | None],
        capacity: int,
        n_jobs: int | None,
        steps: int = 1,
        truncate: int | None = None,
    ) -> None:
        if not any(weight.trainable for weight in plan.weights.values()):
            raise ValueError("The network has no weights to train; add a layer such as Dense.")
        self._plan, self._loss, self._dtype = plan, loss, weights.dtype
        self._key = streams.draw(key, NOISE_STREAM)
        self._assemble = partial(Assembly, plan, weights, capacity, state)
        self._capacity, self._n_jobs, self._steps = capacity, n_jobs, steps
        self._program: Any = None
        self._truncate, self._carried = truncate, None
        if truncate:
            plan.require_causal("be trained with truncate")
            self._carried = np.zeros((capacity, plan.state_size), self._dtype)

    def batches(self, examples: Examples) -> tuple[Examples, np.ndarray]:
        """The examples as `run` takes them, and the bounds of full batches."""
        if self._truncate:
            return in_windows(examples, self._capacity, self._truncate)
        return examples, batch_bounds(len(examples.rows), self._capacity)

    def _make_room(self, examples: Examples, bounds: np.ndarray) -> None:
        """Assemble the program, or a larger one if these batches have more steps than it holds."""
        if np.diff(bounds).max() > self._capacity:
            raise RuntimeError("A batch is larger than the memory that was set aside for it.")
        typical = most = self._capacity
        if self._plan.ragged:
            X, rows = examples.X, examples.rows[: bounds[-1]]
            longer = np.maximum(X.lengths, (X.prompts or X).lengths)
            steps = np.add.reduceat(longer[rows], bounds[:-1])
            typical, most = steps.mean(), int(steps.max())
        if self._program is None or most > self._program.most_rows:
            seconds, phases = self._plan.step_seconds(typical), 2 * len(self._plan.stages) + 2
            threads = team.threads_for(
                self._n_jobs, self._steps * seconds, self._steps * phases, native=True
            )
            self._program = None  # freed before its successor is allocated
            self._program = self._assemble(most + most // 4).program(threads)
            self._pacer = Pacer(seconds, cost.LONGEST_CALL if threads == 1 else crowding.CALL)

    def run(
        self, examples: Examples, bounds: np.ndarray, first_step: int, rule: Any = None, **how: Any
    ) -> Iterator[np.ndarray]:
        """Take the batches `examples.rows[bounds[k]:bounds[k + 1]]`, some at a call.

        After each call, yields the mean loss and total weight of its batches. `rule` gives the
        optimiser's coefficients for an array of steps. `how` goes to the engine's `TrainingRun`.
        """
        if examples.y is None:
            for part, ends, first in self._as_own_targets(examples, bounds):
                yield from self.run(part, ends, first_step + first, rule, **how)
            return
        self._make_room(examples, bounds)
        inputs = engine_inputs(examples.X, self._dtype)
        targets = engine_targets(examples, self._loss, self._plan.output_shape, self._dtype)
        for batches in self._pacer.slices(len(bounds) - 1):
            steps = first_step + np.arange(batches.start, batches.stop)
            record = np.empty((len(steps), 2))
            run = compiled.load("engine", self._dtype).TrainingRun(
                self._program,
                inputs,
                targets,
                examples.rows,
                bounds[batches.start : batches.stop + 1],
                record,
                key=self._key,
                first_step=steps[0],
                coefficients=rule and rule(steps),
                state=self._carried,
                **how,
            )
            team.run_native(run, team.uncrowded(self._program.threads))
            yield record

    def _as_own_targets(
        self, examples: Examples, bounds: np.ndarray
    ) -> Iterator[tuple[Examples, np.ndarray, int]]:
        """Runs of batches whose `y` is their X, with their bounds and the number of the first.

        A loss reads dense targets of its own type, so others are converted a run at a time.
        """
        X, weights = examples.X, examples.sample_weight
        if type(X) is np.ndarray and X.dtype == self._dtype:
            yield examples._replace(y=X), bounds, 0
            return
        batches = max(1, _CONVERTED_VALUES // (self._capacity * math.prod(X.shape[1:])))
        for run in pieces.of_size(len(bounds) - 1, batches):
            ends = bounds[run.start : run.stop + 1]
            rows = examples.rows[ends[0] : ends[-1]]
            samples = dense_samples(X, rows, self._dtype)
            part = Examples.of(samples, samples, None if weights is None else weights[rows])
            yield part, ends - ends[0], run.start

    def mean_loss(self, examples: Examples, training: bool = False, first_step: int = 0) -> float:
        """The weighted mean loss. In `training`, the last batch's gradients are stored."""
        records = self.run(*self.batches(examples), first_step, training=training)
        return weighted_mean(np.concatenate(list(records)))

    def first_loss(self, examples: Examples, samples: int) -> float:
        """The mean loss of about so many samples or windows, from the first on."""
        examples, bounds = self.batches(examples._replace(rows=examples.rows[:samples]))
        bounds = bounds[: np.searchsorted(bounds, samples) + 1]
        return weighted_mean(np.concatenate(list(self.run(examples, bounds, 0, training=False))))


def batch_bounds(samples: int, size: int) -> np.ndarray:
    return np.append(np.arange(0, samples, size), samples)


def weighted_mean(record: np.ndarray) -> float:
    losses, weights = record.T
    with np.errstate(all="ignore"):  # the caller reports a loss that is not finite
        return float((losses * weights).sum() / weights.sum())
