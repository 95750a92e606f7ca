"""Logistic regression: the solver runs on the client, with a round for each question it asks."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from fastml._fitting.targets import encode_labels, find_classes
from fastml.distributed._blocks import Block, Blocks
from fastml.linear import LogisticRegression
from fastml.linear._likelihood import Curvature, Loss, Rows, Summary
from fastml.linear._optimum import minimise


class _Recipe(NamedTuple):
    """How a block becomes `Rows`."""

    model: LogisticRegression  # unfitted
    classes: np.ndarray
    factors: np.ndarray | None  # on the weights of each class


def fit_logistic(model: LogisticRegression, blocks: Blocks) -> None:
    settings, classes = model._settings(), find_classes(blocks.census.classes)
    factors = None
    if model.class_weight is not None:
        factors = model._class_factors(classes, blocks.census.weights)
    start = model._start(classes)
    data = _Likelihood(blocks, _Recipe(clone(model), classes, factors))
    data.summary.require_two_classes()
    model._adopt(*minimise(data, settings, start), classes, blocks.dtype)


class _Likelihood:
    """The `Likelihood` of all blocks."""

    def __init__(self, blocks: Blocks, recipe: _Recipe) -> None:
        self._blocks, self._recipe = blocks, recipe
        self.summary: Summary = blocks.merged(_summary, recipe)

    def loss(self, theta: np.ndarray) -> Loss:
        return self._blocks.merged(_answer, self._recipe, Rows.loss, theta)

    def curvature(self, theta: np.ndarray, full: bool, grain: float = 0) -> Curvature:
        return self._blocks.merged(_answer, self._recipe, Rows.curvature, theta, full, grain)

    def hessian(self, theta: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return self._blocks.merged(_answer, self._recipe, Rows.hessian, theta, centre, merge=np.add)


def _summary(block: Block, recipe: _Recipe) -> Summary:
    return _answer(block, recipe, getattr, "summary")


def _answer(block: Block, recipe: _Recipe, question: Any, *args: Any) -> Any:
    rows = block.memo.pop("rows", None) or _rows(block, *recipe)
    with np.errstate(over="ignore", invalid="ignore"):  # a trial step may be far too long
        answer = question(rows, *args)
    block.memo["rows"] = rows
    return answer


def _rows(
    block: Block, model: LogisticRegression, classes: np.ndarray, factors: np.ndarray | None
) -> Rows:
    codes, weights = encode_labels(block.y, classes), block.weights
    if factors is not None:
        weights = factors[codes] if weights is None else factors[codes] * weights
    return Rows(model._design(block.X), codes, weights, len(classes), first_row=block.first_row)
