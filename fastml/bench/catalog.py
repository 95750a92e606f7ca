"""Every family's workloads. A family is a module with the lists `WORKLOADS` and `DEMOS`."""

from collections.abc import Sequence

from fastml.bench import (
    bandits,
    convolution,
    crowded,
    features,
    generative,
    glm,
    lasso,
    learners,
    linear,
    logistic,
    networks,
    planning,
    precision,
    published,
    recommenders,
    regression,
    sequences,
    spreading,
    tabular,
    transformers,
    unsupervised,
)
from fastml.bench.workload import Workload

_FAMILIES = (
    linear,
    regression,
    logistic,
    lasso,
    glm,
    features,
    generative,
    networks,
    convolution,
    published,
    sequences,
    transformers,
    precision,
    crowded,
    planning,
    bandits,
    tabular,
    learners,
    recommenders,
    spreading,
    unsupervised,
)

WORKLOADS: dict[str, Workload] = {w.name: w for family in _FAMILIES for w in family.WORKLOADS}
# Networks come first, since they wait for no compiler.
DEMOS: list[Workload] = [
    demo
    for family in dict.fromkeys((networks, convolution, sequences, *_FAMILIES))
    for demo in family.DEMOS
]

# What `fastml bench --parallelism` models unless told otherwise: one large job of each family.
MODELLED = (
    *("mlp_large", "vgg", "resnet_one", "lstm_wide", "gpt"),
    *("kmeans", "logistic", "ridge", "als", "mdp_sweeps_random"),
)


def matching(name: str) -> list[str]:
    """`name` if a workload has it, and otherwise the names that begin with those words."""
    return [name] if name in WORKLOADS else [w for w in WORKLOADS if w.startswith(f"{name}_")]


def select(names: Sequence[str]) -> list[Workload]:
    """The workloads that match any of `names`, or all if there are none."""
    for name in names:
        if not matching(name):
            raise ValueError(f"There is no workload {name!r}; choose from {', '.join(WORKLOADS)}.")
    chosen = {match: WORKLOADS[match] for name in names for match in matching(name)}
    return list((chosen or WORKLOADS).values())
