import inspect
import signal
import threading
import time
import warnings

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn import model_selection
from sklearn.base import BaseEstimator
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut
from sklearn.svm import SVC
from threadpoolctl import threadpool_info

from fastml import SequenceTagger, SGDClassifier, cross_validate, nn
from fastml.runtime import team

ROWS = np.arange(12.0)[:, None]


class Calling(BaseEstimator):
    """Its fit is `action(X)`."""

    def __init__(self, action):
        self.action = action

    def fit(self, X, y=None):
        self.result_ = self.action(X)
        return self

    def score(self, X, y=None):
        return len(X)


def results_of(action, X=ROWS, **options):
    found = cross_validate(
        Calling(action), X, return_estimator=True, error_score="raise", **options
    )
    return [model.result_ for model in found["estimator"]]


def assert_same_scores(*args, **options):
    ours = cross_validate(*args, n_jobs=3, **options)
    theirs = model_selection.cross_validate(*args, **options)
    assert list(ours) == list(theirs)
    for key in ours.keys() - {"fit_time", "score_time"}:
        np.testing.assert_equal(ours[key], theirs[key])


def test_signature_is_scikit_learns():
    ours, theirs = (
        [(p.name, p.kind, repr(p.default)) for p in inspect.signature(f).parameters.values()]
        for f in (cross_validate, model_selection.cross_validate)
    )
    assert ours == theirs


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scoring": ["accuracy", "f1_macro"], "return_train_score": True, "return_indices": True},
        {"scoring": lambda model, X, y: {"rows": len(X)}, "cv": KFold(2)},
        {"cv": GroupKFold(4), "groups": np.arange(300) % 7},
        {"params": {"sample_weight": np.arange(300)}, "verbose": 1},
    ],
)
def test_matches_scikit_learn(digits, options):
    model = SGDClassifier(max_iter=3, tol=None, random_state=0)
    assert_same_scores(model, digits[0][:300], digits[2][:300], **options)


def test_metadata_routing(digits):
    with sklearn.config_context(enable_metadata_routing=True):
        assert_same_scores(
            RidgeClassifier().set_fit_request(sample_weight=True),
            digits[0][:300],
            digits[2][:300],
            cv=GroupKFold(3),
            scoring=get_scorer("accuracy").set_score_request(sample_weight=True),
            params={"groups": np.arange(300) % 7, "sample_weight": np.arange(300)},
        )


@pytest.mark.parametrize("lengths", [range(2, 14), [4] * 12, [1] * 12])
def test_lists_of_sequences(lengths):
    X = [np.arange(start, start + length) % 3 for start, length in enumerate(lengths)]
    model = SequenceTagger([nn.Embedding(3, 8)], optimizer=nn.Adam(0.1), random_state=0)
    assert cross_validate(model, X, [tokens % 2 for tokens in X], cv=3)["test_score"].min() == 1


def test_id_pairs_are_passed_on_as_they_are():
    pairs = [("ann", 1), ("bob", 2), ("cy", 3)]
    found = results_of(list, pairs, y=[4.0, 2.5, 1.0], cv=LeaveOneOut())
    assert found == [pairs[1:], pairs[::2], pairs[:2]]


def test_folds_run_together_and_share_the_cores():
    meeting = threading.Barrier(2, timeout=10)

    def look(_):
        meeting.wait()
        pools = max(pool["num_threads"] for pool in threadpool_info())
        seen = team.threads_for(8, 1.0), pools, sklearn.get_config()["working_memory"]
        meeting.wait()
        return *seen, np.geterr()["under"]

    with sklearn.config_context(working_memory=7), np.errstate(under="warn"):
        assert results_of(look, cv=2, n_jobs=2) == [(1, 1, 7, "warn")] * 2
        assert [seen[0] for seen in results_of(look, cv=2, n_jobs=6)] == [3, 3]
    assert team.threads_for(8, 1.0) == 8


def test_warning_filters_are_restored():
    before = list(warnings.filters)
    results_of(lambda _: warnings.simplefilter("ignore", BytesWarning), n_jobs=3)
    assert warnings.filters == before


def test_failed_folds():
    model = Calling(lambda X: 1 / int(X[0, 0] == 0))
    with pytest.warns(FitFailedWarning, match="ZeroDivisionError"):
        assert_array_equal(cross_validate(model, ROWS, cv=3)["test_score"], [np.nan, 4, 4])
    with pytest.raises(ZeroDivisionError):
        cross_validate(model, ROWS, error_score="raise")
    with pytest.raises(ValueError, match="All the 5 fits failed"):
        cross_validate(model, ROWS + 1)
    with pytest.raises(ValueError, match="no splits"):
        cross_validate(model, ROWS, cv=[])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize("several", [False, True])
def test_failed_scores(several):
    def fussy(model, X, y=None):
        return 1 / int(X[0, 0] != 4)

    model = Calling(lambda X: 1 / int(X[0, 0] == 0))
    scoring = {"fussy": fussy, "rows": lambda model, X, y=None: len(X)} if several else fussy
    with pytest.warns(UserWarning, match="Scoring failed"):
        cross_validate(model, ROWS, cv=3, scoring=scoring)
    with pytest.warns(UserWarning, match="Scoring failed"):
        assert_same_scores(
            model, ROWS, cv=3, scoring=scoring, error_score=-1, return_train_score=True
        )
    with pytest.raises(ValueError, match="must return a number"):
        cross_validate(model, ROWS, scoring=lambda model, X: "good")


def test_a_precomputed_kernel_is_split_both_ways(digits):
    X, y = digits[0][:200], digits[2][:200]
    assert_same_scores(SVC(kernel="precomputed"), X @ X.T, y, return_train_score=True)
    with pytest.raises(ValueError, match="square"):
        cross_validate(SVC(kernel="precomputed"), X, y)


@pytest.mark.parametrize("caller_is_idle", [False, True])
def test_interrupt_stops_the_other_folds(caller_is_idle):
    meeting, finished = threading.Barrier(2, timeout=10), []

    def train(_):
        meeting.wait()
        if threading.current_thread() is not threading.main_thread():
            time.sleep(0.1)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        elif caller_is_idle:
            return
        for _ in range(500):
            team.run(lambda _: time.sleep(0.01), 1)
        finished.append(True)

    with pytest.raises(KeyboardInterrupt):
        results_of(train, cv=2, n_jobs=2)
    assert not finished
