"""The folds of an estimator that chooses its own penalty."""

from typing import Any, ClassVar

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

Split = tuple[np.ndarray, np.ndarray]


class Splitting:
    """Its `fit` takes `groups`, and with metadata routing whatever else its `cv` asks for."""

    cv: Any
    __metadata_request__fit: ClassVar[dict] = {"groups": False}  # it is the splitter that asks

    def get_metadata_routing(self) -> MetadataRouter:
        """How `fit` passes metadata on to its splitter."""
        mapping = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(splitter=self.cv, method_mapping=mapping)

    def _splits(self, X: Any, y: np.ndarray, groups: Any, params: dict[str, Any]) -> list[Split]:
        require_routing(params)
        routed = process_routing(self, "fit", **params).splitter.split if params else {}
        splitter = check_cv(self.cv, y, classifier=is_classifier(self))
        return listed(splitter.split(X, y, **{"groups": groups, **routed}), len(y))


def require_routing(params: dict[str, Any]) -> None:
    if params and not get_config()["enable_metadata_routing"]:
        raise TypeError(
            f"fit got the unexpected argument {min(params)!r}. To pass it to the splitter "
            "or the scorer, call sklearn.set_config(enable_metadata_routing=True)."
        )


def listed(folds: Any, rows: int) -> list[Split]:
    """As arrays of row numbers."""
    numbers = np.arange(rows)
    splits = [(numbers[train], numbers[test]) for train, test in folds]
    if not splits or not all(len(test) for _, test in splits):
        raise ValueError("cv must give at least one split, and each needs a test row.")
    return splits


def training_weights(weights: np.ndarray | None, train: np.ndarray, rows: int) -> np.ndarray:
    """Weights that choose a fold's rows, which so need no copy."""
    chosen = np.bincount(train, minlength=rows) * (1.0 if weights is None else weights)
    if not chosen.any():
        raise ValueError("A fold has no training row with any weight; use other splits.")
    return chosen


def require_test_weight(weights: np.ndarray) -> None:
    if not weights.any():
        raise ValueError("A fold has no test row with any weight; use other splits.")


def check_ratios(given: Any) -> list[float]:
    ratios = np.atleast_1d(np.asarray(given, float))
    if ratios.ndim > 1 or not ratios.size or not ((ratios >= 0) & (ratios <= 1)).all():
        raise ValueError(f"The l1 ratios must be numbers from 0 to 1, but are {given!r}.")
    return ratios.tolist()
