"""Soft actor-critic."""

from collections.abc import Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.atomic import atomic_reads
from fastml._storage import optional
from fastml.kernels.nn.panels import Panels
from fastml.kernels.rl.worlds import World
from fastml.nn.graph.passes import Purpose
from fastml.nn.training.optimizers import UpdateRule
from fastml.rl._environments import Environment
from fastml.rl._neural import COUNT, NOT_NEGATIVE, NeuralAgent
from fastml.rl._neural_run import CRITIC_STREAM, LEARNER_STREAM
from fastml.rl._programs import ADAM, program
from fastml.rl._replay import ReplayRun
from fastml.rl._run import Job
from fastml.runtime import team
from fastml.runtime.streams import draw

_MOST_STATES = 2**16  # each is a feature of every stored transition
# An update's work, in training steps of one network, and the barriers of a network's layer in it.
_TRAINING_STEPS, _BARRIERS_PER_LAYER = 16 / 3, 16


class _Settings(NamedTuple):
    key: int
    first_step: int
    steps: int
    discount: float
    learning_rate: float
    batch_size: int
    buffer_size: int
    warmup_steps: int
    train_every: int
    tau: float
    temperature: float | None
    target_entropy: float
    rule: UpdateRule = ADAM


@atomic_reads
class SAC(NeuralAgent):
    """Soft actor-critic (Haarnoja et al., 2018), for real actions.

    Two critics learn the value of an action from replayed experience. The policy climbs the lesser
    of their values, plus a bonus for staying random.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int
        Of the policy and of each critic.
    discount : float in [0, 1] or None
        None means 0.99.
    learning_rate : float
        Adam's first step size. It falls in a line to zero over each call of `fit` or `partial_fit`.
    batch_size : int
        Transitions in an update.
    buffer_size : int
        Batches are drawn from so many of the latest transitions.
    warmup_steps : int
        Steps of uniformly random actions before the first update.
    train_every : int
        Steps from one update to the next.
    tau : float in (0, 1]
        The share of the way that a critic's lagging copy moves towards it in each update.
    temperature : float or "auto"
        The weight of the entropy bonus, in the unit of the rewards. "auto" adjusts it to keep the
        policy's entropy at `target_entropy`.
    target_entropy : float or None
        For actions scaled to [-1, 1]. None means -1 for each of their numbers. Raise it to
        explore more.
    activation : {"relu", "tanh", "sigmoid"}
    dtype : {"float32", "float64"}
    n_jobs : int or None
        The most threads to use. It never changes a result.
    random_state : int, RandomState, Generator or None
    verbose : int
        Whether to show a progress bar.

    Attributes
    ----------
    network_ : nn.Network
        The policy. For an action of k numbers, it gives k means and k logarithms of deviations.
    replay_, returns_, n_steps_, n_updates_, observation_mean_, observation_gain_
        As in `DQN`.
    """

    _parameter_constraints: ClassVar[dict] = {
        **NeuralAgent._parameter_constraints,
        **dict.fromkeys(("batch_size", "buffer_size", "train_every"), COUNT),
        "warmup_steps": [Interval(Integral, 0, None, closed="left")],
        "tau": [Interval(Real, 0, 1, closed="right")],
        "temperature": [*NOT_NEGATIVE, StrOptions({"auto"})],
        "target_entropy": [Interval(Real, None, None, closed="neither"), None],
    }
    _stores = optional("replay_")
    _squashes = True

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (256, 256),
        *,
        discount: float | None = None,
        learning_rate: float = 1e-3,
        batch_size: int = 256,
        buffer_size: int = 1_000_000,
        warmup_steps: int = 100,
        train_every: int = 1,
        tau: float = 0.005,
        temperature: float | str = "auto",
        target_entropy: float | None = None,
        activation: str = "relu",
        dtype: Any = "float32",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    @property
    def _numbered(self) -> bool:
        """A critic reads an action beside the state, which is therefore always features."""
        return False

    def _admit(self, environment: Environment) -> None:
        environment.require_single("SAC")
        if environment.spaces.choices:
            raise ValueError(
                f"SAC needs real actions, from a Box or action_bounds, but there are "
                f"{environment.spaces}. Use PPO or DQN."
            )
        self._require_few_states(environment, _MOST_STATES)

    def _start(self, job: Job) -> "_Run":
        return _Run(self, job)


class _Run(ReplayRun):
    def __init__(self, agent: Any, job: Job) -> None:
        super().__init__(agent, job)
        network, size, reals = self.network, int(agent.batch_size), agent.spaces_.n_actions
        self.settings = _Settings(
            key=draw(job.key, LEARNER_STREAM),
            first_step=job.first_step,
            steps=job.steps,
            discount=agent._discount(None),
            learning_rate=agent.learning_rate,
            batch_size=size,
            buffer_size=agent.buffer_size,
            warmup_steps=self.warmup_steps,
            train_every=agent.train_every,
            tau=agent.tau,
            temperature=None if agent.temperature == "auto" else agent.temperature,
            target_entropy=-reals if agent.target_entropy is None else agent.target_entropy,
        )
        self.update_seconds = _TRAINING_STEPS * network._graph.step_seconds(size)
        self._barriers = _BARRIERS_PER_LAYER * len(network.layers)
        self._threads = self._threads_for(job.steps, agent.n_jobs)

        keys = (draw(job.key, CRITIC_STREAM + number) for number in range(2))
        self.critics = [agent._new_network(agent._hidden, 1, key, reals) for key in keys]
        critics = [self._critic(f"critic {at}", each) for at, each in enumerate(self.critics)]
        self.tuned = Panels(dict.fromkeys(("log", "moment 1", "moment 2"), (1,)), network._real)
        tuned = [self.kept("temperature", self.tuned).packed(name) for name in self.tuned.shapes]
        policy = self.trainer("policy", network, size, self._threads)
        parts = self.replay, agent._distribution(self.kernels), program(network, 1), policy
        learner = self.kernels.SoftActorCritic(self.observer, self.settings, *parts, critics, tuned)
        self.adopt(learner, policy)

    def _critic(self, name: str, network: Any) -> Any:
        weights, size = self.companion(name, network)._weights, self.settings.batch_size
        lagging = self.kept(f"lagging {name}", weights.copy())
        return self.kernels.Critic(
            self.trainer(name, network, size, self._threads),
            program(network, size, purpose=Purpose.DIFFERENTIATION, threads=self._threads),
            program(network, size, lagging, threads=self._threads),
            weights.flat,
            lagging.flat,
        )

    def _threads_for(self, steps: int, most: int | None) -> int:
        updates = steps / self.settings.train_every
        return team.threads_for(most, updates * self.update_seconds, updates * self._barriers)

    def _converse(self, world: World, steps: int) -> None:
        threads = 1 if self.warming_up else team.uncrowded(self._threads_for(steps, self._threads))
        team.run(partial(self._take_part, world, steps), threads)

    def _take_part(self, world: World, steps: int, member: team.Member) -> None:
        if member.rank:
            self.learner.assist(member.address)
            return
        self.learner.lead(member.address)
        try:
            super()._converse(world, steps)
        finally:
            self.learner.dismiss()
