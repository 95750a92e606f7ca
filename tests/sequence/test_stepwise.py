import copy
import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from fastml import NetClassifier, NetRegressor, SequenceRegressor, SequenceTagger, nn
from tests.checks import peak_bytes
from tests.nn.checks import assert_same_weights

RNG = np.random.default_rng(0)
X = [RNG.normal(size=(length, 2)) for length in RNG.integers(1, 150, 60)]
SIGNS = [np.where(np.append(1, x[:-1, 0]) > 0, "up", "down") for x in X]  # of the step before
DELAYED = [np.append(0, x[:-1, 0]) for x in X]
FAST = {"optimizer": nn.Adam(3e-2), "batch_size": 4, "epochs": 6, "random_state": 0}


@pytest.fixture(scope="module")
def tagger():
    return SequenceTagger([nn.GRU(12)], **FAST).fit(X, SIGNS)


@pytest.mark.parametrize("truncate", [None, 8])
def test_learns_what_came_a_step_before(truncate):
    for kind, y in [(SequenceTagger, SIGNS), (SequenceRegressor, DELAYED)]:
        model = kind([nn.LSTM(12)], truncate=truncate, **FAST).fit(X[:50], y[:50])
        assert model.score(X[50:], y[50:]) > 0.95
        assert [out.shape for out in model.predict(X)] == [target.shape for target in y]


@pytest.mark.parametrize("cell", [nn.GatedRNN, nn.GRU, nn.LSTM])
def test_gated_cells_remember_for_100_steps(cell):
    rng = np.random.default_rng(0)
    noise, bit = rng.normal(size=(1300, 101, 2)), rng.choice([-1, 1], 1300)
    noise[..., 1], noise[:, 0, 1] = 0, bit
    optimizer = nn.Adam(1e-2, clip_norm=1, schedule=nn.CosineDecay(320))
    model = NetClassifier([cell(32)], optimizer=optimizer, epochs=10, random_state=0)
    assert model.fit(noise[:1000], bit[:1000]).score(noise[1000:], bit[1000:]) > 0.98


def test_the_loss_is_the_weighted_mean_of_each_sequences_sum():
    weights = np.arange(len(X), dtype=float)
    model = SequenceTagger([nn.RNN(3)], optimizer=nn.SGD(0), epochs=1, class_weight={"up": 3})
    model.set_params(dtype="float64").fit(X, SIGNS, weights)
    sums = [
        -np.where(y == "up", 3 * logs[:, 1], logs[:, 0]).sum()
        for y, logs in zip(SIGNS, model.predict_log_proba(X), strict=True)
    ]
    assert model.loss_ == pytest.approx(np.average(sums, weights=weights))


def test_windows_carry_the_state_and_cover_each_step_once():
    model = SequenceRegressor([nn.LSTM(5)], optimizer=nn.SGD(0), epochs=1, truncate=7, batch_size=9)
    model.set_params(dtype="float64").fit(X, DELAYED)
    total = np.square(np.concatenate(model.predict(X)) - np.concatenate(DELAYED)).sum()
    assert model.loss_ == pytest.approx(total / sum(-(-len(x) // 7) for x in X))


def test_truncated_memory_follows_the_window():
    series = [np.sin(np.arange(100_000, dtype=np.float32))]
    model = SequenceRegressor([nn.LSTM(32)], epochs=1, truncate=50)
    assert peak_bytes(lambda: model.fit(series, series)) < 8e6  # the whole tape would take 90 MB


@pytest.mark.parametrize("truncate", [None, 8])
def test_same_bits_on_any_number_of_threads(truncate, eager_threads):
    model = SequenceTagger([nn.LSTM(20), nn.Dropout(0.1)], epochs=1, truncate=truncate)
    fits = [clone(model).set_params(random_state=0, n_jobs=n).fit(X, SIGNS) for n in (1, 2, 3)]
    assert_same_weights(fits[0], fits[1])
    assert_same_weights(fits[0], fits[2])


def test_streams_give_the_batch_outputs(tagger):
    stream, pair = tagger.stream(proba=True), tagger.stream(2)
    for x, expected in zip(X[:3], tagger.predict_proba(X[:3]), strict=True):
        stream.reset()
        assert_array_equal([stream.step(row) for row in x], expected)
    both = np.stack([X[0][:20], X[1][:20]])
    assert_array_equal(
        np.transpose([pair.step(x) for x in both.swapaxes(0, 1)]), tagger.predict(both)
    )


def test_a_stream_returns_to_a_saved_state_and_survives_bad_steps():
    model = NetRegressor([nn.LSTM(4)], epochs=1).fit(X, np.arange(len(X)))
    stream = model.stream()
    assert [stream.step(row) for row in X[0]][-1] == model.predict(X[:1])[0]
    saved, expected = stream.state, stream.step([1, 2])
    stream.state = saved
    for step, message in [([1, np.nan], "NaN"), ([1, 2, 3], "shape")]:
        with pytest.raises(ValueError, match=message):
            stream.step(step)
    assert stream.step([1, 2]) == expected


def test_forms_of_input_agree(tagger):
    expected = np.concatenate(tagger.predict_proba(X))
    frames = [pd.DataFrame(x, columns=["a", "b"]) for x in X]
    named = clone(tagger).fit(frames, pd.Series([list(y) for y in SIGNS]))
    for model, given in [
        (tagger, [x.tolist() for x in X]),
        (tagger, tuple(np.asfortranarray(x) for x in X)),
        (pickle.loads(pickle.dumps(tagger)), pd.Series(X)),
        (named, [frame[["b", "a"]] for frame in frames]),
    ]:
        assert_allclose(np.concatenate(model.predict_proba(given)), expected)


def test_search_and_early_stopping():
    model = SequenceTagger([nn.GRU(8)], early_stopping=True, **FAST)
    search = GridSearchCV(model, {"optimizer__learning_rate": [0, 3e-2]}, cv=2).fit(X, SIGNS)
    assert search.best_params_ == {"optimizer__learning_rate": 3e-2}
    assert len(search.best_estimator_.validation_loss_curve_) == 6


TOKENS = [nn.Embedding(5, 3), nn.RNN(2)]


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1, 2], []], [[0, 1], []], "Sequence 1 of X is empty"),
        ([[1, 2], [3]], [[0, 1], [0, 1]], "Sequence 1 has 1 steps, but y has 2"),
        ([[1, 2], [3]], [0, 1], "Sequence 0 has 2 steps, but y has one"),
        ([[1, 2], [3]], [[0, 1]], "2 sequences, but y has 1"),
        ([[1, 2], [3, 5]], [[0, 1], [0, 1]], "token 5 at step 1 of sequence 1"),
        ([[1, -1], [3]], [[0, 1], [0]], "token -1 at step 1 of sequence 0"),
        ([[1, 2], [0.5]], [[0, 1], [0]], "token 0.5 at step 0 of sequence 1"),
        ([[1, 2], [np.nan]], [[0, 1], [0]], "Sequence 1 .* NaN"),
        ([[1, 2], [3]], [["a", "b"], [None]], "sequence 1 of y has no label"),
        ([["a", "b"]], [[0, 1]], "Sequence 0 of X has the text 'a'"),
    ],
)
def test_errors_name_the_sequence(X, y, message):
    with pytest.raises(ValueError, match=message):
        SequenceTagger(TOKENS).fit(X, y)


def test_reading_ahead_excludes_truncation_and_streams():
    model = SequenceTagger([nn.Bidirectional(nn.RNN(2))], epochs=1)
    with pytest.raises(ValueError, match=r"Bidirectional \(layer 0\) .* cannot be streamed"):
        model.fit(X, SIGNS).stream()
    with pytest.raises(ValueError, match="cannot be trained with truncate"):
        model.set_params(truncate=5).fit(X, SIGNS)


def test_tagging_beats_each_words_commonest_tag(public_data, capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/tagging.py"))
    baseline, ours = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()[:2])
    assert ours > baseline + 0.03


def test_an_array_without_steps_is_refused(tagger):
    classifier = NetClassifier([nn.LSTM(3)], epochs=1).fit(X[:2], [0, 1])
    for call in tagger.predict, classifier.predict, lambda X: clone(tagger).fit(X, [[]] * 3):
        with pytest.raises(ValueError, match="Sequence 0 is empty"):
            call(np.zeros((3, 0, 2)))


def test_streams_match_columns_by_name():
    frames = [pd.DataFrame(x, columns=["a", "b"]) for x in X]
    model = SequenceRegressor([nn.GRU(3)], epochs=1).fit(frames, DELAYED)
    swapped, expected = frames[0][["b", "a"]], model.predict(frames[:1])[0][0]
    for step in swapped.iloc[0], swapped.iloc[:1], pd.Series(X[0][0]):
        assert model.stream().step(step) == expected
    with pytest.raises(ValueError, match="has the columns"):
        model.stream().step(pd.Series({"a": 1, "c": 2}))


def test_streams_refuse_masked_steps_and_overflowing_states(tagger):
    stream = tagger.stream()
    with pytest.raises(ValueError, match="masked"):
        stream.step(np.ma.array([1.0, 2.0], mask=[True, False]))
    with pytest.raises(ValueError, match="finite"):
        stream.state = np.full(stream.state.shape, 1e300)


@pytest.mark.parametrize("fork", [copy.copy, copy.deepcopy])
def test_a_copied_stream_goes_its_own_way(tagger, fork):
    stream = tagger.stream(proba=True)
    stream.step(X[0][0])
    twin = fork(stream)
    assert_array_equal([twin.step(x) for x in X[0]], [stream.step(x) for x in X[0]])
    with pytest.raises(TypeError, match="save the model"):
        pickle.dumps(stream)


def test_frames_of_targets_are_matched_by_name():
    y = [pd.DataFrame(x, columns=["a", "b"]) for x in X]
    swapped = [y[0], *(frame[["b", "a"]] for frame in y[1:])]
    model = SequenceRegressor([nn.GRU(3)], epochs=1, random_state=0)
    assert_same_weights(clone(model).fit(X, y), model.fit(X, swapped))


@pytest.mark.parametrize(
    ("y", "message"), [(3, "list of each"), ([[1], [[1], [2, 3]]], "Sequence 1 of y")]
)
def test_unreadable_targets(y, message):
    with pytest.raises(ValueError, match=message):
        SequenceRegressor().fit([[1], [1, 2]], y)


def test_balanced_classes_count_weighted_steps():
    weights = np.array([label[-1] == "up" for label in SIGNS]) * 2.0
    labels, by_step = np.concatenate(SIGNS), np.repeat(weights, [*map(len, X)])
    shares = {label: by_step.sum() / (2 * by_step[labels == label].sum()) for label in set(labels)}
    balanced, explicit = (
        SequenceTagger([nn.GRU(3)], class_weight=how, **FAST).fit(X, SIGNS, weights).loss_curve_
        for how in ("balanced", shares)
    )
    assert_allclose(balanced, explicit, rtol=1e-5)


@pytest.mark.filterwarnings("error")
def test_longer_sequences_are_no_blow_up():
    model = SequenceTagger([nn.GRU(3)], epochs=1, warm_start=True, random_state=0)
    first = model.fit([[1.0], [2.0]], [[0], [1]]).loss_
    assert model.fit([np.ones(2000)], [np.arange(2000) % 2]).loss_ > 1000 * first
