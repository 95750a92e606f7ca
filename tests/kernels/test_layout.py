import numpy as np
import pytest

from fastml.kernels.layout import in_c_order


@pytest.mark.parametrize("shape", [(2, 2), (3, 37), (257, 16), (1030, 5), (803, 50)])
@pytest.mark.parametrize("dtype", ["f4", "f8", ">f8", "i4"])
def test_a_table_in_any_order_is_copied_into_rows(isa, eager_threads, shape, dtype):
    table = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    assert in_c_order(table) is table
    by_columns = np.asfortranarray(table)
    by_columns.flags.writeable = False
    for given in (by_columns, by_columns[::-1], table[:, ::2]):
        copy = in_c_order(given, 3)
        assert copy.flags.c_contiguous
        np.testing.assert_array_equal(copy, given, strict=True)
