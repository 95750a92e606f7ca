import numpy as np
import pytest

from fastml.bench.corpora import tagged_sentences
from fastml.bench.inputs import Sentences, Source

CONLLU = """\
# text = Don't #go
1-2\tDon't\t_\t_
1\tDo\tdo\tAUX
2\tn't\tnot\tPART
2.1\tyou\tyou\tPRON
3\t#go\tgo\tVERB

1\t"\t"\tPUNCT

"""


def test_only_words_are_read(tmp_path, monkeypatch):
    (tmp_path / "ud-english-ewt").mkdir()
    (tmp_path / "ud-english-ewt/en_ewt-ud-dev.conllu").write_text(CONLLU)
    monkeypatch.setenv("FASTML_DATA", str(tmp_path))
    words, tags = tagged_sentences("dev")
    assert words == [["Do", "n't", "#go"], ['"']]
    assert tags == [["AUX", "PART", "VERB"], ["PUNCT"]]


def test_a_missing_corpus_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTML_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="has no ud-english-ewt/en_ewt-ud-test"):
        tagged_sentences("test")
    monkeypatch.delenv("FASTML_DATA")
    with pytest.raises(FileNotFoundError, match="FASTML_DATA is not set"):
        tagged_sentences("test")


def test_the_corpus_has_its_published_size(public_data):
    data = Sentences(500)(Source(real=True))
    tokens = np.concatenate(data.X)
    assert (len(data.X), len(tokens), data.classes) == (2001, 25_147, 17)
    assert (len(data.X_test), len(data.y_test)) == (2077, 25_094)
    assert np.array_equal(np.unique(tokens), np.arange(500))
