"""A training program on its team of threads."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from fastml._fitting.progress import Pacer
from fastml.kernels import compiled
from fastml.kernels.panels import Panels
from fastml.nn._assembly import Assembly
from fastml.nn._data import Examples, engine_inputs, engine_targets
from fastml.nn._plan import Plan
from fastml.runtime import streams, team

NOISE_STREAM, SHUFFLE_STREAM, SPLIT_STREAM = range(3)


class Session:
    """Runs batches of at most `capacity` samples through `plan`. `state` is as in `Assembly`."""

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
    ) -> None:
        if not any(weight.trainable for weight in plan.weights.values()):
            raise ValueError("The network has no weights to train; add a layer such as Dense.")
        self._plan, self._loss, self._dtype = plan, loss, weights.dtype
        self._key = streams.draw(key, NOISE_STREAM)
        seconds, phases = plan.step_seconds(capacity), 2 * len(plan.stages) + 2
        threads = team.threads_for(n_jobs, steps * seconds, steps * phases)
        self._program = Assembly(plan, weights, capacity, state).program(threads)
        self._pacer = Pacer(seconds)

    def run(
        self, examples: Examples, bounds: np.ndarray, first_step: int, rule: Any = None, **how: Any
    ) -> Iterator[np.ndarray]:
        """Take the batches `examples.rows[bounds[k]:bounds[k + 1]]`, some at a call.

        After each call, yields the mean loss and total weight of its batches. `rule` gives the
        optimiser's coefficients for an array of steps. `how` goes to the engine's `Lesson`.
        """
        if np.diff(bounds).max() > self._program.capacity:
            raise RuntimeError("A batch is larger than the memory that was set aside for it.")
        inputs = engine_inputs(examples.X, self._dtype)
        targets = engine_targets(examples, self._loss, self._plan.output_shape, self._dtype)
        for batches in self._pacer.slices(len(bounds) - 1):
            steps = first_step + np.arange(batches.start, batches.stop)
            record = np.empty((len(steps), 2))
            lesson = compiled.load("engine", self._dtype).Lesson(
                inputs,
                targets,
                examples.rows,
                bounds[batches.start : batches.stop + 1],
                record,
                key=self._key,
                first_step=steps[0],
                coefficients=rule and rule(steps),
                **how,
            )
            team.run(partial(self._program.train, lesson), self._program.threads)
            yield record

    def mean_loss(self, examples: Examples, training: bool = False, first_step: int = 0) -> float:
        """The weighted mean loss. In `training`, the last batch's gradients are stored."""
        bounds = batch_bounds(len(examples.rows), self._program.capacity)
        records = self.run(examples, bounds, first_step, training=training)
        return weighted_mean(np.concatenate(list(records)))


def batch_bounds(samples: int, size: int) -> np.ndarray:
    return np.append(np.arange(0, samples, size), samples)


def weighted_mean(record: np.ndarray) -> float:
    losses, weights = record.T
    with np.errstate(all="ignore"):  # the caller reports a loss that is not finite
        return float((losses * weights).sum() / weights.sum())
