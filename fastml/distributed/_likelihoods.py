"""Logistic regression and the generalised linear models.

The solver runs on the client, with a round for each question that it asks.
"""

from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
from sklearn.base import clone

from fastml._fitting.columns import fitted_labels
from fastml._fitting.targets import encode_labels, find_classes
from fastml.distributed._blocks import Block, Blocks
from fastml.linear import LogisticRegression
from fastml.linear._logistic import minimise
from fastml.linear._regression import check_factorisable
from fastml.linear._smooth.likelihood import (
    Curvature,
    LabelledRows,
    LikelihoodRows,
    Loss,
    RowSurvey,
)
from fastml.linear.glm import GeneralisedLinearModel

Recipe = Callable[[Block], LikelihoodRows]


def fit_logistic(model: LogisticRegression, blocks: Blocks) -> None:
    settings, classes = model._settings(), find_classes(blocks.census.classes)
    if settings.l1:
        check_factorisable(blocks.columns, "An L1 penalty on a cluster", "SGDClassifier")
        if len(classes) > 2:
            raise ValueError("On a cluster, an L1 penalty takes two classes; use SGDClassifier.")
    factors = None
    if model.class_weight is not None:
        factors = model._class_factors(classes, blocks.census.weights)
    start, settings = model._start(classes), settings._replace(names=fitted_labels(model))
    data = _Likelihood(blocks, partial(_labelled_rows, clone(model), classes, factors))
    data.summary.require_two_classes()
    model._adopt(*minimise(data, settings, start), classes, blocks.dtype)


def fit_generalised(model: GeneralisedLinearModel, blocks: Blocks) -> None:
    data = _Likelihood(blocks, partial(_target_rows, clone(model)))
    model._fit(data, data.ask("target_total", merge=np.add), blocks.dtype)


class _Likelihood:
    """The `Likelihood` of all blocks."""

    def __init__(self, blocks: Blocks, recipe: Recipe) -> None:
        self._blocks, self._recipe = blocks, recipe
        self.summary: RowSurvey = blocks.merged(_summary, recipe)

    def loss(self, theta: np.ndarray) -> Loss:
        return self.ask("loss", theta)

    def curvature(self, theta: np.ndarray, full: bool, grain: float = 0) -> Curvature:
        return self.ask("curvature", theta, full, grain)

    def hessian(self, theta: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return self.ask("hessian", theta, centre, merge=np.add)

    def ask(self, method: str, *args: Any, merge: Any = None) -> Any:
        return self._blocks.merged(_answer, self._recipe, methodcaller(method, *args), merge=merge)


def _summary(block: Block, recipe: Recipe) -> RowSurvey:
    return _answer(block, recipe, lambda rows: rows.summary)


def _answer(block: Block, recipe: Recipe, question: Callable[[LikelihoodRows], Any]) -> Any:
    rows = block.memo.pop("rows", None) or recipe(block)
    with np.errstate(over="ignore", invalid="ignore"):  # a trial step may be far too long
        answer = question(rows)
    block.memo["rows"] = rows
    return answer


def _labelled_rows(
    model: LogisticRegression, classes: np.ndarray, factors: np.ndarray | None, block: Block
) -> LikelihoodRows:
    """`factors` multiply the weights of each class."""
    codes, weights = encode_labels(block.y, classes), block.weights
    if factors is not None:
        weights = factors[codes] if weights is None else factors[codes] * weights
    design = model._design(block.X)
    return LabelledRows(design, codes, weights, len(classes), first_row=block.first_row)


def _target_rows(model: GeneralisedLinearModel, block: Block) -> LikelihoodRows:
    return model._rows(block.X, block.y, block.weights, model._family(), None, block.first_row)
