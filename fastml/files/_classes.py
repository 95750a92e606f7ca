"""The classes that a file may name. A name is for good, wherever its class moves to."""

from functools import cache
from importlib import import_module

import fastml
from fastml import nn

_FUNCTIONS = {"cross_validate", "inference", "load", "save", "show_config", "to_onnx"}
_NOT_DATA = {"CustomLoss", "Layer", "Optimizer", "Stream", "lenet"}
_PUBLIC = {
    "fastml": " ".join(fastml._HOMES.keys() - _FUNCTIONS),
    "fastml.mdp": "FiniteSolution MDP Solution",
    "fastml.nn": " ".join(set(nn.__all__) - fastml._HOMES.keys() - _NOT_DATA),
    "fastml.rl": "DQN EpsilonGreedy ModelBased PolicySearch PPO QLearning SAC ThompsonSampling UCB",
    "sklearn.frozen": "FrozenEstimator",
    "sklearn.pipeline": "Pipeline",
    "sklearn.model_selection": """
        GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut LeaveOneOut LeavePGroupsOut LeavePOut
        PredefinedSplit RepeatedKFold RepeatedStratifiedKFold ShuffleSplit StratifiedGroupKFold
        StratifiedKFold StratifiedShuffleSplit TimeSeriesSplit
    """,
}
# Layers that only an estimator puts into its network.
_PRIVATE = {name.lower(): f"fastml.nn.layers.decoder.{name}" for name in ("Attention", "Prompt")}
PATHS = {name: f"{home}.{name}" for home, names in _PUBLIC.items() for name in names.split()}
PATHS |= _PRIVATE


@cache
def named(name: str) -> type:
    home, _, attribute = PATHS[name].rpartition(".")
    return getattr(import_module(home), attribute)


def name_of(kind: type) -> str | None:
    """None for any other class, a subclass or a namesake."""
    names = (name for name, path in PATHS.items() if path.endswith(f".{kind.__name__}"))
    return next((name for name in names if named(name) is kind), None)
