"""Every public estimator as three things: an array, a way to fit it and a way to ask about it."""

import copy
import dis
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import scipy.sparse as sp
from sklearn.base import clone

from fastml import mdp
from tests.files import zoo

# Sixteenths, which every float type and every conversion holds exactly.
TABLE = np.round(zoo.X.to_numpy() * 16) / 16 + 1
IMAGES = np.round(zoo.IMAGES * 16) / 16
TOKENS = np.arange(40.0).reshape(8, 5) ** 2 % 7 % 5
PAIRS = np.c_[np.arange(40.0) % 19, np.arange(40.0) ** 2 % 7]
REWARDS = TABLE[:6, :2].copy()
MOVES = np.eye(6)[(np.arange(6)[:, None] + [1, 2]) % 6]
CLEAR = (ValueError, TypeError, FloatingPointError, MemoryError, NotImplementedError)
QUESTIONS = ("predict", "predict_proba", "decision_function", "transform", "score_samples")


class Subject(NamedTuple):
    data: np.ndarray
    fit: Callable[[Any, Any], Any]
    ask: Callable[[Any, Any], Any]


def length(X):
    return X.shape[0] if hasattr(X, "shape") else len(X)


def ask_all(model, X):
    return [getattr(model, name)(X) for name in QUESTIONS if hasattr(model, name)]


def learner(*targets, data=TABLE, ask=ask_all, **options):
    def fit(model, X):
        return model.fit(X, *(y[: length(X)] for y in targets), **options)

    return Subject(data, fit, ask)


def problem(rewards):
    return mdp.MDP(MOVES, rewards, discount=0.9)


def steer(agent, rewards):
    """The same problem, in which a real action's sign chooses."""
    return agent.fit(Ring(problem(rewards).rewards), steps=40)


class Ring(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(6), gym.spaces.Box(-1, 1)

    def __init__(self, rewards):
        self.rewards = rewards

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        state, choice = self.state, int(action[0] > 0)
        self.state = int(MOVES[state, choice].argmax())
        return self.state, self.rewards[state, choice], False, self.state == 0, {}


def act(agent, _):
    return [[agent.predict(state) for state in range(6)], agent.returns_]


def pull(bandit, rewards):
    """What has no cells to give is passed whole, as one reward."""
    whole = sp.issparse(rewards) or not np.size(rewards)
    for arm, reward in enumerate([rewards] if whole else np.ma.asarray(rewards, object).flat):
        bandit.update(arm % 3, reward)
    return bandit


CLASSIFIER, REGRESSOR, UNSUPERVISED = learner(zoo.LABELS), learner(zoo.REAL), learner()
AGENT = Subject(REWARDS, lambda agent, rewards: agent.fit(problem(rewards), steps=100), act)
BANDIT = Subject(np.round(REWARDS / 2), pull, lambda b, _: zoo.pulls(copy.deepcopy(b)))
GROUPS = {
    "Perceptron KernelPerceptron SGDClassifier LogisticRegression": CLASSIFIER,
    "LogisticRegressionCV MinimumRiskClassifier MLPClassifier GaussianNB MultinomialNB": CLASSIFIER,
    "LinearDiscriminantAnalysis QuadraticDiscriminantAnalysis KNeighborsClassifier": CLASSIFIER,
    "SGDRegressor LinearRegression Ridge RidgeCV BayesianRidge": REGRESSOR,
    "Lasso ElasticNet LassoCV ElasticNetCV MLPRegressor NetRegressor": REGRESSOR,
    "PoissonRegressor GammaRegressor TweedieRegressor": learner(zoo.AMOUNTS),
    "StandardScaler PolynomialFeatures ThermometerEncoder KMeans PCA Autoencoder": UNSUPERVISED,
    "GaussianMixture KernelDensity TruncatedSVD": UNSUPERVISED,
    "NearestNeighbors": learner(ask=lambda model, X: model.kneighbors(X)),
    "LabelSpreading GraphConvClassifier": learner(zoo.FEW),
    "PairwiseRanker": learner(zoo.REAL, zoo.FEW),
    "NetClassifier": learner(zoo.LABELS, data=IMAGES),
    "SequenceRegressor": learner(IMAGES[:, 0], data=IMAGES),
    "SequenceTagger": learner(TOKENS.astype(int) % 2, data=TOKENS),
    "Seq2Seq": learner(TOKENS.astype(int)[:, ::-1], data=TOKENS),
    "LanguageModel": learner(data=TOKENS, ask=lambda model, X: [model.perplexity(X)]),
    "MatrixFactorization": learner(zoo.REAL, data=PAIRS),
    "ContentRecommender": learner(zoo.REAL, data=PAIRS, item_features=TABLE[:7]),
    "QLearning ModelBased DQN PolicySearch PPO": AGENT,
    "SAC": Subject(REWARDS, steer, act),
    "EpsilonGreedy UCB ThompsonSampling": BANDIT,
}
SUBJECTS = {name: subject for names, subject in GROUPS.items() for name in names.split()}


def unfitted(name):
    return clone(zoo.model(name))


def fitted(name, data=None, **parameters):
    subject = SUBJECTS[name]
    model = unfitted(name).set_params(**parameters)
    return subject.fit(model, subject.data if data is None else data)


def answers(name, model, data=None):
    """As a list of flat arrays."""
    subject = SUBJECTS[name]
    return [flat(part) for part in subject.ask(model, subject.data if data is None else data)]


def flat(answer):
    if isinstance(answer, list):
        return np.concatenate([[], *map(flat, answer)])
    return np.ravel(answer.toarray() if hasattr(answer, "toarray") else answer)


def attempt(function, *arguments, **options):
    """The result, or None after an error that fastml or scikit-learn raised on purpose."""
    try:
        return function(*arguments, **options)
    except CLEAR as error:
        last = error.__traceback__
        while last.tb_next:
            last = last.tb_next
        package = last.tb_frame.f_globals["__name__"].split(".")[0]
        operation = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]]
        if package not in ("fastml", "sklearn") or operation != "RAISE_VARARGS":
            raise
        return None
