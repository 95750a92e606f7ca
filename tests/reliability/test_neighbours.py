"""Living with other threads, other processes and a file system that takes no writes."""

import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

import fastml
from fastml.kernels.jit import kernel
from tests.reliability import children
from tests.reliability.subjects import SUBJECTS, answers, fitted

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.usefixtures("eager_threads", "restless_interpreter")
@pytest.mark.parametrize("name", SUBJECTS)
def test_eight_threads_ask_one_model(name):
    data = SUBJECTS[name].data
    parts = [np.concatenate([data[start:]] * 4) for start in range(8)]
    alone = fitted(name)
    expected = [answers(name, alone, part) for part in parts]
    shared, together = fitted(name), threading.Barrier(8)

    def ask(part):
        together.wait()
        return [answers(name, shared, part) for _ in range(3)]

    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_equal(list(pool.map(ask, parts)), [[one] * 3 for one in expected])


def fit_again(expected):
    np.testing.assert_equal({name: answers(name, fitted(name)) for name in expected}, expected)


@pytest.mark.usefixtures("eager_threads")
def test_fork_during_another_threads_fit():
    names = ["MLPClassifier", "Ridge", "SGDClassifier", "KMeans", "MatrixFactorization"]
    expected, done = {name: answers(name, fitted(name)) for name in names}, threading.Event()

    def keep_fitting():
        while not done.is_set():
            fit_again(expected)

    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(keep_fitting)
        try:
            for _ in range(8):
                assert children.exit_code(children.start(fit_again, expected), 20) == 0
        finally:
            done.set()
        fitting.result()


def test_fork_during_another_threads_compilation():
    """A first fit spends most of its time there, holding Numba's lock."""
    locked = threading.Event()

    def compile_slowly():
        with global_compiler_lock:
            locked.set()
            time.sleep(0.3)

    threading.Thread(target=compile_slowly).start()
    locked.wait()
    assert children.exit_code(children.start(kernel(lambda x: x + 1), 1), 20) == 0


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
@pytest.mark.usefixtures("eager_threads")
def test_two_processes_with_two_threads_each_share_one_core(digits):
    """A barrier that only spun would burn a whole time slice at each of thousands of meetings."""
    X, _, y, _ = digits
    core = min(os.sched_getaffinity(0))

    def fit(n_jobs):
        model = fastml.MLPClassifier((64,), batch_size=8, max_iter=15, random_state=0)
        return model.set_params(n_jobs=n_jobs).fit(X, y).predict_proba(X)

    def crowded():
        os.sched_setaffinity(0, {core})
        np.testing.assert_array_equal(fit(2), expected)
        assert time.process_time() < 3

    expected = fit(1)
    assert list(map(children.exit_code, [children.start(crowded) for _ in range(2)])) == [0, 0]


@pytest.mark.parametrize("obstacle", ["no folder", "full disk"])
def test_an_installation_with_nowhere_to_cache(obstacle, tmp_path):
    """Permissions would not stop root, so files stand where folders should, or cannot grow."""
    package = tmp_path / "fastml"
    leave_out = shutil.ignore_patterns("__pycache__", "*.so")
    shutil.copytree(source := Path(fastml.__file__).parent, package, ignore=leave_out)
    for library in source.rglob("*.so"):
        (package / library.relative_to(source)).symlink_to(library)
    script = "import fastml; print(fastml.__file__, *fastml.StandardScaler().fit([[1], [3]]).mean_)"
    if obstacle == "no folder":
        caches = [module.with_name("__pycache__") for module in package.rglob("__init__.py")]
        for blocked in (*caches, tmp_path / "home"):
            blocked.touch()
    else:
        script = f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (64, 64)); {script}"
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("NUMBA", "XDG"))}
    done = subprocess.run(
        [sys.executable, "-B", "-c", script],
        cwd=tmp_path,
        env=kept | {"HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.stdout, done.stderr) == (f"{package / '__init__.py'} 2.0\n", "")
    assert not list(tmp_path.rglob("*.nbc"))
