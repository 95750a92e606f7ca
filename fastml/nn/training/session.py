"""A training program on its team of threads."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastml._fitting.progress import Pacer
from fastml.kernels import compiled
from fastml.kernels.nn.panels import Panels
from fastml.nn._data import Examples, dense_samples, engine_inputs, engine_targets, is_very_sparse
from fastml.nn.graph.binding import Capacity, TrainingState, bind
from fastml.nn.graph.nodes import Graph
from fastml.nn.graph.passes import Purpose, keep_sparse, lower
from fastml.nn.training.losses import LossKernel
from fastml.nn.training.optimizers import UpdateRule
from fastml.nn.training.windows import in_windows
from fastml.runtime import cost, crowding, pieces, sharing, streams, team

NOISE_STREAM, SHUFFLE_STREAM, SPLIT_STREAM = range(3)

_CONVERTED_VALUES = 1 << 20  # at a time, where samples are their own targets
# A call of so few batches may be far longer than it should be, so it looks for Ctrl-C itself.
_FEW_BATCHES = 4


class Model(NamedTuple):
    """What a session trains."""

    graph: Graph
    loss: LossKernel
    key: int
    weights: Panels
    state: TrainingState = TrainingState()


class Descent(NamedTuple):
    """The optimiser's part in some steps."""

    rule: UpdateRule
    rates: np.ndarray
    steps: int  # since the moments were zero, before the first of these
    l2: float
    clip_norm: float | None


class Session:
    """Runs batches of at most `capacity` samples through a model, about `steps` at a time.

    With `truncate`, sequences are taken in windows of so many steps, the state being carried on.
    """

    def __init__(
        self,
        model: Model,
        capacity: int,
        n_jobs: int | None,
        steps: int = 1,
        truncate: int | None = None,
        purpose: Purpose = Purpose.TRAINING,
    ) -> None:
        self._model, self._dtype = model, model.weights.dtype
        self._graph, self._key = lower(model.graph, purpose), streams.draw(model.key, NOISE_STREAM)
        if self._graph.output.name not in self._graph.differentiable:
            raise ValueError(
                "The network has no weights to train; add a layer such as Dense, outside Frozen."
            )
        self._capacity, self._n_jobs, self._steps = capacity, n_jobs, steps
        self._programs: dict[Graph, tuple[Any, Pacer]] = {}
        self._truncate, self._carried = truncate, None
        if truncate:
            model.graph.require_causal("be trained with truncate")
            if model.graph.attends:
                raise ValueError(
                    "With truncate, attention and positions would begin anew in each window, "
                    "unlike in prediction. Leave truncate out, and cut the sequences yourself."
                )
            self._carried = np.zeros((capacity, model.graph.state_size), self._dtype)

    def batches(self, examples: Examples) -> tuple[Examples, np.ndarray]:
        """The examples as `run` takes them, and the bounds of full batches."""
        if self._truncate:
            return in_windows(examples, self._capacity, self._truncate)
        return examples, batch_bounds(len(examples.rows), self._capacity)

    @cached_property
    def _sparse_graph(self) -> Graph:
        return keep_sparse(self._graph) or self._graph

    def _program(self, graph: Graph, examples: Examples, bounds: np.ndarray) -> tuple[Any, Pacer]:
        """The last one, unless these batches have more steps or entries than it holds."""
        if (bounds[1:] - bounds[:-1]).max() > self._capacity:
            raise RuntimeError("A batch is larger than the memory that was set aside for it.")
        if graph in self._programs and not (graph.ragged or graph.sparse):
            return self._programs[graph]
        X, rows = examples.X, examples.rows[: bounds[-1]]
        seconds, most = graph.step_seconds(self._capacity), self._capacity
        if graph.ragged:
            longer = np.maximum(X.lengths, (X.prompts or X).lengths)
            steps = np.add.reduceat(longer[rows], bounds[:-1])
            seconds, most = graph.step_seconds(steps.mean()), int(steps.max())
        elif graph.sparse:
            entries = np.add.reduceat(X.indptr[rows + 1] - X.indptr[rows], bounds[:-1], dtype=int)
            seconds, most = graph.step_seconds(self._capacity, entries.mean()), int(entries.max())
        if graph not in self._programs or most > self._programs[graph][0].most_rows:
            phases = self._steps * (2 * len(graph.nodes) + 2)
            threads = team.threads_for(self._n_jobs, self._steps * seconds, phases, native=True)
            self._programs.pop(graph, None)  # freed before its successor is allocated
            capacity, model = Capacity(self._capacity, most + most // 4), self._model
            self._programs[graph] = (
                bind(graph, model.weights, capacity, model.state, threads),
                Pacer(seconds, cost.LONGEST_CALL if threads == 1 else crowding.CALL),
            )
        return self._programs[graph]

    def run(
        self,
        examples: Examples,
        bounds: np.ndarray,
        first_step: int = 0,
        training: bool = False,
        descent: Callable[[np.ndarray], Descent] | None = None,
    ) -> Iterator[np.ndarray]:
        """Take the batches `examples.rows[bounds[k]:bounds[k + 1]]`, some at a call.

        After each call, yields the mean loss and total weight of its batches. `descent` is given
        their numbers. Without it, `training` leaves the last batch's gradients in the state.
        """
        if examples.y is None:
            for part, ends, first in self._as_own_targets(examples, bounds):
                yield from self.run(part, ends, first_step + first, training, descent)
            return
        graph = self._sparse_graph if is_very_sparse(examples.X) else self._graph
        program, pacer = self._program(graph, examples, bounds)
        inputs = engine_inputs(examples.X, self._dtype)
        targets = engine_targets(examples, self._model.loss, graph.output_shape, self._dtype)
        # The pace of other batches says little about these.
        uneven = graph.ragged and graph.step_seconds(program.most_rows) > cost.LONGEST_CALL / 10
        unforeseen = uneven or graph.sparse or graph.prompted or self._model.loss.function
        tables = [name for name, w in graph.weights.items() if w.storage == "LaggingTable"]
        for batches in pacer.slices(len(bounds) - 1):
            steps = np.arange(first_step + batches.start, first_step + batches.stop)
            record, watched = np.empty((len(steps), 2)), unforeseen or len(steps) <= _FEW_BATCHES
            run = compiled.load("engine", self._dtype).TrainingRun(
                program,
                inputs,
                targets,
                examples.rows,
                bounds[batches.start : batches.stop + 1],
                record,
                training=training,
                key=self._key,
                first_step=steps[0],
                descent=descent and descent(steps),
                state=self._carried,
                is_last=batches.stop == len(bounds) - 1,
                check=sharing.raise_if_cancelled if watched else None,
            )
            team.run_native(run, team.uncrowded(program.threads))
            if tables and descent:  # these are updated without their copies in bfloat16
                self._model.weights.changed(*tables)
            run.raise_if_interrupted()
            if (failure := targets.failure()) is not None:
                self._model.loss.function.explain(*failure)
            yield record

    def input_gradient(self, samples: int) -> np.ndarray:
        """Of the last batch, which had so many samples, as one vector."""
        return self._programs[self._graph][0].input_gradient(samples).ravel()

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
        records = self.run(*self.batches(examples), first_step, training)
        return weighted_mean(np.concatenate(list(records)))

    def first_loss(self, examples: Examples, samples: int) -> float:
        """The mean loss of about so many samples or windows, from the first on."""
        examples, bounds = self.batches(examples._replace(rows=examples.rows[:samples]))
        bounds = bounds[: np.searchsorted(bounds, samples) + 1]
        return weighted_mean(np.concatenate(list(self.run(examples, bounds))))


def batch_bounds(samples: int, size: int) -> np.ndarray:
    return np.append(np.arange(0, samples, size), samples)


def weighted_mean(record: np.ndarray) -> float:
    """The caller reports a loss that is not finite."""
    total = float(np.einsum("i,i", record[:, 0], record[:, 1]))
    weight = float(record[:, 1].sum())
    return total / weight if weight else math.nan
