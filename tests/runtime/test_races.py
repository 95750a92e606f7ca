"""The native runtime under ThreadSanitizer."""

import platform
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
HEADERS = HERE.parents[1] / "src_cython"


def sanitized_run(headers, tmp_path):
    if platform.system() != "Linux" or not shutil.which("gcc"):
        pytest.skip("needs GCC on Linux")
    program, flags = tmp_path / "stress", ["-O1", "-g", "-fsanitize=thread", "-pthread"]
    clean = {"PATH": "/usr/local/bin:/usr/bin:/bin"}  # no other sanitizer may be preloaded
    build = ["gcc", *flags, f"-I{headers}", HERE / "stress.c", "-o", program]
    subprocess.run(build, env=clean, check=True)
    # The sanitizer's fixed layout of memory may clash with randomised addresses.
    for command in (["setarch", "-R", program], [program]):
        done = subprocess.run(
            command,
            env=clean | {"TSAN_OPTIONS": "halt_on_error=1"},
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        if not done.stderr.startswith(("setarch", "FATAL")):
            return done
    return pytest.skip(f"ThreadSanitizer cannot start here: {done.stderr}")


def test_teams_are_free_of_races(tmp_path):
    done = sanitized_run(HEADERS, tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_sanitizer_sees_a_barrier_that_orders_nothing(tmp_path):
    headers = shutil.copytree(HEADERS, tmp_path / "headers")
    sound = (headers / "team.h").read_text()
    relaxed = "atomic_fetch_add_explicit(&team->arrived, 1, memory_order_relaxed)"
    (headers / "team.h").write_text(sound.replace("atomic_fetch_add(&team->arrived, 1)", relaxed))
    assert "data race" in sanitized_run(headers, tmp_path).stderr
