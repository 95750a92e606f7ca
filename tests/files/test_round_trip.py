import copy
import datetime
import errno
import os
import pickle
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal
from sklearn import config_context, model_selection, preprocessing
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import fastml
from fastml import mdp, nn
from fastml.files._classes import PATHS, named
from tests.files import zoo

ROOT = Path(__file__).parents[2]


@pytest.fixture
def again(tmp_path):
    def again(model):
        fastml.save(model, tmp_path / "model")
        return fastml.load(tmp_path / "model")

    return again


def test_the_zoo_has_every_estimator():
    public = [getattr(home, name) for home in (fastml, fastml.rl) for name in home.__all__]
    estimators = {kind.__name__ for kind in public if hasattr(kind, "get_params")}
    assert estimators <= zoo.CASES.keys()
    assert all(isinstance(named(name), type) for name in PATHS)


def test_a_new_process_gives_the_same_bits(tmp_path):
    for name in zoo.CASES:
        fastml.save(zoo.model(name), tmp_path / name)
    code = (
        "import fastml, pickle, sys; from tests.files import zoo; folder = sys.argv[1]\n"
        "found = {n: zoo.answers(n, fastml.load(f'{folder}/{n}')) for n in zoo.CASES}\n"
        "sys.stdout.buffer.write(pickle.dumps(found))"
    )
    found = pickle.loads(subprocess.check_output([sys.executable, "-c", code, tmp_path], cwd=ROOT))
    for name in zoo.CASES:
        expected = zoo.answers(name, copy.deepcopy(zoo.model(name)))
        for ours, theirs in zip(found[name], expected, strict=True):
            assert_array_equal(ours, theirs, strict=True, err_msg=name)


@pytest.mark.parametrize("name", zoo.CASES)
def test_nothing_is_lost(again, name):
    model, loaded = zoo.model(name), again(zoo.model(name))
    assert type(loaded) is type(model)
    assert repr(loaded) == repr(model)
    if hasattr(model, "get_params"):
        assert vars(loaded).keys() == vars(model).keys()
        assert repr(again(clone(model))) == repr(model)
    if hasattr(model, "feature_names_in_"):
        assert_array_equal(loaded.feature_names_in_, model.feature_names_in_, strict=True)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", [lambda: 0, lambda: np.random.RandomState(0)])
@pytest.mark.parametrize(
    ("model", "epochs"),
    [
        (
            fastml.NetClassifier(
                [nn.Dense(5), nn.BatchNorm(), nn.Dropout(0.3)], optimizer=zoo.ADAM
            ),
            "epochs",
        ),
        (fastml.MLPClassifier((5,), solver="sgd", batch_size=8), "max_iter"),
    ],
)
def test_two_epochs_and_two_more_are_four(again, model, epochs, seed):
    whole = clone(model).set_params(random_state=seed(), **{epochs: 4}).fit(zoo.X, zoo.LABELS)
    half = clone(model).set_params(random_state=seed(), warm_start=True, **{epochs: 2})
    resumed = again(half.fit(zoo.X, zoo.LABELS)).fit(zoo.X, zoo.LABELS)
    assert_array_equal(resumed.predict_proba(zoo.X), whole.predict_proba(zoo.X))


@pytest.mark.parametrize(
    "name", ["SGDClassifier", "LinearRegression", "GaussianNB", "PCA", "KMeans"]
)
def test_partial_fit_goes_on_as_if_never_saved(again, name):
    y = zoo.REAL if name == "LinearRegression" else zoo.LABELS
    both = (
        m.partial_fit(zoo.X[:9], y[:9])
        for m in (again(zoo.model(name)), copy.deepcopy(zoo.model(name)))
    )
    np.testing.assert_equal(*(zoo.answers(name, model) for model in both))


def test_an_mdp_keeps_its_outcomes(again):
    lake = mdp.MDP.from_gymnasium(gymnasium.make("FrozenLake-v1"), 0.9)
    dense = mdp.MDP(np.ones((2, 2, 2)) / 2, np.arange(8).reshape(2, 2, 2), 0.5, [[1, 0], [1, 1]])
    for m in (lake, dense):
        loaded = again(m)
        assert_array_equal(mdp.solve(loaded).q, mdp.solve(m).q)
        agents = (fastml.rl.QLearning(random_state=0).fit(each, steps=999) for each in (m, loaded))
        assert_array_equal(*(agent.q_ for agent in agents))


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
VALUES = st.recursive(
    LEAVES
    | st.one_of(
        st.lists(s, min_size=17, max_size=19) for s in (st.text(), st.floats(), st.integers())
    )
    | st.lists(st.tuples(st.integers(0, 9), st.text()), min_size=17, max_size=19),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=6,
)
DTYPES = st.sampled_from(["?", "u1", ">i2", "u8", "f2", ">f8", "U3", "S2", "M8[s]", "m8[ns]"])


@given(VALUES, arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, min_side=0)), st.booleans())
def test_any_plain_value_comes_back(again, value, array, transposed):
    model = fastml.Ridge()
    model.value_, model.array_ = value, array.T if transposed else array
    loaded = again(model)
    assert repr(loaded.value_) == repr(value)
    assert_array_equal(loaded.array_, model.array_)
    assert (loaded.array_.shape, loaded.array_.dtype.kind) == (model.array_.shape, array.dtype.kind)


@pytest.mark.parametrize("kind", [np.random.RandomState, np.random.default_rng])
def test_a_generator_goes_on_where_it_was(again, kind):
    generator = kind(0)
    generator.normal()
    loaded = again(fastml.MLPClassifier(random_state=generator)).random_state
    assert loaded.normal(size=3).tolist() == generator.normal(size=3).tolist()


@pytest.mark.parametrize(
    ("model", "culprit"),
    [
        (make_pipeline(preprocessing.StandardScaler(), fastml.Ridge()), "steps.0.1 is a sklearn"),
        (
            fastml.NetRegressor([], optimizer=nn.Adam(schedule=np.cos)),
            "optimizer.schedule is a numpy.ufunc",
        ),
        (type("Ridge", (fastml.Ridge,), {})(), "The model is a"),
    ],
)
def test_foreign_parts_are_named(again, model, culprit):
    with pytest.raises(TypeError, match=f"{culprit}.*pickle or.*skops.io.dump"):
        again(model)


LOSSES = pd.DataFrame([[0, 9, 1], [1, 0, 1], [5, 1, 0]], ["是", "no", "ja"], ["是", "no", "ja"])


@pytest.mark.parametrize(
    "model",
    [
        fastml.GaussianNB(priors=pd.Series([0.1, 0.2, 0.7])),
        fastml.MinimumRiskClassifier(fastml.LogisticRegression(), LOSSES),
        fastml.KMeans(3, init=zoo.X[:3]),
        fastml.RidgeCV(pd.Index([0.1, 9])),
        fastml.RidgeCV(cv=model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)),
        fastml.RidgeCV(cv=model_selection.PredefinedSplit(zoo.FEW)),
        fastml.RidgeCV(cv=model_selection.LeavePOut(39)),
    ],
)
def test_other_libraries_parameters_give_the_same_fit(again, model):
    y = zoo.REAL if isinstance(model, fastml.RidgeCV) else zoo.LABELS
    loaded = again(model.fit(zoo.X, y))
    assert_array_equal(loaded.predict(zoo.X), model.predict(zoo.X))
    assert_array_equal(clone(loaded).fit(zoo.X, y).predict(zoo.X), model.predict(zoo.X))


def test_metadata_is_still_routed(again):
    with config_context(enable_metadata_routing=True):
        model = fastml.Ridge().set_fit_request(sample_weight="trust")
        pipelines = (make_pipeline(clone(m)) for m in (model, again(model)))
        fits = (p.fit(zoo.X, zoo.REAL, trust=zoo.FEW + 1)[0].coef_ for p in pipelines)
        assert_array_equal(*fits)


def test_states_named_by_dates(again):
    days = [datetime.date(2020, 2, 28), datetime.date(2020, 2, 29)]
    process = mdp.MDP(np.ones((2, 1, 2)) / 2, np.ones((2, 1)), 0.5, states=days)
    assert list(again(process).states) == days


def test_slips_are_explained(again):
    with pytest.raises(TypeError, match="model comes first"):
        fastml.save("path", fastml.Ridge())
    with pytest.raises(TypeError, match="best_estimator_"):
        again(model_selection.GridSearchCV(fastml.Ridge(), {}).fit(zoo.X, zoo.REAL))


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "model"
    fastml.save(zoo.model("Ridge"), path)
    path.chmod(0o640)
    fastml.save(zoo.model("PairwiseRanker"), path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model"):
        fastml.save(zoo.model("Ridge"), path)
    assert type(fastml.load(path)) is fastml.PairwiseRanker
    assert list(tmp_path.iterdir()) == [path]
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("dtype", [bool, int, np.bool_, np.int8, np.dtype("u1"), np.dtype("i4")])
def test_a_code_keeps_its_type_and_levels(again, dtype):
    sizes = pd.DataFrame({"size": ["S", "M", "L"]})
    encoder = fastml.ThermometerEncoder([sizes["size"].unique()], dtype=dtype).fit(sizes)
    loaded = again(encoder)
    assert_array_equal(loaded.transform(sizes), encoder.transform(sizes), strict=True)
    assert_array_equal(clone(loaded).fit_transform(sizes), encoder.transform(sizes))


def test_a_frozen_classifier_stays_frozen(again):
    decider = fastml.MinimumRiskClassifier(FrozenEstimator(zoo.model("GaussianNB")))
    loaded = again(decider.fit(zoo.X, zoo.LABELS)).fit(-zoo.X, zoo.LABELS)
    assert_array_equal(loaded.predict_proba(zoo.X), decider.predict_proba(zoo.X))
