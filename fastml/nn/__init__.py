"""Neural networks: layers, losses, optimisers and schedules, `Network`, and the estimators."""

from fastml._fitting.schedules import CosineDecay, ExponentialDecay, InverseScaling
from fastml.nn.autoencoder import Autoencoder
from fastml.nn.graph.layer import Layer
from fastml.nn.layers.activation import Activation
from fastml.nn.layers.attention import PositionEmbedding, SelfAttention, TransformerBlock
from fastml.nn.layers.containers import Parallel, Residual
from fastml.nn.layers.convolution import Conv1D, Conv2D, lenet
from fastml.nn.layers.dense import Dense
from fastml.nn.layers.embedding import Embedding
from fastml.nn.layers.noise import Dropout, GaussianNoise, RandomFlip, RandomShift
from fastml.nn.layers.normalization import BatchNorm, LayerNorm, Rescale
from fastml.nn.layers.pooling import (
    AvgPool1D,
    AvgPool2D,
    GlobalAvgPool,
    GlobalMaxPool,
    MaxPool1D,
    MaxPool2D,
    MinPool1D,
    MinPool2D,
)
from fastml.nn.layers.recurrent import GRU, LSTM, RNN, Bidirectional, GatedRNN
from fastml.nn.layers.shaping import Columns, Flatten, Reshape
from fastml.nn.layers.transfer import Frozen, Pretrained
from fastml.nn.mlp import MLPClassifier, MLPRegressor
from fastml.nn.net import NetClassifier, NetRegressor
from fastml.nn.network import Network
from fastml.nn.stream import Stream
from fastml.nn.training.losses import CustomLoss, Huber, Quantile
from fastml.nn.training.optimizers import SGD, Adadelta, Adagrad, Adam, Optimizer, RMSprop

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
    "Columns",
    "Conv1D",
    "Conv2D",
    "CosineDecay",
    "CustomLoss",
    "Dense",
    "Dropout",
    "Embedding",
    "ExponentialDecay",
    "Flatten",
    "Frozen",
    "GatedRNN",
    "GaussianNoise",
    "GlobalAvgPool",
    "GlobalMaxPool",
    "Huber",
    "InverseScaling",
    "Layer",
    "LayerNorm",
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
    "Parallel",
    "PositionEmbedding",
    "Pretrained",
    "Quantile",
    "RMSprop",
    "RandomFlip",
    "RandomShift",
    "Rescale",
    "Reshape",
    "Residual",
    "SelfAttention",
    "Stream",
    "TransformerBlock",
    "lenet",
]
