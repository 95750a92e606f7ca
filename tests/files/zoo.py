"""A small fitted model of every class, with a function that gives its answers."""

import copy
import warnings
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium
import numpy as np
import pandas as pd
from sklearn import model_selection
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

import fastml as f
from fastml import mdp, nn, rl
from tests.files.tiny_bert import write_bert

# Closed forms rather than a generator's draws, which a release of NumPy may change.
GRID = np.arange(160.0).reshape(40, 4)
X = pd.DataFrame(np.sin(GRID**2), columns=["höhe", "b", "c", "d"])
REAL = X.to_numpy() @ [1, -2, 0, 0.5] + np.cos(GRID[:, 0]) / 5
LABELS = np.array(["no", "ja", "是"])[np.digitize(REAL, [-0.7, 0.7])]
FEW = np.where(np.arange(40) % 2, np.digitize(REAL, [0]), -1)
IMAGES = np.sin(np.arange(40 * 36.0) ** 2).reshape(40, 6, 6)
TOKENS = [np.arange(n) ** 2 % 5 for n in (3, 1, 7, 4)]
CODES = np.arange(160).reshape(40, 4) % 5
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


def text_encoder():
    with TemporaryDirectory() as folder:
        return f.TextEncoder(write_bert(Path(folder, "bert"))).fit().set_params(model="tiny")


def plan(solution):
    return solution.values, solution.q, solution.policy


CONVOLUTION = [nn.Conv2D(2, 3, activation="relu"), nn.BatchNorm(), nn.MaxPool2D(2), nn.Flatten()]
AMOUNTS = abs(REAL) + 0.5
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
    "RidgeCV": (lambda: f.RidgeCV(cv=model_selection.KFold(3)).fit(X, REAL), predictions),
    "Lasso": (lambda: f.Lasso(0.01, positive=True).fit(X, np.c_[REAL, -REAL]), predictions),
    "ElasticNet": (lambda: f.ElasticNet(0.01).fit(X, REAL), predictions),
    "LassoCV": (lambda: f.LassoCV(alphas=5, cv=3).fit(X, REAL), predictions),
    "ElasticNetCV": (lambda: f.ElasticNetCV(l1_ratio=[0.5, 1], alphas=5).fit(X, REAL), predictions),
    "LogisticRegressionCV": (
        lambda: f.LogisticRegressionCV(Cs=[0.5, 2], l1_ratios=[0, 1], cv=2).fit(X, LABELS),
        chances,
    ),
    "PoissonRegressor": (lambda: f.PoissonRegressor(alpha=0.1).fit(X, AMOUNTS), predictions),
    "GammaRegressor": (lambda: f.GammaRegressor(alpha=0.1).fit(X, AMOUNTS), predictions),
    "TweedieRegressor": (lambda: f.TweedieRegressor(power=1.5).fit(X, AMOUNTS), predictions),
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
    "TruncatedSVD": (lambda: f.TruncatedSVD(**SEED).fit(X), transformed),
    "NearestNeighbors": (
        lambda: f.NearestNeighbors(metric="cosine").fit(X),
        lambda m: m.kneighbors(X + 0.1),
    ),
    "KNeighborsClassifier": (lambda: f.KNeighborsClassifier(3).fit(X, LABELS), chances),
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
    "PPO": (lambda: rl.PPO((4,), **SEED).fit(world(), steps=300), actions),
    "SAC": (
        lambda: rl.SAC((4,), batch_size=8, warmup_steps=20, **SEED).fit(rl.pendulum(), steps=60),
        lambda m: (m.predict(X.to_numpy()[:, :3]),),
    ),
    "EpsilonGreedy": (lambda: pulled(rl.EpsilonGreedy(3, **SEED)), pulls),
    "UCB": (lambda: pulled(rl.UCB(3, **SEED)), pulls),
    "ThompsonSampling": (lambda: pulled(rl.ThompsonSampling(3, **SEED)), pulls),
}


def through(*layers, data=IMAGES, **options):
    """A network that owes its answers to these parts."""
    net = f.NetRegressor(list(layers), **options, **BRIEF)
    return lambda: clone(net).fit(data, REAL), lambda m: (m.predict(data),)


def trained_by(optimizer):
    return through(nn.Dense(3, "tanh"), optimizer=optimizer, data=X)


def split_by(splitter):
    def splits(model):
        groups = GROUPS if "Group" in type(splitter).__name__ else None
        return tuple(test for _, test in model.cv.split(X, LABELS, groups))[:3]

    return lambda: f.RidgeCV(cv=splitter), splits


GROUPS = np.arange(40) % 5
SPLITTERS = [
    model_selection.GroupKFold(2),
    model_selection.GroupShuffleSplit(2, **SEED),
    model_selection.LeaveOneGroupOut(),
    model_selection.LeaveOneOut(),
    model_selection.LeavePGroupsOut(2),
    model_selection.LeavePOut(2),
    model_selection.PredefinedSplit(GROUPS),
    model_selection.RepeatedKFold(n_splits=2, n_repeats=2, **SEED),
    model_selection.RepeatedStratifiedKFold(n_splits=2, n_repeats=2, **SEED),
    model_selection.ShuffleSplit(2, **SEED),
    model_selection.StratifiedGroupKFold(2),
    model_selection.StratifiedKFold(2),
    model_selection.StratifiedShuffleSplit(2, **SEED),
    model_selection.TimeSeriesSplit(2),
]
# The classes, and the kinds of state, that no model above holds.
CASES |= {
    "Activation": through(nn.Dense(2), nn.Activation("tanh")),
    "Dropout": through(nn.Dense(4), nn.Dropout(0.25)),
    "GaussianNoise": through(nn.GaussianNoise(0.1)),
    "Reshape": through(nn.Reshape((4, -1)), nn.Dense(2)),
    "Conv1D": through(nn.Conv1D(2, 3, stride=2, padding="same")),
    "AvgPool1D": through(nn.AvgPool1D(2)),
    "MaxPool1D": through(nn.MaxPool1D(3, stride=1)),
    "MinPool1D": through(nn.MinPool1D(2)),
    "AvgPool2D": through(nn.AvgPool2D((2, 3))),
    "MinPool2D": through(nn.MinPool2D(2)),
    "Residual": through(nn.Residual([nn.Dense(3, "gelu")], [nn.Dense(3)], "silu"), nn.LayerNorm()),
    "Parallel": through(nn.Parallel([[nn.GlobalAvgPool()], [nn.GlobalMaxPool()]], "multiply")),
    "Columns": through(nn.Columns(["c", "höhe"]), nn.Rescale([2, 3], 1), data=X),
    "RandomFlip": through(nn.RandomFlip(), nn.RandomShift((1, 2))),
    "Frozen": through(nn.Frozen([nn.Columns(0), nn.Embedding(5, 4, GRID[:5] / 9)]), data=CODES),
    "Pretrained": (
        lambda: through(nn.Pretrained(model("Residual"), until=-2))[0](),
        lambda m: (m.predict(IMAGES),),
    ),
    **{
        type(loss).__name__: through(nn.Dense(2), loss=loss, optimizer=nn.Adam(0.1))
        for loss in (nn.Huber(0.5), nn.Quantile(0.9))
    },
    "TransformerBlock": through(
        nn.PositionEmbedding(6), nn.SelfAttention(1), nn.TransformerBlock(2, 3, causal=True)
    ),
    "Conv2D_in_groups": through(
        nn.Conv2D(4, 2, bias=False), nn.Conv2D(2, 2, groups=2), nn.AvgPool2D(3, padding=1)
    ),
    "TextEncoder": (text_encoder, lambda m: (m.transform(["a b", "d c zzz"]),)),
    "GatedRNN": through(nn.GatedRNN(3, activation="relu")),
    "SGD": trained_by(nn.SGD(0.05, momentum=0.8, nesterov=True, clip_norm=1)),
    "RMSprop": trained_by(nn.RMSprop(0.01, rho=0.8, weight_decay=0.1)),
    "Adagrad": trained_by(nn.Adagrad(0.1)),
    "Adadelta": trained_by(nn.Adadelta(rho=0.5)),
    "ExponentialDecay": trained_by(nn.SGD(0.1, schedule=nn.ExponentialDecay(0.5, 6, True))),
    "InverseScaling": trained_by(nn.Adam(0.1, schedule=nn.InverseScaling(0.5, 3))),
    "FrozenEstimator": (
        lambda: f.MinimumRiskClassifier(FrozenEstimator(model("GaussianNB"))).fit(X, LABELS),
        chances,
    ),
    **{type(splitter).__name__: split_by(splitter) for splitter in SPLITTERS},
    "MLPClassifier_by_sgd": (
        lambda: edited(f.MLPClassifier((3,), solver="sgd", max_iter=3, **SEED).fit(X, LABELS)),
        chances,
    ),
    "MatrixFactorization_implicit": (
        lambda: f.MatrixFactorization(2, implicit=True, **SEED).fit(PAIRS, abs(REAL)),
        lists,
    ),
    "MatrixFactorization_informed": (
        lambda: f.MatrixFactorization(2, **SEED).fit(PAIRS, REAL, item_features=ITEMS),
        lists,
    ),
    "PCA_unsolved": (lambda: f.PCA(2).partial_fit(X).partial_fit(X[:7]), transformed),
    "PCA_of_few_rows": (lambda: f.PCA(2).partial_fit(X[:3]), transformed),
    "LinearRegression_by_hand": (
        lambda: assigned(f.LinearRegression(), coef_=GRID[1], intercept_=2.0, note="mine"),
        lambda m: (m.predict(GRID), m.note),
    ),
    "MDP_with_outcomes": (
        lambda: mdp.MDP.from_gymnasium(gymnasium.make("FrozenLake-v1"), 0.9),
        lambda m: (mdp.solve(m).q, m.max_steps, rl.QLearning(**SEED).fit(m, steps=999).q_),
    ),
    "DQN_on_vectors": (
        lambda: rl.DQN((4,), warmup_steps=20, **SEED).fit(rl.cart_pole(), steps=99),
        lambda m: (m.q_values(X.to_numpy()),),
    ),
}


def edited(mlp):
    mlp.coefs_[0][0] = 0.5
    return mlp


def assigned(model, **attributes):
    vars(model).update(attributes)
    return model


@cache
def model(name):
    """Shared between tests, so copy it before changing it."""
    with warnings.catch_warnings(action="ignore"):
        return CASES[name][0]()


def answers(name, model):
    """Plain arrays, with labels as text."""
    arrays = map(np.asarray, CASES[name][1](model))
    return [array.astype(str) if array.dtype == object else array for array in arrays]


def played_further(name, agent):
    if name == "ModelBased" and not hasattr(agent, "n_steps_"):  # it has not recorded endings
        return None
    env = rl.pendulum() if agent.spaces_.controls else world()
    with warnings.catch_warnings(action="ignore"):
        return copy.deepcopy(agent).partial_fit(rl.cart_pole() if "vectors" in name else env, 9)


def trained_further(name, model):
    """A copy that has been given its rows once more, or None if it cannot take them."""
    if not hasattr(model, "partial_fit") or name.endswith("by_hand"):
        return None
    if hasattr(model, "spaces_"):
        return played_further(name, model)
    own = {
        "SequenceTagger": (TOKENS, [t.astype(str) for t in TOKENS]),
        "SequenceRegressor": (list(IMAGES), list(IMAGES[:, 0])),
        "LanguageModel": ("the quick fox",),
        "Seq2Seq": (["ab", "bca"], ["ba", "acb"]),
        "MultinomialNB": (X[:9] + 1, LABELS[:9]),
        "Frozen": (CODES[:9], REAL[:9]),
        "Ridge": (X[:9], np.c_[REAL, -REAL][:9]),
    }
    if hasattr(model, "recommend"):
        data = PAIRS[::-1][:9], abs(REAL[:9])
    else:
        on_images = hasattr(model, "network_") and len(model.network_.input_shape) > 1
        data = (IMAGES if on_images else X)[:9], (LABELS if is_classifier(model) else REAL)[:9]
    with warnings.catch_warnings(action="ignore"):
        return copy.deepcopy(model).partial_fit(*own.get(name, data))
