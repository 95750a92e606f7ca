"""Numba's cache after accidents, in a copy of the package that has a kernel of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastml

SOURCE = "from fastml.kernels.jit import kernel\n\n@kernel\ndef plus(x):\n    return x + {}\n"
CALL = "from fastml.kernels.probe import plus; print(plus(1), len(plus.stats.cache_hits))"


@pytest.fixture
def run(tmp_path):
    package = Path(fastml.__file__).parent
    ignored = shutil.ignore_patterns("__pycache__", "_builds")
    shutil.copytree(package, tmp_path / "fastml", ignore=ignored)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run(addend, prelude=""):
        """The kernel's answer, and whether it came from the cache."""
        (tmp_path / "fastml/kernels/probe.py").write_text(SOURCE.format(addend))
        command = [sys.executable, "-B", "-c", prelude + CALL]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    return run


def test_a_failed_write_never_brings_back_the_old_kernel(run):
    assert [run(1), run(1)] == [["2", "0"], ["2", "1"]]
    full_disk = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (2000, 2000)); "
    assert [run(5, full_disk), run(5), run(5)] == [["6", "0"], ["6", "0"], ["6", "1"]]


def test_a_cut_file_is_a_miss(run, tmp_path):
    run(1)
    (file,) = (tmp_path / "cache").rglob("*.nb?")
    for size in (file.stat().st_size // 2, 0):
        os.truncate(file, size)
        assert run(1) == ["2", "0"]
    assert run(1) == ["2", "1"]


def test_disabling_the_compiler_is_refused_by_name():
    command = [sys.executable, "-c", "import fastml; fastml.Ridge"]
    done = subprocess.run(
        command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True, check=False
    )
    assert b"ImportError: NUMBA_DISABLE_JIT is set" in done.stderr
