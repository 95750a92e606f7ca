"""Local steps with weight averaging, for SGD models and networks.

In a round, a few blocks each train a replica of the model with `partial_fit`, and the replicas'
weighted mean becomes the model. An epoch has as many rounds as it takes to use every block.
"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from fastml._fitting.columns import forget_columns
from fastml._fitting.progress import Progress
from fastml._fitting.stopping import Plateau, warn_if_blown_up, warn_not_converged
from fastml._fitting.targets import find_classes
from fastml.distributed._blocks import Block, Blocks
from fastml.linear._online import OnlineModel
from fastml.nn import CosineDecay, Pretrained
from fastml.nn._admission import names_in
from fastml.nn._optimized import Optimized
from fastml.nn.graph.layer import walk
from fastml.nn.net import Net
from fastml.runtime.streams import key_from

Mean = Callable[[Callable[[Any], Any]], Any]  # of one thing about each replica


def fit_by_averaging(estimator: Any, blocks: Blocks, replicas: int) -> None:
    linear = isinstance(estimator, OnlineModel)
    model = _starting_model(estimator, blocks)
    epochs, plateau = _stopping(model)
    options = {"classes": find_classes(blocks.census.classes)} if blocks.census else {}
    counted = blocks.with_weight
    rounds = -(-len(counted) // replicas)
    earlier = [] if linear else list(getattr(model, "loss_curve_", ()))
    curve: list[float] = []

    with Progress(estimator.verbose, epochs) as progress:
        while len(curve) < epochs and not plateau.reached:
            losses = np.zeros(len(blocks.sizes))
            for group in (counted[first::rounds] for first in range(rounds)):
                trained = blocks.each(_train, model, options, among=group)
                losses[group] = [replica.loss_curve_[-1] for replica in trained]
                model = _averaged(trained, blocks.sizes[group], blocks.masses[group])
                progress.advance(1 / rounds)
            curve.append(float(np.average(losses, weights=blocks.masses)))
            plateau.update(curve[-1])
            progress.show(loss=curve[-1])

    _record(model, earlier + curve, len(curve))
    parameters = estimator.get_params(deep=False)
    estimator.__dict__.update(model.__dict__ | parameters)
    untrained = getattr(model, "_untrained_loss", 0) if linear else model._history.untrained_loss
    warn_if_blown_up(curve[-1], untrained)
    if plateau.tol is not None and not plateau.reached:
        warn_not_converged("max_iter", epochs)


def _stopping(model: Any) -> tuple[int, Plateau]:
    """The most epochs, and the rule on the training loss that `fit` would follow."""
    if isinstance(model, Optimized):
        return model.epochs, Plateau(None, model.n_iter_no_change)
    grace = 0 if isinstance(model, OnlineModel) else 1
    return model.max_iter, Plateau(model.tol, model.n_iter_no_change + grace)


def _starting_model(estimator: Any, blocks: Blocks) -> Any:
    """What `partial_fit` may be given. One seed gives all replicas the same first weights."""
    model = copy.copy(estimator) if estimator.warm_start else clone(estimator)
    if isinstance(model, Net):
        _refuse_what_needs_one_fit(model)
    forget_columns(model)  # the blocks are plain arrays
    if isinstance(model, OnlineModel):
        model.__dict__.pop("t_", None)  # as in `fit`, the schedule starts again
    model.verbose = 0
    if not isinstance(model.random_state, int | np.integer):
        model.random_state = key_from(model.random_state) >> 32
    if getattr(model, "class_weight", None) == "balanced":
        classes, rows, weights = blocks.census
        totals = rows if isinstance(model, OnlineModel) else weights
        factors = totals.sum() / (len(totals) * np.where(totals > 0, totals, np.inf))
        model.class_weight = dict(zip(classes.tolist(), factors.tolist(), strict=True))
    return model


def _refuse_what_needs_one_fit(model: Net) -> None:
    """The replicas see plain arrays, and one block at a time."""
    layers, schedule = model._hidden(), model._schedule()
    if names_in(layers) or any(
        isinstance(x, Pretrained) and x.source.columns for x in walk(layers)
    ):
        raise ValueError(
            "On Dask, layers cannot take columns by name. Give Columns positions, and Pretrained "
            "the model's network_, whose columns must then come in the fitted order."
        )
    if isinstance(schedule, CosineDecay) and schedule.steps is None:
        raise ValueError("On Dask, CosineDecay needs steps: those that one replica takes in all.")


def _train(block: Block, model: Any, options: dict[str, Any]) -> Any:
    """`partial_fit` replaces fitted arrays and never writes to them, so a shallow copy will do."""
    return copy.copy(model).partial_fit(block.X, block.y, sample_weight=block.weights, **options)


def _averaged(replicas: list, sizes: np.ndarray, masses: np.ndarray) -> Any:
    """The replica that took the most steps keeps its counters, and takes the mean of the rest."""
    model, shares = replicas[sizes.argmax()], (masses / masses.sum()).tolist()

    def mean(part: Callable[[Any], Any]) -> Any:
        return sum(share * part(each) for share, each in zip(shares, replicas, strict=True))

    (_average_linear if isinstance(model, OnlineModel) else _average_network)(model, mean)
    return model


def _average_linear(model: Any, mean: Mean) -> None:
    model.coef_, model.intercept_ = mean(lambda m: m.coef_), mean(lambda m: m.intercept_)
    model.loss_curve_ = []
    if model._averaging is not None:  # coef_ is a mean over the steps, and the iterate is apart
        steps = model._averaging.steps
        model._averaging = model._averaging._replace(
            iterate=mean(lambda m: m._averaging.iterate),
            sums=steps[:, None] * model.coef_,
            intercept=mean(lambda m: m._averaging.intercept),
            intercept_sums=steps * model.intercept_,
        )


def _average_network(model: Any, mean: Mean) -> None:
    """The weights include running statistics. The optimiser's moments are averaged too."""
    weights, nodes = model.network_._weights, model.network_._graph.nodes
    for name in (name for node in nodes if node.training for name in node.weights):  # not frozen
        weights.packed(name)[:] = mean(lambda m, n=name: m.network_._weights.packed(n))  # type: ignore[misc]
    weights.changed()
    for at, moment in enumerate(model._history.moments):
        if moment is not None:
            moment.flat[:] = mean(lambda m, at=at: m._history.moments[at].flat)  # type: ignore[misc]
    del model._history.losses[:-1]


def _record(model: Any, curve: list[float], epochs: int) -> None:
    """Make the attributes speak of epochs, where `partial_fit` counted rounds."""
    model.loss_curve_, model.n_iter_ = curve, epochs
    if not isinstance(model, OnlineModel):
        model._history.losses, model.loss_ = list(curve), curve[-1]
        if hasattr(model, "best_loss_"):
            model.best_loss_ = min(curve)
