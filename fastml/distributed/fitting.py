"""`fit`: which estimators a cluster can fit, and how."""

from functools import partial
from numbers import Integral
from typing import Any, TypeVar

from distributed import Client, get_client
from sklearn.utils import check_scalar

from fastml._fitting.atomic import atomic_fit
from fastml.distributed._averaging import fit_by_averaging
from fastml.distributed._kmeans import fit_kmeans
from fastml.distributed._likelihoods import fit_generalised, fit_logistic
from fastml.distributed._loading import load, require_collection
from fastml.distributed._squares import fit_elastic_net, fit_least_squares
from fastml.distributed._summaries import fit_naive_bayes, fit_pca, fit_scaler
from fastml.features import StandardScaler
from fastml.generative import GaussianNB, MultinomialNB
from fastml.linear import (
    ElasticNet,
    GammaRegressor,
    Lasso,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
    SGDClassifier,
    SGDRegressor,
    TweedieRegressor,
)
from fastml.nn import MLPClassifier, MLPRegressor, NetClassifier, NetRegressor
from fastml.unsupervised import PCA, KMeans

Estimator = TypeVar("Estimator")

_AVERAGED = (SGDClassifier, SGDRegressor, MLPClassifier, MLPRegressor, NetClassifier, NetRegressor)
_METHODS: dict[type, Any] = {
    LinearRegression: fit_least_squares,
    Ridge: fit_least_squares,
    Lasso: fit_elastic_net,
    ElasticNet: fit_elastic_net,
    **dict.fromkeys((PoissonRegressor, GammaRegressor, TweedieRegressor), fit_generalised),
    StandardScaler: fit_scaler,
    PCA: fit_pca,
    GaussianNB: fit_naive_bayes,
    MultinomialNB: fit_naive_bayes,
    KMeans: fit_kmeans,
    LogisticRegression: fit_logistic,
    **dict.fromkeys(_AVERAGED, fit_by_averaging),
}

# What `partial_fit` cannot do, and what to use instead.
_NOT_AVERAGED = {
    ("early_stopping", True): "a number of epochs, or tol on the training loss",
    ("learning_rate", "adaptive"): "another schedule",
    ("solver", "lbfgs"): "solver='adam'",
}


def fit(
    estimator: Estimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    replicas: int | None = None,
    client: Client | None = None,
) -> Estimator:
    """Fit `estimator` to rows that are spread over a Dask cluster.

    Parameters
    ----------
    estimator : estimator
        Least squares with any penalty, logistic regression, the generalised linear models, the
        scaler, PCA, naive Bayes and k-means get the answer of their own `fit`.
        SGD models and networks train by averaging weights.
    X : Dask array or data frame
        Each partition with rows is one task a round.
    y, sample_weight : Dask array, series or data frame, or array-like, optional
        Matched to X by position, however they are partitioned. What they share with X, such as a
        shuffle, is computed once.
    replicas : int, optional
        For SGD models and networks: how many partitions train at once, between averages. By
        default, as many as the cluster has threads.
    client : distributed.Client, optional
        By default, the current one.

    Returns
    -------
    estimator
        The one given, fitted, with no tie to the cluster. A failed fit leaves it as it was.
    """
    if isinstance(estimator, type):
        raise TypeError(f"Pass an estimator, such as {estimator.__name__}(), and not its class.")
    if (kind := type(estimator)) not in _METHODS:
        raise TypeError(
            f"fastml.distributed.fit does not support {kind.__module__}.{kind.__name__}. It takes "
            f"fastml's {', '.join(sorted(known.__name__ for known in _METHODS))}. Fit the steps "
            "of a pipeline in turn, and run a search under joblib's Dask backend."
        )
    require_collection(X)
    if replicas is not None:
        check_scalar(replicas, "replicas", Integral, min_val=1)
    _fit(estimator, X, y, sample_weight, replicas, client or _current_client())
    return estimator


@atomic_fit
def _fit(estimator: Any, X: Any, y: Any, weights: Any, replicas: Any, client: Client) -> None:
    _refuse_options(estimator, weights)
    method, resumed = _METHODS[type(estimator)], False
    if method is fit_by_averaging:
        method = partial(method, replicas=replicas or sum(client.nthreads().values()) or 1)
        resumed = estimator.warm_start and hasattr(estimator, "n_features_in_")
    method(estimator, load(client, estimator, X, y, weights, reset=not resumed))


def _refuse_options(estimator: Any, sample_weight: Any) -> None:
    """Before any data is read."""
    if isinstance(estimator, _AVERAGED):
        for (name, value), instead in _NOT_AVERAGED.items():
            idle = name == "learning_rate" and getattr(estimator, "solver", None) == "adam"
            if getattr(estimator, name, None) == value and not idle:
                raise ValueError(f"{name}={value!r} is not supported on a cluster; use {instead}.")
    if isinstance(estimator, KMeans) and callable(estimator.init):
        raise ValueError("A callable init needs all of X in memory; pass the centres themselves.")
    if isinstance(estimator, PCA) and sample_weight is not None:
        raise ValueError("PCA takes no sample_weight.")


def _current_client() -> Client:
    try:
        return get_client()
    except ValueError:
        raise ValueError(
            "There is no Dask client. Connect one first, as in distributed.Client(address)."
        ) from None
