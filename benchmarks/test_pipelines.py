"""What production asks for besides a fit: loading a model, and training on a stream."""

import hashlib
from functools import partial

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

import fastml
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


def best_times(*calls):
    race = Race({at: Contender(call, lambda _: 0) for at, call in enumerate(calls)})
    for _ in range(ROUNDS):
        race.round()
    return race.best.values()


@pytest.mark.parametrize("name", MODELS)
def test_streaming(name, load, scoreboard):
    X, y, *_ = load(WORKLOADS["sgd"])
    options = {"classes": np.unique(y)} if is_classifier(MODELS[name]) else {}

    def stream():
        model = clone(MODELS[name])
        for start in range(0, len(X), CHUNK):
            model.partial_fit(X[start : start + CHUNK], y[start : start + CHUNK], **options)
        getattr(model, "components_", None)  # PCA finds its axes when they are read

    whole, streamed = best_times(partial(clone(MODELS[name]).fit, X, y), stream)
    scoreboard.at_least(name, "speed in chunks, against one fit", whole / streamed, SHARE_OF_SPEED)


@pytest.mark.parametrize("units", [16, 256, 2048])
def test_loading(units, load, tmp_path, scoreboard):
    X, y, *_ = load(WORKLOADS["sgd"])
    path, layers = tmp_path / "model.fastml", [nn.Dense(units, "relu")] * 2
    fastml.save(fastml.NetClassifier(layers, epochs=1).fit(X[:500], y[:500]), path)
    reading, loading = best_times(
        lambda: hashlib.sha256(path.read_bytes()), partial(fastml.load, path)
    )
    figure = f"a network of {path.stat().st_size / 1e6:.1f} MB"
    scoreboard.at_most("load", figure, loading, 4 * reading + 5e-3)
