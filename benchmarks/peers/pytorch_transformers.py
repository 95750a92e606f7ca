"""A GPT in PyTorch, with its fused attention, and a cache for sampling."""

from copy import deepcopy

import numpy as np
import torch
import torch.nn.functional as F

from fastml.bench.race import Contender


class Gpt(torch.nn.Module):
    """Plain functions on the parameters, which saves the cost of calling modules."""

    def __init__(self, layers, weights):
        super().__init__()
        dense = [name for name, w in weights.items() if w.ndim == 2][2:]
        tensors = {n: torch.tensor(w.T.copy() if n in dense else w) for n, w in weights.items()}
        self.weights = torch.nn.ParameterList(tensors.values())
        self.tokens_and_positions, *pairs = zip(*[iter(self.weights)] * 2, strict=True)
        self.blocks = list(zip(*[iter(pairs[:-2])] * 6, strict=True))
        self.ending, self.heads = pairs[-2:], layers[2].heads

    def forward(self, tokens, caches=None, past=0):
        (samples, steps), (table, positions) = tokens.shape, self.tokens_and_positions
        x = F.embedding(tokens, table) + positions[past : past + steps]
        width = x.shape[-1:]
        for number, (norm, inward, outward, other_norm, up, down) in enumerate(self.blocks):
            three = F.linear(F.layer_norm(x, width, *norm), *inward)
            q, k, v = three.view(samples, steps, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
            if caches is not None:
                keys, values = caches[number, :, :, :, : past + steps]
                keys[:, :, past:], values[:, :, past:] = k, v
                k, v = keys, values
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=steps > 1)
            x = x + F.linear(mixed.transpose(1, 2).flatten(2), *outward)
            x = x + F.linear(F.gelu(F.linear(F.layer_norm(x, width, *other_norm), *up)), *down)
        return F.linear(F.layer_norm(x, width, *self.ending[0]), *self.ending[1])


def next_token(workload, data):
    model = Gpt(workload.hidden, workload.initial_weights(data))
    initial, X, y = deepcopy(model.state_dict()), torch.from_numpy(data.X), torch.from_numpy(data.y)

    def fit():
        model.load_state_dict(initial)
        rate, total = workload.optimizer.learning_rate, 0
        optimizer = torch.optim.Adam(model.parameters(), rate, fused=True)
        for rows in torch.from_numpy(next(workload.orders(data))).split(workload.batch_size):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(X[rows]).flatten(0, 1), y[rows].flatten())
            loss.backward()
            optimizer.step()
            total += loss.item() * len(rows)
        return total / len(X)

    return {"PyTorch": Contender(fit, float)}


def sampling(workload, data):
    ours, length = workload.fitted(data), data.X.shape[1]
    model = Gpt(workload.hidden, ours.network_.get_weights())
    depth = workload.hidden[0].units // model.heads
    caches = torch.zeros(len(model.blocks), 2, 1, model.heads, length, depth)

    @torch.inference_mode()
    def sample():
        window, past, tokens = [len(ours.vocabulary_)], 0, []
        for _ in range(workload.batch_size):
            tokens.append(model(torch.tensor([window[past:]]), caches, past)[0, -1].argmax().item())
            full = len(window) == length
            window, past = [*window[length // 2 * full :], tokens[-1]], 0 if full else len(window)
        return np.array(tokens)

    return {"PyTorch": workload.agreeing(sample, ours)}
