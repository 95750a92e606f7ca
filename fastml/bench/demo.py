"""`fastml demo`: each kind of model on a small problem, beside its NumPy reference."""

from fastml.bench.catalog import DEMOS
from fastml.bench.inputs import Source
from fastml.bench.race import Race
from fastml.bench.table import Table, duration, ratio

_TABLE = Table(
    {"model": 24, "accuracy": 0, "time": 8, "NumPy accuracy": 0, "NumPy time": 0, "speed-up": 0}
)


def run() -> None:
    print("Accuracy is on a held-out quarter of scikit-learn's digits. For the grid world, it is")
    print("the share of values within 1e-6, and for generated ratings the share within one point.")
    print("Kernels compile on first use; times leave that out.\n")
    print(_TABLE.header, flush=True)
    for demo in DEMOS:
        data = demo.load(Source())
        race = Race({"ours": demo.ours(data, None), "reference": demo.reference(data)})
        race.round()
        cells = [
            cell
            for name, seconds in race.best.items()
            for cell in (f"{race.scores[name]:.3f}", duration(seconds))
        ]
        speedup = race.best["reference"] / race.best["ours"]
        print(_TABLE.row(demo.name, *cells, ratio(speedup)), flush=True)
