"""Rows of X, y and the weights stay together, in whatever order Dask computes them."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastml as fm
from fastml.distributed import fit, predict

pytestmark = [pytest.mark.usefixtures("client"), pytest.mark.filterwarnings("error::UserWarning")]

COLUMNS, SLOPES = ["a", "b"], [3, -2]
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(1600, 2)), columns=COLUMNS)
TABLE = TABLE.assign(y=TABLE @ SLOPES, id=RNG.integers(1200, size=1600), row=range(1600))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    for part in range(8):
        TABLE.iloc[part::8].to_parquet(folder / f"{part}.parquet", index=False)
    return dd.read_parquet(folder)


def scrambled(part):
    """Another order at every call, with nothing in the index to show it."""
    return part.sample(frac=1, random_state=np.random.default_rng()).reset_index(drop=True)


def slopes(X, y, weights=None):
    return fit(fm.LinearRegression(), X, y, weights).coef_


REORDERINGS = {
    "drop_duplicates": lambda d: d.drop_duplicates("id"),
    "shuffle": lambda d: d.shuffle("id", ignore_index=True),
    "merge": lambda d: d.merge(d[["row"]].assign(one=1), on="row", broadcast=False),
    "sort with ties": lambda d: d.assign(tie=d.id % 5).sort_values("tie").reset_index(drop=True),
    "set_index": lambda d: d.set_index("id"),
    "groupby": lambda d: d.groupby("id").mean(split_out=3).reset_index(drop=True),
    "sample": lambda d: d.sample(frac=0.5),
    "map_partitions": lambda d: d.map_partitions(scrambled),
    "from_delayed": lambda d: dd.from_delayed([dask.delayed(scrambled)(TABLE)] * 2, TABLE[:0]),
}


@pytest.mark.parametrize("name", REORDERINGS)
def test_columns_of_one_frame_stay_together(stored, name):
    frame = REORDERINGS[name](stored)
    assert_allclose(slopes(frame[COLUMNS], frame.y), SLOPES)


def test_weights_masks_and_transforms_stay_with_their_rows(stored):
    frame = stored.map_partitions(scrambled).drop_duplicates("id")
    sound = frame.a > frame.a.mean()
    spoilt = frame.y.where(sound, 100.0)
    assert_allclose(slopes(frame[COLUMNS], spoilt, sound.astype(float)), SLOPES)
    assert_allclose(slopes(frame[COLUMNS][sound], spoilt[sound].repartition(npartitions=3)), SLOPES)
    scaler = fm.StandardScaler().fit(TABLE[COLUMNS])
    scaled = predict(scaler, frame[COLUMNS], method="transform")
    assert_allclose(slopes(scaled, frame.y) / scaler.scale_, SLOPES)


def test_partitions_are_picked_as_dask_numbers_them(stored):
    frame = stored.assign(square=stored.a**2)
    model = fit(fm.Ridge(), frame[COLUMNS].partitions[1], frame.square.partitions[1])
    rows = TABLE.iloc[1::8]
    assert_allclose(model.coef_, fm.Ridge().fit(rows[COLUMNS], rows.a**2).coef_)


def test_slices_of_one_array_stay_together(stored):
    rows = TABLE[[*COLUMNS, "y"]]
    drawn = da.ones((3200, 3), chunks=(1600, 3)).map_blocks(lambda _: scrambled(rows).to_numpy())
    for array in drawn, stored.drop_duplicates("id")[[*COLUMNS, "y"]].to_dask_array():
        assert_allclose(slopes(array[:, :2], array[:, 2]), SLOPES)


def test_predictions_stay_beside_their_frame(stored):
    frame, model = stored.drop_duplicates("id"), fm.LinearRegression().fit(TABLE[COLUMNS], TABLE.y)
    found = predict(model, frame[COLUMNS])
    assert (found - frame.y).abs().max().compute() < 1e-9
    both = frame.assign(found=found)[["y", "found"]].compute()
    assert_allclose(both.found, both.y)


@pytest.mark.parametrize("method", ["p2p", "disk"])
def test_separate_runs_of_a_shuffle_warn(stored, method):
    frame = stored.shuffle("id", ignore_index=True, shuffle_method=method)
    for X, y in [
        (frame[COLUMNS].to_dask_array(), frame.y.to_dask_array()),
        (frame[COLUMNS], frame.y.to_dask_array()),
        (frame[COLUMNS], frame.y.compute()),
    ]:
        with pytest.warns(UserWarning, match="may not belong together") as caught:
            slopes(X, y)
        assert caught[0].filename == __file__
    kept = frame.persist()
    assert_allclose(slopes(kept[COLUMNS].to_dask_array(), kept.y.to_dask_array()), SLOPES)


def test_an_index_in_another_order_warns():
    mixed = TABLE.sample(frac=1, random_state=0)
    X = dd.from_pandas(mixed[COLUMNS], 4)  # which sorts the index
    for y in mixed.y, dd.from_pandas(mixed.y, 3, sort=False):
        with pytest.warns(UserWarning, match="same index in different orders"):
            slopes(X, y)


def test_rows_in_order_raise_no_warning(stored):
    X = dd.from_pandas(TABLE[COLUMNS], 4)
    rechunked = da.from_array(TABLE[COLUMNS].to_numpy(), (400, 1)).rechunk((500, 2), method="p2p")
    for rows, y in [
        (X, TABLE.y),
        (X, dd.from_pandas(TABLE.y, 3)),
        (X, TABLE.y.set_axis(TABLE.index + 7)),
        (stored.set_index("row")[COLUMNS], TABLE.y),
        (rechunked, TABLE.y),
    ]:
        assert_allclose(slopes(rows, y), SLOPES)
