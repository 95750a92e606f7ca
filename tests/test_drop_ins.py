"""scikit-learn's import paths, with the package's name changed."""

from importlib import import_module

import pytest
from sklearn.utils import all_estimators

import fastml


def test_every_shared_name_has_scikit_learns_path():
    shared = [(name, kind) for name, kind in all_estimators() if name in fastml.__all__]
    assert len(shared) > 30
    for name, kind in shared:
        path = kind.__module__.partition("._")[0].replace("sklearn", "fastml")
        assert getattr(import_module(path), name) is getattr(fastml, name)


def test_every_way_to_import():
    found = {}
    exec("from fastml.naive_bayes import *; from fastml import cluster", found)
    exec("from fastml.model_selection import cross_validate", found)
    assert found.keys() >= {"GaussianNB", "MultinomialNB"}
    assert found["cluster"].KMeans is fastml.KMeans
    assert found["cross_validate"] is fastml.cross_validate
    assert fastml.mixture.GaussianMixture is fastml.GaussianMixture


@pytest.mark.parametrize(
    ("code", "error", "advice"),
    [
        ("from fastml import SVC", ImportError, "from sklearn.svm import SVC"),
        (
            "from fastml.linear_model import Lars",
            ImportError,
            "from sklearn.linear_model import Lars",
        ),
        (
            "from fastml.neighbors import KDTree",
            ImportError,
            "from sklearn.neighbors import KDTree",
        ),
        (
            "from fastml.ensemble import BaggingClassifier",
            ImportError,
            "from sklearn import ensemble",
        ),
        ("import fastml; fastml.SVC", AttributeError, "from sklearn.svm import SVC"),
        ("import fastml; fastml.cluster.DBSCAN", AttributeError, "sklearn.cluster import DBSCAN"),
    ],
)
def test_what_is_lacking_is_said_to_be_in_scikit_learn(code, error, advice):
    with pytest.raises(error, match=f"fastml has no .*works beside.*{advice}"):
        exec(code, {})


def test_other_names_fail_as_usual():
    assert not hasattr(fastml, "SVC")
    assert not hasattr(fastml.cluster, "Nonsense")
    with pytest.raises(ImportError, match="cannot import name 'Nonsense'"):
        exec("from fastml.cluster import Nonsense", {})
