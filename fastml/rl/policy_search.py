"""Search in the weights of a policy, by REINFORCE or by evolution strategies."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metaestimators import available_if

from fastml._fitting.atomic import atomic_read, atomic_reads
from fastml.kernels.nn.panels import Panels
from fastml.nn import Network
from fastml.nn.training.optimizers import UpdateRule
from fastml.rl._neural import NOT_NEGATIVE, POSITIVE, NeuralAgent
from fastml.rl._neural_run import CRITIC_STREAM, LEARNER_STREAM, NeuralRun
from fastml.rl._programs import ADAM, program
from fastml.rl._run import Job
from fastml.runtime import cost
from fastml.runtime.streams import draw

_LEARNING_RATES = {"reinforce": 0.01, "evolution": 0.05}
_BASELINE_LAYERS = (32, 32)
_BASELINE_BATCH = 64
# Where nothing limits an episode, evolution ends it once the discount has fallen this far.
_NEGLIGIBLE = 1e-4


class _Settings(NamedTuple):
    key: int
    first_step: int
    steps: int
    discount: float
    learning_rate: float
    batch_size: int
    entropy: float
    population: int
    sigma: float
    weight_decay: float
    rule: UpdateRule = ADAM


@atomic_reads
class PolicySearch(NeuralAgent):
    """A policy, linear or a network, whose weights climb the discounted return.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int
        () gives a linear policy, which on numbered states is a table.
    method : {"reinforce", "evolution"}
        REINFORCE (Williams, 1992) samples actions from the softmax of the scores, and favours
        those whose returns beat a learned baseline. Evolution strategies (Salimans et al., 2017)
        play whole episodes with perturbed weights and look at nothing but their returns, so an
        observation need not be a Markov state.
    discount : float in [0, 1] or None
        None means an MDP's own, and otherwise 0.99.
    learning_rate : float or None
        Adam's first step size, which falls in a line to zero over each call of `fit` or
        `partial_fit`. None means 0.01 for REINFORCE and 0.05 for evolution.
    batch_size : int
        Steps in an update of REINFORCE.
    entropy : float
        The weight of REINFORCE's entropy bonus. Raise it to explore for longer. It falls with the
        step size.
    population : int
        Episodes in an update of evolution: an even number, since perturbations come in pairs.
    sigma : float
        The standard deviation of the perturbations.
    weight_decay : float
        An update of evolution first draws the weights back towards their start, by the share
        step size * weight_decay, lest they outgrow the perturbations.
    activation : {"relu", "tanh", "sigmoid"}
    dtype : {"float32", "float64"}
    n_jobs : int or None
        The most threads for predicting a batch. Learning takes one.
    random_state : int, RandomState, Generator or None
    verbose : int
        Whether to show a progress bar.

    Attributes
    ----------
    network_ : nn.Network
        Gives the scores of the actions.
    policy_, returns_, n_steps_, n_updates_, observation_mean_, observation_gain_, available_
        As in `DQN`.
    """

    _parameter_constraints: ClassVar[dict] = {
        **NeuralAgent._parameter_constraints,
        "method": [StrOptions(set(_LEARNING_RATES))],
        "learning_rate": [*POSITIVE, None],
        "batch_size": [Interval(Integral, 2, None, closed="left")],
        "entropy": NOT_NEGATIVE,
        "weight_decay": NOT_NEGATIVE,
        "population": [Interval(Integral, 2, None, closed="left")],
        "sigma": POSITIVE,
    }

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (32,),
        *,
        method: str = "reinforce",
        discount: float | None = None,
        learning_rate: float | None = None,
        batch_size: int = 512,
        entropy: float = 0.1,
        population: int = 16,
        sigma: float = 0.1,
        weight_decay: float = 1.0,
        activation: str = "tanh",
        dtype: Any = "float32",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    @available_if(lambda agent: agent.method == "reinforce")
    @atomic_read
    def predict_proba(self, observation: Any, mask: Any = None) -> np.ndarray:
        """Each action's chance under the learned policy, for one observation or for a batch."""
        return self._chances(observation, mask)

    def _settings(self, job: Job) -> _Settings:
        return _Settings(
            draw(job.key, LEARNER_STREAM),
            job.first_step,
            job.steps,
            self._discount(job.environment.discount),
            self.learning_rate or _LEARNING_RATES[self.method],
            int(min(self.batch_size, job.steps + 1)),
            self.entropy,
            self.population,
            self.sigma,
            self.weight_decay,
        )

    def _start(self, job: Job) -> NeuralRun:
        return (_Reinforce if self.method == "reinforce" else _Evolution)(self, job)


class _Reinforce(NeuralRun):
    cure = "lower batch_size"

    def __init__(self, agent: PolicySearch, job: Job) -> None:
        super().__init__(agent, job)
        self.settings = agent._settings(job)
        network, size, key = self.network, self.settings.batch_size, draw(job.key, CRITIC_STREAM)
        self.critic = critic = self.companion(
            "critic", agent._new_network(_BASELINE_LAYERS, 1, key)
        )
        policy = self.trainer("policy", network, size)
        learner = self.kernels.Reinforce(
            self.observer,
            self.settings,
            agent._distribution(self.kernels),
            program(network, 1),
            policy,
            program(critic, size),
            self.trainer("critic", critic, _BASELINE_BATCH),
        )
        self.adopt(learner, policy)
        self.pacer = job.pacer(network._graph.step_seconds(1) + critic._graph.step_seconds(1))


class _Evolution(NeuralRun):
    """`network` holds the perturbed weights that are being tried."""

    cure = "lower population or max_steps"

    def __init__(self, agent: PolicySearch, job: Job) -> None:
        self.settings = settings = agent._settings(job)
        if settings.population % 2:
            raise ValueError(
                f"population={agent.population} must be even, since perturbations come in pairs."
            )
        if not (environment := job.environment).limited and settings.discount < 1:
            horizon = math.ceil(math.log(_NEGLIGIBLE, max(settings.discount, _NEGLIGIBLE)))
            environment = replace(environment, max_steps=min(environment.max_steps, horizon))
        super().__init__(agent, job._replace(environment=environment))
        network, weights = self.network, self.network._weights
        self._places = places = _places(weights)
        shapes = dict.fromkeys(("shift", "moment 1", "moment 2"), places.shape)
        self._search = search = self.kept("search", Panels(shapes, weights.dtype))
        self._origin = np.zeros_like(search.packed("shift")).ravel()
        self._origin[: len(places)] = weights.flat[places] - search["shift"]
        vectors = self._origin, *map(search.packed, shapes)
        parts = agent._distribution(self.kernels), program(network, 1), weights.flat, places
        learner = self.kernels.Evolution(self.observer, settings, *parts, vectors)
        self.adopt(learner, self.counted("search", learner, "updates"))
        # At worst every step ends an episode, and draws noise for each weight.
        self.pacer = job.pacer(
            network._graph.forward_seconds + cost.seconds(lookups=2 * len(places))
        )

    def _answer(self) -> Network:
        network, places = super()._answer(), self._places
        network._weights.flat[places] = self._origin[: len(places)] + self._search["shift"]
        return network


def _places(weights: Panels) -> np.ndarray:
    """Where in `weights.flat` each element lies, in the order of the plain arrays."""
    start, places = 0, []
    for name, shape in weights.shapes.items():
        panels = start + np.arange(weights.packed(name).size).reshape(weights.packed(name).shape)
        places.append(np.hstack(list(panels))[:, : shape[-1]].ravel())
        start += panels.size
    return np.concatenate(places)
