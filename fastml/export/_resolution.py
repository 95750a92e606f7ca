"""Noticing, from a fitted model alone, that float32 is too coarse for its input or its answers."""

from functools import singledispatch
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree
from sklearn.base import ClassifierMixin

import fastml
from fastml._fitting.alerts import warn
from fastml.generative._base import GaussianClassifier
from fastml.linear._base import LinearModel
from fastml.linear._squares.summary import Summary
from fastml.neighbors._base import Neighbourhoods
from fastml.nn._estimator import NetworkEstimator
from fastml.rl._neural import NeuralAgent

_EPSILON = float(np.finfo(np.float32).eps)
_SHARE = 0.01  # of a quantity's spread, that rounding may take unremarked
_CONSTANT = 1e-14  # of the mean; a smaller deviation is float64's rounding
_NULL_AXIS = 1e-6  # of the largest deviation; an axis with less holds only the fit's own rounding

# The size at which some quantities are rounded, and the spread that they have to resolve.
Scales = tuple[Any, Any]


def warn_if_unresolved(steps: list) -> None:
    for step in steps:
        size, spread = np.broadcast_arrays(*map(np.atleast_1d, _scales(step)))
        share = np.divide(_EPSILON * size, spread, out=np.zeros(size.shape), where=spread > 0)
        if share.max(initial=0) > _SHARE:
            worst = share.argmax()
            warn(
                f"float32 is too coarse for this {type(step).__name__}: it works with values of "
                f"about {size[worst]:.3g}, which float32 holds in steps of up to "
                f"{_EPSILON * size[worst]:.2g}, and must resolve {spread[worst]:.2g}. Export with "
                "to_onnx(model, path, dtype='float64'), or subtract an offset before the fit."
            )
            return


@singledispatch
def _scales(model: Any) -> Scales:
    return 0.0, 1.0


@_scales.register
def _(model: fastml.StandardScaler) -> Scales:
    if model.mean_ is None:
        return 0.0, 1.0
    return np.abs(model.mean_), _unless_constant(np.sqrt(model._moments.variances), model.mean_)


@_scales.register
def _(model: NeuralAgent) -> Scales:
    mean, gain = model.observation_mean_, model.observation_gain_
    if mean is None or gain is None:
        return 0.0, 1.0
    return np.abs(mean), np.divide(1, gain, out=np.zeros(len(gain)), where=gain > 0)


@_scales.register
def _(model: GaussianClassifier | fastml.GaussianMixture) -> Scales:
    source: Any = model._mixture() if isinstance(model, fastml.GaussianMixture) else None
    wide = np.dtype(np.float64)
    means, factors, *_ = source.gaussians(wide) if source else model._gaussians(wide)
    gains = np.linalg.norm(factors, axis=1) if factors.ndim == 3 else factors
    # Where a class is constant in a column, only what tells the classes apart must be resolved.
    return np.abs(means[0]).max(0), np.maximum(1 / gains.min(0), np.ptp(means[0], axis=0))


@_scales.register
def _(model: fastml.KernelDensity) -> Scales:
    points, _, bandwidths = model._state()
    return np.abs(points).max(0) * (points.dtype != np.float32), bandwidths


@_scales.register
def _(model: Neighbourhoods) -> Scales:
    if sp.issparse(rows := model._rows) or rows.dtype == np.float32:
        return 0.0, 1.0
    return np.linalg.norm(rows.mean(0)), np.linalg.norm(rows.std(0))


@_scales.register
def _(model: fastml.PCA) -> Scales:
    if model.components_.dtype == np.float32:  # it was fitted on what it will be given
        return 0.0, 1.0
    deviations = np.sqrt(model.explained_variance_.clip(0))
    sizes = np.linalg.norm(model.components_ * model.mean_, axis=1)
    return sizes, deviations * (deviations > _NULL_AXIS * deviations.max(initial=0))


@_scales.register
def _(model: fastml.KMeans) -> Scales:
    """A row must be placed within a cluster, or at least between the two nearest centres."""
    centres = np.unique(model.cluster_centers_, axis=0)
    if centres.dtype == np.float32:
        return 0.0, 1.0
    radius = np.sqrt(model.inertia_ / model._masses.sum())
    gaps = KDTree(centres).query(centres, [2])[0][:, 0] if len(centres) > 1 else 0
    return np.linalg.norm(centres, axis=1), np.maximum(gaps, radius)


@_scales.register
def _(model: LinearModel | fastml.LinearDiscriminantAnalysis) -> Scales:
    coef = np.atleast_2d(model.coef_.toarray() if sp.issparse(model.coef_) else model.coef_)
    if coef.dtype == np.float32:
        return 0.0, 1.0
    intercept = np.abs(np.ravel(model.intercept_))
    if summary := getattr(model, "_summary", None):
        return _of_predictions(summary, coef, intercept)
    # The intercept cancels the terms of a typical row, so it has their size. Their spread is not
    # kept: a step of 1 in each column stands in, unless the model's own doubt is larger.
    if isinstance(model, ClassifierMixin):
        doubt = np.ones(1)
    else:
        bayesian = isinstance(model, fastml.BayesianRidge)
        precision = model.alpha_ if bayesian else getattr(model, "noise_precision_", np.inf)
        with np.errstate(divide="ignore"):
            doubt = np.ravel(precision) ** -0.5
    step = np.abs(coef).sum(axis=1)
    return intercept, np.maximum(step, doubt) * (step > 0)


def _of_predictions(summary: Summary, coef: np.ndarray, intercept: np.ndarray) -> Scales:
    """The size of the terms of a prediction, and the deviation of its target."""
    summary = summary._replace(intercept=True)  # the spread is about the means in any case
    centred, columns = summary.centred(), summary.columns
    squares = np.square(centred).sum(axis=0) if summary.is_root else centred.diagonal().clip(0)
    means, deviations = summary.means(), np.sqrt(squares / summary.total)
    terms = np.linalg.norm(coef * np.hypot(means, deviations)[:columns], axis=1)
    return np.maximum(terms, intercept), _unless_constant(deviations, means)[columns:]


def _unless_constant(deviations: np.ndarray, means: np.ndarray) -> np.ndarray:
    return deviations * (deviations > _CONSTANT * np.abs(means))


@_scales.register
def _(model: fastml.nn.Network | NetworkEstimator) -> Scales:
    """A float32 network rounds its input as the file does. Others show it in a first BatchNorm."""
    network = model if isinstance(model, fastml.nn.Network) else model._network()
    weights = network.get_weights()
    if network._real == np.float32 or "0.running_mean" not in weights:
        return 0.0, 1.0
    return np.abs(weights["0.running_mean"]), np.sqrt(weights["0.running_variance"])
