"""Keeps the pickles of released versions opening, though they name a class that has moved.

Pickle looks a class up in the module that it had. A module that has lost one ends with
`__getattr__ = moved_from(__name__)`. One that is gone is stood in for by the finder below, which
Python asks last.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False  # `import fastml` loads this, and should not pay for `typing`
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# For each former module, the present home of each class that pickles look for there.
MOVED = {
    "fastml.kernels.factors": {"Factors": "fastml.kernels.recommend.factors"},
    "fastml.kernels.moments": {"Moments": "fastml.kernels.summaries.moments"},
    "fastml.kernels.panels": {"Panels": "fastml.kernels.nn.panels"},
    "fastml.kernels.sgd": {"State": "fastml.kernels.linear.sgd"},
    "fastml.linear.ridge": {"RidgeCV": "fastml.linear.ridge_cv"},
    "fastml.nn._decoder": dict.fromkeys(("Attention", "Prompt"), "fastml.nn.layers.decoder"),
    "fastml.nn._solver": {"History": "fastml.nn.training.history"},
    "fastml.nn.convolution": dict.fromkeys(("Conv1D", "Conv2D", "lenet"), "fastml.nn"),
    "fastml.nn.embedding": dict.fromkeys(("Embedding",), "fastml.nn"),
    "fastml.nn.layers": dict.fromkeys(
        ("Activation", "BatchNorm", "Dense", "Dropout", "Flatten", "GaussianNoise", "Reshape"),
        "fastml.nn",
    ),
    "fastml.nn.optimizers": dict.fromkeys(
        ("SGD", "Adadelta", "Adagrad", "Adam", "Optimizer", "RMSprop"), "fastml.nn"
    ),
    "fastml.nn.pooling": dict.fromkeys(
        ("AvgPool1D", "AvgPool2D", "MaxPool1D", "MaxPool2D", "MinPool1D", "MinPool2D"), "fastml.nn"
    ),
    "fastml.nn.recurrent": dict.fromkeys(
        ("GRU", "LSTM", "RNN", "Bidirectional", "GatedRNN"), "fastml.nn"
    ),
}


def moved_from(module: str) -> "Callable[[str], Any]":
    def find(name: str) -> "Any":
        if name not in MOVED[module]:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(import_module(MOVED[module][name]), name)

    return find


class StandIns:
    """Finds modules that have no file, and gives each the `__getattr__` that `getter` makes."""

    def __init__(self, getter: "Callable[[str], Callable[[str], Any]]") -> None:
        self._getter = getter

    def find_spec(self: "Any", name: str, *_: object, **__: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: "Any") -> None:
        module.__getattr__ = self._getter(module.__name__)


sys.meta_path.append(StandIns(moved_from))
