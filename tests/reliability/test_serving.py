"""Answers while another thread fits: each is that of the model before, or of the model after."""

import copy
import inspect
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import fastml
from fastml import rl
from tests.files import zoo
from tests.reliability.subjects import BANDIT, PAIRS, QUESTIONS, SUBJECTS, TABLE, fitted, flat
from tests.reliability.test_attributes import Continuing

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FITTED = [name for name, subject in SUBJECTS.items() if subject is not BANDIT]


def questions(name, model):
    """Single calls, each a function of the model."""
    data = SUBJECTS[name].data
    if hasattr(model, "spaces_"):
        return [lambda m: m.predict(np.arange(6))]
    names = [n for n in (*QUESTIONS, "perplexity") if hasattr(model, n)]
    lists = [lambda m: list(m.recommend([1, 2, 3], k=3))] if hasattr(model, "recommend") else []
    return [lambda m, n=n: getattr(m, n)(data) for n in names] + lists


def other_data(name):
    data = SUBJECTS[name].data
    if data is PAIRS:
        return np.c_[data[::-1, 0] % 7, data[:, 1]]
    return data[::-1] * 2 if data.dtype.kind == "f" and (data % 1).any() else data[::-1].copy()


def updates(name):
    """A refit and, if the estimator has one, a `partial_fit`."""
    fit, data = SUBJECTS[name].fit, other_data(name)
    yield lambda model: fit(model, data)
    if name == "ContentRecommender":
        yield lambda model: model.partial_fit(data, zoo.REAL)
    elif hasattr(zoo.model(name), "partial_fit"):
        yield lambda model: fit(Continuing(model), data)


def at_calls(action, during, every=1):
    """Run `during`, with `action` at its Python calls and returns, where threads may switch."""
    events = 0

    def hook(*_):
        nonlocal events
        events += 1
        if events % every == 0:
            action()

    sys.setprofile(hook)
    try:
        return during()
    finally:
        sys.setprofile(None)


def count_calls(during):
    events = []
    at_calls(lambda: events.append(1), during)
    return len(events)


def ask(asked, model):
    return [flat(question(model)).tolist() for question in asked]


@pytest.mark.parametrize("name", FITTED)
def test_a_call_in_the_middle_of_a_fit(name):
    for update in updates(name):
        model = fitted(name)
        asked, twin = questions(name, model), copy.deepcopy(model)
        before, after = ask(asked, model), ask(asked, update(twin))
        every = count_calls(partial(update, copy.deepcopy(model))) // 40 + 1
        seen = []
        at_calls(lambda: seen.append(ask(asked, model)), partial(update, model), every)  # noqa: B023
        assert len(seen) > 20
        assert all(answer in (before, after) for answer in seen)
        assert ask(asked, model) == after


@pytest.mark.parametrize("name", FITTED)
def test_a_fit_in_the_middle_of_a_call(name):
    """Publishing is all that a fit does to the model, and here it happens again and again."""
    for update in updates(name):
        models = fitted(name), update(fitted(name))
        states, model = [vars(each) for each in models], copy.copy(models[0])

        def publish():
            states.reverse()  # noqa: B023
            model.__dict__ = states[0]  # noqa: B023

        for question in questions(name, model):
            allowed = [flat(question(each)).tolist() for each in models]
            for every in (1, 2, 3, 7, 19, 53):
                assert flat(at_calls(publish, partial(question, model), every)).tolist() in allowed


@pytest.mark.parametrize("name", FITTED)
def test_every_method_that_reads_takes_a_snapshot(name):
    model = zoo.model(name)
    changing = ("_", "fit", "partial_fit", "recover", "set_", "sparsify", "densify")
    for method in set(dir(type(model))) - {"get_params", "get_metadata_routing"}:
        if not method.startswith(changing) and inspect.ismethod(getattr(model, method, None)):
            assert getattr(model, method)._is_atomic, method


@pytest.mark.usefixtures("restless_interpreter")
def test_lists_pickles_and_files_while_a_recommender_grows(tmp_path):
    chunks = [(np.c_[np.arange(40) % 19, np.arange(40) % 5 - 5 * i], zoo.REAL) for i in range(30)]
    model = fastml.MatrixFactorization(2, random_state=0).fit(PAIRS, zoo.REAL)

    def lists(model):
        return model.recommend([1, 2], k=4, exclude_seen=False)[1].tolist()

    def saved(model):
        fastml.save(model, tmp_path / "model")
        return fastml.load(tmp_path / "model")

    twin = copy.deepcopy(model)
    allowed = [lists(twin)] + [lists(twin.partial_fit(*chunk)) for chunk in chunks]
    with ThreadPoolExecutor(1) as pool:
        learning = pool.submit(lambda: [model.partial_fit(*chunk) for chunk in chunks])
        while not learning.done():
            assert lists(model) in allowed
            assert lists(pickle.loads(pickle.dumps(model))) in allowed
            assert lists(saved(model)) in allowed
    assert lists(model) == allowed[-1]


def test_variances_that_a_reader_solves_do_not_outlive_the_next_chunk():
    model = fastml.PCA(2).partial_fit(np.tile(TABLE, (2000, 1)))
    wider = np.tile(TABLE * 9, (2000, 1))
    expected = copy.deepcopy(model).partial_fit(wider).explained_variance_
    at_calls(lambda: model.transform(TABLE), partial(model.partial_fit, wider), every=5)
    np.testing.assert_array_equal(model.explained_variance_, expected)


@pytest.mark.usefixtures("restless_interpreter")
def test_updates_from_several_threads_all_count():
    scaler, bandit = fastml.StandardScaler(), rl.UCB(2, random_state=0)

    def learn(_):
        for _ in range(50):
            scaler.partial_fit(TABLE)
            bandit.update(bandit.select(), 1.0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(learn, range(4)))
    assert (scaler.n_samples_seen_, bandit.counts_.sum()) == (200 * len(TABLE), 200)
