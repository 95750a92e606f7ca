"""New kinds of clothing from three pictures of each, with filters that were learnt on other kinds.

Needs Debian's dataset-fashion-mnist.
"""

import numpy as np

from fastml import NetClassifier, nn
from fastml.bench.data import fashion_mnist

X, y = fashion_mnist("train")
X_test, y_test = fashion_mnist("test")
X, X_test = X.reshape(-1, 28, 28), X_test.reshape(-1, 28, 28)

NEW = [1, 4, 9]  # trousers, coat and ankle boot
old, new_test = ~np.isin(y, NEW), np.isin(y_test, NEW)
layers = [nn.RandomFlip(), nn.RandomShift(1), *nn.lenet()]
base = NetClassifier(layers, epochs=3, batch_size=64, random_state=0).fit(X[old], y[old])

few = np.concatenate([np.flatnonzero(y == label)[:3] for label in NEW])
features = nn.Frozen([nn.Pretrained(base, until=-3)])  # without its three dense layers
for name, hidden in {"Frozen layers": [features], "From scratch": layers}.items():
    model = NetClassifier(hidden, epochs=150, batch_size=10, random_state=0).fit(X[few], y[few])
    print(f"{name}: test accuracy {model.score(X_test[new_test], y_test[new_test]):.3f}")
