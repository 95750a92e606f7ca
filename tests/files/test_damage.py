"""Files that are not as `save` wrote them."""

import contextlib
import copy
import hashlib
import json
import pickle
from pathlib import Path
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import save_file

import fastml
from fastml.files import _container
from fastml.files._decoding import decode
from tests.files import zoo

NAMES = st.sampled_from(list(zoo.CASES))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def saved(name, path):
    fastml.save(zoo.model(name), path)
    return path.read_bytes()


def rewrite(path, change):
    """As another program would, with no regard for the checksums."""
    with safe_open(path, "numpy") as file:
        metadata, tensors = file.metadata(), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    change(metadata, tensors)
    save_file(tensors, path, metadata)


@settings(max_examples=200)
@given(NAMES, st.floats(0, 1, exclude_max=True), st.integers(0, 8))
def test_a_cut_or_a_flipped_bit_is_refused_or_harmless(path, name, place, bit):
    data = bytearray(saved(name, path))
    at = int(place * len(data))
    if bit == 8:
        del data[at:]
    else:
        data[at] ^= 1 << bit
    path.write_bytes(data)
    try:
        loaded = fastml.load(path)
    except ValueError:
        return
    assert bit < 8  # the flip was in the writer's version number, or in padding
    expected = zoo.answers(name, copy.deepcopy(zoo.model(name)))
    np.testing.assert_equal(zoo.answers(name, loaded), expected)


def places(node):
    items = node.items() if isinstance(node, dict) else enumerate(node)
    for key, value in items:
        yield node, key
        if isinstance(value, dict | list):
            yield from places(value)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=400)
@given(NAMES, st.integers(0, 999).map(Random))
def test_a_forgery_with_good_checksums_does_no_harm(path, name, random):
    """It is refused with a ValueError, or its model answers or raises. A crash ends the run."""
    saved(name, path)
    model, tensors, _ = _container.read(path)
    if not tensors or random.random() < 0.5:
        node, key = random.choice(list(places(model)))
        node[key] = random.choice([None, -1, 0, 3, 10**30, 0.5, "x", [], [1, 2], {}, True])
    else:
        key = random.choice(list(tensors))
        old = np.atleast_1d(tensors[key])
        changes = [
            old[1:],
            old[..., :-1],
            old.T,
            old[None],
            old.astype("f2"),
            old.astype(int) * 999,
        ]
        tensors[key] = random.choice(changes).copy()
    _container.write(path, model, tensors)
    try:
        loaded = fastml.load(path)
    except ValueError as error:
        assert str(error).startswith("Cannot load")  # noqa: PT017
        return
    with contextlib.suppress(Exception):
        zoo.answers(name, loaded)


@pytest.mark.parametrize(
    ("name", "tensor", "message"),
    [
        ("Ridge", "coef_", "4 in n_features_in_, but 3 in coef_"),
        ("NetRegressor", "network_.named weights.0.weight", "shapes that its layers need"),
        ("NetRegressor", "training history.moments.0.0.bias", "optimiser's state"),
        ("MatrixFactorization", "factor model.item_factors", "factor model.item_factors"),
    ],
)
def test_arrays_must_fit_each_other(path, name, tensor, message):
    saved(name, path)
    model, tensors, _ = _container.read(path)
    _container.write(path, model, tensors | {tensor: tensors[tensor][..., :-1].copy()})
    with pytest.raises(ValueError, match=message):
        fastml.load(path)


def described(text):
    return lambda metadata, _: metadata.update(
        description=text, sha256=hashlib.sha256(text.encode()).hexdigest()
    )


def holding(value):
    model = {"type": "object", "class": "Ridge", "arguments": {"alpha": value}, "state": {}}
    return lambda m, t: described(json.dumps(json.loads(m["description"]) | {"model": model}))(m, t)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m, t: m.update(version="3"), "version 3.*upgrade"),
        (lambda m, t: m.clear() or m.update(format="pt"), "not one that fastml.save wrote"),
        (lambda m, t: t.pop("coef_"), "disagree with its description on 'coef_'"),
        (lambda m, t: t.update(coef_=t["coef_"].T.copy()), "array 'coef_' has the type, shape"),
        (lambda m, t: m.update(description=m["description"].replace("1.0", "2.0")), "checksum"),
        (described(" " * 5_000_000), "over the limit"),
        (described("[" * 100_000), "nested deeper"),
        (holding(json.loads("[" * 200 + "]" * 200)), "nested deeper"),
        (holding({"type": "object", "class": "os.system"}), "class 'os.system'"),
    ],
)
def test_the_error_names_the_cause(path, change, message):
    saved("Ridge", path)
    rewrite(path, change)
    with pytest.raises(ValueError, match=message):
        fastml.load(path)


@pytest.mark.parametrize("data", [b"", b"a,b\n1,2\n3,4\n", pickle.dumps(print)])
def test_a_foreign_file(path, data):
    path.write_bytes(data)
    with pytest.raises(ValueError, match="no fastml model file"):
        fastml.load(path)


def test_bytes_after_the_last_array_are_refused(path):
    path.write_bytes(saved("Ridge", path) + b"\n")
    with pytest.raises(ValueError, match="truncated, damaged"):
        fastml.load(path)


@pytest.mark.parametrize("name", ["Ridge", "PCA", "NetRegressor", "MatrixFactorization"])
def test_a_loaded_model_keeps_nothing_of_its_file(path, name):
    size = len(saved(name, path))
    loaded = fastml.load(path)
    with path.open("r+b") as file:
        file.write(bytes(size))
    expected = zoo.answers(name, copy.deepcopy(zoo.model(name)))
    np.testing.assert_equal(zoo.answers(name, loaded), expected)


def test_what_could_not_be_loaded_is_not_saved(path):
    model = fastml.Ridge()
    model.notes_ = "x" * 5_000_000
    with pytest.raises(ValueError, match="over the limit"):
        fastml.save(model, path)
    model.notes_ = []
    model.notes_.append(model.notes_)
    with pytest.raises(ValueError, match="nested deeper"):
        fastml.save(model, path)
    assert not path.exists()


@pytest.mark.parametrize("size", [8, 512, 4096])
def test_parts_that_changed_places_are_noticed(path, size):
    fastml.save(fastml.Ridge(np.arange(1024.0)), path)
    data = path.read_bytes()
    path.write_bytes(data[: -2 * size] + data[-size:] + data[-2 * size : -size])
    with pytest.raises(ValueError, match="damaged"):
        fastml.load(path)


def objects(node):
    return (
        holder for holder, key in places(node) if key == "state" and "stored names" in holder[key]
    )


@pytest.mark.parametrize("name", zoo.CASES)
def test_any_missing_stored_attribute_is_an_error(path, name):
    saved(name, path)
    model, tensors, version = _container.read(path)
    for holder in list(objects(model)):
        state = holder["state"]
        for key in state:
            holder["state"] = {other: value for other, value in state.items() if other != key}
            with pytest.raises(ValueError, match=f"lacks its|attribute {key!r} is missing"):
                decode(model, dict(tensors), version)
        holder["state"] = state


@pytest.mark.parametrize(
    ("name", "attribute", "stored"),
    [
        ("Ridge", "coef_", "coef_"),
        ("LogisticRegression", "classes_", "classes_"),
        ("StandardScaler", "scale_", "scale_"),
        ("PCA", "components_", "components_"),
        ("NetClassifier", "_history", "training history"),
        ("MatrixFactorization", "_model", "factor model"),
        ("QLearning", "policy_", "policy_"),
    ],
)
def test_a_fitted_model_must_be_whole(path, name, attribute, stored):
    model = copy.copy(zoo.model(name))
    delattr(model, attribute)
    with pytest.raises(ValueError, match=f"is fitted, but lacks its {stored!r}"):
        fastml.save(model, path)
    old, tensors, _ = _container.read(Path(__file__).with_name("version_1") / f"{name}.fastml")
    del old["state"][attribute]
    with pytest.raises(ValueError, match=f"is fitted, but lacks its {stored!r}"):
        decode(old, tensors, 1)


def test_a_model_may_shed_what_no_answer_needs(path):
    model = copy.copy(zoo.model("KMeans"))
    del model.labels_
    fastml.save(model, path)
    assert vars(fastml.load(path)).keys() == vars(model).keys()
