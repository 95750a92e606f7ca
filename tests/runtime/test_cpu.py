"""The cores that a process may use."""

import os
import subprocess
import sys

import pytest

from fastml.runtime import cgroups

LIMITS = {
    "version 2": (
        "0::/job/step\n",
        {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"},
    ),
    "a container": ("0::/\n", {"cpu.max": "250000 100000"}),
    "version 1": (
        "4:memory:/job\n3:cpu,cpuacct:/job/step\n",
        {
            **{f"cpu/{group}/cpu.cfs_period_us": "1000" for group in (".", "job", "job/step")},
            "cpu/cpu.cfs_quota_us": "-1",
            "cpu/job/cpu.cfs_quota_us": "2500",
            "cpu/job/step/cpu.cfs_quota_us": "8000",
        },
    ),
}


@pytest.fixture
def mount(tmp_path, monkeypatch):
    def mount(membership, files):
        for name, text in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)
    return mount


@pytest.mark.parametrize("layout", LIMITS)
def test_the_tightest_quota_above_the_process_binds(mount, layout):
    assert cgroups.cpu_limit() == float("inf")
    mount(*LIMITS[layout])
    assert cgroups.cpu_limit() == 2.5


def test_the_tightest_memory_limit_binds(mount):
    mount("0::/a/b\n", {"a/memory.max": "1000", "a/b/memory.max": "max", "memory.max": "3000"})
    assert cgroups.memory_limit() == 1000


REPORT = """
import os, sklearn.cluster
from fastml.runtime import cpu, team
print(cpu.usable_cores(), len(team.run(lambda _: os.sched_getaffinity(0), 2)[1]))
"""


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs CPU affinity")
@pytest.mark.parametrize("setting", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}])
@pytest.mark.parametrize("restricted", [False, True])
def test_openmp_does_not_take_the_cores_away(setting, restricted):
    code = (
        "import os; os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])" * restricted + REPORT
    )
    plain, bound = (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | variables)
        for variables in ({}, setting)
    )
    assert bound == plain
