"""Neural networks: layers, optimisers and schedules, `Network`, and the estimators on top."""

from fastml._fitting.schedules import CosineDecay, ExponentialDecay, InverseScaling
from fastml.nn._layer import Layer
from fastml.nn.convolution import Conv1D, Conv2D, lenet
from fastml.nn.layers import Activation, BatchNorm, Dense, Dropout, Flatten, GaussianNoise, Reshape
from fastml.nn.mlp import MLPClassifier, MLPRegressor
from fastml.nn.net import NetClassifier, NetRegressor
from fastml.nn.network import Network
from fastml.nn.optimizers import SGD, Adadelta, Adagrad, Adam, Optimizer, RMSprop
from fastml.nn.pooling import AvgPool1D, AvgPool2D, MaxPool1D, MaxPool2D, MinPool1D, MinPool2D

__all__ = [
    "SGD",
    "Activation",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AvgPool1D",
    "AvgPool2D",
    "BatchNorm",
    "Conv1D",
    "Conv2D",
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
    "MaxPool1D",
    "MaxPool2D",
    "MinPool1D",
    "MinPool2D",
    "NetClassifier",
    "NetRegressor",
    "Network",
    "Optimizer",
    "RMSprop",
    "Reshape",
    "lenet",
]
