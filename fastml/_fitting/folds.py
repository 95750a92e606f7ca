"""One fold of a cross-validation, and the table of their results."""

import time
from numbers import Number
from traceback import format_exc
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import _safe_indexing, get_tags  # both in scikit-learn's documented API

from fastml._fitting.alerts import warn

Split = tuple[np.ndarray, np.ndarray]


class Fold(NamedTuple):
    estimator: Any
    fit_time: float
    score_time: float
    scores: dict[str, dict[str, Any]]  # by side, then by name; a score that failed may be absent
    failure: str | None = None  # the traceback of `fit`


class Trial(NamedTuple):
    """What all folds have in common."""

    estimator: Any
    X: Any
    y: Any
    scorer: Any
    to_fit: dict[str, Any]
    to_score: dict[str, Any]
    sides: tuple[str, ...]  # "test", and perhaps "train"
    error_score: float | str

    def run(self, split: Split) -> Fold:
        rows = dict(zip(("train", "test"), split, strict=True))
        model, start = clone(self.estimator), time.perf_counter()
        data, params = self._data(split[0], split[0]), self._cut(self.to_fit, split[0])
        try:
            model.fit(*data, **params)
        except Exception:
            if self.error_score == "raise":
                raise
            return Fold(model, time.perf_counter() - start, 0.0, {}, format_exc())
        del data
        times, scores = [time.perf_counter()], {}
        for side in self.sides:
            scores[side] = self._score(model, rows[side], rows["train"])
            times.append(time.perf_counter())
        return Fold(model, times[0] - start, times[1] - times[0], scores)

    def table(self, folds: list[Fold]) -> dict[str, np.ndarray]:
        """Each score of each side, over the folds."""
        if failures := [fold.failure for fold in folds if fold.failure]:
            causes = "\n".join(dict.fromkeys(failures))
            if len(failures) == len(folds):
                raise ValueError(f"All the {len(folds)} fits failed:\n{causes}")
            warn(
                f"{len(failures)} fits failed out of a total of {len(folds)}, and score "
                f"{self.error_score}. Set error_score='raise' to stop at the first.\n{causes}",
                FitFailedWarning,
            )
        found = (name for fold in folds for scores in fold.scores.values() for name in scores)
        return {
            f"{side}_{name}": np.array(
                [fold.scores.get(side, {}).get(name, self.error_score) for fold in folds]
            )
            for name in dict.fromkeys(found) or ["score"]
            for side in self.sides
        }

    def _score(self, model: Any, rows: np.ndarray, train: np.ndarray) -> dict[str, Any]:
        data, params = self._data(rows, train), self._cut(self.to_score, rows)
        try:
            given = self.scorer(model, *data, **params)
        except Exception:
            if self.error_score == "raise":
                raise
            self._warn_unscored(format_exc())
            return {}
        scores = dict(given) if isinstance(given, dict) else {"score": given}
        for name, score in scores.items():
            if isinstance(score, str) and score.startswith("Traceback"):  # one of several scorers
                self._warn_unscored(score)
                scores[name] = self.error_score
            elif getattr(score, "size", None) == 1:
                scores[name] = score.item()
            if not isinstance(scores[name], Number):
                raise ValueError(f"scoring must return a number, but {name!r} is {score!r}.")
        return scores

    def _warn_unscored(self, cause: str) -> None:
        warn(f"Scoring failed, so a fold has {self.error_score}:\n{cause}")

    def _data(self, rows: np.ndarray, train: np.ndarray) -> tuple[Any, ...]:
        """X, and any y. The columns of a precomputed kernel are the training rows."""
        X = _safe_indexing(self.X, rows)
        if get_tags(self.estimator).input_tags.pairwise:
            if getattr(self.X, "shape", None) != (_length(self.X),) * 2:
                raise ValueError("A precomputed kernel must be a square array or sparse matrix.")
            X = _safe_indexing(X, train, axis=1)
        return (X,) if self.y is None else (X, _safe_indexing(self.y, rows))

    def _cut(self, params: dict[str, Any], rows: np.ndarray) -> dict[str, Any]:
        """Parameters that have a value for each row are split like the rows."""
        return {
            name: _safe_indexing(value.tocsr() if sp.issparse(value) else value, rows)
            if _length(value) == _length(self.X)
            else value
            for name, value in params.items()
        }


def _length(value: Any) -> int | None:
    if hasattr(value, "shape"):
        return value.shape[0] if value.shape else None
    return len(value) if hasattr(value, "__len__") and not isinstance(value, str | dict) else None
