"""scikit-learn."""

from functools import singledispatch

from sklearn import (
    cluster,
    decomposition,
    linear_model,
    mixture,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    semi_supervised,
)

from fastml.bench.features import Expansion, Scaling
from fastml.bench.generative import CountingBayes, GaussianBayes, Mixing, Smoothing
from fastml.bench.glm import Poisson
from fastml.bench.lasso import L1Logistic, Lasso, LassoPath, by_column
from fastml.bench.linear import Online, Prediction
from fastml.bench.logistic import Logistic
from fastml.bench.networks import Inference, SparseTraining
from fastml.bench.regression import Squares
from fastml.bench.spreading import Spreading
from fastml.bench.unsupervised import (
    Clustering,
    Decomposition,
    RandomizedDecomposition,
    Searching,
    Truncation,
)
from fastml.bench.workload import predicting
from fastml.runtime.cpu import usable_cores

# On fewer values than this, starting joblib's threads costs more than they save.
MIN_VALUES_FOR_THREADS = 500_000


@singledispatch
def contenders(workload, data):
    raise NotImplementedError(f"scikit-learn has no version of {workload.name}.")


@contenders.register
def online(workload: Online, data):
    n_jobs = usable_cores() if data.X.size >= MIN_VALUES_FOR_THREADS else 1
    return {"scikit-learn": workload.fitting(linear_model, data, n_jobs)}


@contenders.register
def prediction(workload: Prediction, data):
    ours = workload.fitted(data)
    model = linear_model.Perceptron().partial_fit(data.X, data.y, ours.classes_)
    model.coef_, model.intercept_ = ours.coef_, ours.intercept_
    return {"scikit-learn": predicting(model.predict, data.X, 1, ours.predict(data.X))}


@contenders.register
def scaling(workload: Scaling, data):
    return {"scikit-learn": workload.transforming(preprocessing, data)}


@contenders.register
def expansion(workload: Expansion, data):
    """Its products run faster in Fortran order than in the default."""
    return {
        f"scikit-learn, order {order}": workload.transforming(preprocessing, data, order=order)
        for order in "CF"
    }


@contenders.register
def inference(workload: Inference, data):
    """For dense layers with ReLU."""
    ours = workload.fitted(data)
    model = neural_network.MLPClassifier([layer.units for layer in workload.hidden])
    model.partial_fit(data.X, data.y, classes=ours.classes_)
    weights = ours.network_.get_weights()
    for position in range(len(model.coefs_)):
        model.coefs_[position] = weights[f"{position}.weight"]
        model.intercepts_[position] = weights[f"{position}.bias"]
    expected = ours.predict(data.X)
    return {"scikit-learn": predicting(model.predict, data.X, workload.batch_size, expected)}


@contenders.register
def sparse_training(workload: SparseTraining, data):
    return {"scikit-learn": workload.fitting(neural_network, data)}


@contenders.register
def logistic(workload: Logistic, data):
    return {"scikit-learn": workload.peer(linear_model.LogisticRegression(), data)}


@contenders.register
def squares(workload: Squares, data):
    return {"scikit-learn": workload.fitting(linear_model, data)}


@contenders.register
def lasso(workload: Lasso, data):
    model = linear_model.Lasso(workload.alpha, precompute=True)
    if workload.folds:
        model = linear_model.LassoCV(cv=workload.folds, precompute=True, n_jobs=usable_cores())
    return {"scikit-learn": workload.fitting(model, by_column(data.X), data)}


@contenders.register
def lasso_path(workload: LassoPath, data):
    X, path = by_column(data.X), linear_model.lasso_path
    return {"scikit-learn": workload.following(lambda a: path(X, data.y, alphas=a)[1], data)}


@contenders.register
def l1_logistic(workload: L1Logistic, data):
    model = linear_model.LogisticRegression(l1_ratio=1, solver="liblinear")
    return {"liblinear": workload.fitting(model, data.X.astype(float), data)}


@contenders.register
def poisson(workload: Poisson, data):
    return {
        f"scikit-learn, {solver}": workload.fitting(
            linear_model.PoissonRegressor(alpha=workload.alpha, solver=solver), data
        )
        for solver in ("newton-cholesky", "lbfgs")
    }


@contenders.register
def bayes(workload: GaussianBayes | CountingBayes, data):
    return {"scikit-learn": workload.fitting(naive_bayes, data)}


@contenders.register
def mixing(workload: Mixing, data):
    return {"scikit-learn": workload.fitting(mixture, data)}


@contenders.register
def smoothing(workload: Smoothing, data):
    """A tolerance as wide as float32's error lets its tree skip rows; large leaves help too."""
    return {
        f"scikit-learn, leaves of {size}": workload.fitting(
            neighbors, data, rtol=1e-5, leaf_size=size
        )
        for size in (40, 1000)
    }


@contenders.register
def spreading(workload: Spreading, data):
    return {"scikit-learn": workload.fitting(semi_supervised, data, usable_cores())}


@contenders.register
def clustering(workload: Clustering, data):
    return {
        f"scikit-learn, {algorithm}": workload.fitting(cluster, data, algorithm=algorithm)
        for algorithm in ("lloyd", "elkan")
    }


@contenders.register
def principal_components(workload: Decomposition, data):
    tall = len(data.X) >= data.X.shape[1]
    return {
        f"scikit-learn, {solver}": workload.fitting(decomposition, data, svd_solver=solver)
        for solver in (["covariance_eigh"] if tall else ["full", "randomized", "arpack"])
    }


@contenders.register
def randomized_components(workload: RandomizedDecomposition, data):
    return {"scikit-learn": workload.fitting(decomposition, data, svd_solver="randomized")}


@contenders.register
def truncation(workload: Truncation, data):
    return {"scikit-learn": workload.fitting(decomposition, data)}


@contenders.register
def searching(workload: Searching, data):
    return {"scikit-learn": workload.fitting(neighbors, data, n_jobs=usable_cores())}
