"""Neural networks: layers, optimisers and schedules, `Network`, and the estimators on top."""

from fastml._fitting.schedules import CosineDecay, ExponentialDecay, InverseScaling
from fastml.nn._layer import Layer
from fastml.nn.layers import Activation, BatchNorm, Dense, Dropout, Flatten, GaussianNoise, Reshape
from fastml.nn.mlp import MLPClassifier, MLPRegressor
from fastml.nn.net import NetClassifier, NetRegressor
from fastml.nn.network import Network
from fastml.nn.optimizers import SGD, Adadelta, Adagrad, Adam, Optimizer, RMSprop

__all__ = [
    "SGD",
    "Activation",
    "Adadelta",
    "Adagrad",
    "Adam",
    "BatchNorm",
    "CosineDecay",
    "Dense",
    "Dropout",
    "ExponentialDecay",
    "Flatten",
    "GaussianNoise",
    "InverseScaling",
    "Layer",
    "MLPClassifier",
    "MLPRegressor",
    "NetClassifier",
    "NetRegressor",
    "Network",
    "Optimizer",
    "RMSprop",
    "Reshape",
]
