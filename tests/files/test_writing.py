"""A model file among other files and processes."""

import os
import shutil
import signal
import stat
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import fastml
from tests.files import zoo
from tests.reliability import children

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
STRANGER = 54321


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


@pytest.mark.parametrize("name", zoo.CASES)
def test_one_model_gives_the_same_bytes(path, name):
    model, found = zoo.model(name), set()
    for _ in range(4):
        fastml.save(model, path)
        found.add(path.read_bytes())
    fastml.save(fastml.load(path), path)
    assert found == {path.read_bytes()}


def test_the_bytes_do_not_follow_the_hash_seed(path):
    model = "fastml.LanguageModel(vocabulary=set('abcdef'))"
    code = f"import fastml, sys; fastml.save({model}, sys.argv[1])"
    found = set()
    for seed in "12":
        subprocess.check_call(
            [sys.executable, "-c", code, path], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        found.add(path.read_bytes())
    assert len(found) == 1


def test_a_pipe_is_written_through_and_can_be_read(path):
    os.mkfifo(path)
    writer = threading.Thread(target=fastml.save, args=(zoo.model("Ridge"), path), daemon=True)
    writer.start()
    np.testing.assert_array_equal(fastml.load(path).coef_, zoo.model("Ridge").coef_)
    assert stat.S_ISFIFO(path.stat().st_mode)


@as_root
def test_the_owner_and_the_mode_are_kept(path):
    path.touch(0o640)
    os.chown(path, STRANGER, STRANGER)
    fastml.save(zoo.model("Ridge"), path)
    found = path.stat()
    assert (found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)) == (STRANGER, STRANGER, 0o640)


def test_a_file_that_cannot_be_given_its_owner_is_written_through(path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    path.touch()
    before, fstat = path.stat(), os.fstat
    monkeypatch.setattr(os, "fchown", refuse)
    monkeypatch.setattr(
        os, "fstat", lambda fd: os.stat_result((*fstat(fd)[:4], STRANGER, *[0] * 5))
    )
    fastml.save(zoo.model("Ridge"), path)
    monkeypatch.undo()
    assert path.stat().st_ino == before.st_ino
    assert type(fastml.load(path)) is fastml.Ridge
    assert list(path.parent.iterdir()) == [path]


def test_the_draft_of_a_killed_writer_is_removed_but_not_a_living_ones(path):
    def save_until(event, name):
        os.fsync = lambda _: (written.set(), event())
        fastml.save(zoo.model("Ridge"), path.with_name(name))

    written, resume = children.FORK.Event(), children.FORK.Event()
    living = children.start(save_until, resume.wait, "slow")
    assert written.wait(60)
    for _ in range(3):
        dying = children.start(save_until, lambda: os.kill(os.getpid(), signal.SIGKILL), "lost")
        assert children.exit_code(dying) == -signal.SIGKILL
    assert len(list(path.parent.iterdir())) == 2
    fastml.save(zoo.model("Ridge"), path)
    resume.set()
    assert children.exit_code(living) == 0
    assert sorted(file.name for file in path.parent.iterdir()) == ["model", "slow"]


def test_loading_while_the_file_is_overwritten(path):
    model, source = fastml.Ridge(np.arange(1e6)), path.with_name("source")
    fastml.save(model, source)
    shutil.copyfile(source, path)

    def overwrite():
        while True:
            shutil.copyfile(source, path)
            time.sleep(0.005)

    def load():
        for _ in range(100):
            try:
                loaded = fastml.load(path)
            except ValueError:
                time.sleep(0.002)
            else:
                np.testing.assert_array_equal(loaded.alpha, model.alpha)

    writer = children.start(overwrite)
    try:
        assert children.exit_code(children.start(load)) == 0
    finally:
        children.exit_code(writer, 0)
