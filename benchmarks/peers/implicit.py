"""implicit's ALS and lists, with BLAS on one thread as it asks. Ids are numbered for it untimed."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import ThreadpoolController

from fastml.bench.race import Contender
from fastml.bench.recommenders import CONFIDENCE, Listing, numbered
from fastml.runtime.cpu import usable_cores

serial_blas = partial(ThreadpoolController().limit, limits=1, user_api="blas")


def contenders(workload, data):
    seen, places = numbered(data)
    seen = sp.csr_matrix(seen)
    seen.data[:] = 1 + CONFIDENCE
    return (_lists if isinstance(workload, Listing) else _fits)(workload, data, seen, places)


def _fits(workload, data, seen, places):
    def fit():
        with serial_blas():
            options = {
                "iterations": workload.sweeps,
                "num_threads": usable_cores(),
                "random_state": 0,
            }
            model = AlternatingLeastSquares(workload.n_factors, workload.alpha, **options)
            model.fit(seen, show_progress=False)
        return model

    def predict(model, pairs):
        users, items = places(pairs)
        return np.einsum("ij,ij->i", model.user_factors[users], model.item_factors[items])

    return {"implicit CG": Contender(fit, lambda m: workload.judged(data, partial(predict, m)))}


def _lists(workload, data, seen, _):
    fitted = workload.model(data)
    with serial_blas():
        model = AlternatingLeastSquares(workload.n_factors, num_threads=usable_cores())
    model.user_factors, model.item_factors = fitted.user_factors_, fitted.item_factors_
    threaded = workload.listing(
        data, fitted, lambda users: model.recommend(users, seen[users], workload.k)
    )

    def run():
        with serial_blas():
            return threaded.run()

    return {"implicit": threaded._replace(run=run), "implicit, threaded BLAS": threaded}
