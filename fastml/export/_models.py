"""Linear models, projections and networks in ONNX.

Models of tables compute in their own float type, since a column far from zero would cost float32
its digits.
"""

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin

import fastml
from fastml.export import _networks
from fastml.export._graph import Graph
from fastml.export._steps import finish, transform
from fastml.linear._base import LinearModel
from fastml.nn._supervised import Supervised


@transform.register
def _(model: fastml.StandardScaler, g: Graph, x: str) -> str:
    x = g.compute_in(x, np.float64)
    x = g("Sub", x, model.mean_) if model.with_mean else x
    return g("Div", x, model.scale_) if model.with_std else x


@transform.register
def _(model: fastml.PCA, g: Graph, x: str) -> str:
    mean, axes = model._mean_and_axes()
    axes = axes / model._deviations(mean, axes, g.dtype)[:, None] if model.whiten else axes
    centred = g("Sub", g.compute_in(x, np.float64), mean)
    return g("MatMul", g.compute_in(centred, np.result_type(g.dtype, model.components_)), axes.T)


@transform.register
def _(model: fastml.TruncatedSVD, g: Graph, x: str) -> str:
    x = g.compute_in(x, np.result_type(g.dtype, model.components_))
    return g("MatMul", x, model._checked_axes().T)


@transform.register
def _(model: fastml.LinearDiscriminantAnalysis, g: Graph, x: str) -> str:
    centre, axes = model._projection()
    return g("MatMul", g("Sub", g.compute_in(x, np.float64), centre), axes)


@transform.register
def _(model: fastml.Autoencoder, g: Graph, x: str) -> str:
    return g("Flatten", _networks.forward(g, model._network(), x, model._code_at)[0])


@finish.register
def _(model: LinearModel | fastml.LinearDiscriminantAnalysis, g: Graph, x: str) -> None:
    coef = model.coef_.toarray() if sp.issparse(model.coef_) else np.asarray(model.coef_, float)
    column = coef.ndim == 2 and not sp.issparse(model.coef_)
    coef, intercept = np.atleast_2d(coef), np.asarray(model.intercept_, float).reshape(-1)
    binary = isinstance(model, ClassifierMixin) and len(coef) == 1
    if binary:
        coef, intercept = np.r_[-coef, coef], np.r_[-intercept, intercept]
    x = g.compute_in(x, np.result_type(g.dtype, getattr(model.coef_, "dtype", float)))
    scores = g("Add", g("MatMul", x, coef.T), intercept)
    if not isinstance(model, ClassifierMixin):
        shape = () if len(coef) == 1 and not column else (len(coef),)
        scores = g("Exp", scores) if getattr(model, "_log_link", False) else scores
        return g.output("prediction", g.reshape(scores, shape), shape)

    g.label(g("ArgMax", scores, axis=1, keepdims=0), model.classes_, ())
    if not hasattr(model, "predict_proba"):
        return g.output("scores", scores, (len(coef),))
    if getattr(model, "loss", None) == "modified_huber":  # equal shares where all would be 0
        shares = g("Add", g("Min", g("Max", scores, -1.0), 1.0), 1.0)
        shares = g("Max", shares, np.finfo(np.float32).tiny)
        chances = g("Div", shares, g("ReduceSum", shares, [1]))
    elif binary:
        chances = g.sigmoid(scores)
    elif isinstance(model, fastml.SGDClassifier):  # one against the rest, scaled to sum to 1
        softplus = g("Log", g("Add", g("Exp", g("Neg", g("Abs", scores))), 1.0))
        chances = g.softmax(g("Sub", g("Min", scores, 0.0), softplus))
    else:
        chances = g.softmax(scores)
    g.output("probabilities", chances, (len(coef),))


@finish.register
def _(model: fastml.nn.Network, g: Graph, x: str) -> None:
    g.output("output", *_networks.forward(g, model, x))


@finish.register
def _(model: Supervised, g: Graph, x: str) -> None:
    network = model._network()
    if not isinstance(model, ClassifierMixin):
        outputs, (*steps, _) = _networks.forward(g, network, x)
        outputs = g("Exp", outputs) if network.loss == "poisson" else outputs
        shape = (*steps, *model._target_shape)
        return g.output("prediction", g.reshape(outputs, shape), shape)
    logits, (*steps, width) = _networks.logits(g, network, x)
    squash = g.sigmoid if model._multilabel or width == 1 else g.softmax
    if model._multilabel:
        g.label(g.cast(g("Greater", logits, 0.0), np.int64), np.arange(2), (*steps, width))
    else:
        if width == 1:  # 1 - p would lose a small first probability
            logits, width = g("Concat", g("Neg", logits), logits, axis=-1), 2
        g.label(g("ArgMax", logits, axis=-1, keepdims=0), model.classes_, tuple(steps))
    g.output("probabilities", squash(logits), (*steps, width))


def decide(model: fastml.MinimumRiskClassifier, g: Graph) -> None:
    """Replace the label of the classifier whose outputs the graph has, and add the risks."""
    chances, shape, g.real = g.outputs["probabilities"]
    risks = g("MatMul", g.compute_in(chances, np.float64), model._losses())
    choices = risks
    if model.reject_cost is not None:
        choices = g("Pad", risks, [0, 0, 0, 1], float(model.reject_cost))
    g.label(g("ArgMin", choices, axis=1, keepdims=0), model._outcomes(), ())
    g.output("risks", risks, shape)
