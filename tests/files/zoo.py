"""A small fitted model of every class, with a function that gives its answers."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline

import fastml as f
from fastml import mdp, nn, rl

# Closed forms rather than a generator's draws, which a release of NumPy may change.
GRID = np.arange(160.0).reshape(40, 4)
X = pd.DataFrame(np.sin(GRID**2), columns=["höhe", "b", "c", "d"])
REAL = X.to_numpy() @ [1, -2, 0, 0.5] + np.cos(GRID[:, 0]) / 5
LABELS = np.array(["no", "ja", "是"])[np.digitize(REAL, [-0.7, 0.7])]
FEW = np.where(np.arange(40) % 2, np.digitize(REAL, [0]), -1)
IMAGES = np.sin(np.arange(40 * 36.0) ** 2).reshape(40, 6, 6)
TOKENS = [np.arange(n) ** 2 % 5 for n in (3, 1, 7, 4)]
PAIRS = np.array([[f"user {i % 19}", f"item {i * i % 7}"] for i in range(40)], object)
ITEMS = pd.DataFrame(np.cos(GRID[:7] ** 2), index=[f"item {i}" for i in range(7)])
SEED = {"random_state": 0}
BRIEF = {"epochs": 2, "batch_size": 8, **SEED}


def world():
    return mdp.grid_world(["...+", ".#.-", "S..."], 0.9)


def scores(model):
    return model.predict(X), model.decision_function(X)


def chances(model, X=X):
    return model.predict(X), model.predict_proba(X)


def predictions(model):
    return (model.predict(X),)


def transformed(model):
    return (np.asarray(model.transform(X)),)


def densities(model):
    return (model.score_samples(X),)


def lists(model):
    return model.predict(PAIRS), *model.recommend(["user 1", "nobody"], k=2)


def actions(agent):
    return np.array([agent.predict(state) for state in world().states]), agent.returns_


def pulled(bandit):
    for arm, reward in [(0, 1), (1, 0), (2, 1), (0, 0)]:
        bandit.update(arm, reward)
    return bandit


def pulls(bandit):
    return np.array([bandit.select() for _ in range(9)]), bandit.values_


def plan(solution):
    return solution.values, solution.q, solution.policy


CONVOLUTION = [nn.Conv2D(2, 3, activation="relu"), nn.BatchNorm(), nn.MaxPool2D(2), nn.Flatten()]
RECURRENT = [nn.Embedding(5, 3), nn.Bidirectional(nn.LSTM(2))]
ADAM = nn.Adam(0.01, schedule=nn.CosineDecay(50))

CASES = {
    "Perceptron": (lambda: f.Perceptron(**SEED).fit(X, LABELS), scores),
    "KernelPerceptron": (lambda: f.KernelPerceptron(**SEED).fit(X, LABELS), scores),
    "SGDClassifier": (lambda: f.SGDClassifier(average=True, **SEED).fit(X, LABELS), scores),
    "SGDRegressor": (lambda: f.SGDRegressor(**SEED).fit(X, REAL).sparsify(), predictions),
    "LogisticRegression": (
        lambda: f.LogisticRegression(C=np.float32(2), class_weight={"ja": 2}).fit(X, LABELS),
        chances,
    ),
    "LinearRegression": (lambda: f.LinearRegression().fit(X, REAL), predictions),
    "Ridge": (lambda: f.Ridge(standard_errors=True).fit(X, np.c_[REAL, -REAL]), predictions),
    "RidgeCV": (lambda: f.RidgeCV(cv=KFold(3)).fit(X, REAL), predictions),
    "BayesianRidge": (lambda: f.BayesianRidge().fit(X, REAL), lambda m: m.predict(X, True)),
    "PairwiseRanker": (lambda: f.PairwiseRanker().fit(X, REAL, FEW), predictions),
    "MinimumRiskClassifier": (
        lambda: f.MinimumRiskClassifier(f.LogisticRegression(), 1 - np.eye(3)).fit(X, LABELS),
        predictions,
    ),
    "StandardScaler": (
        lambda: f.StandardScaler().set_output(transform="pandas").fit(X),
        transformed,
    ),
    "PolynomialFeatures": (lambda: f.PolynomialFeatures((1, 2)).fit(X), transformed),
    "ThermometerEncoder": (lambda: f.ThermometerEncoder().fit(X), transformed),
    "Pipeline": (
        lambda: Pipeline(
            [
                ("scale", f.StandardScaler()),
                ("skip", "passthrough"),
                ("fit", f.LogisticRegression()),
            ]
        ).fit(X, LABELS),
        chances,
    ),
    "Network": (lambda: nn.Network(CONVOLUTION, (6, 6), **SEED), lambda m: (m.forward(IMAGES),)),
    "MLPClassifier": (lambda: f.MLPClassifier((3,), max_iter=3, **SEED).fit(X, LABELS), chances),
    "MLPRegressor": (
        lambda: f.MLPRegressor(hidden_layer_sizes=(3,), solver="lbfgs", **SEED).fit(X, REAL),
        predictions,
    ),
    "NetClassifier": (
        lambda: f.NetClassifier(CONVOLUTION, optimizer=ADAM, **BRIEF).fit(IMAGES, LABELS),
        lambda m: chances(m, IMAGES),
    ),
    "NetRegressor": (
        lambda: f.NetRegressor([nn.Dense(3, "tanh")], dtype=np.float64, **BRIEF).fit(X, REAL),
        predictions,
    ),
    "SequenceTagger": (
        lambda: f.SequenceTagger(RECURRENT, **BRIEF).fit(TOKENS, [t.astype(str) for t in TOKENS]),
        lambda m: (*m.predict(TOKENS), *m.predict_proba(TOKENS)),
    ),
    "SequenceRegressor": (
        lambda: f.SequenceRegressor([nn.GRU(2)], **BRIEF).fit(list(IMAGES), list(IMAGES[:, 0])),
        lambda m: m.predict(list(IMAGES[:2])),
    ),
    "LanguageModel": (
        lambda: f.LanguageModel([nn.RNN(3)], **BRIEF).fit(
            "the quick brown fox jumps über dogs" * 3
        ),
        lambda m: (np.array(m.perplexity("the fox")),),
    ),
    "Seq2Seq": (
        lambda: f.Seq2Seq([nn.GRU(3)], [nn.GRU(3)], embedding_size=2, **BRIEF).fit(
            ["ab", "bca"], ["ba", "acb"]
        ),
        lambda m: (np.array(m.predict(["ab", "c"])),),
    ),
    "MatrixFactorization": (lambda: f.MatrixFactorization(2, **SEED).fit(PAIRS, REAL), lists),
    "ContentRecommender": (
        lambda: f.ContentRecommender().fit(PAIRS, REAL, item_features=ITEMS),
        lists,
    ),
    "KMeans": (lambda: f.KMeans(3, **SEED).fit(X), transformed),
    "PCA": (lambda: f.PCA(2, whiten=True).fit(X), transformed),
    "Autoencoder": (lambda: f.Autoencoder(**BRIEF).fit(X), transformed),
    "GaussianMixture": (lambda: f.GaussianMixture(2, **SEED).fit(X), densities),
    "KernelDensity": (lambda: f.KernelDensity(bandwidth="scott").fit(X), densities),
    "GaussianNB": (lambda: f.GaussianNB().fit(X, LABELS), chances),
    "MultinomialNB": (lambda: f.MultinomialNB().fit(X + 1, LABELS), lambda m: chances(m, X + 1)),
    "LinearDiscriminantAnalysis": (lambda: f.LinearDiscriminantAnalysis().fit(X, LABELS), chances),
    "QuadraticDiscriminantAnalysis": (
        lambda: f.QuadraticDiscriminantAnalysis().fit(X, LABELS),
        chances,
    ),
    "LabelSpreading": (lambda: f.LabelSpreading().fit(X, FEW), chances),
    "GraphConvClassifier": (lambda: f.GraphConvClassifier(**SEED).fit(X, FEW), chances),
    "MDP": (world, lambda m: (*plan(mdp.solve(m))[:2], np.array(m.states))),
    "Solution": (lambda: mdp.solve(world()), plan),
    "FiniteSolution": (lambda: mdp.finite_horizon(world(), 3), plan),
    "QLearning": (lambda: rl.QLearning(**SEED).fit(world(), steps=300), actions),
    "ModelBased": (lambda: rl.ModelBased(**SEED).fit(world(), steps=300), actions),
    "DQN": (
        lambda: rl.DQN(hidden_layer_sizes=(4,), warmup_steps=20, **SEED).fit(world(), steps=200),
        actions,
    ),
    "PolicySearch": (
        lambda: rl.PolicySearch(hidden_layer_sizes=(4,), **SEED).fit(world(), steps=300),
        actions,
    ),
    "EpsilonGreedy": (lambda: pulled(rl.EpsilonGreedy(3, **SEED)), pulls),
    "UCB": (lambda: pulled(rl.UCB(3, **SEED)), pulls),
    "ThompsonSampling": (lambda: pulled(rl.ThompsonSampling(3, **SEED)), pulls),
}


@cache
def model(name):
    """Shared between tests, so copy it before changing it."""
    with warnings.catch_warnings(action="ignore"):
        return CASES[name][0]()


def answers(name, model):
    """Plain arrays, with labels as text."""
    arrays = map(np.asarray, CASES[name][1](model))
    return [array.astype(str) if array.dtype == object else array for array in arrays]
