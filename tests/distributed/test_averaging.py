"""SGD models and networks."""

import copy

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import fastml as fm
from fastml import nn
from fastml.distributed import fit, predict

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30_000, 8)).astype(np.float32)
SCORES = X @ RNG.normal(size=(8, 3)) + 0.5 * RNG.normal(size=(len(X), 3))
LABELS, TARGETS = np.array(["x", "y", "z"])[SCORES.argmax(1)], SCORES[:, 0]
TRAIN, TEST, FEW = slice(20_000), slice(20_000, None), slice(600)

MODELS = [
    (fm.SGDClassifier("log_loss", max_iter=5, tol=None, random_state=0), LABELS),
    (fm.SGDClassifier(average=True, class_weight="balanced", max_iter=5, random_state=0), LABELS),
    (fm.SGDRegressor(max_iter=5, random_state=0), TARGETS),
    (fm.MLPClassifier((32,), batch_size=32, max_iter=5, batch_norm=True, random_state=0), LABELS),
    (fm.MLPRegressor(batch_size=32, max_iter=5, random_state=0), TARGETS),
    (fm.NetClassifier([nn.Dense(32, "relu")], epochs=5, batch_size=32, random_state=0), LABELS),
    (fm.NetRegressor([nn.Dense(32, "relu")], epochs=5, batch_size=32, random_state=0), TARGETS),
]
each_model = pytest.mark.parametrize(("model", "y"), MODELS, ids=lambda m: type(m).__name__)


@each_model
def test_within_a_point_of_one_machine(cut, model, y, tmp_path):
    local = clone(model).fit(X[TRAIN], y[TRAIN])
    ours = fit(clone(model), cut(X[TRAIN], (6000, 0, 4000, 5000, 5000)), y[TRAIN])
    assert ours.score(X[TEST], y[TEST]) > local.score(X[TEST], y[TEST]) - 0.01
    assert vars(ours).keys() == vars(local).keys()
    assert ours.get_params() == model.get_params()
    assert ours.n_iter_ == len(ours.loss_curve_) == 5
    fm.save(ours, tmp_path / "model")
    assert_array_equal(fm.load(tmp_path / "model").predict(X[FEW]), ours.predict(X[FEW]))


@each_model
def test_one_partition_is_the_local_fit(cut, model, y):
    rows = X[FEW].astype(float)
    local, ours = clone(model).fit(rows, y[FEW]), fit(clone(model), cut(rows, (600,)), y[FEW])
    assert_allclose(ours.loss_curve_, local.loss_curve_, 1e-4)


def test_a_round_is_the_weighted_mean_of_its_replicas(cut):
    model, weights = fm.SGDRegressor(max_iter=1, random_state=0), np.repeat([0, 3, 1], 200)
    ours = fit(clone(model), cut(X[FEW], (200,) * 3), TARGETS[FEW], weights, replicas=2)
    heavy, light = (
        clone(model).fit(X[rows], TARGETS[rows], sample_weight=weights[rows]).coef_
        for rows in (slice(200, 400), slice(400, 600))
    )
    assert_allclose(ours.coef_, 0.75 * heavy + 0.25 * light, 1e-5)


def test_warm_start_goes_on_bit_for_bit_with_reordered_columns(client):
    frame = dd.from_pandas(pd.DataFrame(X[FEW], columns=list("abcdefgh")), 2)
    model = fm.NetClassifier([nn.Dense(4)], epochs=2, warm_start=True, random_state=0)
    whole = fit(clone(model).set_params(epochs=4), frame, LABELS[FEW])
    half = copy.copy(fit(model, frame, LABELS[FEW]))
    fit(model, frame[list("hgfedcba")], LABELS[FEW])
    assert model.feature_names_in_.tolist() == list("abcdefgh")
    assert model.loss_curve_ == whole.loss_curve_
    assert half.loss_curve_ == half._history.losses == whole.loss_curve_[:2]


def test_images_without_a_seed_and_with_classes_apart(cut):
    order = np.argsort(LABELS[FEW])
    images = cut(X[order].reshape(-1, 2, 4), (100, 500))
    model = fit(fm.NetClassifier([nn.Conv2D(2, 2), nn.Flatten()], epochs=1), images, LABELS[order])
    assert model.random_state is None
    assert predict(model, images, method="predict_proba").compute().shape == (600, 3)


def test_stops_on_a_plateau_or_warns(cut):
    rows = cut(X[FEW], (300, 300))
    assert fit(fm.SGDRegressor(tol=1e9, n_iter_no_change=2), rows, TARGETS[FEW]).n_iter_ == 3
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        fit(fm.SGDRegressor(max_iter=2), rows, TARGETS[FEW])
