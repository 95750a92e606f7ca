"""Stable-Baselines3's DQN with fused Adam, on one thread and on all.

It has no Double DQN, so an update of its own is one forward pass cheaper.
"""

from functools import partial

import numpy as np
import torch
from stable_baselines3 import DQN

from fastml.bench.race import Contender
from fastml.runtime.cpu import usable_cores


def fit(agent, data, threads):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        return DQN(
            "MlpPolicy",
            data.env,
            learning_rate=lambda left: agent.learning_rate * left,
            buffer_size=data.steps,
            learning_starts=agent.warmup_steps,
            batch_size=agent.batch_size,
            train_freq=agent.train_every,
            n_steps=agent.lookahead,
            target_update_interval=agent.target_every * agent.train_every,
            exploration_fraction=agent.exploration_fraction,
            exploration_final_eps=agent.epsilon,
            policy_kwargs={
                "net_arch": list(agent.hidden_layer_sizes),
                "optimizer_kwargs": {"fused": True},
            },
            device="cpu",
            seed=0,
        ).learn(data.steps, log_interval=None)
    finally:
        torch.set_num_threads(before)


def contenders(workload, data):
    def score(model):
        return workload.score(lambda x: model.predict(np.float32(x), deterministic=True)[0])

    return {
        f"stable-baselines3, threads={threads}": Contender(
            partial(fit, workload.prepared(data), data, threads), score
        )
        for threads in sorted({1, usable_cores()})
    }
