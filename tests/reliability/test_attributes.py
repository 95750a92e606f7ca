"""Whatever is assigned to a fitted model's attributes, no kernel reads or writes out of bounds."""

import copy
import ctypes
import mmap
import warnings
from contextlib import suppress

import numpy as np
import pytest

from tests.reliability import children
from tests.reliability.subjects import SUBJECTS, attempt, fitted

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def fenced(array):
    """A copy that ends where memory does, so that reading past its end is a crash."""
    if array.dtype.hasobject:
        return array
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + (1 << 20)), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), 1 << 20, 0) == 0
    fence = memory[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    fence[...] = array
    return fence


def replacements(value):
    if isinstance(value, np.ndarray) and value.ndim:
        arrays = [value[:0], value[:1], value[..., :1], value.T, value.ravel(), value[None]]
        arrays += [value.repeat(300, 0), value.repeat(300, -1)]
        if value.dtype.kind in "fiu":
            arrays += [value.astype(kind) for kind in ("f4", "f8", "i1", "O")]
            arrays += [np.full_like(value, number) for number in (-(10**9), 10**9)]
        return [None, *map(fenced, arrays)]
    if isinstance(value, list | tuple):
        return [None, value[:0], value[:1], value[::-1], value * 2]
    if isinstance(value, bool):
        return [not value]
    return [None, -1, 0, 1, 77, 0.5, "nonsense"]


class Continuing:
    def __init__(self, model):
        self.fit = model.partial_fit


@pytest.mark.parametrize("name", SUBJECTS)
def test_changed_attributes(name):
    """Any error will do, but the interpreter must live, in prediction and in further training."""
    model, subject = fitted(name), SUBJECTS[name]
    warm = {"warm_start": True} if hasattr(model, "warm_start") else {}
    uses = [subject.ask]
    if warm:
        uses.append(subject.fit)
    if hasattr(model, "partial_fit"):
        uses.append(lambda model, data: subject.fit(Continuing(model), data))

    def changes():
        for attribute, value in vars(model).items():
            if not attribute.startswith("_"):
                for other in replacements(value):
                    yield {attribute: other}, subject.data
        for data in (subject.data[:, :1], subject.data.repeat(300, 1)):
            yield {"n_features_in_": data.shape[1]}, fenced(data)

    def try_all():
        warnings.simplefilter("ignore")
        for change, data in changes():
            latest.value = f"{change!r:.200}".encode()
            for use in uses:
                changed = copy.deepcopy(model)
                vars(changed).update(warm | change)
                with suppress(Exception):
                    use(changed, data)

    for use in uses:  # compiled once, in the parent
        attempt(use, copy.deepcopy(model), subject.data)
    latest = children.FORK.RawArray("c", 1024)
    code = children.exit_code(children.start(try_all))
    assert code == 0, f"exit code {code} after {latest.value.decode()}"
