"""The solver of the online linear models: epochs, step sizes and stopping."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml._fitting.progress import Pacer, Progress
from fastml._fitting.schedules import Schedule
from fastml._fitting.stopping import Plateau, diverged
from fastml.kernels.linear.sgd import GRADIENT, State
from fastml.linear._passes import NO_OBJECTIVES, Passes
from fastml.runtime import cost
from fastml.runtime.streams import draw, shuffle

# The adaptive schedule divides a stalled model's step size by this, until it is this small.
_SLOWDOWN = 5
_MIN_ADAPTIVE_RATE = 1e-6


class DescentPlan(NamedTuple):
    rate: float
    schedule: Schedule | None
    adaptive: bool
    first_step: int  # steps that earlier calls of partial_fit took
    max_epochs: int
    tol: float | None
    patience: int
    shuffle_key: int | None
    verbose: int


class Descent:
    """Trains each model on `rows` until it stalls, by its objective or by its `validate` score."""

    def __init__(
        self,
        passes: Passes,
        plan: DescentPlan,
        rows: np.ndarray,
        validate: Callable[[State], np.ndarray] | None,
    ) -> None:
        self._passes, self._plan, self._rows, self._validate = passes, plan, rows, validate
        models, batch_size = len(passes.state.models), passes.settings.batch_size
        self._steps = -(-len(rows) // batch_size)
        # A full step on the noisy mean of a few left-over rows would spoil every epoch's result.
        left_over = len(rows) % batch_size if passes.settings.rule == GRADIENT else 0
        self._last_share = left_over / batch_size if left_over else 1.0
        self._pacer = Pacer(passes.seconds_per_row * models * batch_size)
        # Epochs so short that Python would take longer go to the kernel several at a time.
        self._block = int(2 * cost.PIECE / (passes.seconds_per_row * models * len(rows)))
        self._plateaus = {index: Plateau(plan.tol, plan.patience) for index in range(models)}
        self.objectives = [0.0] * models  # in each model's last epoch
        self.loss_curve: list[float] = []
        self.validation_scores: list[float] = []

    @property
    def epochs(self) -> int:
        return len(self.loss_curve)

    @property
    def converged(self) -> bool:
        return not self._plateaus

    def run(self) -> None:
        with Progress(self._plan.verbose, self._plan.max_epochs) as progress:
            while self._plateaus and self.epochs < self._plan.max_epochs:
                for objectives in self._train(self._epochs_at_once(), progress).tolist():
                    self._review(objectives)
                progress.show(loss=self.loss_curve[-1])

    def _epochs_at_once(self) -> int:
        """As many as make a block, but none beyond the first after which a model could stall."""
        if self._validate is not None or self._block < 2:
            return 1
        count = min(self._block, self._plan.max_epochs - self.epochs)
        if self._plan.tol is None:
            return count
        return min(count, self._plan.patience - max([p.stalled for p in self._plateaus.values()]))

    def _train(self, epochs: int, progress: Progress) -> np.ndarray:
        plan, steps, size = self._plan, self._steps, self._passes.settings.batch_size
        first = plan.first_step + self.epochs * steps
        chosen, orders = np.array(list(self._plateaus)), self._orders(first, epochs)
        objectives = np.zeros((epochs, len(self.objectives)))
        for part in self._pacer.slices(steps) if epochs == 1 else [slice(0, steps)]:
            rates = self._rates(first + part.start, first + (epochs - 1) * steps + part.stop)
            rates = rates.reshape(epochs, -1)
            if part.stop == steps:
                rates[:, -1] *= self._last_share
            self._passes.run(
                chosen,
                orders[:, part.start * size : part.stop * size],
                rates,
                objectives if part.stop == steps else NO_OBJECTIVES,
            )
            progress.advance(rates.size / steps)
        return objectives

    def _orders(self, first_step: int, epochs: int) -> np.ndarray:
        """Each epoch's rows. A shuffle is keyed by its first step, which partial_fit continues."""
        key, steps = self._plan.shuffle_key, self._steps
        orders = np.empty((epochs, len(self._rows)), np.int64)
        orders[:] = self._rows
        if key is not None and steps > 1:
            for epoch in range(epochs):
                shuffle(orders[epoch], draw(key, first_step + epoch * steps))
        return orders

    def _rates(self, start: int, stop: int) -> np.ndarray:
        if self._plan.schedule is None:
            return np.full(stop - start, self._plan.rate)
        return self._plan.rate * self._plan.schedule(np.arange(start, stop, dtype=np.float64))

    def _review(self, objectives: list[float]) -> None:
        """Record an epoch, and slow down or retire the models that have stalled."""
        if not math.isfinite(sum(objectives)):
            raise diverged(self.epochs + 1)
        measures = objectives
        if self._validate is not None:
            scores = self._validate(self._passes.state)
            self.validation_scores.append(float(scores.mean()))
            measures = (-scores).tolist()
        for index, plateau in list(self._plateaus.items()):
            self.objectives[index] = objectives[index]
            plateau.update(measures[index])
            if plateau.reached:
                gain = self._passes.state.models["gain"]
                if self._plan.adaptive and self._plan.rate * gain[index] > _MIN_ADAPTIVE_RATE:
                    gain[index] /= _SLOWDOWN
                    plateau.stalled = 0
                else:
                    del self._plateaus[index]
        self.loss_curve.append(sum(self.objectives) / len(objectives))
