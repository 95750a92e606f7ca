"""Other libraries at their best settings: one module each, named as in a workload's `targets`.

A module's `contenders(workload, data)` gives each way in which its library can do the job, by a
label. The fastest of them counts.
"""

from importlib import import_module
from typing import Any

from fastml.bench.race import Contender
from fastml.bench.workload import Workload


def contenders(peer: str, workload: Workload, data: Any) -> dict[str, Contender]:
    """Empty if the peer's library is not installed."""
    path = f"{__name__}.{peer}"
    try:
        module = import_module(path)
    except ModuleNotFoundError as error:
        if error.name == path:  # a misspelt target, not a missing library
            raise
        return {}
    return module.contenders(workload, data)


def by_layer(layers: list, weights: dict[str, Any]) -> list[tuple[Any, dict[str, Any]]]:
    """Each layer with its own weights, under their names without the layer's position."""
    owned: list[dict[str, Any]] = [{} for _ in layers]
    for key, weight in weights.items():
        position, _, name = key.partition(".")
        owned[int(position)][name] = weight
    return list(zip(layers, owned, strict=True))
