"""Neural networks: layers, optimisers and schedules, `Network`, and the estimators on top."""

from fastml._fitting.schedules import CosineDecay, ExponentialDecay, InverseScaling
from fastml.nn._layer import Layer
from fastml.nn.autoencoder import Autoencoder
from fastml.nn.convolution import Conv1D, Conv2D, lenet
from fastml.nn.embedding import Embedding
from fastml.nn.layers import Activation, BatchNorm, Dense, Dropout, Flatten, GaussianNoise, Reshape
from fastml.nn.mlp import MLPClassifier, MLPRegressor
from fastml.nn.net import NetClassifier, NetRegressor
from fastml.nn.network import Network
from fastml.nn.optimizers import SGD, Adadelta, Adagrad, Adam, Optimizer, RMSprop
from fastml.nn.pooling import AvgPool1D, AvgPool2D, MaxPool1D, MaxPool2D, MinPool1D, MinPool2D
from fastml.nn.recurrent import GRU, LSTM, RNN, Bidirectional, GatedRNN
from fastml.nn.stream import Stream

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "SGD",
    "Activation",
    "Adadelta",
    "Adagrad",
    "Adam",
    "Autoencoder",
    "AvgPool1D",
    "AvgPool2D",
    "BatchNorm",
    "Bidirectional",
    "Conv1D",
    "Conv2D",
    "CosineDecay",
    "Dense",
    "Dropout",
    "Embedding",
    "ExponentialDecay",
    "Flatten",
    "GatedRNN",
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
    "Stream",
    "lenet",
]
