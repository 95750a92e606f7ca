"""Income from the 1994 census, by a network that learns a vector for each category.

Needs pandas, and UCI's adult.data and adult.test in $FASTML_DATA/adult.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder

from fastml import NetClassifier, StandardScaler, nn

FOLDER = Path(os.environ["FASTML_DATA"], "adult")
COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "schooling", "marriage", "occupation"),
    *("relationship", "race", "sex", "gain", "loss", "hours", "country", "income"),
]
CATEGORIES = [
    *("workclass", "education", "marriage", "occupation"),
    *("relationship", "sex", "race", "country"),
]
NUMBERS, AMOUNTS = ["age", "schooling", "hours"], ["gain", "loss"]


def read(name):
    """The test file begins with a comment, and ends its labels with a dot."""
    table = pd.read_csv(FOLDER / name, names=COLUMNS, skipinitialspace=True, comment="|")
    return table, table.pop("income").str.rstrip(".")


X, y = read("adult.data")
X_test, y_test = read("adult.test")

# Each category becomes a number from 0, and the other columns get a moderate size.
roots = FunctionTransformer(np.sqrt, feature_names_out="one-to-one")
columns = make_column_transformer(
    (OrdinalEncoder(), CATEGORIES),
    (StandardScaler(), NUMBERS),
    (make_pipeline(roots, StandardScaler()), AMOUNTS),
    verbose_feature_names_out=False,
).set_output(transform="pandas")

branches = [[nn.Columns(name), nn.Embedding(X[name].nunique(), 6)] for name in CATEGORIES]
network = NetClassifier(
    [
        nn.Parallel([*branches, [nn.Columns(NUMBERS + AMOUNTS)]]),
        nn.Dense(64, "relu"),
        nn.Residual([nn.LayerNorm(), nn.Dense(64, "gelu"), nn.Dropout(0.2), nn.Dense(64)]),
    ],
    optimizer=nn.Adam(3e-3, weight_decay=0.05, schedule=nn.CosineDecay()),
    epochs=8,
    batch_size=128,
    random_state=0,
)
model = make_pipeline(columns, network).fit(X, y)
auc = roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])
print(network.summary())
print(f"Test accuracy {model.score(X_test, y_test):.3f}, AUC {auc:.3f}")
