"""What a class says that it stores, and the pickles that hold it."""

import copy
import pickle
import pickletools
import sys

import numpy as np
import pytest

import fastml
from fastml import _moved, nn
from fastml._storage import Stored
from fastml.files._classes import PATHS, name_of
from tests.files import zoo

STORED = [name for name in zoo.CASES if name not in ("Pipeline", "Solution", "FiniteSolution")]


def test_every_public_model_and_part_can_be_stored():
    homes = fastml, fastml.mdp, nn, fastml.rl
    public = [getattr(home, name) for home in homes for name in home.__all__]
    bases = Stored, nn.Layer, nn.Optimizer, nn.CosineDecay.__base__
    kinds = {kind for kind in public if isinstance(kind, type) and issubclass(kind, bases)}
    assert {kind.__name__ for kind in kinds - {*bases}} <= PATHS.keys()


@pytest.mark.parametrize("name", STORED)
def test_a_class_declares_all_that_a_fit_sets(name):
    model = zoo.model(name)
    parameters = model.get_params(deep=False) if hasattr(model, "get_params") else {}
    declared = {field.name for field in model._stored_fields()} | {
        *parameters,
        "note",
    }
    assert model._stored_state().keys() <= declared
    assert not [name for name in declared if name.startswith("_")]


class Recorder(pickle.Pickler):
    def reducer_override(self, value):
        if type(value).__module__.startswith("fastml"):
            self.kinds.add(type(value))
        return NotImplemented


@pytest.mark.parametrize("name", zoo.CASES)
def test_a_new_pickle_holds_no_private_class(name, tmp_path):
    with open(tmp_path / "pickle", "wb") as file:
        recorder = Recorder(file)
        recorder.kinds = set()
        recorder.dump(zoo.model(name))
    assert recorder.kinds
    assert all(map(name_of, recorder.kinds))
    words = [word for _, word, _ in pickletools.genops((tmp_path / "pickle").read_bytes())]
    assert not {"_history", "_summary", "_weights", "_model", "_planned"} & set(words)


class Annotated(fastml.Ridge):
    """Its private names are those that other classes of version 1 used."""

    def fit(self, X, y):
        self._model, self._history, self._state = "mine", [1], 2
        return super().fit(X, y)

    def __getstate__(self):
        state = super().__getstate__()
        del state["_state"]
        return state


@pytest.mark.parametrize("version", [1, 2])
def test_a_subclass_keeps_its_own_attributes(version):
    model = Annotated(3).fit(zoo.X, zoo.REAL)
    twin = Annotated.__new__(Annotated)
    twin.__setstate__(vars(model) if version == 1 else model.__getstate__())
    assert (twin.alpha, twin._model, twin._history) == (3, "mine", [1])
    both = (each.partial_fit(zoo.X[:5], zoo.REAL[:5]).coef_ for each in (twin, model))
    np.testing.assert_array_equal(*both)


def test_a_pickle_of_a_later_version_says_so():
    state = zoo.model("Ridge").__getstate__() | {"format version": 3}
    with pytest.raises(ValueError, match=r"format version 3.*upgrade"):
        fastml.Ridge().__setstate__(state)


def test_a_pickle_finds_a_class_whose_module_is_gone(monkeypatch):
    monkeypatch.setitem(_moved.MOVED, "fastml.nn.former", {"Dense": "fastml.nn"})
    old = pickle.dumps(nn.Dense(3), 0).replace(b"fastml.nn.layers.dense", b"fastml.nn.former")
    try:
        assert pickle.loads(old) == nn.Dense(3)
    finally:
        del sys.modules["fastml.nn.former"], nn.former


def test_a_deep_copy_of_a_bandit_goes_its_own_way():
    bandit = zoo.model("UCB")
    copy.deepcopy(bandit).update(0, 1.0)
    assert bandit.counts_.tolist() == [2, 1, 1]
