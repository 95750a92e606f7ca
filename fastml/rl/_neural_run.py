"""A run of an agent with a network, and what it leaves for `partial_fit` to go on from."""

from typing import Any, TypeVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml import nn
from fastml._fitting.alerts import warn
from fastml.kernels import compiled
from fastml.kernels.nn.panels import Panels
from fastml.kernels.rl.learners import converse
from fastml.kernels.rl.worlds import World
from fastml.nn.graph.binding import TrainingState
from fastml.nn.graph.passes import Purpose
from fastml.rl._neural import NeuralAgent
from fastml.rl._programs import program
from fastml.rl._run import Job, Run
from fastml.runtime.streams import draw

WORLD_STREAM, LEARNER_STREAM, WEIGHT_STREAM, CRITIC_STREAM = range(4)

Holder = TypeVar("Holder")


class NeuralRun(Run):
    """It trains `network`, a copy of the agent's own or a new one.

    Whatever else must outlast the run passes through `kept` or `counted`. Those fill it from the
    earlier run, and the agent stores it as plain data under the same name. A subclass makes the
    `learner`, and the `counter` whose `updates` are the agent's.
    """

    learner: Any
    counter: Any
    cure: str  # for a run that is too short to learn anything

    def __init__(self, agent: NeuralAgent, job: Job, masks: bool = False) -> None:
        super().__init__(job)
        self.agent, environment = agent, job.environment
        self._state = job.earlier.get("_learner_state", {})
        self._arrays: dict[str, Panels] = {}
        self._numbers: dict[str, tuple[Any, str]] = {}

        key = draw(job.key, WEIGHT_STREAM)
        self.network = agent._new_network(agent._hidden, agent._outputs, key)
        self.kernels = compiled.load("agents", self.network.dtype)
        self.layout = agent._layout(masks or environment.masks or len(environment.available) > 0)
        self._row = self.layout.new_row()
        self._moments = None if environment.spaces.discrete else np.zeros((3, agent._width))
        self.observer = self.counted(
            "observer", self.kernels.Observer(self.layout, self._moments), "seen"
        )
        if job.earlier:
            self._resume()
        if agent._numbered:
            self.note_masks(self._state.get("offered"))
        if environment.vector is None:
            self.instance = environment.instance(draw(job.key, WORLD_STREAM), self.offered)

    def _resume(self) -> None:
        agent, new = self.agent, self.network
        old = agent._checked_network()
        if (old.layers, old.dtype) != (new.layers, new.dtype):
            raise ValueError(
                f"The agent's network is {list(old.layers)} in {old.dtype}, but "
                f"hidden_layer_sizes, activation and dtype ask for {list(new.layers)} in "
                f"{new.dtype}. Set them back, or use fit to start again."
            )
        new._weights.assign(old._weights.flat)
        if self._moments is not None:
            means, gains, squares = self._moments
            means[:], gains[:] = agent.observation_mean_, agent.observation_gain_
            # An agent of the first release has not counted its observations.
            self.observer.seen = max(self.observer.seen or self.job.steps, 1)
            squares[gains > 0] = self.observer.seen / gains[gains > 0] ** 2

    def kept(self, name: str, arrays: Panels) -> Panels:
        for part, values in self._state.get(name, {}).items():
            arrays[part] = values
        self._arrays[name] = arrays
        return arrays

    def counted(self, name: str, holder: Holder, *attributes: str) -> Holder:
        for attribute in attributes:
            self._numbers[full := f"{name} {attribute}"] = holder, attribute
            setattr(holder, attribute, self._state.get(full, getattr(holder, attribute)))
        return holder

    def companion(self, name: str, network: nn.Network) -> nn.Network:
        """A network that learning needs, and acting does not."""
        self.kept(name, network._weights)
        return network

    def trainer(
        self,
        name: str,
        network: nn.Network,
        capacity: int,
        threads: int = 1,
        clip_norm: float | None = None,
    ) -> Any:
        """A program whose backward pass takes a step of Adam."""
        weights = network._weights
        moments = (self.kept(f"{name} moments {i}", weights.zeros_like()) for i in (1, 2))
        state = TrainingState(weights.zeros_like() if clip_norm else None, *moments)
        made = program(
            network,
            capacity,
            purpose=Purpose.TRAINING,
            state=state,
            clip_norm=clip_norm,
            threads=threads,
        )
        return self.counted(name, made, "updates")

    def adopt(self, learner: Any, counter: Any) -> None:
        self.learner = self.counted("learner", learner, "unit", "paid", "payments")
        self.count_updates(counter)

    def count_updates(self, counter: Any) -> None:
        self.counter, self._first_update = counter, counter.updates

    def _act(self, goal: int, episodes: int | None) -> None:
        self.instance.run(self._converse, goal - self.steps, episodes=episodes)

    def _converse(self, world: World, steps: int) -> None:
        if not converse(world, steps, self.learner.handle, self._row, False):
            raise self.agent._diverged()

    def _answer(self) -> nn.Network:
        """What the agent is to act by, in arrays of its own."""
        return self.network._copy()

    def _publish(self, agent: Any, final: bool) -> None:
        agent.network_, moments = self._answer(), self._moments
        arrays = (each.flat for each in (agent.network_._weights, *self._arrays.values()))
        if not all(
            np.isfinite(array).all() for array in (*arrays, 0 if moments is None else moments)
        ):
            raise agent._diverged()
        agent.observation_mean_, agent.observation_gain_ = (
            (None, None) if moments is None else moments[:2].copy()
        )
        available = self.available()
        agent.available_ = available.copy() if len(available) and agent._numbered else None
        updates = self.counter.updates - self._first_update
        agent.n_updates_ = self.job.earlier.get("n_updates_", 0) + updates
        agent._learner_state = {name: each.unpacked() for name, each in self._arrays.items()}
        if self.masked:
            agent._learner_state["offered"] = self.offered.copy()
        agent._learner_state |= {name: getattr(*place) for name, place in self._numbers.items()}

    def review(self, agent: Any) -> None:
        if self.counter.updates == self._first_update and self.steps >= self.job.steps:
            warn(
                f"{type(agent).__name__} has learned nothing: {self.job.steps} steps were too few "
                f"for one update. Take more steps, or {self.cure}.",
                ConvergenceWarning,
            )
