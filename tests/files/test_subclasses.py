"""Users' subclasses keep their own hooks for pickling and finalising."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastml

X = np.random.default_rng(0).normal(size=(60, 4))


class Filled:
    def __setstate__(self, state):
        self.__dict__.update(state)


class Scaler(Filled, fastml.StandardScaler): ...


class Axes(Filled, fastml.PCA): ...


class Slim(fastml.KMeans):
    def __getstate__(self):
        return {name: value for name, value in super().__getstate__().items() if name != "labels_"}


@pytest.mark.parametrize("kind", [Scaler, Axes])
def test_a_hook_that_fills_the_dict_loses_nothing(kind):
    model = kind().partial_fit(X)
    twin = pickle.loads(pickle.dumps(model))
    assert_array_equal(twin.partial_fit(X + 5).transform(X), model.partial_fit(X + 5).transform(X))


def test_a_hook_may_leave_attributes_out():
    model = Slim(3).fit(X)
    twin = pickle.loads(pickle.dumps(model))
    assert not hasattr(twin, "labels_")
    assert_array_equal(twin.predict(X), model.labels_)


def test_a_finaliser_runs_once_for_each_model_that_the_user_has():
    ended = []

    class Logged(fastml.Ridge):
        def __del__(self):
            ended.append(self.alpha)

    model = Logged(alpha=2).fit(X, X[:, 0])
    model.predict(X)
    assert not ended
    twin = copy.copy(model)
    del model, twin
    assert ended == [2, 2]


def test_fit_transform_answers_from_its_own_fit():
    class Raced(fastml.StandardScaler):
        def transform(self, rows):
            model.fit(X + 100)
            return super().transform(rows)

    model = Raced()
    assert_array_equal(model.fit_transform(X), fastml.StandardScaler().fit(X).transform(X))
