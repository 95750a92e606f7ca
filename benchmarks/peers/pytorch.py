"""PyTorch in eager mode with fused Adam."""

from copy import deepcopy
from functools import partial, singledispatch

import numpy as np
import torch

from benchmarks.peers import by_layer
from benchmarks.peers.pytorch_sequences import Recurrent, Tagger, fit_tagger, lstm_streams, tag
from benchmarks.peers.pytorch_transformers import next_token, sampling
from fastml import nn
from fastml.bench.networks import Inference, LargeTraining, Training
from fastml.bench.race import Contender
from fastml.bench.sequences import Streaming, Tagging
from fastml.bench.transformers import NextToken, Sampling
from fastml.bench.workload import predicting
from fastml.runtime.cpu import usable_cores

torch.set_num_threads(usable_cores())

PIECES = (16, 64, 256)  # a large batch is predicted faster in pieces that stay in cache
ACTIVATIONS = {
    "relu": partial(torch.nn.ReLU, inplace=True),
    "sigmoid": torch.nn.Sigmoid,
    "tanh": torch.nn.Tanh,
}


def activation(name):
    return [] if name in (None, "identity") else [ACTIVATIONS[name]()]


def dense(layer, weight, bias):
    linear = torch.nn.Linear(*weight.shape)
    linear.load_state_dict({"weight": weight.T, "bias": bias})
    return [linear, *activation(layer.activation)]


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def convolution(layer, weight, bias=None):
    """A signal runs as an image of one row, since only images have a channels-last path."""
    weight = weight.reshape(-1, *weight.shape[-3:])
    *size, depth, filters = weight.shape
    padding = {"same": tuple(span // 2 for span in size), "valid": 0}.get(
        layer.padding, layer.padding
    )
    conv = torch.nn.Conv2d(
        depth * layer.groups, filters, size, layer.stride, padding, 1, layer.groups, layer.bias
    )
    own = {"weight": weight.permute(3, 2, 0, 1), "bias": bias}
    conv.load_state_dict({name: own[name] for name in conv.state_dict()})
    return [conv.to(memory_format=torch.channels_last), *activation(layer.activation)]


class Residual(torch.nn.Module):
    def __init__(self, layer, **weights):
        super().__init__()
        own = {name: w for name, w in weights.items() if name[0].isdigit()}
        others = {name.removeprefix("shortcut."): weights[name] for name in weights.keys() - own}
        self.layers = torch.nn.Sequential(*modules_of(layer.layers, own))
        self.shortcut = torch.nn.Sequential(*modules_of(layer.shortcut, others))

    def forward(self, x):
        return self.layers(x).add_(self.shortcut(x))


def rescale(layer):
    """Of images."""
    scale, offset = (torch.tensor(each).reshape(-1, 1, 1) for each in (layer.scale, layer.offset))
    return [Function(lambda x: torch.addcmul(offset, x, scale))]


def batch_norm(layer, **own):
    """Of images."""
    norm = torch.nn.BatchNorm2d(len(own["weight"]), layer.epsilon, layer.momentum)
    own["running_var"] = own.pop("running_variance")
    norm.load_state_dict(own)
    return [norm]


def channels_first(x):
    """A view: the memory stays channels-last."""
    return x.reshape(len(x), -1, *x.shape[-2:]).permute(0, 3, 1, 2)


# Each entry takes a layer and its weights, as tensors in fastml's layout, and gives modules.
LAYERS = {
    nn.Activation: lambda layer: activation(layer.name),
    nn.BatchNorm: batch_norm,
    nn.Conv1D: convolution,
    nn.Conv2D: convolution,
    nn.Dense: dense,
    nn.Flatten: lambda layer: [Function(lambda x: x.movedim(1, -1).flatten(1))],
    nn.GlobalAvgPool: lambda layer: [torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()],
    nn.MaxPool1D: lambda layer: [torch.nn.MaxPool2d((1, layer.size))],
    nn.MaxPool2D: lambda layer: [torch.nn.MaxPool2d(layer.size, layer.stride, layer.padding)],
    nn.Pretrained: lambda layer, **own: modules_of(layer.source.layers[: layer.until], own),
    nn.Rescale: rescale,
    nn.Residual: lambda layer, **own: [Residual(layer, **own), *activation(layer.activation)],
    **dict.fromkeys((nn.RNN, nn.GRU, nn.LSTM), lambda layer, **own: [Recurrent(layer, **own)]),
}


def with_tensors(workload, data, weights):
    """The workload's layers, ending in logits, each with its weights."""
    tensors = {name: torch.from_numpy(weight) for name, weight in weights.items()}
    return by_layer(workload.layers(data, output=None), tensors)


def modules_of(layers, tensors):
    owned = by_layer(layers, tensors)
    return [module for layer, own in owned for module in LAYERS[type(layer)](layer, **own)]


def network(workload, data, weights):
    tensors = {name: torch.from_numpy(weight) for name, weight in weights.items()}
    modules = modules_of(workload.layers(data, output=None), tensors)
    for i in range(len(modules) - 1):  # the same function, with less for ReLU to do
        if isinstance(modules[i], torch.nn.ReLU) and isinstance(modules[i + 1], torch.nn.MaxPool2d):
            modules[i : i + 2] = modules[i + 1], modules[i]
    if any(isinstance(module, torch.nn.Conv2d) for module in modules):
        modules.insert(0, Function(channels_first))
    return torch.nn.Sequential(*modules)


@torch.inference_mode()
def predict(model, X):
    return model(torch.from_numpy(X)).argmax(1).numpy()


@singledispatch
def contenders(workload, data):
    raise NotImplementedError(f"PyTorch has no version of {workload.name}.")


contenders.register(NextToken, next_token)
contenders.register(Sampling, sampling)


def fitting(workload, data, prepare=lambda model: model):
    """Every fit resets one model, so that whatever `prepare` compiles is compiled once."""
    model = network(workload, data, workload.initial_weights(data))
    initial, forward = deepcopy(model.state_dict()), prepare(model)
    X, y = torch.from_numpy(data.X), torch.from_numpy(data.y)
    rate = workload.optimizer.learning_rate

    def fit():
        """Gives the last epoch's losses, each with its number of rows."""
        model.train().load_state_dict(initial)
        optimizer = torch.optim.Adam(model.parameters(), rate, fused=True)
        for order in workload.orders(data):
            losses = []
            for rows in torch.from_numpy(order).split(workload.batch_size):
                optimizer.zero_grad()
                with torch.autocast("cpu", enabled=workload.dtype == "bfloat16"):
                    logits = forward(X.index_select(0, rows))
                    loss = torch.nn.functional.cross_entropy(logits, y.index_select(0, rows))
                loss.backward()
                optimizer.step()
                losses.append((loss.item(), len(rows)))
        return losses

    if isinstance(workload, LargeTraining):
        return Contender(fit, lambda losses: sum(loss * rows for loss, rows in losses) / len(X))
    return Contender(fit, lambda _: data.accuracy(predict(model.eval(), data.X_test)))


@contenders.register
def training(workload: Training, data):
    return {"PyTorch": fitting(workload, data)}


@contenders.register
def inference(workload: Inference, data):
    ours = workload.fitted(data)
    model = network(workload, data, ours.network_.get_weights()).eval()
    expected = ours.predict(data.X)

    def in_pieces(size):
        def labels(X):
            return np.concatenate([predict(model, X[i : i + size]) for i in range(0, len(X), size)])

        return labels

    ways = {"PyTorch": partial(predict, model)}
    if workload.batch_size >= max(PIECES):
        ways = {f"PyTorch by {size}": in_pieces(size) for size in PIECES}
    return {
        name: predicting(way, data.X, workload.batch_size, expected) for name, way in ways.items()
    }


@contenders.register
def tagging(workload: Tagging, data):
    layers = with_tensors(workload, data, workload.initial_weights(data))
    return {
        name: Contender(
            partial(fit_tagger, Tagger(layers, sparse), workload, data),
            lambda model: data.accuracy(tag(model, data.X_test)),
        )
        for name, sparse in (("PyTorch dense", False), ("PyTorch sparse", True))
    }


@contenders.register
def streaming(workload: Streaming, data):
    ours = workload.fitted(data)
    streams = lstm_streams(with_tensors(workload, data, ours.network_.get_weights()))
    ways = {name: workload.feeding(*stream, data, ours) for name, stream in streams.items()}
    return {name: way._replace(run=torch.inference_mode()(way.run)) for name, way in ways.items()}
