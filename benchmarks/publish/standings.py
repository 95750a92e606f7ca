"""Where fastml stands among the peers of a workload."""

from typing import NamedTuple

from benchmarks.journal import Entry, Journal
from fastml.bench.catalog import WORKLOADS
from fastml.bench.trial import Result


class Standing(NamedTuple):
    """Against the fastest settings of one peer."""

    seconds: float  # the peer's
    peer: str
    speedup: float
    target: float


def standings(entry: Entry) -> list[Standing]:
    """One for each peer that ran, the fastest first."""
    if not entry.result:
        return []
    result = Result(**entry.result)
    targets = WORKLOADS[result.name].targets
    return sorted(
        Standing(result.rivals[label], label.partition(",")[0], result.speedup(label), targets[key])
        for key, label in entry.peers.items()
    )


def lacks_figures(name: str, entry: Entry) -> bool:
    """Whether a workload with peers failed, or ran without one of them."""
    peers = WORKLOADS[name].targets if name in WORKLOADS else {}
    return entry.status != "skipped" and len(entry.peers) < len(peers)


def machine(journal: Journal) -> str:
    return "{cpu}, {threads} threads, {instruction set}".format_map(journal.setup)
