import pickle
from itertools import product

import numpy as np
import pytest
from sklearn.base import clone

from fastml import Seq2Seq, nn
from tests.nn.checks import assert_same_weights

SMALL = {"encoder": [nn.GRU(9)], "decoder": [nn.LSTM(7)], "random_state": 0}


def strings(alphabet, longest, count):
    rng = np.random.default_rng(0)
    drawn = ("".join(rng.choice(list(alphabet), rng.integers(longest) + 1)) for _ in range(count))
    return list(dict.fromkeys(drawn))


def mirrored(texts):
    return [text[::-1] for text in texts]


def test_reverses_unseen_strings():
    texts = strings("0123456789", 10, 7000)
    train, test = texts[:4000], texts[4000:]
    # The loss has spikes, so the last epoch's score is a matter of luck, and the best one's is not.
    model = Seq2Seq(epochs=14, early_stopping=True, random_state=0).fit(train, mirrored(train))
    assert model.score(test, mirrored(test)) >= 0.95
    assert model.set_params(beam_width=3).score(test, mirrored(test)) >= 0.95
    assert model.predict(test[:20]) == [model.predict([text])[0] for text in test[:20]]


@pytest.mark.parametrize("attention", [True, False])
def test_a_full_beam_finds_the_output_of_least_training_loss(attention):
    X, rng = strings("abc", 5, 40), np.random.default_rng(1)
    y = ["".join(rng.choice(["x", "y"], rng.integers(2, 5))) for _ in X]
    model = Seq2Seq(**SMALL, attention=attention, batch_size=4, epochs=60, dtype="float64")
    model.fit(X, y)
    outputs = ["".join(letters) for n in (1, 2, 3, 4) for letters in product("xy", repeat=n)]

    def loss(source, output):
        examples = model._examples([source], [output])
        return model.network_.loss_and_gradients(examples.X, [examples.y])[0]

    best = [min(outputs, key=lambda output: loss(source, output)) for source in X]
    assert model.predict(X, beam_width=40, max_length=4) == best
    assert model.predict(X, max_length=4) != best


def test_outputs_have_the_targets_form_and_at_most_max_length():
    X = [["one"], ["one", "two"]]
    for y in (["a", "abc"], [[7], [7, 8, 9]], [np.array([7]), np.array([7, 8, 9])]):
        model = Seq2Seq(epochs=40, random_state=0).fit(X, y)
        outputs = pickle.loads(pickle.dumps(model)).predict(X)
        np.testing.assert_equal(outputs, y)
        assert type(outputs[0]) is type(y[0])
    assert list(map(len, model.predict(X, max_length=2))) == [1, 2]


def test_same_bits_on_any_number_of_threads_and_in_parts(eager_threads):
    X = strings("abc", 8, 100)
    model = Seq2Seq(**SMALL, epochs=2, n_jobs=1).fit(X, mirrored(X))
    parts = clone(model).set_params(n_jobs=3)
    assert_same_weights(model, parts.partial_fit(X, mirrored(X)).partial_fit(X, mirrored(X)))


def test_errors():
    model = Seq2Seq(**SMALL, epochs=1).fit(["ab"], ["c"])
    for call, message in [
        (lambda: model.fit(["a", "b"], ["a", ""]), "Sequence 1 of y is empty"),
        (lambda: model.fit(["a", "b"], ["a"]), "X has 2 sequences, but y has 1"),
        (lambda: model.predict(["a", "bz"]), "Step 1 of sequence 1 of X has the token 'z'"),
        (lambda: model.predict("ab"), r"pass \[X\]"),
        (lambda: Seq2Seq(decoder=[nn.Bidirectional(nn.RNN(2))]).fit(["a"], ["b"]), "decoder"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert model.target_vocabulary_ == ["c"]


@pytest.mark.parametrize(("source", "target"), [("ab", "xyz"), ("abcd", "xy")])
def test_refuses_the_network_of_other_vocabularies(source, target):
    model = Seq2Seq(epochs=1, **SMALL).fit(["abcd"], ["xyz"])
    model.network_ = clone(model).fit([source], [target]).network_
    with pytest.raises(ValueError, match="does not translate 4 tokens into 3"):
        model.predict(["dd"])


def test_attention_layers_are_for_the_encoder_and_its_lengths():
    layers, words = [nn.PositionEmbedding(3), nn.TransformerBlock(2, causal=True)], ["ab", "bab"]
    model = Seq2Seq(layers, epochs=1).fit(words, words)
    for call in model.predict, lambda X: model.fit(X, words):
        with pytest.raises(ValueError, match="Sequence 1 of X has 4 steps"):
            call(["ab", "abab"])
    with pytest.raises(ValueError, match="The decoder cannot have TransformerBlock"):
        Seq2Seq(decoder=[nn.Residual(layers[1:])]).fit(words, words)
