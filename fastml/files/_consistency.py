"""Whether the parts of a loaded object fit each other.

A checksum shows that a file is as it was written, not that fastml wrote it. So before a model is
returned, its arrays must agree on their axes.
"""

from operator import attrgetter
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml._fitting.sparse import check_structure

# For each attribute, a letter for each axis; "*" stands for any leading axes. A number is the
# length of its one axis. In every class d is the features, and c the classes.
_COMMON = "n_features_in_:d feature_names_in_:d classes_:c"
_LINEAR = "coef_:*d"
_ONLINE = "coef_:kd intercept_:k _averaging.models:k _averaging.vectors:kp _averaging.sums:kp"
_TABULAR = "q_:sa policy_:s visits_:sa spaces_.n_actions:a spaces_.n_states:s"
_BANDIT = "n_arms:a counts_:a values_:a"
_GRAPH = "X_:nd label_distributions_:nc transduction_:n"
_RECOMMENDER = """
    user_ids_:u user_bias_:u user_factors_:uk item_ids_:i item_bias_:i item_factors_:ik
    _model.stranger:k
"""
_AXES = {
    "BayesianRidge": "coef_:d sigma_:dd X_offset_:d _root:dr",
    "ContentRecommender": _RECOMMENDER,
    "EpsilonGreedy": _BANDIT,
    "FiniteSolution": "values:hs q:hsa policy:hs",
    "GaussianMixture": "weights_:k means_:kd",
    "GaussianNB": "theta_:cd var_:cd class_prior_:c _summary.means:cd _summary.variances:cd",
    "GraphConvClassifier": f"{_GRAPH} _roots:n",
    "KMeans": "cluster_centers_:kd _masses:k",
    "KernelDensity": "points_:nd weights_:n",
    "KernelPerceptron": "support_vectors_:sd dual_coef_:ks intercept_:k _kernel.centre:d",
    "LabelSpreading": _GRAPH,
    "LinearDiscriminantAnalysis": "coef_:kd intercept_:k means_:cd priors_:c",
    "LinearRegression": _LINEAR,
    "LogisticRegression": "coef_:kd intercept_:k",
    "MatrixFactorization": _RECOMMENDER,
    "ModelBased": _TABULAR,
    "MultinomialNB": "feature_count_:cd feature_log_prob_:cd class_log_prior_:c _summary.sums:cd",
    "PCA": "components_:kd explained_variance_:k mean_:d _mean:d _seen.origin:d",
    "PairwiseRanker": _LINEAR,
    "Perceptron": _ONLINE,
    "QLearning": _TABULAR,
    "QuadraticDiscriminantAnalysis": "means_:cd priors_:c scalings_:c rotations_:c",
    "Ridge": _LINEAR,
    "RidgeCV": _LINEAR,
    "SGDClassifier": _ONLINE,
    "SGDRegressor": _LINEAR,
    "Solution": "values:s q:sa policy:s",
    "StandardScaler": "mean_:d var_:d scale_:d _moments.means:d _moments.variances:d",
    "ThermometerEncoder": "categories_:d",
    "ThompsonSampling": _BANDIT,
    "UCB": _BANDIT,
    "entries": "columns:n values:n weights:n",
}


def check(name: str, value: Any) -> None:
    lengths: dict[str, tuple[int, str]] = {}
    for rule in f"{_COMMON} {_AXES.get(name, '')}".split() if name != "Pipeline" else ():
        path, axes = rule.split(":")
        try:
            part = attrgetter(path)(value)
        except AttributeError:  # not fitted, or not with this option
            continue
        if part is None:
            continue
        shape = (len(part),) if isinstance(part, list) else getattr(part, "shape", ()) or (part,)
        if axes[0] == "*":
            axes, shape = axes[1:], shape[1 - len(axes) :]
        if len(shape) != len(axes):
            raise ValueError(f"its {name} has a {path} of {len(shape)} axes, not {len(axes)}.")
        for axis, length in zip(axes, shape, strict=True):
            expected, source = lengths.setdefault(axis, (length, path))
            if length != expected:
                raise ValueError(
                    f"its {name} has a length of {expected} in {source}, but {length} in {path}."
                )
    if name == "Pipeline" and value.memory is not None:
        raise ValueError("its Pipeline names a cache, from which a fit would read pickles.")
    if name == "rating history":
        seen, shape = value.by_user, (len(value.user_ids), len(value.item_ids))
        if (seen.starts.dtype, seen.columns.dtype) != (np.int64, np.int32):
            raise ValueError("its ratings have indices of the wrong type.")
        ratings = sp.csr_array((seen.values, seen.columns, seen.starts), shape)
        check_structure(ratings, "its table of ratings")
    if network := getattr(value, "__dict__", {}).get("network_"):
        _check_network(name, value, network)


def _check_network(name: str, model: Any, network: Any) -> None:
    outputs = network.output_shape[-1]
    if hasattr(model, "classes_") and len(model.classes_) != max(2, outputs):
        raise ValueError(f"its {name} has {len(model.classes_)} classes, but {outputs} outputs.")
    for moment in model._history.moments if hasattr(model, "_history") else ():
        if moment and (moment.shapes, moment.dtype) != (network._plan.shapes, network.dtype):
            raise ValueError(f"the optimiser's state in its {name} does not fit the weights.")
