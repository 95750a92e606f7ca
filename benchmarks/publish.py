"""The figures of docs/performance.md and the README's chart, from a saved run of `make bench`.

Usage: python -m benchmarks.publish RUN.json
"""

import json
import re
import sys
from pathlib import Path

from matplotlib.figure import Figure

from fastml.bench.table import duration, ratio

DOCS = Path(__file__).parents[1] / "docs"
CHARTED = (
    "perceptron sgd logistic ridge ols ridge_cv gaussian_nb kmeans pca gaussian_mixture mlp_wide "
    "mlp_small lenet convnet gru lstm mdp_random mdp_grid dqn als top_k"
)
HEADER = """\
| Workload | fastml | NumPy | Peers: time, speed-up (target) | All cores | Share of limit |
| --- | ---: | ---: | --- | ---: | ---: |
"""


def row(run):
    ours, rates = run["seconds"][-1], run["peak_rates"]
    peers = []
    for label, target in run["peers"]:
        speedup = run["rivals"][label] / ours
        figure = ratio(speedup) if speedup >= target else f"**{ratio(speedup)}**"
        peers.append(f"{label} {duration(run['rivals'][label])}, {figure} ({target:g})")
    scaling = run["seconds"][0] / ours
    short = scaling < (run["scaling"] or 0) * rates[-1] / rates[0]
    cells = [
        f"`{run['name']}`",
        duration(ours),
        duration(run["rivals"]["reference"]),
        "; ".join(peers),
        f"**{ratio(scaling)}**" if short else ratio(scaling),
        f"{run['work'] / ours / rates[-1]:.0%} of {run['limit']}",
    ]
    return f"| {' | '.join(cells)} |\n"


def chart(runs):
    """Each workload against the fastest of its peers."""
    runs = [run for run in runs if run["name"] in CHARTED.split() and run["peers"]]
    peers = [min((label for label, _ in run["peers"]), key=run["rivals"].get) for run in runs]
    speedups = [r["rivals"][peer] / r["seconds"][-1] for r, peer in zip(runs, peers, strict=True)]
    figure = Figure(figsize=(8, 0.8 + 0.24 * len(runs)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh([run["name"] for run in runs], [s - 1 for s in speedups], 0.7, left=1)
    labels = [f"{ratio(s)} {p.partition(',')[0]}" for s, p in zip(speedups, peers, strict=True)]
    for bar, speedup, label in zip(bars, speedups, labels, strict=True):
        axes.text(1.04 * max(speedup, 1), bar.get_center()[1], label, va="center", size=9)
    axes.set(title="Speed-up over the fastest peer, on two cores", xscale="log")
    axes.set(xlim=(0.9 * min(1, *speedups), 3.5 * max(speedups)), ylim=(len(runs) - 0.4, -0.6))
    axes.set_xticks([1, 2, 5, 10, 20], ["1x", "2x", "5x", "10x", "20x"])
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    return figure


if __name__ == "__main__":
    runs = [
        entry["extra_info"] for entry in json.loads(Path(sys.argv[1]).read_text())["benchmarks"]
    ]
    page, table = DOCS / "performance.md", HEADER + "".join(map(row, runs))
    page.write_text(
        re.sub(r"\| Workload \| fastml .*?\n\n", table + "\n", page.read_text(), flags=re.S)
    )
    chart(runs).savefig(DOCS / "speed.png", dpi=110)
