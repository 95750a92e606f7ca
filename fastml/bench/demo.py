"""`fastml demo`: each kind of model on a small problem."""

from fastml.bench.catalog import DEMOS
from fastml.bench.inputs import Source
from fastml.bench.race import Race
from fastml.bench.table import TextTable, duration

_TABLE = TextTable({"model": 24, "accuracy": 0, "time": 8})


def run() -> None:
    print("Accuracy is on a held-out quarter of scikit-learn's digits. For the grid world, it is")
    print("the share of values within 1e-6, and for generated ratings the share within one point.")
    print(
        "Some kernels compile on first use; times leave that out. `fastml bench` compares them.\n"
    )
    print(_TABLE.header, flush=True)
    for demo in DEMOS:
        race = Race({"ours": demo.ours(demo.load(Source()), None)})
        race.round()
        cells = f"{race.scores['ours']:.3f}", duration(race.best["ours"])
        print(_TABLE.row(demo.name, *cells), flush=True)
