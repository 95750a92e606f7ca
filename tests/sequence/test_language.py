import copy
import pickle
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from fastml import LanguageModel, nn
from tests.nn.checks import assert_same_weights


def markov_text(length, seed):
    """Repeats its last letter with probability 0.8."""
    flips = np.random.default_rng(seed).random(length) < 0.2
    return "".join(np.array(["a", "é"])[np.cumsum(flips) % 2])


@pytest.fixture(scope="module")
def model():
    optimizer = nn.Adam(3e-2, schedule=nn.CosineDecay(200))
    return LanguageModel([nn.GRU(8)], optimizer=optimizer, random_state=0).fit(
        markov_text(40_000, 0)
    )


def test_reaches_the_entropy_of_a_markov_chain(model):
    entropy = -(0.8 * np.log(0.8) + 0.2 * np.log(0.2))
    assert model.perplexity(markov_text(40_000, 1)) == pytest.approx(np.exp(entropy), rel=0.015)
    assert model.loss_ == pytest.approx(entropy, rel=0.02)


def test_perplexity_is_that_of_the_streamed_probabilities(model):
    texts, logs = [markov_text(length, length) for length in (1, 64, 201)], []
    for text in texts:
        stream = model.stream()
        for letter in text:
            logs.append(np.log(stream.probabilities[model.vocabulary_.index(letter)]))
            stream.step(letter)
    assert model.perplexity(texts) == pytest.approx(np.exp(-np.mean(logs)), rel=1e-5)


@pytest.mark.parametrize("temperature", [0, 0.5, 1, 2])
def test_temperature_sharpens_the_odds(model, temperature):
    text = np.array(list(model.sample(10_000, "a", temperature=temperature, random_state=0)))
    expected = temperature and 1 / (1 + 4 ** (1 / temperature))
    assert_allclose(np.mean(text[1:] != text[:-1]), expected, atol=0.02)


def test_sampling_repeats_by_seed_and_stops(model):
    twin = pickle.loads(pickle.dumps(model))
    text = model.sample(200, "a", random_state=3)
    assert twin.sample(200, "a", random_state=3) == text
    assert model.sample(200, "a", stop="é", random_state=3) == text.partition("é")[0]


def test_text_words_and_numbers_give_one_model():
    text, model = "abcab" * 30, LanguageModel([nn.RNN(4)], epochs=2, random_state=0)
    words, numbers = [letter * 2 for letter in text], np.array([10 * ord(c) for c in text])
    fits = [clone(model).fit(X) for X in (text, [words], numbers, numbers.tolist())]
    for fit in fits[1:]:
        assert_same_weights(fits[0], fit)
    assert [type(fit.sample(3)) for fit in fits] == [str, list, np.ndarray, list]
    assert fits[2].vocabulary_ == [970, 980, 990]


def test_partial_fits_continue_on_a_declared_vocabulary():
    model = LanguageModel([nn.RNN(4)], vocabulary="abc", epochs=2, random_state=0)
    assert_same_weights(clone(model).partial_fit("abab").partial_fit("abab"), model.fit("abab"))
    assert np.isfinite(model.perplexity("c"))


def test_validation_text_stops_the_fit():
    model = LanguageModel([nn.RNN(4)], epochs=50, n_iter_no_change=2, random_state=0)
    assert model.fit("ab" * 500, X_val="aabb" * 9 + "a" * 99).n_iter_ < 50


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ("", "Sequence 0 of X is empty"),
        (["ab", None], "Sequence 1 of X is None"),
        ([[1, 2], [np.nan]], "Sequence 1 of X holds nan"),
        ([["a", 1]], "mixes text and numbers"),
        (np.zeros((2, 3, 4)), "one token, not a list"),
        ("aaa", "two tokens or more"),
    ],
)
def test_bad_text(X, message):
    with pytest.raises(ValueError, match=message):
        LanguageModel().fit(X)


def test_unknown_tokens_and_reading_ahead_are_refused(model):
    with pytest.raises(ValueError, match="Step 1 of sequence 1 of X has the token 'z'"):
        model.perplexity(["aa", "az"])
    with pytest.raises(ValueError, match="The prompt has the token 'z'"):
        model.sample(prompt="z")
    with pytest.raises(ValueError, match="cannot be a language model"):
        LanguageModel([nn.Bidirectional(nn.RNN(2))], truncate=None).fit("ab")


def test_beats_a_smoothed_trigram_model_on_shakespeare(public_data):
    text = (public_data / "tinyshakespeare/input.txt").read_text()
    train, held_out = text[:-100_000], text[-100_000:]
    counts = Counter(train[i : i + n] for n in (2, 3) for i in range(len(train) - 2))
    grams = [held_out[i : i + 3] for i in range(len(held_out) - 2)]
    seen, contexts = np.array([(counts[gram], counts[gram[:2]]) for gram in grams]).T
    trigram = min(np.exp(-np.log((seen + k) / (contexts + 65 * k)).mean()) for k in (0.01, 0.1, 1))
    assert LanguageModel(epochs=1, random_state=0).fit(train).perplexity(held_out) < trigram


def test_a_held_out_parts_loss_is_a_tokens_too():
    texts = ["ab"] * 19 + ["ab" * 500]
    model = LanguageModel([nn.GRU(3)], epochs=1, early_stopping=True, truncate=None, random_state=0)
    model.fit(texts)
    assert_allclose([model.loss_, *model.validation_loss_curve_], np.log(2), rtol=0.2)


@pytest.mark.parametrize("settings", [{"truncate": None}, {"batch_size": 1}])
def test_a_single_text_is_validated_on_its_end(settings):
    text = markov_text(500, 0)
    model = LanguageModel([nn.GRU(3)], epochs=1, early_stopping=True, **settings).fit(text)
    assert_allclose(model.validation_loss_curve_, -model.score(text[450:]), rtol=1e-5)


def test_a_model_of_words_does_not_spell():
    model = LanguageModel([nn.GRU(3)], epochs=1).fit([["a", "b", "ab"] * 9])
    for call in lambda: model.perplexity(["a", "ab"]), lambda: model.sample(1, "ab"):
        with pytest.raises(ValueError, match="tokens are words"):
            call()


@pytest.mark.parametrize("fork", [copy.copy, copy.deepcopy])
def test_a_copied_stream_goes_its_own_way(model, fork):
    stream = model.stream("a")
    fork(stream).step("é")
    assert (stream.step("a") == model.stream("aa").probabilities).all()


def test_refuses_the_network_of_another_vocabulary():
    model, other = (LanguageModel([nn.GRU(3)], epochs=1).fit(text) for text in ("abcde", "abc"))
    model.network_ = other.network_
    for use, argument in ((model.score, "ede"), (model.sample, 3), (model.partial_fit, "ede")):
        with pytest.raises(ValueError, match="not a language model of 5 tokens"):
            use(argument)
