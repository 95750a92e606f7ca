"""A spam filter on the meaning of messages: a text encoder and logistic regression in one file.

Needs the `pretrained` extra, and UCI's SMSSpamCollection in $FASTML_DATA/sms-spam.
"""

import argparse
import os
from pathlib import Path

from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import fastml
from fastml import LogisticRegression, TextEncoder

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--messages", type=int)
FILE = Path(os.environ["FASTML_DATA"], "sms-spam", "SMSSpamCollection")

# Repeated messages are dropped, or a test row could also be a training row.
lines = list(dict.fromkeys(FILE.read_text(encoding="utf-8").rstrip("\n").split("\n")))
labels, texts = zip(
    *(line.split("\t", 1) for line in lines[: parser.parse_args().messages]), strict=True
)
X, X_test, y, y_test = train_test_split(texts, labels, stratify=labels, random_state=0)

encoder = TextEncoder("sentence-transformers/all-MiniLM-L6-v2")
fastml.save(make_pipeline(encoder, LogisticRegression(C=30)).fit(X, y), "spam.fastml")

spam_filter = fastml.load("spam.fastml")  # it holds the model's weights and tokenizer
print(f"Test accuracy {spam_filter.score(X_test, y_test):.3f}")
print(spam_filter.predict(["Claim your free prize now! Text WIN to 80082", "Running late, sorry"]))
