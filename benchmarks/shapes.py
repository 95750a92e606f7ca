"""The drop-ins beside scikit-learn on shapes and layouts around the workloads, to find cliffs."""

import warnings
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import all_estimators

import fastml
from benchmarks.scoreboard import Job, Scoreboard
from fastml.bench.race import Contender, Race
from fastml.bench.table import duration, ratio

# name: (rows, columns, layout)
SHAPES = {
    "100x2": (100, 2, np.float32),
    "100x10000": (100, 10_000, np.float32),
    "2000x1001": (2000, 1001, np.float32),
    "200000x2": (200_000, 2, np.float32),
    "float64": (20_000, 101, np.float64),
    "fortran": (20_000, 101, np.asfortranarray),
    "frame": (20_000, 101, partial(pd.DataFrame, dtype=np.float64)),
}
EPOCHS = {"max_iter": 3, "tol": None, "random_state": 0}
OPTIONS = {
    "Perceptron": EPOCHS,
    "SGDClassifier": EPOCHS,
    "LogisticRegression": {},
    "LinearRegression": {},
    "Ridge": {},
    "MLPClassifier": {"max_iter": 2, "random_state": 0},
    "StandardScaler": {},
    "GaussianNB": {},
    "KMeans": {"n_clusters": 10, "max_iter": 20, "tol": 0, "random_state": 0},
    "PCA": {"n_components": 2},
    "GaussianMixture": {"n_components": 3, "covariance_type": "diag", "random_state": 0},
}
# How much worse than scikit-learn's a score may be, as a share of its size or of 1.
WORSE = {"Perceptron": 0.3, "SGDClassifier": 0.3, "MLPClassifier": 0.3}
MOST_GROWTH = 12


@cache
def table(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Three overlapping classes."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=rows)
    X = rng.standard_normal((rows, columns), np.float32)
    X += (rng.normal(size=(3, columns)) * 2 / columns**0.5).astype(np.float32)[y]
    return X, y


def fitting(kind: type, X: Any, y: np.ndarray) -> Contender:
    def fit() -> Any:
        with warnings.catch_warnings(action="ignore"):
            return kind(**OPTIONS[kind.__name__]).fit(X, y if is_classifier(kind()) else y * 1.0)

    def score(model: Any) -> float:
        if hasattr(model, "explained_variance_"):
            return float(model.explained_variance_.sum())
        return float(model.score(X, y) if hasattr(model, "score") else model.scale_.mean())

    return Contender(fit, score)


def raced(**contenders: Contender) -> Race:
    race = Race(contenders)
    for _ in range(2):
        race.round()
    return race


def every_shape(name: str, board: Scoreboard) -> None:
    kinds = {"ours": getattr(fastml, name), "theirs": dict(all_estimators())[name]}
    for shape, (rows, columns, layout) in SHAPES.items():
        X, y = table(rows, columns)
        race = raced(**{who: fitting(kind, layout(X), y) for who, kind in kinds.items()})
        ours, theirs = race.scores.values()
        if not ours >= theirs - WORSE.get(name, 0.02) * max(1, abs(theirs)):
            raise ValueError(f"On {shape}, {name} scores {ours}, and scikit-learn's {theirs}.")
        figure = f"{shape}: {duration(race.best['ours'])}, speed-up over scikit-learn"
        board.at_least(name, figure, race.best["theirs"] / race.best["ours"], 1)


def growing(name: str, board: Scoreboard) -> None:
    kind = getattr(fastml, name)
    small, large = (fitting(kind, *table(rows, 200)) for rows in (60_000, 600_000))
    race = raced(small=small._replace(score=bool), large=large._replace(score=bool))
    growth = race.best["large"] / race.best["small"]
    board.at_most(name, "time for 600,000 rows against 60,000", growth, MOST_GROWTH, ratio)


JOBS: dict[str, Job] = {
    **{f"shapes_{name}": partial(every_shape, name) for name in OPTIONS},
    **{f"growth_{name}": partial(growing, name) for name in OPTIONS},
}
