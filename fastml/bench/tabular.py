"""Workloads of Q-learning."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from fastml import mdp, rl
from fastml.bench.inputs import Source
from fastml.bench.limits import Limit, bandwidth
from fastml.bench.race import Contender
from fastml.bench.workload import Workload
from fastml.kernels.rl.q_learning import grid
from fastml.reference.rl import q_learning
from fastml.reference.rl.worlds import World
from fastml.runtime.streams import draw, key_from

# The map of Gymnasium's FrozenLake8x8: start, frozen, hole, goal.
_LAKE = "SFFFFFFF FFFFFFFF FFFHFFFF FFFFFHFF FFFHFFFF FHHFFFHF FHFFHFHF FFFHFFFG"
_MOVES = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])  # left, down, right, up


class Task(NamedTuple):
    model: mdp.MDP
    steps: int


@dataclass(frozen=True)
class FrozenLake:
    """FrozenLake8x8-v1, built here so that it needs no Gymnasium."""

    steps: int

    def __call__(self, source: Source) -> Task:
        cells = np.array(list(_LAKE.replace(" ", "")))
        over = np.isin(cells, ["H", "G"])
        states, actions, slips = np.indices((64, 4, 3)).reshape(3, -1)
        places = np.column_stack(divmod(states, 8)) + _MOVES[(actions + slips - 1) % 4]
        following = np.where(over[states], states, places.clip(0, 7) @ [8, 1])
        rewards = 1.0 * ((cells[following] == "G") & ~over[states])
        outcomes = following, np.full(len(states), 1 / 3), rewards, over[following]
        model = mdp.MDP._of_outcomes((64, 4), states * 4 + actions, *outcomes, 0.99, start=0)
        model.max_steps = 200
        return Task(model, source.rows(self.steps))


@dataclass(frozen=True)
class Tabular(Workload):
    """Q-learning with the default schedules."""

    measure: ClassVar[str] = "chance of success"

    def score(self, data: Task, q: np.ndarray) -> float:
        """Exactly, for the greedy policy within the time limit."""
        model = data.model
        rows = np.arange(model.n_states) * model.n_actions + q.argmax(axis=1)
        moves, rewards, values = model.transitions[rows], model.rewards.flat[rows], 0 * model.start
        for _ in range(model.max_steps or 0):
            values = rewards + moves @ values
        return float(model.start @ values)

    def ours(self, data: Task, n_jobs: int | None) -> Contender:
        agent = rl.QLearning(n_jobs=n_jobs, random_state=0)
        return Contender(lambda: agent.fit(*data).q_, lambda q: self.score(data, q))

    def reference(self, data: Task) -> Contender:
        def run() -> np.ndarray:
            model, key = data.model, key_from(0)
            learner = twin(rl.QLearning(random_state=0), model, data.steps, draw(key, 1))
            world = World(model._simulator(), model.max_steps or 0)
            q_learning.interact(world, draw(key, 0), data.steps, learner)
            return learner.q[0]

        return Contender(run, lambda q: self.score(data, q))

    def limit(self, data: Task) -> Limit:
        """A step reads two rows of Q. Each waits for the last, so latency binds well before."""
        return bandwidth(2 * data.model.rewards[0].nbytes, passes=data.steps)


def twin(agent: rl.QLearning, model: mdp.MDP, steps: int, key: int) -> q_learning.Learner:
    """The reference's learner with the agent's settings, and schedules on the same grid."""
    q, schedules = (
        np.where(model.available, agent.initial_q, -np.inf),
        agent._schedules(steps, steps),
    )
    ours = agent._learner(schedules, model.discount, q, np.zeros(q.shape, int), key)
    places = np.searchsorted(grid(steps), np.arange(steps), "right") - 1
    rate, epsilon = ours.rates[places].item, ours.epsilons[places].item
    return q_learning.Learner(ours.q, ours.visits, rate, epsilon, ours.discount, key)


# Seeds differ much in how soon they first find the goal.
WORKLOADS = [Tabular("q_learning", FrozenLake(400_000), targets={"gymnasium": 200}, spread=0.3)]

DEMOS: list[Workload] = []
