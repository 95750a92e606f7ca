"""`fastml bench --parallelism`: the speed-up that a workload's schedule allows on many cores."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from fastml.bench.inputs import Source
from fastml.bench.race import ROUNDS, Race
from fastml.bench.table import TextTable, duration, ratio
from fastml.bench.workload import Workload
from fastml.runtime import schedule
from fastml.runtime.cpu import usable_cores

THREADS = (2, 4, 16, 64)

_TABLE = TextTable(
    {"workload": 18, "1 thread": 0, "measured at 2": 0}
    | {f"model at {threads}": 0 for threads in THREADS}
    | {"serial": 7, "longest serial stretch": 0}
)
_LEGEND = f"""
This is a model, which ignores memory bandwidth. Each piece, phase and serial stretch of a call with
that many threads is timed in CPU time, and then laid out as if every thread had a core of its own.
measured at 2   the true speed-up of two threads, to judge the model by
serial          what the calling thread does alone, at {THREADS[-1]} threads
stretch         its longest part, with the line that starts the next team"""


@dataclass(frozen=True)
class Parallelism:
    name: str
    seconds: float  # of one thread
    measured: float | None  # the speed-up of two threads, if there are two cores
    modelled: dict[int, float]  # speed-ups by the number of threads
    serial: float
    longest_serial: tuple[float, str]


def measure(workload: Workload, source: Source) -> Parallelism:
    data = workload.load(source)
    race = Race({n: workload.ours(data, n) for n in (1, 2)})
    for _ in range(ROUNDS):
        race.round()
    models = {n: best_schedule(workload.ours(data, n).run, n) for n in (1, *THREADS)}
    widest = models[THREADS[-1]]
    return Parallelism(
        name=workload.name,
        seconds=race.best[1],
        measured=race.best[1] / race.best[2] if usable_cores() > 1 else None,
        modelled={n: models[1].seconds / models[n].seconds for n in THREADS},
        serial=sum(widest.serial.values()),
        longest_serial=widest.longest_serial,
    )


def best_schedule(run: Callable[[], Any], cores: int) -> schedule.Schedule:
    def recorded() -> schedule.Schedule:
        with schedule.recording(cores) as model:
            run()
        return model

    return min((recorded() for _ in range(ROUNDS)), key=lambda model: model.seconds)


def print_each(results: Iterable[Parallelism]) -> list[Parallelism]:
    """Print each result as it arrives, and return them all."""
    print(_TABLE.header, flush=True)
    printed = []
    for result in results:
        seconds, place = result.longest_serial
        row = _TABLE.row(
            result.name,
            duration(result.seconds),
            ratio(result.measured) if result.measured else "",
            *map(ratio, result.modelled.values()),
            duration(result.serial),
            f"{duration(seconds)} before {place}",
        )
        print(row, flush=True)
        printed.append(result)
    print(_LEGEND)
    return printed
