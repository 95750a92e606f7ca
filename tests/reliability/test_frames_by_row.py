"""The short ways by which a frame is read agree with the long one."""

import numpy as np
import pytest

from fastml._fitting.inputs import as_matrix


@pytest.mark.parametrize(
    "kinds", ["f8 f8", "f4 f4", "f4 f8", "f4 ?", "f8 ?", "f4 i8", "i8 i8", "i8 ?", "f4 i2", "f2 f4"]
)
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_one_row_of_a_frame_is_read_as_among_others(kinds, library):
    first, second = kinds.replace("f2", "f4" if library == "polars" else "f2").split()
    table = {"a": np.array([0.1, 2, 3]).astype(first), "b": np.array([1, 0, 1]).astype(second)}
    frame = pytest.importorskip(library).DataFrame(table)
    whole = as_matrix(frame)
    for row in range(3):
        np.testing.assert_array_equal(as_matrix(frame[row : row + 1]), whole[[row]], strict=True)
