"""Growing a workload until it takes long enough for many cores to matter."""

import math

from fastml.bench.inputs import Source
from fastml.bench.race import Race
from fastml.bench.workload import Workload

# This bounds the memory, and ends the search where the data has one size only.
MAX_FRACTION = 16

_MARGIN = 1.15  # aim a little high, so that one step is usually enough


def lasting(workload: Workload, source: Source, seconds: float) -> Source:
    """`source`, with enough more rows that the job takes `seconds` on one thread."""
    while seconds > 0 and source.fraction < MAX_FRACTION:
        taken = _seconds(workload, source)
        if taken >= seconds:
            break
        fraction = math.ceil(10 * source.fraction * _MARGIN * seconds / taken) / 10
        source = source._replace(fraction=min(fraction, MAX_FRACTION))
    return source


def _seconds(workload: Workload, source: Source) -> float:
    unscored = workload.ours(workload.load(source), 1)._replace(score=lambda _: 0.0)
    race = Race({1: unscored})
    race.round()
    return race.best[1]
