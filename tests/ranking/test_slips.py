"""Arguments of the list metrics that could be misread."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from fastml.ranking import ndcg_at_k, precision_at_k, recall_at_k


@pytest.mark.parametrize(
    ("lists", "relevant", "cure"),
    [
        ([[10, 20]], [pd.Series({20: 5, 30: 1})], "to_dict"),
        ([[1], [2]], sp.csr_array(np.eye(2, 3, 1)), "tolil"),
        ((np.ones((2, 3), int), np.ones((2, 3))), [{1}, {2}], "first item"),
        ([{1}, {2, 3}], [[1, 2], [3, 4]], "first argument"),
        ([[1, 2]], np.array([[False, False, True]]), "flatnonzero"),
    ],
)
def test_an_ambiguous_argument_is_refused(lists, relevant, cure):
    with pytest.raises(TypeError, match=cure):
        ndcg_at_k(lists, relevant)


def test_padding_is_no_item():
    assert precision_at_k([[1, np.nan]], [[1, np.nan]]) == 0.5
    assert recall_at_k([[1, 2]], np.array([[1, np.nan]])) == 1
    assert precision_at_k([[]], [{1}]) == 0
