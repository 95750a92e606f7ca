"""What each preconditioner of logistic regression is worth: a fit with it, and one without.

Run `python -m benchmarks.preconditioners`.
"""

from timeit import repeat
from unittest import mock

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import log_loss

from fastml import LogisticRegression
from fastml.bench.corpora import messages, spam
from fastml.bench.data import fashion_mnist
from fastml.bench.workload import fit_quietly
from fastml.linear._smooth import problem, span


def evenly_scaled(curvature, *rest, whitening=problem.Whitening):
    even = np.full_like(curvature.scatter, curvature.scatter.mean())
    return whitening(curvature._replace(scatter=even), *rest)


def cases():
    """Each one's name, the kind of table that it is for, and how to turn it off."""
    counts, (images, labels) = CountVectorizer().fit_transform(messages()), fashion_mnist("test")
    yield "diagonal", (counts, spam()), mock.patch.object(problem, "Whitening", evenly_scaled)
    yield (
        "covariance",
        load_breast_cancer(return_X_y=True),
        mock.patch.multiple(problem, NARROW=0, WIDE=0),
    )
    pixels, digits = load_digits(return_X_y=True)
    yield (
        "exact Hessian",
        (pixels[:, ::3], digits, 1e6),
        mock.patch.object(problem, "_MAX_EXACT", 0),
    )
    wide = np.float64(255 * images[:300]).repeat(4, axis=1), labels[:300]
    yield "span", wide, mock.patch.object(span, "suits", return_value=False)


def measure(X, y, C=1) -> str:
    model = LogisticRegression(C=C, max_iter=1000)
    seconds = min(repeat(lambda: fit_quietly(model, X, y), number=1, repeat=3))
    loss = log_loss(y, model.predict_proba(X), normalize=False)
    objective = loss + np.sum(model.coef_**2) / (2 * C)
    return f"{model.n_iter_[0]} iterations, {1e3 * seconds:.0f} ms, objective {objective:.6g}"


if __name__ == "__main__":
    for name, table, turned_off in cases():
        print(f"{name}: {measure(*table)}")
        with turned_off:
            print(f"  without: {measure(*table)}")
