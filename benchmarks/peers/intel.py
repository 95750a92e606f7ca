"""scikit-learn-intelex, Intel's extension of scikit-learn."""

from functools import singledispatch

from sklearnex import cluster, linear_model

from fastml.bench.logistic import Logistic
from fastml.bench.regression import Squares
from fastml.bench.unsupervised import Clustering


@singledispatch
def contenders(workload, data):
    raise NotImplementedError(f"scikit-learn-intelex has no version of {workload.name}.")


@contenders.register
def logistic(workload: Logistic, data):
    return {"Intel": workload.peer(linear_model.LogisticRegression(), data)}


@contenders.register
def squares(workload: Squares, data):
    return {"Intel": workload.fitting(linear_model, data)}


@contenders.register
def clustering(workload: Clustering, data):
    return {"Intel": workload.fitting(cluster, data)}
