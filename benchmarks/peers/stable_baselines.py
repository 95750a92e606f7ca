"""Stable-Baselines3 with fused Adam, on one thread and on all, and always on Gymnasium.

It has no Double DQN, so an update of its DQN is one forward pass cheaper.
"""

from functools import partial

import stable_baselines3
import torch

from benchmarks.peers import baselines
from fastml.bench.race import Contender
from fastml.runtime.cpu import usable_cores


def fit(workload, data, threads):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        options = {"optimizer_kwargs": {"fused": True}}
        return baselines.fit(stable_baselines3, workload, data, options)
    finally:
        torch.set_num_threads(before)


def contenders(workload, data):
    return {
        f"stable-baselines3, threads={threads}": Contender(
            partial(fit, workload, data, threads), partial(baselines.score, workload)
        )
        for threads in sorted({1, usable_cores()})
    }
