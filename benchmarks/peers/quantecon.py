"""QuantEcon's DiscreteDP."""

from functools import partial

import numpy as np
from quantecon.markov import DiscreteDP

from fastml.bench.planning import TOL, Planning


def contenders(workload: Planning, data):
    pairs = np.divmod(np.arange(data.R.size), data.R.shape[1])

    def solve(method, **options):
        model = DiscreteDP(data.R.ravel(), data.P, data.discount, *pairs)
        return model.solve(method, epsilon=2 * TOL, max_iter=10**6, **options).v  # within half that

    if workload.plain:
        return {"QuantEcon VI": data.solving(partial(solve, "vi"))}
    ways = {f"QuantEcon MPI, k={k}": partial(solve, "mpi", k=k) for k in (5, 20, 80)}
    rows, successors = data.P.nonzero()
    if len(data.R) < 1000 or abs(pairs[0][rows] - successors).max() < 10:  # cheap to factorise
        ways["QuantEcon PI"] = partial(solve, "pi")
    return {label: data.solving(run) for label, run in ways.items()}
