"""An agent's settings in the terms of Stable-Baselines3, which its ports share."""

from functools import partial

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv

from fastml import rl
from fastml.rl._rollouts import DEFAULT_COPIES


def new_model(library, workload, data, policy_options):
    agent = workload.prepared(data)
    copies = DEFAULT_COPIES if workload.load.compiled and isinstance(agent, rl.PPO) else 1
    return getattr(library, type(agent).__name__)(
        "MlpPolicy",
        DummyVecEnv([partial(gymnasium.make, workload.load.name)] * copies),
        learning_rate=lambda left: agent.learning_rate * left,
        batch_size=agent.batch_size,
        policy_kwargs={"net_arch": list(agent.hidden_layer_sizes), **policy_options},
        device="cpu",
        seed=0,
        **_settings(agent, data.steps, copies),
    )


def _settings(agent, steps, copies):
    if isinstance(agent, rl.PPO):
        return {"n_steps": agent.rollout_steps // copies, "n_epochs": agent.epochs}
    replay = {
        "buffer_size": steps,
        "learning_starts": agent.warmup_steps,
        "train_freq": agent.train_every,
    }
    if isinstance(agent, rl.SAC):
        return replay
    return replay | {
        "n_steps": agent.lookahead,
        "target_update_interval": agent.target_every * agent.train_every,
        "exploration_fraction": agent.exploration_fraction,
        "exploration_final_eps": agent.epsilon,
    }


def learn(model, data):
    return model.learn(data.steps, log_interval=None)


def fit(library, workload, data, policy_options):
    return learn(new_model(library, workload, data, policy_options), data)


def score(workload, model):
    return workload.score(lambda x: model.predict(np.float32(x), deterministic=True)[0])
