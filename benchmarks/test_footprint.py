"""What fastml costs besides the time of a fit: memory, importing and compiling."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.fresh import STATUS
from fastml.bench.catalog import WORKLOADS
from fastml.bench.race import ROUNDS

MAX_EXTRA_BYTES = 64e6
MAX_COMPILE_SECONDS = 3


def python(*arguments):
    """The number that a new interpreter prints."""
    root = Path(__file__).parents[1]
    return float(subprocess.check_output([sys.executable, *arguments], cwd=root))


@pytest.mark.skipif(not STATUS.exists(), reason="peak memory is read from Linux's /proc")
@pytest.mark.parametrize(
    "name",
    ["perceptron", "sgd", "mlp_wide", "convnet", "ridge", "ols", "ridge_cv", "logistic", "kmeans"],
)
def test_memory(name, load, tmp_path, scoreboard):
    data_file = tmp_path / "data.pickle"
    with data_file.open("wb") as file:
        pickle.dump(load(WORKLOADS[name]), file, protocol=5)
    extra = python("-m", "benchmarks.fresh", "peak_memory", name, data_file)
    data_file.unlink()
    scoreboard.at_most(
        name, "peak memory beyond the data", extra, MAX_EXTRA_BYTES, lambda n: f"{n / 1e6:.0f} MB"
    )


@pytest.mark.parametrize("name", ["perceptron", "sgd", "sgd_sparse", "mlp_tiny"])
def test_first_fit(name, tmp_path, monkeypatch, scoreboard):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    seconds = python("-m", "benchmarks.fresh", "first_fit", name)
    scoreboard.at_most(name, "first fit's wait, Numba cache empty", seconds, MAX_COMPILE_SECONDS)


def test_import(scoreboard):
    timed = "from time import perf_counter as now; start = now(); import {}; print(now() - start)"
    rounds = [
        [python("-c", timed.format(package)) for package in ("fastml", "numpy")]
        for _ in range(ROUNDS)
    ]
    ours, numpy = map(min, zip(*rounds, strict=True))
    scoreboard.at_most("import fastml", "against import numpy", ours, numpy)
