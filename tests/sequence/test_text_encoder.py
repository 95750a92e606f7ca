"""BERT encoders, against the transformers library."""

import json
import pickle
import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
import torch
import transformers
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import fastml
from fastml import LogisticRegression, NetClassifier, SequenceTagger, TextEncoder, nn
from fastml.sequence import text_encoder
from tests.files.tiny_bert import write_bert

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "The cat sat on the mat.",
    "",
    " \n ",
    "All work and no play makes a dull day. " * 90,
    "Съешь ещё этих булок. 今日は晴れです。 مرحبا 🙂 naïve\x00",
    "[SEP] a" + "a" * 300,
]
SHORT = ["a b c", "", "c c a d b a a b c d a", "b zzz"]


def steps_in_transformers(name, texts, length):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name).eval()
    with torch.inference_mode():
        each = (
            tokenizer(t, truncation=True, max_length=length, return_tensors="pt") for t in texts
        )
        return [model(**tokens).last_hidden_state[0].numpy() for tokens in each]


@pytest.mark.parametrize(("name", "length"), [(MINILM, 256), ("intfloat/e5-small-v2", 512)])
def test_published_models(name, length, published):
    encoder = TextEncoder(published(name))
    tokens, expected = encoder.tokenize(TEXTS), steps_in_transformers(name, TEXTS, length)
    assert len(tokens[3]) == length
    means = np.array([steps.mean(axis=0) for steps in expected])
    vectors = encoder.fit_transform(TEXTS)
    assert_allclose(vectors, means / np.linalg.norm(means, axis=1, keepdims=True), atol=1e-5)
    assert_array_equal(encoder.transform(TEXTS[:1]), vectors[:1])
    steps = nn.Network([nn.Pretrained(name)], (None,)).forward(tokens)
    assert_allclose(np.vstack(steps), np.vstack(expected), atol=1e-4)


@pytest.fixture
def folder(tmp_path):
    return write_bert(tmp_path / "bert")


def configure(folder, name, settings):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(json.dumps(settings))


def modules(folder, *kinds):
    listed = [{"type": f"sentence_transformers.models.{kind}", "path": kind} for kind in kinds]
    configure(folder, "modules.json", listed)


@pytest.mark.parametrize(
    ("flags", "pool"),
    [
        (["cls_token"], lambda x: x[0]),
        (["mean_tokens", "max_tokens"], lambda x: np.r_[x.max(0), x.mean(0)]),
        (["mean_sqrt_len_tokens"], lambda x: x.sum(0) / len(x) ** 0.5),
        (["weightedmean_tokens"], lambda x: np.average(x, 0, np.arange(len(x)) + 1)),
        (["lasttoken"], lambda x: x[-1]),
    ],
)
def test_it_follows_the_models_settings(flags, pool, folder, monkeypatch):
    monkeypatch.setattr(text_encoder, "_TOKENS_AT_ONCE", 6)
    modules(folder, "Transformer", "Pooling")
    configure(folder, "Pooling/config.json", {f"pooling_mode_{flag}": True for flag in flags})
    configure(folder, "sentence_bert_config.json", {"max_seq_length": 7, "do_lower_case": True})
    model = transformers.BertModel.from_pretrained(folder).eval()
    encoder = TextEncoder(folder, dtype="float64").fit()
    tokens = encoder.tokenize(SHORT)
    assert [*map(len, tokens)] == [5, 2, 7, 4]
    steps = (model(torch.tensor(row)[None])[0][0].detach().numpy() for row in tokens)
    vectors = encoder.transform([text.upper() for text in SHORT])
    assert_allclose(vectors, [*map(pool, steps)], atol=1e-5)
    assert len(encoder.get_feature_names_out()) == vectors.shape[1]


def test_prefix_and_max_length(folder):
    encoder = TextEncoder(folder, prefix="d ", max_length=4)
    assert_array_equal(encoder.fit_transform(["a b"]), TextEncoder(folder).fit_transform(["d a"]))
    for length, message in (2, "2 tokens mark the ends"), (11, "takes 10 tokens"):
        with pytest.raises(ValueError, match=message):
            TextEncoder(folder, max_length=length).fit()


@pytest.mark.parametrize(
    "form",
    [tuple, iter, np.array, pd.Series, pd.DataFrame, pl.Series, pl.DataFrame, pd.Categorical],
)
def test_any_form_of_texts(form, folder):
    encoder = TextEncoder(folder).fit()
    assert_array_equal(encoder.transform(form(SHORT)), encoder.transform(SHORT))


def test_many_texts_or_none(folder, eager_threads):
    encoder = TextEncoder(folder).fit()
    assert_array_equal(encoder.transform(SHORT * 70), np.tile(encoder.transform(SHORT), (70, 1)))
    assert encoder.transform([]).shape == (0, 8)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (["a", None], ValueError, "row 1 of X is missing"),
        (pd.Series(["a", "b", None], dtype="string"), ValueError, "row 2 of X is missing"),
        (pd.DataFrame({"text": [np.nan, "a"]}), ValueError, "row 0 of X is missing"),
        (["a", 3], TypeError, "Row 1 of X is 3"),
        (["a", "\ud800"], ValueError, "row 1 of X is not valid Unicode"),
        ("a b", ValueError, r"pass \[text\]"),
        (pd.DataFrame({"a": ["a"], "b": ["b"]}), ValueError, "the one column"),
    ],
)
def test_what_is_no_text_is_named(X, error, message, folder):
    with pytest.raises(error, match=message):
        TextEncoder(folder).fit_transform(X)


def test_models_that_it_cannot_follow_are_refused(folder):
    with pytest.raises(NotFittedError):
        TextEncoder(folder).transform(SHORT)
    modules(folder, "Transformer", "Dense")
    with pytest.raises(ValueError, match="has a Dense module"):
        TextEncoder(folder).fit()
    config = json.loads((folder / "config.json").read_text())
    for change, message in [
        ({"hidden_act": "relu"}, "its hidden_act is 'relu'"),
        ({"model_type": "roberta"}, "architecture 'roberta'"),
        ({"num_hidden_layers": 3}, "lack the tensor 'encoder.layer.2"),
        ({"num_hidden_layers": 1}, "no use for the tensor 'encoder.layer.1"),
    ]:
        configure(folder, "config.json", config | change)
        with pytest.raises(ValueError, match=message):
            nn.Pretrained(folder)


def test_in_a_saved_pipeline_without_the_folder_or_pytorch(folder, tmp_path):
    model = make_pipeline(TextEncoder(folder), LogisticRegression()).fit(SHORT, [0, 1, 0, 1])
    frame = pd.DataFrame({"text": SHORT, "size": 1.0})
    both = make_column_transformer((clone(model[0]), "text")).set_output(transform="pandas")
    assert_array_equal(both.fit_transform(frame), model[0].transform(SHORT))
    fastml.save(model, tmp_path / "model")
    folder.rename(tmp_path / "gone")
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict_proba(SHORT), model.predict_proba(SHORT)
    )
    script = f"""
import sys, fastml
print(fastml.load({str(tmp_path / "model")!r}).predict_proba({SHORT}).tolist())
assert "torch" not in sys.modules"""
    printed = subprocess.check_output([sys.executable, "-c", script])
    assert_array_equal(json.loads(printed), model.predict_proba(SHORT))


def test_fine_tuning_and_export(folder, tmp_path):
    tokens, bert = TextEncoder(folder).tokenize(SHORT), nn.Pretrained(folder)
    how = {"optimizer": nn.Adam(1e-2), "epochs": 60, "random_state": 0}
    model = NetClassifier([bert, nn.GlobalAvgPool()], **how).fit(tokens, list("xyyx"))
    assert model.predict(tokens).tolist() == list("xyyx")
    tags = [np.arange(len(row)) % 2 for row in tokens]
    assert SequenceTagger([bert], **how).fit(tokens, tags).score(tokens, tags) == 1
    fastml.to_onnx(model.network_, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (exported,) = session.run(None, {"X": tokens[2][None].astype(np.float32)})
    assert_allclose(exported, model.network_.forward(tokens[2:3]), atol=1e-5)
