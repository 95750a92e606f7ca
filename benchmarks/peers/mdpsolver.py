"""mdpsolver. It takes nested lists, which are made outside the timing."""

from functools import partial

import mdpsolver
import numpy as np
import scipy.sparse as sp

from fastml.bench.planning import TOL, Planning


def contenders(workload: Planning, data):
    P, actions = sp.csr_array(data.P), data.R.shape[1]

    def nested(entries):
        rows = [row.tolist() for row in np.split(entries, P.indptr[1:-1])]
        return [rows[first : first + actions] for first in range(0, len(rows), actions)]

    tables = {"tranMatProbs": nested(P.data), "tranMatColumns": nested(P.indices)}
    rewards = data.R.tolist()

    def solve(**options):
        model = mdpsolver.model()
        model.mdp(data.discount, rewards, **tables)
        model.solve(tolerance=TOL, **options)
        return np.array(model.getValueVector())

    return {f"mdpsolver MPI, k={k}": data.solving(partial(solve, parIterLim=k)) for k in (10, 100)}
