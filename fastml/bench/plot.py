"""The picture of `fastml bench --plot`. Only this module imports matplotlib."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from fastml.bench.table import ratio
from fastml.bench.trial import Result

_OURS, _LIMIT = "tab:blue", "silver"


def check_format(path: Path) -> None:
    formats = FigureCanvasBase.get_supported_filetypes()
    if path.suffix[1:].lower() not in formats:
        raise ValueError(f"Cannot draw {path.name!r}; end its name in .png, .svg or .pdf.")


def draw(results: Sequence[Result]) -> Figure:
    """A row for each workload: its speed-up, its scaling and its share of the limit."""
    figure = Figure(figsize=(12, 1.3 + 0.36 * len(results)), layout="constrained")
    speed, scaling, share = figure.subplots(1, 3, sharey=True)
    rows = np.arange(len(results))
    speed.set_yticks(rows, [result.name for result in results])
    speed.set_ylim(len(results) - 0.4, -0.6)

    # On a logarithmic axis bars start from 1, so that a loss points to the left.
    speedups = np.array([r.speedup() if "reference" in r.rivals else 1 for r in results])
    bars = speed.barh(rows, speedups - 1, 0.7, left=1, color=_OURS)
    labels = [ratio(r.speedup()) if "reference" in r.rivals else "not run" for r in results]
    speed.bar_label(bars, labels, padding=3)
    speed.set(title="Speed-up over NumPy", xscale="log")
    speed.set_xlim(1 if speedups.min() >= 1 else speedups.min() / 3, 3 * max(1, speedups.max()))
    speed.xaxis.set_major_formatter("{x:g}x")
    speed.tick_params(which="minor", labelbottom=False)

    scaling.barh(rows, [r.limit_scaling for r in results], 0.7, color=_LIMIT, label="its limit")
    scaling.barh(rows, [r.scaling for r in results], 0.35, color=_OURS, label="fastml")
    scaling.axvline(1, color="black", linewidth=0.8)
    scaling.set(title=f"Speed-up from 1 thread to {results[0].threads[-1]}")
    scaling.xaxis.set_major_formatter("{x:g}x")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)

    shares = [result.share_of_limit for result in results]
    bars = share.barh(rows, shares, 0.7, color=_OURS)
    share.bar_label(bars, [f"{r.share_of_limit:.0%} of {r.limit}" for r in results], padding=3)
    share.set(title="Share of this machine's limit", xlim=(0, max(1, 1.6 * max(shares))))
    share.xaxis.set_major_formatter("{x:.0%}")

    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure
