"""Each figure beside its target. A miss is reported and fails nothing."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from benchmarks.journal import Entry
from fastml.bench import report
from fastml.bench.inputs import Source
from fastml.bench.table import TextTable, duration, ratio
from fastml.bench.trial import Result
from fastml.bench.workload import Workload

_TARGETS = TextTable({"figure": 84, "measured": 0, "target": 10, "verdict": 0})
MISSED = "MISSED"
_VERDICTS = {True: "met", False: MISSED}

Show = Callable[[float], str]


class Skipped(Exception):
    """A job cannot run here. The message says what it lacks."""


class Scoreboard:
    """Gives a job its data and the rivals to leave out, and takes its figures."""

    def __init__(self, source: Source, without: Collection[str] = ()) -> None:
        self._source, self.without = source, without
        self.entry = Entry("done")

    def load(self, workload: Workload) -> Any:
        try:
            return workload.load(self._source)
        except FileNotFoundError as error:
            raise Skipped(error) from error

    def at_least(
        self, name: str, figure: str, value: float, target: float, show: Show = ratio
    ) -> None:
        self.add(name, figure, show(value), f">= {show(target)}", _VERDICTS[value >= target])

    def at_most(
        self, name: str, figure: str, value: float, target: float, show: Show = duration
    ) -> None:
        self.add(name, figure, show(value), f"<= {show(target)}", _VERDICTS[value <= target])

    def add(self, name: str, figure: str, measured: str, target: str, verdict: str) -> None:
        self.entry.figures.append([f"{name:<23}  {figure}", measured, target, verdict])


Job = Callable[[Scoreboard], None]


def progress(entry: Entry) -> str:
    """What to print as soon as a job has ended."""
    lines = [*entry.reason.splitlines(), *(_TARGETS.row(*row) for row in entry.figures)]
    return "\n    ".join([_ending(entry), *lines])


def summary(entries: Mapping[str, Entry]) -> str:
    """The closing tables, and then the jobs that gave no figures."""
    results = [report.row(Result(**entry.result)) for entry in entries.values() if entry.result]
    targets = [_TARGETS.row(*row) for entry in entries.values() for row in entry.figures]
    tables = (report.TABLE, results), (_TARGETS, targets)
    parts = ["\n".join([table.header, *rows]) for table, rows in tables if rows]
    unfinished = [
        f"{name}: {_ending(entry)}: {entry.reason.splitlines()[0]}"
        for name, entry in entries.items()
        if entry.status != "done"
    ]
    return "\n\n".join([*parts, "\n".join(unfinished)]).strip()


def _ending(entry: Entry) -> str:
    return (
        f"{entry.status} after {entry.seconds:.0f} s, peak memory {entry.peak_memory / 1e9:.2f} GB"
    )
