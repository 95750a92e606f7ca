"""Labels take memory for themselves, and not for every row's score in every class."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone

import fastml as f
from fastml import nn
from fastml._fitting import blocks
from tests.checks import peak_bytes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CLASSES, ROWS = 300, 20_000
rng = np.random.default_rng(0)
X, QUERIES = rng.random((3 * CLASSES, 4)), rng.random((ROWS, 4))
y = np.arange(len(X)) % CLASSES
MODELS = [
    f.LogisticRegression(max_iter=2),
    f.SGDClassifier(max_iter=1),
    f.KernelPerceptron(max_iter=1),
    f.MultinomialNB(),
    f.GaussianNB(),
    f.LinearDiscriminantAnalysis(),
    f.MinimumRiskClassifier(f.MultinomialNB()),
    f.MLPClassifier((4,), max_iter=1),
    f.LabelSpreading(),
    f.GraphConvClassifier(epochs=1),
]


@pytest.fixture
def small_blocks(monkeypatch):
    return lambda: monkeypatch.setattr(blocks, "_SCORES_PER_BLOCK", 1 << 16)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_labels_come_in_blocks(model, small_blocks):
    model = clone(model).fit(X, y)
    scores = getattr(model, "decision_function", None) or model.predict_proba
    expected = scores(QUERIES).argmax(1)
    small_blocks()
    assert peak_bytes(lambda: model.predict(QUERIES)) < ROWS * CLASSES
    np.testing.assert_array_equal(model.predict(QUERIES), expected)


def test_tags_come_in_blocks(small_blocks):
    model = f.SequenceTagger([nn.RNN(2)], epochs=1).fit(list(X.reshape(-1, 9, 4)), y.reshape(-1, 9))
    sequences = list(QUERIES.reshape(-1, 10, 4))
    expected = np.argmax(model.predict_proba(sequences), -1)
    small_blocks()
    assert peak_bytes(lambda: model.predict(sequences)) < ROWS * CLASSES
    np.testing.assert_array_equal(model.predict(sequences), expected)


def test_any_input_is_cut_and_errors_count_from_its_first_row(small_blocks):
    model = clone(MODELS[0]).fit(X, y)
    expected = model.predict(QUERIES[:999])
    small_blocks()
    for rows in QUERIES[:999].tolist(), sp.coo_array(QUERIES[:999]):
        np.testing.assert_array_equal(model.predict(rows), expected)
    spoilt = QUERIES.copy()
    spoilt[12_345, 2] = np.nan
    with pytest.raises(ValueError, match="row 12345, column 2"):
        model.predict(spoilt)
