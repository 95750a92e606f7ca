"""Our layers in PyTorch's own functions, as in prediction, for one sample at a time."""

import math

import torch
import torch.nn.functional as F

from fastml import nn

FUNCTIONS = {"relu": F.relu, "gelu": F.gelu, "silu": F.silu, "tanh": F.tanh, "sigmoid": F.sigmoid}
FUNCTIONS["softmax"] = lambda x: x.softmax(-1)


def run(layers, weights, x, prefix=""):
    for position, layer in enumerate(layers):
        x = apply(layer, weights, x, f"{prefix}{position}.")
        if not isinstance(layer, nn.RNN):
            x = FUNCTIONS.get(
                getattr(layer, "activation", getattr(layer, "name", "")), torch.clone
            )(x)
    return x


def apply(layer, weights, x, at):
    weight, bias = weights.get(f"{at}weight"), weights.get(f"{at}bias")
    match layer:
        case nn.Dense():
            return F.linear(x, weight.T, bias)
        case nn.Residual():
            return run(layer.layers, weights, x, at) + run(
                layer.shortcut, weights, x, f"{at}shortcut."
            )
        case nn.Parallel():
            ys = [run(branch, weights, x, f"{at}{k}.") for k, branch in enumerate(layer.branches)]
            return {"concat": lambda ys: torch.cat(ys, -1), "add": sum, "multiply": math.prod}[
                layer.merge
            ](ys)
        case nn.Frozen() | nn.Pretrained():
            return run(layer._children(), weights, x, at)
        case nn.LayerNorm():
            return F.layer_norm(x, x.shape[-1:], weight, bias, layer.epsilon)
        case nn.BatchNorm():
            statistics = (weights[f"{at}running_{name}"].detach() for name in ("mean", "variance"))
            rows = F.batch_norm(
                x.reshape(-1, x.shape[-1]), *statistics, weight, bias, eps=layer.epsilon
            )
            return rows.reshape(x.shape)
        case nn.Rescale():
            return x * x.new_tensor(layer.scale) + x.new_tensor(layer.offset)
        case nn.Columns():
            return x[..., torch.tensor(layer.which)]
        case nn.Embedding():
            return F.embedding(x.long(), weight)
        case nn.GlobalAvgPool():
            return F.adaptive_avg_pool1d(x.flatten(0, -2).T, 1)[:, 0]
        case nn.GlobalMaxPool():
            return F.adaptive_max_pool1d(x.flatten(0, -2).T, 1)[:, 0]
        case nn.Conv2D():
            maps = x.reshape(*x.shape[:2], -1).permute(2, 0, 1)
            how = layer.stride, layer.padding, 1, layer.groups
            maps = F.conv2d(maps, weight.permute(3, 2, 0, 1).contiguous(), bias, *how)
            return maps.permute(1, 2, 0)
        case nn.MaxPool2D() | nn.AvgPool2D():
            pool = F.max_pool2d if isinstance(layer, nn.MaxPool2D) else F.avg_pool2d
            return pool(x.permute(2, 0, 1), layer.size, layer.stride, layer.padding).permute(
                1, 2, 0
            )
        case nn.Flatten() | nn.Reshape():
            return x.reshape(getattr(layer, "shape", -1))
        case nn.Bidirectional():
            back = recur(layer.layer, weights, x.flip(0), f"{at}reverse_")
            return torch.cat([recur(layer.layer, weights, x, at), back])
        case nn.RNN() | nn.GRU() | nn.LSTM():
            return recur(layer, weights, x, at)
        case nn.PositionEmbedding():
            return x + weight[: len(x)]
        case nn.SelfAttention():
            module = torch.nn.MultiheadAttention(x.shape[-1], layer.heads).double()
            options = {"attn_mask": mask(layer, x)}
            return torch.func.functional_call(module, projections(weights, at), (x, x, x), options)[
                0
            ]
        case nn.TransformerBlock():
            return transform(layer, weights, x, at)
        case nn.Activation() | nn.Dropout() | nn.RandomFlip() | nn.RandomShift():
            return x
    raise NotImplementedError(layer)


def recur(layer, weights, x, at):
    cell = getattr(torch.nn, type(layer).__name__)(x.shape[-1], layer.units).double()
    given = {
        "weight_ih_l0": weights[f"{at}input_weight"].T,
        "weight_hh_l0": weights[f"{at}state_weight"].T,
        "bias_ih_l0": weights[f"{at}bias"],
        "bias_hh_l0": weights.get(f"{at}state_bias", 0 * weights[f"{at}bias"]),
    }
    states = torch.func.functional_call(cell, given, x)[0]
    return states if layer.return_sequences else states[-1]


def mask(layer, x):
    return torch.ones(len(x), len(x), dtype=bool).triu(1) if layer.causal else None


def projections(weights, at):
    return {
        "in_proj_weight": weights[f"{at}0.weight"].T,
        "in_proj_bias": weights[f"{at}0.bias"],
        "out_proj.weight": weights[f"{at}2.weight"].T,
        "out_proj.bias": weights[f"{at}2.bias"],
    }


def transform(layer, weights, x, at):
    paths = "0.1 0.0 1.1 1.2 1.0" if layer.norm_first else "0.0 1 2.0 2.1 3"
    attention, *others = (f"{at}{path}." for path in paths.split())
    given = {f"self_attn.{name}": w for name, w in projections(weights, attention).items()}
    for name, path in zip(("norm1", "linear1", "linear2", "norm2"), others, strict=True):
        given[f"{name}.weight"] = weights[f"{path}weight"].t()
        given[f"{name}.bias"] = weights[f"{path}bias"]
    width = x.shape[-1]
    module = torch.nn.TransformerEncoderLayer(
        width, layer.heads, layer.hidden or 4 * width, 0, "gelu", norm_first=layer.norm_first
    )
    return torch.func.functional_call(module.double(), given, (x, mask(layer, x)))
