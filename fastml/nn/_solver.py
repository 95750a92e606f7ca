"""The loop over epochs: batches, stopping, progress and warnings."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml._fitting import stopping
from fastml._fitting.progress import Progress
from fastml.kernels.scan import all_finite
from fastml.nn._advice import warn_if_idle
from fastml.nn._data import Examples
from fastml.nn._history import History
from fastml.nn._layer import STEPS
from fastml.nn._session import SHUFFLE_STREAM, batch_bounds, weighted_mean
from fastml.nn.layers import BatchNorm
from fastml.nn.network import Network
from fastml.nn.optimizers import Optimizer
from fastml.runtime import streams

_PROBE_SAMPLES = 64  # enough to know the order of magnitude of the untrained loss
_MANY_STEPS = 100  # stands in for an epoch's number of windows, in choosing the threads
_SMALLEST_ADAPTIVE_RATE = 1e-6


class Settings(NamedTuple):
    optimizer: Optimizer
    epochs: int
    batch_size: int
    shuffle: bool
    tol: float | None  # None never stops early
    patience: float
    n_jobs: int | None
    verbose: int
    truncate: int | None = None
    # The rest serves scikit-learn's MLP.
    l2: float = 0.0  # a batch's loss gains l2 / 2 * |weights|^2 / its total sample weight
    loss_scale: float = 1.0  # of the reported loss only
    power_t: float = 0.0  # an epoch's rate is divided by (samples seen + 1) ** power_t
    adaptive: bool = False  # on a plateau, divide the rate by 5 instead of stopping


class Validation(NamedTuple):
    """Rows that judge each epoch: by `score` of the network's output, or without one by loss."""

    examples: Examples
    score: Callable[[Examples, np.ndarray], float] | None


class Solver:
    """Trains `network` in place on `examples`, and writes to `history`."""

    def __init__(
        self, network: Network, history: History, examples: Examples, settings: Settings
    ) -> None:
        self.network, self.history = network, history
        self.examples, self.settings = examples, settings
        self.bounds = _batches(network, len(examples.rows), settings.batch_size)
        clipped = settings.optimizer.clip_norm is not None
        first, second = history.moments
        self.session = network._session(
            network._weights,
            (network._weights.zeros_like() if clipped else None, first, second),
            int(np.diff(self.bounds).max()),
            settings.n_jobs,
            _MANY_STEPS if settings.truncate else len(self.bounds) - 1,
            settings.truncate,
        )

    def fit(self, validation: Validation | None) -> tuple[int, bool]:
        """Returns the epochs run, and whether a plateau ended them.

        With `validation`, the network ends with the weights of its best epoch.
        """
        settings, history, weights = self.settings, self.history, self.network._weights.flat
        if not history.steps:
            untrained = self.session.first_loss(self.examples, _PROBE_SAMPLES)
            history.untrained_loss = settings.loss_scale * untrained
            history.untrained_terms = self._terms(self.examples.rows[:_PROBE_SAMPLES])
        plateau, best = stopping.Plateau(settings.tol, settings.patience), None
        epochs, first_step = 0, history.schedule_steps
        with Progress(settings.verbose, settings.epochs) as progress:
            while epochs < settings.epochs and not plateau.reached:
                loss = self._epoch(progress)
                epochs += 1
                progress.show(loss=loss)
                if validation is None:
                    plateau.update(loss)
                elif plateau.update(self._validate(validation)):
                    best = weights.copy()
                rate = settings.optimizer.learning_rate * history.rate_factor
                if plateau.reached and settings.adaptive and rate > _SMALLEST_ADAPTIVE_RATE:
                    history.rate_factor /= 5
                    plateau.stalled = 0
        if best is not None:
            weights[:] = best
        # ReLU units die in a blow-up, after which the loss falls back to that of a constant.
        curve = history.losses[-epochs:]
        longer = max(self._terms(self.examples.rows) / history.untrained_terms, 1)
        untrained = history.untrained_loss * longer
        recovered = curve[-1] < untrained / 2
        stopping.warn_if_blown_up(curve[-1] if recovered else max(curve), untrained)
        warn_if_idle(settings.optimizer.schedule, first_step, history.schedule_steps)
        return epochs, plateau.reached

    def _terms(self, rows: np.ndarray) -> float:
        """How many steps' losses one of these samples, or a window of it, sums on average."""
        if self.network._plan.output_shape[0] is not STEPS:
            return 1.0
        X = self.examples.X
        return min(float((X.prompts or X).lengths[rows].mean()), self.settings.truncate or math.inf)

    def _epoch(self, progress: Progress) -> float:
        settings, history, examples = self.settings, self.history, self.examples
        optimizer, bounds = settings.optimizer, self.bounds
        if settings.shuffle:
            key = streams.draw(streams.draw(self.network._key, SHUFFLE_STREAM), history.steps)
            examples = examples._replace(rows=streams.shuffled(examples.rows, key))
        if settings.truncate:
            examples, bounds = self.session.batches(examples)
        batches = len(bounds) - 1
        factor = history.rate_factor / (history.samples_seen + 1) ** settings.power_t
        restart, start = history.steps - history.rule_steps, history.steps - history.schedule_steps
        before = self._squared_weights()

        records = []
        for record in self.session.run(
            examples,
            bounds,
            history.steps,
            lambda steps: optimizer._table(steps - restart, steps - start, factor),
            training=True,
            kind=optimizer._kind(),
            l2=settings.l2,
            clip_norm=optimizer.clip_norm,
        ):
            records.append(record)
            progress.advance(len(record) / batches)
            if not np.isfinite(record).all():
                raise stopping.diverged(len(history.losses) + 1)

        record = np.concatenate(records)
        # The norm is not summed at every step, but interpolated between the epoch's ends.
        norm = before + (self._squared_weights() - before) * (batches - 1) / (2 * batches)
        penalty = settings.l2 / 2 * norm * batches / record[:, 1].sum()
        loss = float(settings.loss_scale * weighted_mean(record) + penalty)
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
        decaying = (name for name, weight in self.network._plan.weights.items() if weight.decays)
        with np.errstate(over="ignore"):
            return sum(float(np.square(weights.packed(name)).sum()) for name in decaying)

    def _validate(self, validation: Validation) -> float:
        """Record how the network does on the validation rows; the lower the result, the better."""
        examples, history = validation.examples, self.history
        history.validation_losses.append(
            self.settings.loss_scale * self.session.mean_loss(examples)
        )
        if validation.score is None:
            return history.validation_losses[-1]
        outputs = self.network._predictor(examples.X, self.settings.n_jobs, examples.rows)
        history.validation_scores.append(float(validation.score(examples, outputs)))
        return -history.validation_scores[-1]


def _batches(network: Network, samples: int, size: int) -> np.ndarray:
    """Where batches begin and end. One row has no variance, so BatchNorm never gets it alone."""
    bounds = batch_bounds(samples, min(size, samples))
    for stage in network._plan.stages:
        alone = math.prod(stage.input_shape[:-1]) == 1 and stage.input_shape[0] is not STEPS
        if isinstance(stage.layer, BatchNorm) and alone:
            if min(size, samples) == 1:
                raise ValueError(
                    f"BatchNorm (layer {stage.position}) needs at least 2 rows in a batch, "
                    f"but batch_size is {size} and there are n_samples = {samples}."
                )
            return bounds[bounds != samples - 1]
    return bounds
