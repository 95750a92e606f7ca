import pickle

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fastml.kernels import compiled
from fastml.kernels.nn.panels import Panels
from fastml.kernels.scan import all_finite

dtypes = pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")])


def multiply(a, b, bias, relu=False):
    primitives = compiled.load("primitives", a.dtype)
    panels = Panels({"b": b.shape, "bias": bias.shape}, a.dtype)
    panels["b"], panels["bias"] = b, bias
    out = np.full((len(a), -(-len(bias) // primitives.lanes) * primitives.lanes), np.nan, a.dtype)
    primitives.matmul(a, panels.packed("b"), out, panels.packed("bias"), relu)
    return out[:, : len(bias)]


@dtypes
@given(st.integers(1, 40), st.integers(1, 280), st.integers(1, 700), st.booleans())
@example(700, 70, 650, True)
@example(1, 280, 3, False)
def test_product_agrees_with_numpy(dtype, isa, rows, columns, depth, relu):
    rng = np.random.default_rng(0)
    shapes = (rows, depth), (depth, columns), (columns,)
    a, b, bias = (rng.normal(size=shape).astype(dtype) for shape in shapes)
    expected = a.astype(np.float64) @ b + bias
    actual = multiply(a, b, bias, relu)
    tolerance = 4 * np.finfo(dtype).eps * depth + 1e-15
    np.testing.assert_allclose(actual, expected.clip(0 if relu else -np.inf), 0, tolerance * 4)
    np.testing.assert_array_equal(multiply(a[-1:], b, bias, relu), actual[-1:])


@dtypes
@given(st.integers(1, 9000), st.floats(0, 1), st.sampled_from([np.nan, np.inf, -np.inf]))
def test_the_scan_finds_any_one_bad_value(dtype, isa, size, where, bad):
    values = np.full(size, np.finfo(dtype).max, dtype)
    assert all_finite(values)
    values[int(where * (size - 1))] = bad
    assert not all_finite(values)


def test_pickled_panels_do_not_depend_on_the_instruction_set(isa):
    panels = Panels({"w": (3, 2, 41)}, np.dtype("f4"))
    panels["w"] = values = np.arange(246).reshape(3, 2, 41)
    assert values.astype("f4").tobytes() in pickle.dumps(panels)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(panels))["w"], values)


def test_an_unknown_instruction_set_is_refused(isa, monkeypatch):
    monkeypatch.setenv("FASTML_ISA", "sse9")
    with pytest.raises(ValueError, match=f"'sse9'.*{isa}"):
        compiled.active_isa()
