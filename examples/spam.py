"""Generative against discriminative: naive Bayes and logistic regression as the training set grows.

Needs matplotlib, and UCI's SMSSpamCollection in $FASTML_DATA/sms-spam. Writes spam.png to the
working directory.
"""

import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import train_test_split

from fastml import LogisticRegression, MultinomialNB

FILE = Path(os.environ["FASTML_DATA"], "sms-spam", "SMSSpamCollection")
SIZES, DRAWS = [20, 50, 100, 200, 500, 1000, 2000, 4000], 8
MODELS = {"Naive Bayes": MultinomialNB(), "Logistic regression": LogisticRegression(C=10)}

# Repeated messages are dropped, or a test row could also be a training row.
lines = dict.fromkeys(FILE.read_text(encoding="utf-8").rstrip("\n").split("\n"))
labels, texts = np.array([line.split("\t", 1) for line in lines], object).T

errors = np.empty((len(SIZES), DRAWS, len(MODELS)))
for at, size in enumerate(SIZES):
    for draw in range(DRAWS):
        train, test, y, y_test = train_test_split(
            texts, labels, train_size=size, test_size=1000, stratify=labels, random_state=draw
        )
        words = CountVectorizer()
        X, X_test = words.fit_transform(train), words.transform(test)
        errors[at, draw] = [1 - model.fit(X, y).score(X_test, y_test) for model in MODELS.values()]
    means = zip(MODELS, errors[at].mean(0), strict=True)
    print(f"{size:4} messages:", ", ".join(f"{name} {error:.1%}" for name, error in means))

figure, axes = plt.subplots(figsize=(6, 4), layout="constrained")
for name, percent in zip(MODELS, 100 * errors.T, strict=True):
    axes.semilogx(SIZES, percent.mean(0), "o-", label=name)
    axes.fill_between(SIZES, percent.min(0), percent.max(0), alpha=0.15)
axes.axhline(100 * np.mean(labels == "spam"), color="grey", linestyle=":", label="Flag nothing")
axes.set(xlabel="Training messages", ylabel="Test error (%)", ylim=0)
axes.set_title(f"Spam filters: mean and range of {DRAWS} draws")
axes.legend()
figure.savefig("spam.png")
