"""Search in the weights of a policy, by REINFORCE or by evolution strategies."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metaestimators import available_if

from fastml._fitting.atomic import atomic_read, atomic_reads
from fastml.kernels.nn.panels import Panels
from fastml.nn import Network
from fastml.nn.training.optimizers import UpdateRule
from fastml.rl._environments import Environment
from fastml.rl._neural import ADAM, BASELINE_STREAM, LEARNER_STREAM, NeuralAgent, program, trainer
from fastml.runtime import cost
from fastml.runtime.streams import draw

_LEARNING_RATES = {"reinforce": 0.01, "evolution": 0.05}
_BASELINE_LAYERS = (32, 32)
_BASELINE_BATCH = 64
# Where nothing limits an episode, evolution ends it once the discount has fallen this far.
_NEGLIGIBLE = 1e-4


class _Settings(NamedTuple):
    key: int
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
        Adam's first step size, which falls in a line to zero over the fit. None means 0.01 for
        REINFORCE and 0.05 for evolution.
    batch_size : int
        Steps in an update of REINFORCE.
    entropy : float
        The weight of REINFORCE's bonus for an undecided policy, against advantages of unit size.
        It falls with the step size.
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
    policy_, returns_, n_updates_, observation_mean_, observation_gain_, available_
        As in `DQN`.
    """

    _parameter_constraints: ClassVar[dict] = {
        **NeuralAgent._parameter_constraints,
        "method": [StrOptions(set(_LEARNING_RATES))],
        "learning_rate": [Interval(Real, 0, None, closed="neither"), None],
        "batch_size": [Interval(Integral, 2, None, closed="left")],
        "entropy": [Interval(Real, 0, None, closed="left")],
        "weight_decay": [Interval(Real, 0, None, closed="left")],
        "population": [Interval(Integral, 2, None, closed="left")],
        "sigma": [Interval(Real, 0, None, closed="neither")],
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
        self.hidden_layer_sizes = hidden_layer_sizes
        self.method = method
        self.discount = discount
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.entropy = entropy
        self.population = population
        self.sigma = sigma
        self.weight_decay = weight_decay
        self.activation = activation
        self.dtype = dtype
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @available_if(lambda agent: agent.method == "reinforce")
    @atomic_read
    def predict_proba(self, observation: Any) -> np.ndarray:
        """Each action's chance under the learned policy, for one observation or for a batch."""
        self._require_fitted()
        encoded, single = self.spaces_.encode(observation)
        chances = softmax(self._scores(encoded).astype(np.float64), axis=1)
        return chances[0] if single else chances

    def _settings(self, environment: Environment, steps: int, key: int) -> _Settings:
        return _Settings(
            draw(key, LEARNER_STREAM),
            steps,
            self._discount(environment.discount),
            self.learning_rate or _LEARNING_RATES[self.method],
            int(min(self.batch_size, steps + 1)),
            self.entropy,
            self.population,
            self.sigma,
            self.weight_decay,
        )

    def _learn(self, environment: Environment, steps: int, key: int) -> None:
        settings = self._settings(environment, steps, key)
        if self.method == "reinforce":
            self._reinforce(environment, settings, key)
            self._warn_if_idle(steps, "lower batch_size")
        else:
            self._evolve(environment, settings, key)
            self._warn_if_idle(steps, "lower population or max_steps")

    def _new_baseline(self, key: int) -> Network:
        return self._new_network(_BASELINE_LAYERS, 1, draw(key, BASELINE_STREAM))

    def _reinforce(self, environment: Environment, settings: _Settings, key: int) -> None:
        observer, moments = self._begin(environment, key)
        policy, size = self.network_, settings.batch_size
        baseline = self._new_baseline(key)
        learner = self._learners.Reinforce(
            observer,
            settings,
            program(policy, 1),
            trainer(policy, size),
            program(baseline, size),
            trainer(baseline, _BASELINE_BATCH),
        )
        seconds = policy._graph.step_seconds(1) + baseline._graph.step_seconds(1)
        phases = [(settings.steps, seconds)]
        self._train(learner, moments, environment, key, phases)

    def _evolve(self, environment: Environment, settings: _Settings, key: int) -> None:
        if settings.population % 2:
            raise ValueError(
                f"population={self.population} must be even, since perturbations come in pairs."
            )
        if not environment.limited and settings.discount < 1:
            horizon = math.ceil(math.log(_NEGLIGIBLE, max(settings.discount, _NEGLIGIBLE)))
            environment = replace(environment, max_steps=min(environment.max_steps, horizon))
        observer, moments = self._begin(environment, key)
        network, weights = self.network_, self.network_._weights
        places = _places(weights)
        actor = program(network, 1)
        learner = self._learners.Evolution(observer, settings, actor, weights.flat, places)
        # At worst every step ends an episode, and draws noise for each weight.
        phases = [
            (settings.steps, network._graph.forward_seconds + cost.seconds(lookups=2 * len(places)))
        ]
        self._train(learner, moments, environment, key, phases)


def _places(weights: Panels) -> np.ndarray:
    """Where in `weights.flat` each element lies, in the order of the plain arrays."""
    start, places = 0, []
    for name, shape in weights.shapes.items():
        panels = start + np.arange(weights.packed(name).size).reshape(weights.packed(name).shape)
        places.append(np.hstack(list(panels))[:, : shape[-1]].ravel())
        start += panels.size
    return np.concatenate(places)
