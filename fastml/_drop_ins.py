"""scikit-learn's import paths, under this package's name."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec

from fastml._moved import StandIns

TYPE_CHECKING = False  # `import fastml` loads this, and should not pay for `typing`
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

PATHS = {
    "cluster": "KMeans",
    "decomposition": "PCA TruncatedSVD",
    "discriminant_analysis": "LinearDiscriminantAnalysis QuadraticDiscriminantAnalysis",
    "linear_model": """
        BayesianRidge ElasticNet ElasticNetCV GammaRegressor Lasso LassoCV LinearRegression
        LogisticRegression LogisticRegressionCV Perceptron PoissonRegressor Ridge RidgeCV
        SGDClassifier SGDRegressor TweedieRegressor
    """,
    "mixture": "GaussianMixture",
    "model_selection": "cross_validate",
    "naive_bayes": "GaussianNB MultinomialNB",
    "neighbors": "KNeighborsClassifier KernelDensity NearestNeighbors",
    "neural_network": "MLPClassifier MLPRegressor",
    "preprocessing": "PolynomialFeatures StandardScaler",
    "semi_supervised": "LabelSpreading",
}


def finder_of(module: str) -> "Callable[[str], Any]":
    """The `__getattr__` of the module `fastml.<one of PATHS>`."""
    names = PATHS[module.removeprefix("fastml.")].split()

    def find(name: str) -> "Any":
        if name == "__all__":
            return names
        if name not in names:
            raise no_attribute(module, name)
        return getattr(import_module("fastml"), name)

    return find


def no_attribute(module: str, name: str) -> AttributeError:
    return AttributeError(_advice(module, name) or f"module {module!r} has no attribute {name!r}")


def _advice(module: str, name: str) -> str | None:
    """Where scikit-learn has what `module` lacks, if it does."""
    home, section = None, module.partition(".")[2]
    if name.startswith("_"):
        return None
    if section:
        home = f"sklearn.{section}" if name in import_module(f"sklearn.{section}").__all__ else None
    elif name[:1].isupper():
        kind = dict(import_module("sklearn.utils").all_estimators()).get(name)
        home = kind and kind.__module__.partition("._")[0]
    elif name in import_module("sklearn").__all__:
        home = "sklearn"
    return home and (
        f"fastml has no {name}. scikit-learn's works beside fastml's estimators, in the same "
        f"pipelines and searches: from {home} import {name}"
    )


class _Paths(StandIns):
    """`from module import name` drops the message of an AttributeError. In a package it first looks
    for a module of that name, so these are packages, and the advice is given from here."""

    def find_spec(self: "Any", name: str, *_: object, **__: object) -> ModuleSpec | None:
        module, _dot, last = name.rpartition(".")
        if module == "fastml" and last in PATHS:
            return ModuleSpec(name, self, is_package=True)
        ours = module == "fastml" or (module.startswith("fastml.") and module[7:] in PATHS)
        if ours and (advice := _advice(module, last)):
            raise ModuleNotFoundError(advice)
        return None


sys.meta_path.append(_Paths(finder_of))
