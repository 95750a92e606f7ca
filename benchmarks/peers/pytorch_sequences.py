"""PyTorch's recurrent layers, and its ways to tag sentences and to take one step at a time."""

import warnings
from copy import deepcopy
from functools import partial

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence

from fastml import nn
from fastml.reference.nn.recurrent import by_step


def recurrent_module(layer, weights):
    """Where fastml has one bias, PyTorch's second stays at zero."""
    both_ways = isinstance(layer, nn.Bidirectional)
    cell = layer.layer if both_ways else layer
    options = {"nonlinearity": cell.activation} if isinstance(cell, nn.RNN) else {}
    module = getattr(torch.nn, type(cell).__name__)(
        len(weights["input_weight"]),
        cell.units,
        batch_first=True,
        bidirectional=both_ways,
        **options,
    )
    names = {
        "weight_ih": "input_weight",
        "weight_hh": "state_weight",
        "bias_ih": "bias",
        "bias_hh": "state_bias",
    }
    for name, parameter in module.named_parameters():
        stem, _, direction = name.partition("_l0")
        weight = weights.get(("reverse_" if direction else "") + names[stem])
        parameter.requires_grad_(weight is not None)
        parameter.data.copy_(torch.tensor(0) if weight is None else weight.t())
    return module


class Recurrent(torch.nn.Module):
    """One direction, over sequences of one length."""

    def __init__(self, layer, **weights):
        super().__init__()
        self.module, self.every_step = recurrent_module(layer, weights), layer.return_sequences

    def forward(self, x):
        outputs, state = self.module(x)
        if self.every_step:
            return outputs
        return (state[0] if isinstance(state, tuple) else state)[0]


class Tagger(torch.nn.Module):
    """Works on packed steps from end to end, so nothing is ever padded."""

    def __init__(self, layers, sparse):
        super().__init__()
        (_, table), (layer, weights), (_, head) = layers
        self.embedding = torch.nn.Embedding.from_pretrained(table["weight"], False, sparse=sparse)
        self.recurrent = recurrent_module(layer, weights)
        self.head = torch.nn.Linear(*head["weight"].shape)
        self.head.load_state_dict({"weight": head["weight"].T, "bias": head["bias"]})

    def forward(self, sentences):
        """The logits, and for each its place among the sentences' words."""
        rows, counts = by_step(np.array([len(sentence) for sentence in sentences]))
        vectors = self.embedding(torch.from_numpy(np.concatenate(sentences)[rows]))
        outputs, _ = self.recurrent(PackedSequence(vectors, torch.from_numpy(counts)))
        return self.head(outputs.data), rows

    def optimizers(self, rate):
        table, *rest = self.parameters()
        if self.embedding.sparse:
            return [torch.optim.SparseAdam([table], rate), torch.optim.Adam(rest, rate, fused=True)]
        return [torch.optim.Adam([table, *rest], rate, fused=True)]


def fit_tagger(initial, workload, data):
    model = deepcopy(initial)
    optimizers = model.optimizers(workload.optimizer.learning_rate)
    for order in workload.orders(data):
        for batch in np.split(order, range(workload.batch_size, len(order), workload.batch_size)):
            model.zero_grad()
            logits, rows = model([data.X[i] for i in batch])
            tags = torch.from_numpy(np.concatenate([data.y[i] for i in batch])[rows])
            loss = torch.nn.functional.cross_entropy(logits, tags, reduction="sum")
            (loss / len(batch)).backward()
            for optimizer in optimizers:
                optimizer.step()
    return model


@torch.inference_mode()
def tag(model, sentences):
    logits, rows = model(sentences)
    return logits.argmax(1).numpy()[np.argsort(rows)]


def lstm_streams(layers):
    """Each way to step an LSTM and a dense layer, as its `step` and `reset`.

    Both call the operators directly, since a module's own overhead would show at this size.
    """
    (layer, cell), (_, head) = layers
    w_input, w_state = (cell[name].T.contiguous() for name in ("input_weight", "state_weight"))
    zeros = torch.zeros(1, layer.units)

    def advance(x, h, c):
        h, c = torch.lstm_cell(x.unsqueeze(0), (h, c), w_input, w_state, cell["bias"])
        return torch.addmm(head["bias"], h, head["weight"]).argmax(), h, c

    def stream(advance):
        state = [zeros, zeros]

        def step(x):
            label, state[0], state[1] = advance(torch.from_numpy(x), *state)
            return label.item()

        return step, partial(state.__setitem__, slice(None), [zeros, zeros])

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        traced = torch.jit.trace(advance, (torch.zeros(w_input.shape[1]), zeros, zeros.clone()))
    return {"PyTorch": stream(advance), "PyTorch traced": stream(traced)}
