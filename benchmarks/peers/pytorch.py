"""PyTorch in eager mode with fused Adam. `torch.compile` is slower on networks of this size."""

from copy import deepcopy
from functools import singledispatch

import torch

from benchmarks.peers import by_layer
from fastml import nn
from fastml.bench.networks import ADAM, Inference, Training
from fastml.bench.race import Contender
from fastml.bench.workload import predicting
from fastml.runtime.cpu import usable_cores

torch.set_num_threads(usable_cores())

ACTIVATIONS = {"relu": torch.nn.ReLU, "sigmoid": torch.nn.Sigmoid, "tanh": torch.nn.Tanh}


def activation(name):
    return [] if name in (None, "identity") else [ACTIVATIONS[name]()]


def dense(layer, weight, bias):
    linear = torch.nn.Linear(*weight.shape)
    linear.load_state_dict({"weight": weight.T, "bias": bias})
    return [linear, *activation(layer.activation)]


# Each entry takes a layer and its weights, as tensors in fastml's layout, and gives modules.
LAYERS = {
    nn.Activation: lambda layer: activation(layer.name),
    nn.Dense: dense,
    nn.Flatten: lambda layer: [torch.nn.Flatten()],
}


def network(workload, data, weights):
    """The workload's network, ending in logits."""
    tensors = {name: torch.from_numpy(weight) for name, weight in weights.items()}
    layers = by_layer(workload.layers(data, output=None), tensors)
    return torch.nn.Sequential(
        *(module for layer, own in layers for module in LAYERS[type(layer)](layer, **own))
    )


@torch.inference_mode()
def predict(model, X):
    return model(torch.from_numpy(X)).argmax(1).numpy()


@singledispatch
def contenders(workload, data):
    raise NotImplementedError(f"PyTorch has no version of {workload.name}.")


@contenders.register
def training(workload: Training, data):
    initial = network(workload, data, workload.initial_weights(data))
    X, y = torch.from_numpy(data.X), torch.from_numpy(data.y)

    def fit():
        model = deepcopy(initial)
        optimizer = torch.optim.Adam(model.parameters(), ADAM.learning_rate, fused=True)
        for order in workload.orders(data):
            for rows in torch.from_numpy(order).split(workload.batch_size):
                optimizer.zero_grad()
                logits = model(X.index_select(0, rows))
                torch.nn.functional.cross_entropy(logits, y.index_select(0, rows)).backward()
                optimizer.step()
        return model.eval()

    return {"PyTorch": Contender(fit, lambda model: data.accuracy(predict(model, data.X_test)))}


@contenders.register
def inference(workload: Inference, data):
    ours = workload.fitted(data)
    model = network(workload, data, ours.network_.get_weights()).eval()
    expected = ours.predict(data.X)
    return {
        "PyTorch": predicting(lambda X: predict(model, X), data.X, workload.batch_size, expected)
    }
