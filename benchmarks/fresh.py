"""Measurements that need a process of their own: `python -m benchmarks.fresh FUNCTION ARGS`."""

import pickle
import re
import sys
from pathlib import Path

from fastml.bench.catalog import WORKLOADS
from fastml.bench.inputs import Source
from fastml.bench.race import Race

STATUS = Path("/proc/self/status")


def first_fit(name):
    """The seconds that the first call takes beyond a later one."""
    workload = WORKLOADS[name]
    race = Race({name: workload.ours(workload.load(Source(fraction=0)), None)})
    race.round()
    return race.first[name] - race.best[name]


def peak_memory(name, data_file):
    """The bytes by which a call raises the resident memory, once its kernels are loaded."""
    workload = WORKLOADS[name]
    workload.ours(workload.load(Source(fraction=0)), None).run()
    with open(data_file, "rb") as file:
        data = pickle.load(file)  # unlike decoding the images, this needs no temporary copy
    before = _resident("VmRSS")
    workload.ours(data, None).run()
    return _resident("VmHWM") - before


def _resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", STATUS.read_text())[1])


if __name__ == "__main__":
    function, *arguments = sys.argv[1:]
    print(globals()[function](*arguments))
