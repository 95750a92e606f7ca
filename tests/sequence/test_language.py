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


def gpt(*first, **options):
    layers = [*first, nn.TransformerBlock(2, causal=True)]
    return LanguageModel(layers, embedding_size=16, random_state=0, **options)


@pytest.mark.parametrize(
    "model",
    [
        gpt(nn.PositionEmbedding(7), epochs=1),
        gpt(nn.PositionEmbedding(7, slide=1), epochs=1),
        gpt(nn.GRU(8), truncate=5, epochs=1),
        gpt(truncate=None, epochs=1),
    ],
)
def test_with_attention_the_score_is_that_of_a_stream(model):
    model.fit("to be or not to be " * 9)
    texts, logs = ["not to be or to be " * 2, "t", "be or n", "be or no"], []
    for text in texts:
        stream = model.stream()
        for token in text:
            logs.append(np.log(stream.probabilities[model.vocabulary_.index(token)]))
            stream.step(token)
    assert model.score(texts) == pytest.approx(np.mean(logs), rel=1e-5)


def test_a_transformer_samples_on_past_its_window():
    text = "abacadaeaf" * 400
    model = gpt(nn.PositionEmbedding(8), epochs=8, early_stopping=True).fit(text)
    assert model.sample(95, text[:25], temperature=0) == text[25:120]


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({"top_k": 2}, [4, 3, 0, 0]),
        ({"top_k": 99, "top_p": 1}, [4, 3, 2, 1]),
        ({"top_p": 0.8}, [4, 3, 2, 0]),
        ({"top_p": 0.3}, [1, 0, 0, 0]),
        ({"top_p": 0.8, "temperature": 0.5}, [16, 9, 0, 0]),
        ({"top_k": 3, "top_p": 0.75}, [4, 3, 0, 0]),
        ({"top_p": 0.5, "temperature": 1e-320}, [1, 0, 0, 0]),
    ],
)
def test_top_k_and_top_p(options, shares):
    model = LanguageModel([], epochs=1).fit("abcd")
    model.network_.set_weights({"1.weight": np.zeros((32, 4)), "1.bias": np.log([4, 3, 2, 1])})
    text = model.sample(4000, random_state=0, **options)
    counts, expected = np.array([*map(text.count, "abcd")]), np.divide(shares, sum(shares))
    assert counts / 4000 == pytest.approx(expected, abs=0.03)
    assert not counts[expected == 0].any()


def test_a_stop_of_several_tokens():
    letters = LanguageModel([], epochs=1).fit("abc")
    text = letters.sample(300, random_state=0)
    for stop in "cca", ["c", "c", "a"]:
        assert letters.sample(300, stop=stop, random_state=0) == text[: text.index("cca")]
    words = LanguageModel([], epochs=1).fit([["a", "ab", "b"]])
    drawn = words.sample(300, random_state=0)
    assert words.sample(300, stop="ab", random_state=0) == drawn[: drawn.index("ab")]
    before = words.sample(300, stop=("b", "b"), random_state=0)
    assert drawn[: len(before) + 2] == [*before, "b", "b"]
    for options in {"stop": ""}, {"stop": "ax"}, {"top_k": 0}, {"top_p": 0}, {"top_p": np.nan}:
        with pytest.raises(ValueError, match=next(iter(options))):
            letters.sample(**options)


def test_a_short_prompt_is_enough(public_data):
    """A model that trains on long runs alone is lost where its state is still near zero."""
    text = (public_data / "tinyshakespeare/input.txt").read_text()
    model = LanguageModel(epochs=2, random_state=0).fit(text[:600_000])
    ends = range(300_000, 600_000, 150)

    def loss(before):
        """Of four characters, after so many others."""
        longer, prompts = ([text[end - before : end + n] for end in ends] for n in (4, 0))
        return (before * model.score(prompts) - (before + 4) * model.score(longer)) / 4

    assert loss(7) < loss(100) + 0.06
