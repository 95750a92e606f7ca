"""PPO's run: gather a rollout, learn from it, and again."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastml._fitting.progress import Pacer
from fastml.kernels.rl.learners import BEGUN, SILENT
from fastml.rl._copies import Copies
from fastml.rl._neural_run import CRITIC_STREAM, LEARNER_STREAM, WORLD_STREAM, NeuralRun
from fastml.rl._programs import last_layer, program
from fastml.rl._run import Job
from fastml.rl._vector import VectorCopies
from fastml.runtime import pieces, team
from fastml.runtime.streams import draw, shuffled

DEFAULT_COPIES = 8
_BARRIERS_PER_LAYER = 3
_OUTGROWN = 32  # as in the kernels' Learner
ORDER_STREAM = CRITIC_STREAM + 1


class _Settings(NamedTuple):
    steps: int
    discount: float
    learning_rate: float
    rollout_steps: int
    batch_size: int
    epochs: int
    gae_lambda: float
    clip_range: float
    entropy: float
    clip_norm: float | None


class RolloutRun(NeuralRun):
    """A stage is a rollout. Values are in `unit`: the returns' size when they last outgrew it."""

    cure = "lower rollout_steps"
    unit = 2.0**-300

    def __init__(self, agent: Any, job: Job) -> None:
        super().__init__(agent, job)
        own = {name: getattr(agent, name) for name in _Settings._fields[1:]}
        own["discount"] = agent._discount(job.environment.discount)
        own["rollout_steps"] = int(min(agent.rollout_steps, job.steps))
        own["batch_size"] = int(min(agent.batch_size, own["rollout_steps"]))
        self.settings = settings = _Settings(job.steps, **own)
        self.counted("rollouts", self, "unit")

        self.copy_count = count = self._count_copies(agent.n_envs)
        kernels, network = self.kernels, self.network
        # At worst every step ends an episode, and so has two entries.
        self._events = np.zeros((count, 2 * math.ceil(settings.rollout_steps / count) + 3), np.int8)
        self._rollout = rollout = kernels.Rollout(self.observer, self._events)
        keys = [draw(draw(job.key, LEARNER_STREAM), copy) for copy in range(count)]
        collectors = [
            kernels.Collector(rollout, copy, program(network, 1), agent._distribution(kernels), key)
            for copy, key in enumerate(keys)
        ]
        kind = Copies if job.environment.vector is None else VectorCopies
        self.copies = kind(self, collectors, draw(job.key, WORLD_STREAM))
        self.pacer = job.pacer(network._graph.forward_seconds)
        self._prepare_learning(agent)

    def _count_copies(self, wanted: int | None) -> int:
        environment = self.environment
        if not environment.parallel:
            count = environment.vector.num_envs if environment.vector is not None else 1
            if wanted not in (None, count):
                raise ValueError(
                    f"n_envs={wanted}, but this Gymnasium environment has {count}. Leave n_envs "
                    "out, and use gymnasium.make_vec for several copies."
                )
            return count
        episodes = self.job.steps // environment.max_steps if environment.limited else math.inf
        return int(
            min(wanted or max(1, min(DEFAULT_COPIES, episodes)), self.settings.rollout_steps)
        )

    def _prepare_learning(self, agent: Any) -> None:
        kernels, settings, rollout = self.kernels, self.settings, self._rollout
        key, size = draw(self.job.key, CRITIC_STREAM), settings.batch_size
        self.critic = self.companion("critic", agent._new_network(agent._hidden, 1, key))
        seconds = self.network._graph.step_seconds(size)
        batches = settings.epochs * math.ceil(settings.rollout_steps / size)
        barriers = _BARRIERS_PER_LAYER * len(self.network.layers) * batches
        threads = team.threads_for(agent.n_jobs, 2 * batches * seconds)
        self._teams = min(threads, 2)
        self._each = team.threads_for(threads // self._teams, batches * seconds, barriers, True)
        self._learning_pacer, self._valuing_pacer = Pacer(2 * seconds), Pacer(seconds)

        policy = self.trainer("policy", self.network, size, self._each, settings.clip_norm)
        critic = self.trainer("critic", self.critic, size, self._each, settings.clip_norm)
        heads = tuple(agent._distribution(kernels) for _ in range(self._each))
        self._valuing = kernels.ValueBatches(rollout, critic, training=False)
        self._learning = [
            kernels.PolicyBatches(rollout, policy, heads, settings.clip_range, settings.entropy),
            kernels.ValueBatches(rollout, critic),
        ]
        self.count_updates(policy)

    @property
    def steps(self) -> int:
        return self.copies.steps

    @property
    def callback_every(self) -> int:
        return self.settings.rollout_steps

    @property
    def met_mask(self) -> bool:
        return self.copies.masked

    @property
    def occupies_environment(self) -> bool:
        return self.copies.occupy_environment

    def ended(self) -> list[np.ndarray]:
        return self.copies.ended()

    def _begin_stage(self) -> int:
        self.copies.rewind()
        self._began, length = self.steps, self.settings.rollout_steps
        return (self.steps // length + 1) * length

    def _act(self, goal: int, episodes: int | None) -> None:
        self.copies.advance(goal, episodes)

    def _end_stage(self) -> None:
        settings, rollout, events = self.settings, self._rollout, self._events.ravel()
        rollout.watch()
        value = partial(self._take, [self._valuing], [np.flatnonzero(events != SILENT)])
        value(self._valuing_pacer)
        if not math.isfinite(size := math.sqrt(rollout.estimate(settings.discount, 1, self.unit))):
            raise self.agent._diverged()
        if size > _OUTGROWN:
            self.unit *= size
            last_layer(self.critic)[:] *= 1 / size
            value(self._valuing_pacer)
        rollout.estimate(settings.discount, settings.gae_lambda, self.unit)
        steps, key = np.flatnonzero(events[1:] > BEGUN), draw(self.job.key, ORDER_STREAM)
        orders = [shuffled(steps, draw(draw(key, self._began), e)) for e in range(settings.epochs)]
        rate = settings.learning_rate * (1 - self._began / settings.steps)
        self._take(self._learning, orders, self._learning_pacer, rate)

    def _take(self, tasks: list, orders: list[np.ndarray], pacer: Pacer, rate: float = 0) -> None:
        """Each task passes over each of these equally long orders of entries, in batches."""
        order, length = np.concatenate(orders), len(orders[0])
        starts = np.arange(0, length, self.settings.batch_size)
        bounds = np.append(np.add.outer(length * np.arange(len(orders)), starts), len(order))
        for part in pacer.slices(len(bounds) - 1):
            for task in tasks:
                task.plan(order, bounds[part.start : part.stop + 1], rate)
            take = partial(team.run_native, threads=team.uncrowded(self._each))
            pieces.each(take, tasks, self._teams)
