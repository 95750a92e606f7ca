"""What fastml costs besides the time of a fit: memory, importing and compiling."""

import os
import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.fresh import STATUS
from benchmarks.journal import ROOT
from benchmarks.scoreboard import Job, Scoreboard, Skipped
from fastml.bench.catalog import WORKLOADS
from fastml.bench.race import ROUNDS

MAX_EXTRA_BYTES = 64e6
MAX_COMPILE_SECONDS = 3

WEIGHED = (
    "perceptron",
    "sgd",
    "mlp_wide",
    "convnet",
    "ridge",
    "ols",
    "ridge_cv",
    "logistic",
    "lasso",
    "lasso_cv",
    "kmeans",
)
COMPILED = ("perceptron", "sgd", "sgd_sparse", "mlp_tiny")


def python(*arguments: str, **variables: str) -> float:
    """The number that a new interpreter prints."""
    command = [sys.executable, *arguments]
    return float(subprocess.check_output(command, cwd=ROOT, env=os.environ | variables))


def memory(name: str, board: Scoreboard) -> None:
    if not STATUS.exists():
        raise Skipped("Peak memory is read from Linux's /proc.")
    with TemporaryDirectory() as folder:
        data_file = Path(folder, "data.pickle")
        with data_file.open("wb") as file:
            pickle.dump(board.load(WORKLOADS[name]), file, protocol=5)
        extra = python("-m", "benchmarks.fresh", "peak_memory", name, str(data_file))
    board.at_most(
        name, "peak memory beyond the data", extra, MAX_EXTRA_BYTES, lambda n: f"{n / 1e6:.0f} MB"
    )


def first_fit(name: str, board: Scoreboard) -> None:
    with TemporaryDirectory() as folder:
        seconds = python("-m", "benchmarks.fresh", "first_fit", name, NUMBA_CACHE_DIR=folder)
    board.at_most(name, "first fit's wait, Numba cache empty", seconds, MAX_COMPILE_SECONDS)


def importing(board: Scoreboard) -> None:
    timed = "from time import perf_counter as now; start = now(); import {}; print(now() - start)"
    rounds = [
        [python("-c", timed.format(package)) for package in ("fastml", "numpy")]
        for _ in range(ROUNDS)
    ]
    ours, numpy = map(min, zip(*rounds, strict=True))
    board.at_most("import fastml", "against import numpy", ours, numpy)


JOBS: dict[str, Job] = {
    **{f"footprint_memory_{name}": partial(memory, name) for name in WEIGHED},
    **{f"footprint_first_fit_{name}": partial(first_fit, name) for name in COMPILED},
    "footprint_import": importing,
}
