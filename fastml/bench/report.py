"""The table of `fastml bench`."""

from collections.abc import Iterable

from fastml.bench.race import ROUNDS
from fastml.bench.table import TextTable, duration, ratio
from fastml.bench.trial import Result
from fastml.kernels.compiled import active_isa
from fastml.runtime.cpu import usable_cores

TABLE = TextTable(
    {
        "workload": 24,
        "fastml": 7,
        "NumPy": 7,
        "speed-up": 0,
        "scaling (limit's)": 0,
        "share of limit": 19,
        "cold start": 0,
        "quality": 0,
    }
)

_LEGEND = """
scaling     the speed-up from one thread to all, beside that of the limit
limit       the FMA peak (FLOP/s) or read bandwidth (B/s), measured in the same rounds
cold start  what the first call took beyond the best, such as compiling or loading kernels
quality     the answer's accuracy, error or checksum, which matched NumPy's where that ran"""


def row(result: Result) -> str:
    raced = "reference" in result.rivals
    return TABLE.row(
        result.name,
        duration(result.seconds[-1]),
        duration(result.rivals["reference"]) if raced else "",
        ratio(result.speedup()) if raced else "",
        f"{ratio(result.scaling)} ({ratio(result.limit_scaling)})",
        f"{result.share_of_limit:.0%} of {result.peak_rates[-1] / 1e9:.0f} G{result.unit}/s",
        duration(result.cold_start),
        f"{result.scores['fastml']:.3f}",
    )


def print_each(results: Iterable[Result]) -> list[Result]:
    """Print each result as it arrives, and return them all."""
    print(f"Generated float32 data, best of {ROUNDS}; {active_isa()}, threads: {usable_cores()}\n")
    print(TABLE.header, flush=True)
    printed = []
    for result in results:
        print(row(result), flush=True)
        printed.append(result)
    print(_LEGEND)
    return printed
