"""cmfrec's ALS, from a frame of ids, by conjugate gradients and by Cholesky."""

from functools import partial

import numpy as np
import pandas as pd
from cmfrec import CMF

from fastml.bench.race import Contender
from fastml.bench.recommenders import BIAS_ALPHA, Factoring
from fastml.runtime.cpu import usable_cores


def contenders(workload: Factoring, data):
    table = pd.DataFrame(data.pairs, columns=["UserId", "ItemId"]).assign(Rating=data.ratings)

    def fit(use_cg):
        return CMF(
            k=workload.n_factors,
            lambda_=np.array([BIAS_ALPHA] * 2 + [workload.alpha] * 4, "f4"),
            niter=workload.sweeps,
            use_cg=use_cg,
            finalize_chol=False,
            precompute_for_predictions=False,
            use_float=True,
            nthreads=usable_cores(),
        ).fit(table)

    def score(model):
        return workload.judged(data, lambda pairs: model.predict(*pairs.T))

    ways = {"cmfrec CG": True, "cmfrec Cholesky": False}
    return {label: Contender(partial(fit, use_cg), score) for label, use_cg in ways.items()}
