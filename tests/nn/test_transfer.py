"""Named columns, given vectors, and layers from other models."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import fastml
from fastml import NetClassifier, NetRegressor, nn
from tests.nn.checks import assert_same_weights

rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"age": rng.normal(size=60), "job": np.arange(60) % 4, "pay": rng.random(60)})
Y = FRAME.age + FRAME.job % 2
BRIEF = {"epochs": 3, "random_state": 0}


def table(job, numbers):
    return [
        nn.Parallel([[nn.Columns(job), nn.Embedding(4, 3)], [nn.Columns(numbers)]]),
        nn.Dense(5),
    ]


def test_names_mean_what_positions_do(tmp_path):
    named = NetRegressor(table("job", ["pay", "age"]), **BRIEF).fit(FRAME, Y)
    placed = NetRegressor(table(1, [2, 0]), **BRIEF).fit(FRAME.to_numpy(), Y)
    assert_same_weights(named, placed)
    fastml.save(named, tmp_path / "model")
    shuffled, expected = FRAME[["pay", "age", "job"]], placed.predict(FRAME.to_numpy())
    assert_array_equal(fastml.load(tmp_path / "model").predict(shuffled), expected)
    assert_array_equal(named.network_.forward(shuffled)[:, 0], expected)
    by_input = named.network_.backward(shuffled, np.ones((60, 1)))[0]
    assert by_input.any(axis=0).tolist() == [True, True, False]


def test_a_token_out_of_range_is_named_by_its_column_and_row():
    model = NetRegressor(table("job", ["age"]), **BRIEF).fit(FRAME, Y)
    for job in (4, -1, 0.5):
        with pytest.raises(ValueError, match=rf"token {job} in column 'job' of row 0, .* 0.0.1"):
            model.predict(FRAME.assign(job=job))
    with pytest.raises(ValueError, match=r"'jobs', but its input has none .* 'job'"):
        NetRegressor(table("jobs", ["age"])).fit(FRAME, Y)


def test_frozen_layers_keep_their_bits_and_the_source_is_left_alone():
    source = NetRegressor([nn.Dense(6), nn.BatchNorm(), nn.Dropout(0.5)], **BRIEF).fit(FRAME, Y)
    before, features = source.network_.get_weights(), source.network_.forward(FRAME, until=-1)
    layer = nn.Pretrained(source, until=-1)
    options = {"optimizer": nn.Adam(0.1, weight_decay=0.5, clip_norm=1), "batch_size": 1, **BRIEF}
    tuned = clone(NetClassifier([nn.Frozen([layer])], **options)).fit(FRAME, Y > 0)
    assert_array_equal(tuned.network_.forward(FRAME, until=1), features)
    moved = NetClassifier([nn.Pretrained(tuned, until=-1, unfreeze=True)], **BRIEF).fit(
        FRAME, Y > 0
    )
    assert not np.array_equal(moved.network_.forward(FRAME, until=1), features)
    np.testing.assert_equal(source.network_.get_weights(), before)
    source.fit(FRAME, -Y)
    assert_array_equal(nn.Network([layer], 3).forward(FRAME.to_numpy()), features)


def test_pretrained_layers_get_the_columns_that_they_knew():
    source = NetRegressor([nn.Dense(6)], **BRIEF).fit(FRAME, Y)
    other = FRAME.assign(new=1.0)[["pay", "new", "job", "age"]]
    tuned = NetRegressor([nn.Frozen([nn.Pretrained(source, -1)])], **BRIEF).fit(other, Y)
    assert_array_equal(tuned.network_.forward(other, 1), source.network_.forward(FRAME, 1))
    with pytest.raises(ValueError, match=r"columns \['age'\], which its input lacks"):
        tuned.fit(FRAME.rename(columns={"age": "Age"}), Y)


def test_an_estimators_network_matches_frames_by_name(tmp_path):
    model, other = NetRegressor([nn.Dense(6, "tanh")], **BRIEF).fit(FRAME, Y), FRAME.iloc[:, ::-1]
    fastml.save(model.network_, tmp_path / "network")
    network, ones = fastml.load(tmp_path / "network"), np.ones(len(Y))
    expected = network.forward(FRAME.to_numpy())
    assert_array_equal(network.forward(other), expected)
    assert_array_equal(network.forward(FRAME.add_prefix("other ")), expected)
    assert_array_equal(network.backward(other, ones)[0], network.backward(FRAME, ones)[0][:, ::-1])
    tuned = NetRegressor([nn.Frozen([nn.Pretrained(network, -1)])], **BRIEF).fit(other, Y)
    assert_array_equal(tuned.network_.forward(other, 1), network.forward(FRAME, 1))


def test_frames_of_steps_are_matched_by_name():
    given = [FRAME[:9], FRAME[9:]]
    model = NetRegressor([nn.GRU(4)], **BRIEF).fit(given, [0.0, 1.0])
    network, other = model.network_, [frame.iloc[:, ::-1] for frame in given]
    assert_array_equal(network.forward(other), network.forward(given))
    gradients = [network.backward(X, np.ones(2))[0][1] for X in (given, other)]
    assert_array_equal(gradients[0], gradients[1][:, ::-1])


def test_too_few_columns_for_a_source_that_knew_names():
    source = NetRegressor(table("job", ["age", "pay"]), **BRIEF).fit(FRAME, Y)
    with pytest.raises(ValueError, match="was fitted on 3 columns"):
        NetRegressor([nn.Pretrained(source, -1)], **BRIEF).fit(FRAME.to_numpy()[:, :2], Y)


def test_pretrained_layers_fold_flat_rows_as_their_source_did():
    X = rng.normal(size=(60, 16))
    source = NetRegressor([nn.Conv2D(2, 3)], input_shape=(4, 4, 1), **BRIEF).fit(X, Y)
    tuned = NetRegressor([nn.Frozen([nn.Pretrained(source, 1)])], **BRIEF).fit(X, Y)
    assert_array_equal(tuned.network_.forward(X, 1), source.network_.forward(X, 1))


def test_a_classifiers_cell_can_tag_every_step():
    X = [rng.normal(size=(n, 2)) for n in (3, 5, 2)]
    source = NetClassifier([nn.GRU(4)], **BRIEF).fit(X, [0, 1, 0])
    layers = [nn.Frozen([nn.Pretrained(source, -1)])]
    tagger = fastml.SequenceTagger(layers, **BRIEF).fit(X, [x[:, 0] > 0 for x in X])
    last = [states[-1] for states in tagger.network_.forward(X, 1)]
    assert_array_equal(last, source.network_.forward(X, 1))
    with pytest.raises(ValueError, match="global pool"):
        fastml.SequenceTagger([nn.GlobalAvgPool()]).fit(X, [x[:, 0] > 0 for x in X])


def test_a_language_model_keeps_given_vectors():
    vectors = rng.normal(size=(3, 4)).astype(np.float32)
    layers = [nn.Frozen([nn.Embedding(3, 4, vectors)]), nn.Residual([nn.GRU(4)])]
    model = fastml.LanguageModel(layers, **BRIEF).fit("abcabcab")
    assert_array_equal(model.network_.get_weights()["0.0.weight"][:3], vectors)
    assert len(model.sample(5)) == 5
    tuned = fastml.LanguageModel([nn.Pretrained(model, -1)], **BRIEF)
    assert tuned.fit("cbacba").perplexity("cba") < 9
    assert tuned.fit("cbcb").vocabulary_ == ["a", "b", "c"]
    with pytest.raises(ValueError, match="'x'"):
        tuned.fit("xyz")
    with pytest.raises(ValueError, match="there are 5 tokens"):
        model.fit("abcde")


def test_summary_before_a_fit_shows_the_nesting():
    layers = [*table("job", ["age"]), nn.Frozen([nn.Residual([nn.Dense(5)])])]
    lines = NetRegressor(layers).summary(input_shape=3).splitlines()
    assert lines[2].split() == ["0", "Parallel()", "4"]
    assert lines[4].startswith("  0.0.1 Embedding(vocabulary=4, units=3)")
    assert lines[9].startswith("    2.0.0 Dense(units=5)")
    assert [line.split() for line in lines[10:12]] == [["total", "37"], ["frozen", "30"]]
    assert NetRegressor(layers, input_shape=(3,)).summary().splitlines() == lines
    assert "405" in fastml.MLPRegressor(hidden_layer_sizes=(5,)).summary(80)
    assert "total" in fastml.Autoencoder().summary(9)
    with pytest.raises(ValueError, match="input_shape"):
        NetRegressor().summary()
