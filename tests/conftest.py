import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from fastml.kernels import compiled
from fastml.runtime import cost, team

settings.register_profile(
    "fastml",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("fastml")

WATCHING_THE_CLOCK = ("test_interrupts", "test_race", "test_runner", "test_sizing", "test_trial")

# A shell's background job starts with Ctrl-C ignored, and several tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=compiled.available_isas())
def isa(request, monkeypatch):
    """Runs the test once on each build of the Cython kernels that this machine can run."""
    monkeypatch.setenv("FASTML_ISA", request.param)
    forget_builds()
    yield request.param
    forget_builds()


def forget_builds():
    compiled.active_isa.cache_clear()
    compiled.load.cache_clear()


@pytest.fixture
def eager_threads(monkeypatch):
    """Makes even the smallest job use as many threads as `n_jobs` allows."""
    monkeypatch.setattr(cost, "threads_repaid", lambda *work, **how: 1 << 20)
    monkeypatch.setattr(team, "uncrowded", lambda threads: threads)


@pytest.fixture
def restless_interpreter():
    """Makes Python switch between threads at almost every chance."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.fixture(scope="session")
def digits():
    """scikit-learn's digits in [0, 1], as X_train, X_test, y_train, y_test."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    X, y = load_digits(return_X_y=True)
    return train_test_split(X / 16, y, random_state=0, stratify=y)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets that FASTML_DATA names."""
    folder = os.environ.get("FASTML_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FASTML_DATA does not name the folder of public data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def fashion():
    """Fashion-MNIST as float32 rows in [0, 1]: X_train, X_test, y_train, y_test."""
    from fastml.bench.data import fashion_mnist

    try:
        (X, y), (X_test, y_test) = fashion_mnist("train"), fashion_mnist("test")
    except FileNotFoundError as error:
        pytest.skip(str(error))
    return X, X_test, y, y_test


@pytest.fixture(scope="session")
def published():
    """Gives a model's name back once it is in the Hugging Face cache."""
    from fastml.bench.published import download_failure

    def fetched(name):
        if failure := download_failure(name):
            pytest.skip(failure)
        return name

    return fetched


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`-m kernel` is what the sanitizers run: the tests of kernels, those on every build, and those
    that hand kernels whatever a user assigned."""
    for item in items:
        direct = item.path.parent.name in ("kernels", "runtime") or "isa" in item.fixturenames
        if direct or "changed_attributes" in item.name:
            item.add_marker("kernel")
        if item.path.parent.name == "runtime" or item.path.stem in WATCHING_THE_CLOCK:
            item.add_marker("alone")
