"""The table of docs/performance.md and the README's chart, from a run of `make bench`.

Usage: python -m benchmarks.publish RUN.json

Both are replaced whole, so they never hold the figures of two runs.
"""

import re
import sys
import textwrap
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.journal import ROOT, Entry, Journal
from benchmarks.speed import scaling_target
from fastml.bench.catalog import WORKLOADS
from fastml.bench.table import duration, ratio
from fastml.bench.trial import Result

CHARTED = (
    "perceptron perceptron_default sgd sgd_default logistic_default ridge ols ridge_cv gaussian_nb "
    "kmeans kmeans_default kmeans_1000 pca pca_wide gaussian_mixture gaussian_mixture_default "
    "mlp_wide mlp_small mlp_large lenet convnet vgg predict_vgg predict_one_vgg gru lstm "
    "resnet gpt minilm lasso lasso_path l1_logistic poisson neighbours "
    "mdp_random mdp_grid dqn ppo sac sac_wide als ials_256 top_k"
)
_HEADER = """\
| Workload | fastml | NumPy | Peers: time, speed-up (target) | All cores | Share of limit | Note |
| --- | ---: | ---: | --- | ---: | ---: | --- |"""
_BLOCK = re.compile(r"(?<=<!-- run -->\n).*?(?=<!-- end of run -->)", re.S)


def publish(journal: Journal, docs: Path) -> None:
    if journal.setup["quick"]:
        raise ValueError(f"{journal.path} is a --quick run, whose figures mean nothing.")
    page = docs / "performance.md"
    text, blocks = _BLOCK.subn(lambda _: section(journal), page.read_text())
    if blocks != 1:
        raise ValueError(f"{page} needs one <!-- run --> and <!-- end of run --> around the table.")
    chart(journal).savefig(docs / "speed.png", dpi=110)
    page.write_text(text)


def section(journal: Journal) -> str:
    """The machine, the table, and the workloads that have no row."""
    entries = {name: journal.entries[name] for name in WORKLOADS if name in journal.entries}
    versions = ", ".join(map(" ".join, journal.setup["versions"].items()))
    rows = [_row(Result(**entry.result), entry.peers) for entry in entries.values() if entry.result]
    notes = [_failure(name, entry) for name, entry in entries.items() if entry.status == "failed"]
    if absent := [n for n in WORKLOADS if n not in entries or entries[n].status == "skipped"]:
        notes.append(f"Not run: {', '.join(f'`{name}`' for name in absent)}.")
    opening = f"One run on {_machine(journal)}, with {versions}."
    paragraphs = [_wrapped(opening), "\n".join([_HEADER, *rows]), *map(_wrapped, notes)]
    return "\n" + "\n\n".join(paragraphs) + "\n\n"


def chart(journal: Journal) -> Figure:
    """Each workload against the fastest of the peers that ran."""
    names, speedups, labels = [], [], []
    for name in CHARTED.split():
        entry = journal.entries.get(name)
        if entry and entry.result and entry.peers:
            result, note = Result(**entry.result), WORKLOADS[name].note
            peer = min(entry.peers.values(), key=result.rivals.__getitem__)
            names.append(f"{name} ({note.removesuffix(' for all')})" if note else name)
            speedups.append(result.speedup(peer))
            labels.append(f"{ratio(speedups[-1])} {peer.partition(',')[0]}")
    if not names:
        raise ValueError(f"{journal.path} has no peer's time for any of: {CHARTED}.")

    figure = Figure(figsize=(10, 1.1 + 0.24 * len(names)), layout="constrained")
    figure.suptitle(f"Speed-up over the fastest peer\n{_machine(journal)}", size=10)
    axes = figure.subplots()
    bars = axes.barh(names, [speedup - 1 for speedup in speedups], 0.7, left=1)
    for bar, speedup, label in zip(bars, speedups, labels, strict=True):
        axes.text(1.04 * max(speedup, 1), bar.get_center()[1], label, va="center", size=9)
    axes.set_xscale("log")
    ticks = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.tick_params(which="minor", labelbottom=False)
    axes.set_xlim(0.9 * min(1, *speedups), 4 * max(1, *speedups))
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    return figure


def _row(result: Result, peers: dict[str, str]) -> str:
    workload = WORKLOADS[result.name]

    def against(peer: str, target: float) -> str:
        if not (label := peers.get(peer)):
            return f"{peer} not run"
        figure = _judged(result.speedup(label), target)
        return f"{label} {duration(result.rivals[label])}, {figure} ({target:g})"

    cells = [
        f"`{result.name}`",
        duration(result.seconds[-1]),
        duration(result.rivals["reference"]) if "reference" in result.rivals else "",
        "; ".join(against(*pair) for pair in workload.targets.items()),
        _judged(result.scaling, scaling_target(workload, result)),
        f"{result.share_of_limit:.0%} of {result.limit}",
        workload.note,
    ]
    return f"| {' | '.join(cells)} |"


def _judged(value: float, target: float) -> str:
    return ratio(value) if value >= target else f"**{ratio(value)}**"


def _failure(name: str, entry: Entry) -> str:
    return (
        f"`{name}` {entry.reason.splitlines()[0]}, at a peak of {entry.peak_memory / 1e9:.1f} GB."
    )


def _machine(journal: Journal) -> str:
    return "{cpu}, {threads} threads, {instruction set}".format_map(journal.setup)


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 104, break_on_hyphens=False)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        publish(Journal.read(Path(sys.argv[1])), ROOT / "docs")
    except (ValueError, OSError) as error:
        sys.exit(f"publish: {error}")
