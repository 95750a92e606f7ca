"""fastml: a CPU machine-learning engine with a scikit-learn API.

Names resolve on first use, so importing the package loads nothing else.
"""

from importlib import import_module

from fastml import _drop_ins, _moved  # noqa: F401  (each adds a finder of modules)

TYPE_CHECKING = False  # importing `typing` would take longer than all the rest of this file
if TYPE_CHECKING:
    from typing import Any

__version__ = "0.1.0"

_SUBPACKAGES = (
    "features",
    "generative",
    "linear",
    "mdp",
    "neighbors",
    "nn",
    "ranking",
    "recommend",
    "rl",
    "semisupervised",
    "sequence",
    "unsupervised",
)
_EXPORTS = {
    "_config": ("show_config",),
    "decisions": ("MinimumRiskClassifier",),
    "export": ("to_onnx",),
    "features": ("PolynomialFeatures", "StandardScaler", "ThermometerEncoder"),
    "files": ("load", "save"),
    "generative": (
        "GaussianNB",
        "LinearDiscriminantAnalysis",
        "MultinomialNB",
        "QuadraticDiscriminantAnalysis",
    ),
    "linear": (
        "BayesianRidge",
        "ElasticNet",
        "ElasticNetCV",
        "GammaRegressor",
        "KernelPerceptron",
        "Lasso",
        "LassoCV",
        "LinearRegression",
        "LogisticRegression",
        "LogisticRegressionCV",
        "Perceptron",
        "PoissonRegressor",
        "Ridge",
        "RidgeCV",
        "SGDClassifier",
        "SGDRegressor",
        "TweedieRegressor",
        "inference",
    ),
    "neighbors": ("KNeighborsClassifier", "NearestNeighbors"),
    "nn": ("Autoencoder", "MLPClassifier", "MLPRegressor", "NetClassifier", "NetRegressor"),
    "recommend": ("ContentRecommender", "MatrixFactorization"),
    "ranking": ("PairwiseRanker",),
    "semisupervised": ("GraphConvClassifier", "LabelSpreading"),
    "sequence": ("LanguageModel", "Seq2Seq", "SequenceRegressor", "SequenceTagger", "TextEncoder"),
    "unsupervised": (
        "GaussianMixture",
        "KMeans",
        "KernelDensity",
        "PCA",
        "TruncatedSVD",
    ),
    "validation": ("cross_validate",),
}
_OPTIONAL = ("distributed", "plot")  # they need an extra, so `import *` leaves them out
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted([*_HOMES, *_SUBPACKAGES])


def __getattr__(name: str) -> "Any":
    if name in _SUBPACKAGES or name in _OPTIONAL or name in _drop_ins.PATHS:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value
    raise _drop_ins.no_attribute(__name__, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
