"""The closing tables: each figure beside its target. A miss is reported and fails nothing."""

from fastml.bench import report
from fastml.bench.table import Table, duration, ratio

TARGETS = Table({"figure": 68, "measured": 0, "target": 10, "verdict": 0})
VERDICTS = {True: "met", False: "MISSED"}

# Two timings of the same code differ by about this much.
TIMING_NOISE = 0.05


class Scoreboard:
    def __init__(self):
        self._results, self._targets = [], []

    def add(self, workload, result, peers):
        """`peers` has the labels of each peer's contenders."""
        name = workload.name
        self._results.append(report.row(result))
        for peer, target in workload.targets.items():
            if not peers[peer]:
                self._row(name, f"speed-up over {peer}", "", f">= {ratio(target)}", "missing")
                continue
            best = min(peers[peer], key=result.rivals.get)
            theirs = f"{duration(result.rivals[best])}, {result.scores[best]:.3f}"
            figure = f"speed-up over {best} ({theirs})"
            self.at_least(name, figure, result.speedup(best), target)

        if len(result.threads) > 1:
            share = workload.scaling
            target = share * result.limit_scaling if share else 1 - TIMING_NOISE
            self.at_least(name, "speed-up over one thread", result.scaling, target)

    def at_least(self, name, figure, value, target, show=ratio):
        self._row(name, figure, show(value), f">= {show(target)}", VERDICTS[value >= target])

    def at_most(self, name, figure, value, target, show=duration):
        self._row(name, figure, show(value), f"<= {show(target)}", VERDICTS[value <= target])

    def _row(self, name, figure, *cells):
        self._targets.append(TARGETS.row(f"{name:<20}{figure}", *cells))

    def __str__(self):
        tables = (report.TABLE, self._results), (TARGETS, self._targets)
        return "\n\n".join("\n".join([table.header, *rows]) for table, rows in tables if rows)
