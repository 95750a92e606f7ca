import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from benchmarks import jobs, regressions, runner, scoreboard
from benchmarks.__main__ import main
from benchmarks.isolation import Limits
from benchmarks.journal import ROOT, Entry, Journal
from fastml.bench.crowded import busy_processes

SETUP = {"cpu": "one", "code": "a"}
AMPLE = Limits(memory=1e12, seconds=60)

# A stand-in for the worker, which does what its job's name says.
WORKER = """
import json, os, signal, subprocess, sys, time
name, answer = sys.argv[1:]
hoard = "import time; held = b'x' * {bytes}; time.sleep(60)"
if name == "dies":
    os.kill(os.getpid(), signal.SIGKILL)
if name == "raises":
    raise ValueError("a wrong answer")
if name == "hoards":
    exec(hoard)
if name == "delegates":
    subprocess.run([sys.executable, "-c", hoard])
if name == "hangs":
    print(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"]).pid, flush=True)
    time.sleep(60)
if name != "forgets":
    with open(answer, "w") as file:
        json.dump(dict(status="done", reason=str(os.getpid())), file)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.json"


def run(path, names, limits=AMPLE, setup=SETUP):
    """The entries as they are on disk."""
    worker = [sys.executable, "-c", WORKER.format(bytes=400_000_000)]
    runner.run(names, worker, limits, Journal.resume(path, setup, names))
    return Journal.read(path).entries


def test_a_failure_or_a_missing_rival_is_tried_again(path):
    journal = Journal.resume(path, SETUP, [])
    entries = Entry("failed"), Entry("done", without=["jax"]), Entry("done")
    for name, entry in zip("abc", entries, strict=True):
        journal.add(name, entry)
    assert list(Journal.resume(path, SETUP, "abc", ["jax"]).entries) == ["b", "c"]
    assert list(Journal.resume(path, SETUP, "abc").entries) == ["c"]


def ends(pid):
    with suppress(psutil.NoSuchProcess):
        deadline = time.monotonic() + 10
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
    return True


@pytest.mark.parametrize(
    ("name", "reason"),
    [("dies", "died of SIGKILL"), ("raises", "a wrong answer"), ("forgets", "gave no result")],
)
def test_a_death_is_reported_and_the_rest_run(name, reason, path):
    entries = run(path, [name, "fine"])
    assert [entry.status for entry in entries.values()] == ["failed", "done"]
    assert reason in entries[name].reason
    assert entries[name].peak_memory > 1e6
    assert "peak memory" in scoreboard.summary(entries)


@pytest.mark.parametrize("name", ["hoards", "delegates"])
def test_memory_is_limited(name, path):
    entries = run(path, [name, "fine"], AMPLE._replace(memory=3e8))
    assert entries[name].reason == "exceeded 0.3 GB of memory"
    assert entries[name].peak_memory > 3e8
    assert entries["fine"].status == "done"


def test_time_is_limited_and_nothing_is_left_running(path):
    reason, descendant = run(path, ["hangs"], AMPLE._replace(seconds=2))["hangs"].reason.split("\n")
    assert reason == "exceeded 2.00 s"
    assert ends(int(descendant))


def test_a_stopped_run_goes_on(path, monkeypatch, capsys):
    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(scoreboard, "progress", interrupt)
        with pytest.raises(KeyboardInterrupt):
            run(path, ["a", "b"])
    (first,) = Journal.read(path).entries.values()
    entries = run(path, ["a", "b"])
    assert entries["a"] == first
    assert entries["b"].status == "done"
    assert "has 1 of these 2 jobs" in capsys.readouterr().out


def test_finished_jobs_are_measured_again_and_the_others_kept(path):
    before, after = run(path, ["a", "b"]), run(path, ["b"])
    assert after["a"] == before["a"]
    assert after["b"] != before["b"]


@pytest.mark.parametrize("key", SETUP)
def test_another_setup_starts_anew(key, path, capsys):
    before = run(path, ["a"])
    assert list(run(path, ["b"], setup=SETUP | {key: "other"})) == ["b"]
    assert f"differs in {key}" in capsys.readouterr().out
    assert Journal.read(path.with_suffix(".previous.json")).entries == before


def test_a_worker_ends_when_its_runner_is_gone():
    code = "from benchmarks.isolation import *; end_with_parent(); time.sleep(60)"
    command = [sys.executable, "-c", code]
    with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0, cwd=ROOT) as worker:
        worker.stdin.close()
        assert worker.wait(50) == -signal.SIGKILL


def test_busy_processes_end_with_their_block():
    with busy_processes(2) as ids:
        assert [psutil.Process(pid).ppid() for pid in ids] == [os.getpid()] * 2
    assert not any(map(psutil.pid_exists, ids))


def test_busy_processes_end_with_their_parent():
    code = """
import os
from fastml.bench.crowded import busy_processes
with busy_processes(1) as ids:
    print(*ids, flush=True)
    os._exit(0)
"""
    assert ends(int(subprocess.check_output([sys.executable, "-c", code], cwd=ROOT)))


@pytest.mark.parametrize(
    ("names", "keywords", "expected"),
    [
        (["vgg", "sgd", "vgg"], None, ["vgg", "sgd"]),
        (["mlp_batch"], "not 500", ["mlp_batch_1", "mlp_batch_7"]),
        ([], "sgd", ["sgd"]),
        (
            [],
            "predict and vgg or ials",
            ["predict_vgg", "predict_one_vgg", "predict_vgg_odd", "ials_64", "ials_256"],
        ),
        ([], "test_shape and PCA", ["shapes_PCA"]),
    ],
)
def test_select(names, keywords, expected):
    assert jobs.select(names, keywords) == expected


def test_a_run_saved_by_pytest_benchmark_can_be_compared_with(path):
    path.write_text(json.dumps({"benchmarks": [{"param": "sgd", "stats": {"min": 1.0}}]}))
    now = Journal(path, SETUP, {"sgd": Entry("done", result={"seconds": [2.0, 1.2]})})
    assert not regressions.find(regressions.read(path), now, ["sgd"], 0.25)
    assert regressions.find(regressions.read(path), now, ["sgd"], 0.1)


def test_a_workload_from_end_to_end(path, tmp_path, capsys):
    def status(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["-k", "perceptron_tiny", "--quick", f"--save={path}", *arguments])
        return stop.value.code

    assert status() == 0
    assert "speed-up over scikit-learn" in capsys.readouterr().out
    assert status("--report", f"--against={path}") == 0

    faster = Journal.read(path)
    entry, faster.path = faster.entries["perceptron_tiny"], tmp_path / "faster.json"
    entry.result["seconds"][-1] /= 2
    faster.add("perceptron_tiny", entry)
    assert status("--report", f"--against={faster.path}") == 1
    assert "perceptron_tiny has become slower" in capsys.readouterr().out
    assert status("--report", f"--against={faster.path}", "--slower=150%") == 0
