"""Proximal policy optimisation."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from fastml._fitting.atomic import atomic_reads
from fastml.nn.layers.embedding import MOST_TOKENS
from fastml.rl._environments import Environment
from fastml.rl._neural import COUNT, NOT_NEGATIVE, POSITIVE, SHARE, NeuralAgent
from fastml.rl._rollouts import RolloutRun
from fastml.rl._run import Job


@atomic_reads
class PPO(NeuralAgent):
    """Proximal policy optimisation (Schulman et al., 2017), for choices and for real actions.

    It acts for a rollout, and then passes over those steps several times. Each pass makes an action
    likelier by how much better it turned out than a second network expected, but only so far.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int
        Of the policy, and of the network that estimates values.
    discount : float in [0, 1] or None
        None means an MDP's own, and otherwise 0.99.
    learning_rate : float
        Adam's first step size. It falls in a line to zero over each call of `fit` or `partial_fit`.
    rollout_steps : int
        The steps of a rollout, in all copies of the environment together.
    batch_size : int
        Steps in an update.
    epochs : int
        Passes over each rollout.
    n_envs : int or None
        How many copies of an MDP or `CompiledEnv` to step. None means 8, or fewer if the fit is too
        short for each to finish an episode. A Gymnasium environment has its own number.
    gae_lambda : float in [0, 1]
        How far an advantage rests on the rewards that followed (1) and not on estimated values (0).
    clip_range : float
        An action stops being pushed once its chance has changed by this share.
    entropy : float
        The weight of the entropy bonus. Raise it to explore for longer.
    clip_norm : float or None
        The longest gradient of each network.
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
        The policy. It gives a score for each option or, for an action of k reals, k means and k
        logarithms of deviations.
    policy_, returns_, n_steps_, n_updates_, observation_mean_, observation_gain_, available_
        As in `DQN`.
    """

    _parameter_constraints: ClassVar[dict] = {
        **NeuralAgent._parameter_constraints,
        **dict.fromkeys(("rollout_steps", "batch_size", "epochs"), COUNT),
        "n_envs": [*COUNT, None],
        "gae_lambda": SHARE,
        "clip_range": POSITIVE,
        "entropy": NOT_NEGATIVE,
        "clip_norm": [*POSITIVE, None],
    }

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (64, 64),
        *,
        discount: float | None = None,
        learning_rate: float = 1e-3,
        rollout_steps: int = 2048,
        batch_size: int = 64,
        epochs: int = 10,
        n_envs: int | None = None,
        gae_lambda: float = 0.95,
        clip_range: float = 0.2,
        entropy: float = 0.0,
        clip_norm: float | None = 0.5,
        activation: str = "tanh",
        dtype: Any = "float32",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def predict_proba(self, observation: Any, mask: Any = None) -> np.ndarray:
        """Each action's chance, for one observation or for a batch. `mask` is as in `predict`.

        An action of several choices has their options end to end.
        """
        return self._chances(observation, mask)

    def _admit(self, environment: Environment) -> None:
        self._require_few_states(environment, MOST_TOKENS)

    def _start(self, job: Job) -> RolloutRun:
        return RolloutRun(self, job)
