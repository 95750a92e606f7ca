"""The loop over epochs: batches, stopping, progress and warnings."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastml._fitting import stopping
from fastml._fitting.progress import Progress
from fastml._fitting.schedules import CosineDecay
from fastml.kernels.scan import all_finite
from fastml.nn._advice import warn_if_idle
from fastml.nn._data import Examples
from fastml.nn.graph.binding import TrainingState
from fastml.nn.graph.shapes import has_steps
from fastml.nn.layers.normalization import BatchNorm
from fastml.nn.network import Network
from fastml.nn.training.checkpoints import Checkpoint, Checkpoints
from fastml.nn.training.history import History
from fastml.nn.training.optimizers import Optimizer
from fastml.nn.training.session import SHUFFLE_STREAM, Descent, Session, batch_bounds, weighted_mean
from fastml.runtime import streams

_PROBE_SAMPLES = 64  # enough to know the order of magnitude of the untrained loss
_DEAR_PROBE = 2e9  # operations
_MANY_STEPS = 100  # stands in for an epoch's number of windows, in choosing the threads
_SMALLEST_ADAPTIVE_RATE = 1e-6


class TrainingSettings(NamedTuple):
    optimizer: Optimizer
    epochs: int
    batch_size: int
    shuffle: bool
    tol: float | None  # None never stops early
    patience: float
    n_jobs: int | None
    verbose: int
    truncate: int | None = None
    label_smoothing: float = 0.0
    whole_fit: bool = True  # or one of many calls of `partial_fit`
    # The rest serves scikit-learn's MLP.
    l2: float = 0.0  # a batch's loss gains l2 / 2 * |weights|^2 / its total sample weight
    loss_scale: float = 1.0  # of the reported loss only
    power_t: float = 0.0  # an epoch's rate is divided by (samples seen + 1) ** power_t
    adaptive: bool = False  # on a plateau, divide the rate by 5 instead of stopping


class Validation(NamedTuple):
    """Rows that judge each epoch, by their loss or `by_score` of the network's output."""

    examples: Examples
    score: Callable[[Examples, np.ndarray], float] | None
    by_score: bool


class Trainer:
    """Trains `network` in place on `examples`, and goes on with a copy of `history`."""

    def __init__(
        self,
        network: Network,
        history: History,
        examples: Examples,
        settings: TrainingSettings,
        validation: Validation | None,
    ) -> None:
        self.network, self.examples, self.settings = network, examples, settings
        self.history = history.continued(settings.optimizer, network._weights)
        self.validation, self.checkpoints = validation, Checkpoints(network, validation is not None)
        self.bounds = _batches(network, len(examples.rows), settings.batch_size)
        clipped = settings.optimizer.clip_norm is not None
        gradients = network._weights.zeros_like() if clipped else None
        self.session = Session(
            network._model(
                TrainingState(gradients, *self.history.moments), settings.label_smoothing
            ),
            int(np.diff(self.bounds).max()),
            settings.n_jobs,
            _MANY_STEPS if settings.truncate else len(self.bounds) - 1,
            settings.truncate,
        )
        self.optimizer = self._scheduled(settings.optimizer)
        self._rule = settings.optimizer._update_rule()

    def fit(self, callback: Callable[[Checkpoint], bool] | None) -> bool:
        """Returns whether a plateau or the callback ended it. `checkpoints` then has the result."""
        settings, history = self.settings, self.history
        if not history.steps and not self._first_batch_probes():
            untrained = self.session.first_loss(self.examples, _PROBE_SAMPLES)
            self._note_untrained(untrained)
        plateau, stopped = stopping.Plateau(settings.tol, settings.patience), False
        epochs, first_step = 0, history.schedule_steps
        figures: dict[str, float] = {}
        with Progress(settings.verbose, settings.epochs) as progress:
            while epochs < settings.epochs and not stopped:
                self.checkpoints.set_aside()
                measure = loss = self._epoch(progress)
                epochs += 1
                if self.validation:
                    measure, figures = self._validate(self.validation)
                progress.show(loss=loss, **figures)
                improved = plateau.update(measure)
                rate = settings.optimizer.learning_rate * history.rate_factor
                if plateau.reached and settings.adaptive and rate > _SMALLEST_ADAPTIVE_RATE:
                    history.rate_factor /= 5
                    plateau.stalled = 0
                self.checkpoints.mark(history, epochs, loss, best=improved)
                stopped = bool(callback and callback(self.checkpoints.copy())) or plateau.reached
        self._warn_if_blown_up(history.losses[-epochs:])
        warn_if_idle(self.optimizer.schedule, first_step, history.schedule_steps)
        return stopped

    def _first_batch_probes(self) -> bool:
        """For a large network, whose untrained loss would take long to measure apart."""
        terms = self._terms(self.examples.rows[:_PROBE_SAMPLES])
        dear = _PROBE_SAMPLES * terms * self.network._graph.operations > _DEAR_PROBE
        return dear and self.bounds[1] * terms >= _PROBE_SAMPLES / 8

    def _note_untrained(self, loss: float) -> None:
        self.history.untrained_loss = self.settings.loss_scale * loss
        self.history.untrained_terms = self._terms(self.examples.rows[:_PROBE_SAMPLES])

    def _scheduled(self, optimizer: Optimizer) -> Optimizer:
        """A `CosineDecay` without steps begins anew, and gets those of this fit."""
        schedule = optimizer.schedule
        if not (isinstance(schedule, CosineDecay) and schedule.steps is None):
            return optimizer
        if not self.settings.whole_fit:
            return optimizer  # it will say that it needs them
        bounds = self.session.batches(self.examples)[1] if self.settings.truncate else self.bounds
        steps, self.history.schedule_steps = self.settings.epochs * (len(bounds) - 1), 0
        if schedule.warmup >= steps:
            raise ValueError(
                f"CosineDecay has warmup={schedule.warmup}, but the whole fit has {steps} steps."
            )
        return replace(optimizer, schedule=replace(schedule, steps=steps))

    def _warn_if_blown_up(self, curve: list[float]) -> None:
        """ReLU units die in a blow-up, after which the loss falls back to that of a constant."""
        longer = max(self._terms(self.examples.rows) / self.history.untrained_terms, 1)
        untrained = self.history.untrained_loss * longer
        recovered = curve[-1] < untrained / 2
        stopping.warn_if_blown_up(curve[-1] if recovered else max(curve), untrained)

    def _terms(self, rows: np.ndarray) -> float:
        """How many steps' losses one of these samples, or a window of it, sums on average."""
        if not self.network._graph.stepwise:
            return 1.0
        X = self.examples.X
        return min(float((X.prompts or X).lengths[rows].mean()), self.settings.truncate or math.inf)

    def _epoch(self, progress: Progress) -> float:
        settings, history, examples = self.settings, self.history, self.examples
        optimizer, bounds = self.optimizer, self.bounds
        if settings.shuffle:
            key = streams.draw(streams.draw(self.network._key, SHUFFLE_STREAM), history.steps)
            examples = examples._replace(rows=streams.shuffled(examples.rows, key))
        if settings.truncate:
            examples, bounds = self.session.batches(examples)
        batches = len(bounds) - 1
        factor = history.rate_factor / (history.samples_seen + 1) ** settings.power_t
        restart, start = history.steps - history.rule_steps, history.steps - history.schedule_steps
        rule, before = self._rule, self._squared_weights()

        def descent(steps: np.ndarray) -> Descent:
            rates = factor * optimizer._rates(steps - start)
            return Descent(rule, rates, steps[0] - restart, settings.l2, optimizer.clip_norm)

        records = []
        for record in self.session.run(examples, bounds, history.steps, True, descent):
            records.append(record)
            progress.advance(len(record) / batches)
            if not np.isfinite(record).all():
                raise stopping.diverged(len(history.losses) + 1)

        record = np.concatenate(records)
        if not history.steps and self._first_batch_probes():
            self._note_untrained(float(record[0, 0]))
        loss = settings.loss_scale * weighted_mean(record)
        if settings.l2:  # the norm is not summed at every step, but interpolated over the epoch
            norm = before + (self._squared_weights() - before) * (batches - 1) / (2 * batches)
            loss += float(settings.l2 / 2 * norm * batches / record[:, 1].sum())
        state = (self.network._weights, *history.moments)
        if not (
            math.isfinite(loss)
            and all(all_finite(part.flat, None, settings.n_jobs) for part in state if part)
        ):
            raise stopping.diverged(len(history.losses) + 1)
        history.steps += batches
        history.rule_steps += batches
        history.schedule_steps += batches
        history.samples_seen += len(examples.rows)
        history.losses.append(loss)
        return loss

    def _squared_weights(self) -> float:
        if not self.settings.l2:
            return 0.0
        weights = self.network._weights
        decaying = (name for name, weight in self.network._graph.weights.items() if weight.decays)
        vectors = (weights.packed(name).ravel() for name in decaying)
        return sum(float(np.einsum("i,i", vector, vector, dtype=float)) for vector in vectors)

    def _validate(self, validation: Validation) -> tuple[float, dict[str, float]]:
        """Record how the network does. Returns a measure that should fall, and figures to show."""
        (examples, scorer, by_score), history = validation, self.history
        loss = self.settings.loss_scale * self.session.mean_loss(examples)
        history.validation_losses.append(loss)
        shown = self.settings.verbose and len(examples.rows) > 1
        if scorer is None or not (by_score or shown):
            return loss, {"val_loss": loss}
        outputs = self.network._predictor(examples.X, self.settings.n_jobs, examples.rows)
        score = float(scorer(examples, outputs))
        if by_score:
            history.validation_scores.append(score)
        return -score if by_score else loss, {"val_loss": loss, "val_score": score}


def _batches(network: Network, samples: int, size: int) -> np.ndarray:
    """Where batches begin and end. One row has no variance, so BatchNorm never gets it alone."""
    bounds = batch_bounds(samples, min(size, samples))
    for node in network._graph.nodes:
        alone = math.prod(node.shape[:-1]) == 1 and not has_steps(node.shape)
        if isinstance(node.operation, BatchNorm) and node.training and alone:
            if min(size, samples) == 1:
                raise ValueError(
                    f"{node.title} needs at least 2 rows in a batch, "
                    f"but batch_size is {size} and there are n_samples = {samples}."
                )
            return bounds[bounds != samples - 1]
    return bounds
