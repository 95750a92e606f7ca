"""`make bench AGAINST=run.json`: the workloads that have become slower than in a saved run."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.journal import Journal
from fastml.bench.table import duration


class Baseline(NamedTuple):
    setup: dict[str, Any]
    seconds: dict[str, float]


def read(path: Path) -> Baseline:
    """From a journal, or from a file of pytest-benchmark, in which fastml 0.1 saved its runs."""
    saved = json.loads(path.read_text())
    if "benchmarks" in saved:
        return Baseline({}, {run["param"]: run["stats"]["min"] for run in saved["benchmarks"]})
    journal = Journal.read(path)
    return Baseline(journal.setup, _seconds(journal))


def find(baseline: Baseline, journal: Journal, names: Sequence[str], share: float) -> list[str]:
    """A line for each of `names` that takes longer by more than `share`."""
    for key in ("cpu", "threads", "quick"):
        if key in baseline.setup and baseline.setup[key] != journal.setup[key]:
            print(f"Beware: the run to compare with had {key} = {baseline.setup[key]}.")
    before, now = baseline.seconds, _seconds(journal)
    return [
        f"{name} has become slower: {duration(before[name])} then, {duration(now[name])} now."
        for name in names
        if name in before and name in now and now[name] > (1 + share) * before[name]
    ]


def _seconds(journal: Journal) -> dict[str, float]:
    return {name: e.result["seconds"][-1] for name, e in journal.entries.items() if e.result}
