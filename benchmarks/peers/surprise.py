"""Surprise's SVD, which is SGD on one thread."""

import pandas as pd
from surprise import SVD, Dataset, Reader

from fastml.bench.race import Contender
from fastml.bench.recommenders import Descending


def contenders(workload: Descending, data):
    table = pd.DataFrame(data.pairs).assign(rating=data.ratings)
    reader = Reader(rating_scale=(data.ratings.min(), data.ratings.max()))

    def fit():
        # Its default step of 0.005 leaves it far from fitted after these epochs.
        model = SVD(
            workload.n_factors, 2 * workload.sweeps, lr_all=0.015, reg_all=0.06, random_state=0
        )
        return model.fit(Dataset.load_from_df(table, reader).build_full_trainset())

    def score(model):
        return workload.judged(data, lambda pairs: [model.predict(*p).est for p in pairs.tolist()])

    return {"Surprise SVD": Contender(fit, score)}
