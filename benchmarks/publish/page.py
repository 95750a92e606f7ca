"""The parts of docs/performance.md that a run fills in.

Each lies between `<!-- KIND: PATTERNS -->` and `<!-- end -->`. The patterns, such as `sgd*`, name
its jobs, and the kind is `summary` or one of `_WRITERS`. All are replaced, so the page never mixes
two runs.
"""

import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from benchmarks.jobs import JOBS
from benchmarks.journal import Entry, Journal
from benchmarks.publish.standings import lacks_figures, machine, standings
from benchmarks.scoreboard import MISSED
from benchmarks.speed import scaling_target
from fastml.bench.catalog import WORKLOADS
from fastml.bench.table import duration, ratio
from fastml.bench.trial import Result
from fastml.bench.workload import Workload

PART = re.compile(
    r"(?P<opening><!-- (?P<kind>\w+): (?P<patterns>.+?) -->).*?(?:<!-- end -->|\Z)", re.S
)

Entries = Mapping[str, Entry]

_OWN = {"built_in", "float32"}  # rivals that are fastml itself, with other settings
_TIE = 1.05  # two timings of the same code differ by as much


def filled(page: str, journal: Journal) -> str:
    def part(found: re.Match[str]) -> str:
        _check(found)
        names = jobs_named(found["patterns"])
        entries = {name: journal.entries[name] for name in names if name in journal.entries}
        done = {name: entry for name, entry in entries.items() if entry.status == "done"}
        if found["kind"] == "summary":
            paragraphs = [_setup(journal), *_summary(entries)]
        else:
            paragraphs = [*_WRITERS[found["kind"]](done), *_unfinished(names, entries)]
        return "\n\n".join([found["opening"], *filter(None, paragraphs), "<!-- end -->"])

    text, parts = PART.subn(part, page)
    if not parts:
        raise ValueError("The page has no <!-- KIND: PATTERNS --> comment to fill in.")
    return text


def jobs_named(patterns: str) -> list[str]:
    return [job for pattern in patterns.split() for job in JOBS if fnmatchcase(job, pattern)]


def _check(part: re.Match[str]) -> None:
    """Filling in a part with a mistake in its comments would lose text, or figures."""
    opening = part["opening"]
    if part[0].count("<!--") != 2 or not part[0].endswith("<!-- end -->"):
        raise ValueError(f"The next comment after {opening} must be <!-- end -->.")
    if part["kind"] not in ("summary", *_WRITERS):
        raise ValueError(f"{opening} must begin with one of: summary, {', '.join(_WRITERS)}.")
    if unknown := [pattern for pattern in part["patterns"].split() if not jobs_named(pattern)]:
        raise ValueError(f"No job matches {unknown[0]}, in {opening}.")


def _setup(journal: Journal) -> str:
    versions = ", ".join(map(" ".join, journal.setup["versions"].items()))
    return _wrapped(f"One run on {machine(journal)}, with {versions}.")


def _summary(entries: Entries) -> list[str]:
    """Every tie and loss, every other missed target over a peer, and what the count lacks."""
    raced = {name: standings(entry) for name, entry in entries.items() if entry.peers.keys() - _OWN}
    fastest = sorted((peers[0].speedup, name, peers[0].peer) for name, peers in raced.items())
    won = {name for speedup, name, _ in fastest if speedup > _TIE}
    lost = sum(speedup < 1 / _TIE for speedup, *_ in fastest)
    rows = [[f"`{name}`", peer, ratio(figure)] for figure, name, peer in fastest if name not in won]
    short = [n for n in raced if n in won and any(each.speedup < each.target for each in raced[n])]
    partial = [name for name, entry in entries.items() if lacks_figures(name, entry)]
    return [
        _wrapped(
            f"Of the {len(raced)} workloads that have a peer, fastml is the fastest in {len(won)}. "
            f"It is within {_TIE - 1:.0%} of the fastest peer in {len(rows) - lost}, "
            f"and slower in {lost}."
        ),
        _table({"Tie or loss": "---", "Peer": "---", "fastml's relative speed": "---:"}, rows),
        _naming("It is ahead, but by less than its target, in", short),
        _naming("The count may flatter it, since a peer was missing or the job failed in", partial),
    ]


def _races(entries: Entries) -> list[str]:
    columns = {
        "Workload": "---",
        "fastml": "---:",
        "Fastest peer": "---",
        "Speed-up (target)": "---:",
        "Over the others": "---",
        "All cores": "---:",
    }
    return [_table(columns, [_race(name, entry) for name, entry in entries.items()])]


def _race(name: str, entry: Entry) -> list[str]:
    workload, result, peers = WORKLOADS[name], Result(**entry.result), standings(entry)
    figures = [f"{_judged(each.speedup, each.target)} ({each.target:g})" for each in peers]
    others = [f"{each.peer} {figure}" for each, figure in zip(peers, figures, strict=True)][1:]
    others += [f"{peer} not run" for peer in workload.targets if peer not in entry.peers]
    if "reference" in result.rivals:
        others.append(f"NumPy twin {ratio(result.speedup())}")
    goal = scaling_target(workload, result)
    scaling = _judged(result.scaling, goal)
    return [
        f"`{name}` ({workload.note})" if workload.note else f"`{name}`",
        duration(result.seconds[-1]),
        *([f"{peers[0].peer}, {duration(peers[0].seconds)}", figures[0]] if peers else ["", ""]),
        "; ".join(others),
        scaling if goal == Workload.min_speedup else f"{scaling} ({goal:.2f})",
    ]


def _limits(entries: Entries) -> list[str]:
    results = [Result(**entry.result) for entry in entries.values()]
    rows = [[f"`{each.name}`", each.limit, f"{each.share_of_limit:.0%}"] for each in results]
    return [_table({"Workload": "---", "Limit": "---", "Share reached": "---:"}, rows)]


def _figures(entries: Entries) -> list[str]:
    return [_table_of_figures(row for entry in entries.values() for row in entry.figures)]


def _misses(entries: Entries) -> list[str]:
    """For jobs with too many figures to show them all."""
    rows = [row for entry in entries.values() for row in entry.figures]
    missed = [row for row in rows if row[-1] == MISSED]
    count = f"{len(rows) - len(missed)} of the {len(rows)} figures meet their target."
    return [f"{count} The others:" if missed else count, _table_of_figures(missed)] if rows else []


def _table_of_figures(figures: Iterable[Sequence[str]]) -> str:
    rows = [
        [*re.split(r"\s{2,}", label), f"**{value}**" if verdict == MISSED else value, target]
        for label, value, target, verdict in figures
    ]
    return _table({"Subject": "---", "Figure": "---", "Measured": "---:", "Target": "---:"}, rows)


def _unfinished(names: Sequence[str], entries: Entries) -> list[str]:
    by_outcome: dict[str, list[str]] = {}
    for name in names:
        if name not in entries:
            by_outcome.setdefault("Not run", []).append(name)
        elif (entry := entries[name]).status != "done":
            reason = entry.reason.splitlines()[0].removesuffix(".")
            if entry.status == "failed":
                reason += f", at a peak of {entry.peak_memory / 1e9:.1f} GB"
            by_outcome.setdefault(f"{entry.status.capitalize()} ({reason})", []).append(name)
    return [_naming(f"{outcome}:", jobs) for outcome, jobs in by_outcome.items()]


def _table(alignments: Mapping[str, str], rows: Sequence[Sequence[str]]) -> str:
    lines = [alignments.keys(), alignments.values(), *rows] if rows else []
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _judged(value: float, target: float) -> str:
    return ratio(value) if value >= target else f"**{ratio(value)}**"


def _naming(words: str, names: Sequence[str]) -> str:
    listed = ", ".join(f"`{name}`" for name in names)
    return _wrapped(f"{words} {listed}.") if names else ""


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 104, break_on_hyphens=False)


_WRITERS: dict[str, Callable[[Entries], list[str]]] = {
    "races": _races,
    "limits": _limits,
    "figures": _figures,
    "misses": _misses,
}
