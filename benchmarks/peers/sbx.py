"""Stable-Baselines3's agents in JAX.

A new agent compiles its updates anew, which a long run would not feel. So one agent is kept, and
each timed call goes on with it; the first call, which compiles, is the one that is scored.
"""

from functools import partial

import sbx

from benchmarks.peers import baselines
from fastml.bench.race import Contender


def contenders(workload, data):
    model = baselines.new_model(sbx, workload, data, {})
    return {
        "sbx": Contender(partial(baselines.learn, model, data), partial(baselines.score, workload))
    }
