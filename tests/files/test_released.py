"""Files and pickles that releases wrote. `archive.py` made them, and they never change."""

import json
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors import safe_open

import fastml
from fastml.files._classes import PATHS
from tests.files import archive, zoo

FOLDERS = sorted(Path(__file__).parent.glob("version_*"))
ARCHIVE = [path for folder in FOLDERS for path in sorted(folder.iterdir()) if path.suffix != ".npz"]


@cache
def recorded(folder):
    with np.load(folder / "answers.npz") as answers:
        return dict(answers)


@pytest.mark.parametrize("path", ARCHIVE, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_it_gives_its_answers_and_goes_on_training(path):
    known, found = recorded(path.parent), archive.answers(path)
    assert found.keys() >= {key for key in known if key.split()[0] == path.stem}
    for key in found.keys() & known.keys():
        if known[key].dtype.kind == "f":
            assert_allclose(found[key], known[key], rtol=1e-4, atol=1e-5, err_msg=key)
        else:
            assert_array_equal(found[key], known[key], err_msg=key)


def classes_in(path):
    found = set()
    with safe_open(path, "numpy") as file:
        json.loads(file.metadata()["description"], object_hook=lambda o: found.add(o.get("class")))
    return found


def test_every_storable_class_has_a_file_and_a_pickle():
    files = [path for path in ARCHIVE if path.suffix == ".fastml"]
    assert not PATHS.keys() - set().union(*map(classes_in, files))
    assert all(path.with_suffix(".pickle") in ARCHIVE for path in files)
    assert {path.stem for path in files} == zoo.CASES.keys()


@pytest.mark.parametrize("name", ["NetClassifier", "SequenceTagger"])
def test_a_file_is_the_same_on_every_instruction_set(isa, tmp_path, name):
    path = FOLDERS[0] / f"{name}.fastml"
    fastml.save(fastml.load(path), tmp_path / "copy")
    copies = fastml.load(tmp_path / "copy"), pickle.loads(pickle.dumps(fastml.load(path)))
    for copy in copies:
        np.testing.assert_equal(
            copy.network_.get_weights(), fastml.load(path).network_.get_weights()
        )
    test_it_gives_its_answers_and_goes_on_training(path)
