"""Looks for signs that the rows of y, or of the weights, are not in the order of those of X."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastml._fitting.alerts import warn

_WORD = 2**64


class IndexSummary(NamedTuple):
    """Of an index of any length. Equal labels give equal sums however they are partitioned."""

    rows: int
    labels: int  # the sum of the labels' hashes
    order: int  # and of each hash times its position
    unique: bool  # within each partition
    positional: bool  # whether each partition merely counts from 0

    @classmethod
    def of(cls, index: pd.Index) -> "IndexSummary":
        hashes, places = pd.util.hash_pandas_object(index).to_numpy(), pd.RangeIndex(len(index))
        order = hashes @ np.arange(len(index), dtype=np.uint64)
        return cls(len(index), int(hashes.sum()), int(order), index.is_unique, index.equals(places))

    def followed_by(self, other: "IndexSummary") -> "IndexSummary":
        return IndexSummary(
            self.rows + other.rows,
            (self.labels + other.labels) % _WORD,
            (self.order + other.order + self.rows * other.labels) % _WORD,
            self.unique and other.unique,
            self.positional and other.positional,
        )

    @property
    def identifies_rows(self) -> bool:
        return self.unique and not self.positional


def warn_if_out_of_order(name: str, indexes: Any, shuffled_apart: bool) -> None:
    """`indexes` are the `IndexSummary` of X and of `name`, or None unless both have an index."""
    same_labels = indexes is not None and indexes[0].labels == indexes[1].labels
    if same_labels and indexes[0].order != indexes[1].order:
        cause = f"X and {name} have the same index in different orders"
    elif shuffled_apart and not (same_labels and indexes[0].identifies_rows):
        cause = (
            f"X and {name} do not come from the same run of a Dask shuffle (as in merge, "
            "drop_duplicates or sort_values), and each run may give another order"
        )
    else:
        return
    warn(
        f"{cause}. Rows are matched by position, so they may not belong together. Pass both as "
        "columns of one Dask frame, or persist that frame before making arrays of them.",
    )
