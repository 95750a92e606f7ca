"""What production asks for besides a fit: loading a model, and training on a stream."""

import hashlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.base import clone, is_classifier

import fastml
from benchmarks.scoreboard import Job, Scoreboard
from fastml import nn
from fastml.bench.catalog import WORKLOADS
from fastml.bench.race import ROUNDS, Contender, Race

CHUNK = 10_000
SHARE_OF_SPEED = 0.8

WIDE = [nn.Dense(256, "relu"), nn.Dense(128, "relu")]
MODELS = {
    "sgd": fastml.SGDClassifier("log_loss", max_iter=1, tol=None),
    "mlp_wide": fastml.NetClassifier(WIDE, epochs=1, batch_size=128),
    "gaussian_nb": fastml.GaussianNB(),
    "scaler": fastml.StandardScaler(),
    "ridge": fastml.Ridge(),
    "pca": fastml.PCA(50),
}


def best_times(*calls: Callable[[], object]) -> Iterable[float]:
    race = Race({at: Contender(call, lambda _: 0) for at, call in enumerate(calls)})
    for _ in range(ROUNDS):
        race.round()
    return race.best.values()


def streaming(name: str, board: Scoreboard) -> None:
    X, y, *_ = board.load(WORKLOADS["sgd"])
    options = {"classes": np.unique(y)} if is_classifier(MODELS[name]) else {}

    def stream() -> None:
        model = clone(MODELS[name])
        for start in range(0, len(X), CHUNK):
            model.partial_fit(X[start : start + CHUNK], y[start : start + CHUNK], **options)
        getattr(model, "components_", None)  # PCA finds its axes when they are read

    whole, streamed = best_times(partial(clone(MODELS[name]).fit, X, y), stream)
    board.at_least(name, "speed in chunks, against one fit", whole / streamed, SHARE_OF_SPEED)


def loading(board: Scoreboard) -> None:
    X, y, *_ = board.load(WORKLOADS["sgd"])
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.fastml")
        for units in (16, 256, 2048):
            layers = [nn.Dense(units, "relu")] * 2
            fastml.save(fastml.NetClassifier(layers, epochs=1).fit(X[:500], y[:500]), path)
            reading, seconds = best_times(
                lambda: hashlib.sha256(path.read_bytes()), partial(fastml.load, path)
            )
            figure = f"a network of {path.stat().st_size / 1e6:.1f} MB"
            board.at_most("load", figure, seconds, 4 * reading + 5e-3)


JOBS: dict[str, Job] = {
    **{f"pipelines_streaming_{name}": partial(streaming, name) for name in MODELS},
    "pipelines_loading": loading,
}
