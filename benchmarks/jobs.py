"""Everything that `make bench` runs, by name: the workloads, and then the other figures."""

import re
from collections.abc import Sequence

from benchmarks import distributed, footprint, pipelines, quality, shapes, speed
from benchmarks.scoreboard import Job
from fastml.bench.catalog import WORKLOADS

JOBS: dict[str, Job] = (
    speed.JOBS | quality.JOBS | footprint.JOBS | pipelines.JOBS | shapes.JOBS | distributed.JOBS
)

RIVALS = ["reference", *sorted({peer for each in WORKLOADS.values() for peer in each.targets})]


def select(names: Sequence[str], keywords: str | None = None) -> list[str]:
    """The jobs that `names` give, in that order, or else all; and of those, what matches."""
    chosen = list(dict.fromkeys(job for name in names for job in _named(name))) or list(JOBS)
    if keywords:
        chosen = [job for job in chosen if _matches(job, keywords)]
    if not chosen:
        raise ValueError(f"No job matches {keywords!r}; --list names them all.")
    return chosen


def _named(name: str) -> list[str]:
    found = [name] if name in JOBS else [job for job in JOBS if job.startswith(f"{name}_")]
    if not found:
        raise ValueError(f"There is no job {name!r}; --list names them all.")
    return found


def _matches(job: str, keywords: str) -> bool:
    """As pytest's `-k` without brackets, but `sgd` means that job alone and not `sgd_sparse`."""
    if keywords in JOBS:
        return job == keywords

    def holds(term: str) -> bool:
        *negations, word = term.split()
        return (word.removeprefix("test_").lower() in job.lower()) != bool(negations)

    alternatives = re.split(r"\s+or\s+", keywords)
    return any(all(map(holds, re.split(r"\s+and\s+", terms))) for terms in alternatives)
