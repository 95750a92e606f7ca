"""Models that score a row by densities, in ONNX. They compute in float64."""

import numpy as np

import fastml
from fastml.export._distances import squared_distances
from fastml.export._graph import Graph
from fastml.export._steps import finish
from fastml.generative._base import GaussianClassifier, log
from fastml.kernels.unsupervised.gaussians import Gaussians

_WIDE = np.dtype(np.float64)


@finish.register
def _(model: GaussianClassifier, g: Graph, x: str) -> None:
    g.classify(_scores(g, x, model._gaussians(_WIDE)), model.classes_)


@finish.register
def _(model: fastml.GaussianMixture, g: Graph, x: str) -> None:
    gaussians = model._mixture().gaussians(_WIDE)
    scores = _scores(g, x, gaussians)
    g.classify(scores, np.arange(len(gaussians.offsets)))
    g.output("log_density", _log_sum_exp(g, scores), ())


@finish.register
def _(model: fastml.MultinomialNB, g: Graph, x: str) -> None:
    x, logs = g.compute_in(x, _WIDE), np.asarray(model.feature_log_prob_, float).T
    unseen = np.isinf(logs)  # a word that a row lacks counts 0, not 0 * -inf
    scores = g("Add", g("MatMul", x, np.where(unseen, 0, logs)), model.class_log_prior_)
    if unseen.any():
        impossible = g("Greater", g("MatMul", g("Abs", x), unseen * 1.0), 0.0)
        scores = g("Where", impossible, -np.inf, scores)
    g.classify(scores, model.classes_)


@finish.register
def _(model: fastml.KernelDensity, g: Graph, x: str) -> None:
    points, weights, bandwidths = model._state()
    shares = np.full(len(points), 1 / len(points)) if weights is None else weights / weights.sum()
    squares = squared_distances(g, x, points, 1 / bandwidths)
    offsets = log(shares) - np.log(np.sqrt(2 * np.pi) * bandwidths).sum()
    g.output("log_density", _log_sum_exp(g, g("Add", g("Mul", squares, -0.5), offsets)), ())


def _scores(g: Graph, x: str, gaussians: Gaussians) -> str:
    """(n, count): offsets[k] - |factors[k] (x - means[k])|^2 / 2."""
    gaps = g("Sub", g("Unsqueeze", g.compute_in(x, _WIDE), [0]), gaussians.means[0][:, None])
    if gaussians.factors.ndim == 3:
        whitened = g("MatMul", gaps, gaussians.factors.swapaxes(1, 2))
    else:
        whitened = g("Mul", gaps, gaussians.factors[:, None])
    squares = g("Transpose", g("ReduceSumSquare", whitened, axes=[2], keepdims=0))
    return g("Add", g("Mul", squares, -0.5), gaussians.offsets)


def _log_sum_exp(g: Graph, scores: str) -> str:
    top = g("ReduceMax", scores, axes=[1])
    total = g("ReduceSum", g("Exp", g("Sub", scores, top)), [1])
    return g.reshape(g("Add", g("Log", total), top), ())
