"""Income from the raw 1994 census table, and whom to flag when a miss costs five false alarms.

Needs pandas, matplotlib, the onnx extra, onnxruntime, and UCI's adult.data and adult.test in
$FASTML_DATA/adult. Writes adult.png and adult.onnx to the working directory.
"""

import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import onnxruntime
import pandas as pd
from sklearn.calibration import CalibrationDisplay
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fastml import LogisticRegression, MinimumRiskClassifier, ThermometerEncoder, to_onnx

FOLDER = Path(os.environ["FASTML_DATA"], "adult")
COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "schooling", "marriage", "occupation"),
    *("relationship", "race", "sex", "gain", "loss", "hours", "country", "income"),
]
MISS, FALSE_ALARM = 5, 1


def read(name):
    """The test file begins with a comment, and ends its labels with a dot."""
    table = pd.read_csv(FOLDER / name, names=COLUMNS, skipinitialspace=True, comment="|")
    return table, table.pop("income").str.rstrip(".")


X, y = read("adult.data")
X_test, y_test = read("adult.test")

# "?" is one more category. The numbers go in unscaled, although gains reach 99,999.
categories = ["workclass", "marriage", "occupation", "relationship", "country"]
features = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), categories),
    (ThermometerEncoder(), ["schooling"]),
    ("passthrough", ["age", "gain", "loss", "hours"]),
)
model = make_pipeline(features, LogisticRegression()).fit(X, y)
print(f"Test accuracy {model.score(X_test, y_test):.3f} after {model[-1].n_iter_[0]} iterations")

losses = [[0, FALSE_ALARM], [MISS, 0]]  # [true, predicted], in the order "<=50K", ">50K"
for name, options in {"Deciding all": {}, "Asking at a cost of 0.4": {"reject_cost": 0.4}}.items():
    decider = MinimumRiskClassifier(FrozenEstimator(model), losses, reject_label="ask", **options)
    shares = pd.Series(decider.fit(X, y).predict(X_test)).value_counts(normalize=True)
    print(f"{name}: mean loss {decider.mean_loss(X_test, y_test):.3f},", shares.round(2).to_dict())

# One file goes from the raw columns, each an input under its own name, to the decision.
to_onnx(decider, "adult.onnx")
session = onnxruntime.InferenceSession("adult.onnx")
columns = {
    each.name: X_test[[each.name]].to_numpy(object if each.name in categories else np.float32)
    for each in session.get_inputs()
}
(decisions,) = session.run(["label"], columns)
agreement = np.mean(decisions == decider.predict(X_test))
print(f"ONNX Runtime gives the same decision for {agreement:.2%} of the test rows")

chances, high = model.predict_proba(X_test)[:, 1], (y_test == ">50K").to_numpy()
thresholds = np.linspace(0, 1, 101)
costs = [np.where(chances > t, FALSE_ALARM * ~high, MISS * high).mean() for t in thresholds]

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
CalibrationDisplay.from_predictions(high, chances, n_bins=10, name="Test rows", ax=left)
left.set(title="Calibration", xlabel="Predicted probability", ylabel="Share above $50,000")
right.plot(thresholds, costs)
right.axvline(FALSE_ALARM / (FALSE_ALARM + MISS), color="C1", label="Least expected loss")
right.axvline(0.5, color="grey", linestyle=":", label="Likeliest class")
right.set(title="The cost of each threshold", xlabel="Threshold", ylabel="Mean loss on test rows")
right.legend()
figure.savefig("adult.png")
