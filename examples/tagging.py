"""Part-of-speech tagging with a bidirectional LSTM, on UD English EWT.

Needs ud-english-ewt in the folder that FASTML_DATA names. It trains on the small development set.
"""

from collections import Counter, defaultdict
from itertools import chain

import numpy as np

from fastml import SequenceTagger, nn
from fastml.bench.corpora import tagged_sentences

sentences, tags = tagged_sentences("dev")
test_sentences, test_tags = tagged_sentences("test")
counts = Counter(word.lower() for word in chain(*sentences))


def symbol(word):
    """A rare word is known by its look and its ending."""
    if counts[word.lower()] > 1:
        return word.lower()
    return ("Aa" if word[0].isupper() else "0" if word[0].isdigit() else f"-{word[-2:]}",)


known = dict.fromkeys(map(symbol, chain(*sentences)))
tokens = {key: token for token, key in enumerate(known, 1)}


def encoded(sentences):
    return [[tokens.get(symbol(word), 0) for word in sentence] for sentence in sentences]


tagger = SequenceTagger(
    [nn.Embedding(len(tokens) + 1, 64), nn.Dropout(0.4), nn.Bidirectional(nn.LSTM(64))],
    optimizer=nn.Adam(1e-2),
    epochs=8,
    random_state=0,
).fit(encoded(sentences), tags)

seen = defaultdict(Counter)
for word, tag in zip(chain(*sentences), chain(*tags), strict=True):
    seen[word][tag] += 1
usual = [max(seen[word], key=seen[word].get, default="NOUN") for word in chain(*test_sentences)]
print(f"each word's most frequent tag: {np.mean(usual == np.concatenate(test_tags)):.3f}")
print(f"bidirectional LSTM:            {tagger.score(encoded(test_sentences), test_tags):.3f}")

words = ["They", "will", "book", "a", "room", "and", "read", "the", "book", "."]
print(*map("{}/{}".format, words, tagger.predict(encoded([words]))[0]))
