"""BERT encoders, as the transformers library publishes them, as our layers."""

import re
from typing import Any

import numpy as np

from fastml.nn.graph.layer import Layer
from fastml.nn.layers.attention import PositionEmbedding, TransformerBlock
from fastml.nn.layers.embedding import Embedding
from fastml.nn.layers.noise import Dropout
from fastml.nn.layers.normalization import LayerNorm
from fastml.nn.published.files import Tensors

_USUAL = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
_DENSE = {"attention.output.dense": "0.0.2", "intermediate.dense": "2.0", "output.dense": "2.1"}
_NORMS = {"attention.output.LayerNorm": "1", "output.LayerNorm": "3"}


def describe(config: dict[str, Any], tensors: Tensors) -> tuple[list[Layer], tuple[None]]:
    """The layers from tokens to a vector for each, whose weights are taken from `tensors`."""
    for setting, usual in _USUAL.items():
        if config.get(setting, usual) != usual:
            raise ValueError(f"its {setting} is {config[setting]!r:.40}, and not {usual!r}.")
    tensors.rename(_modern)
    tensors.ignore(r"^(pooler|cls|classifier|qa_outputs)\.|^embeddings\.position_ids$")
    epsilon, rate = config.get("layer_norm_eps", 1e-12), config.get("hidden_dropout_prob", 0.1)

    words = tensors.take("embeddings.word_embeddings.weight", "0.weight", 0, 1)
    # Every token is of the first type, as in a single text, so that vector joins the positions'.
    kinds = tensors.pop("embeddings.token_type_embeddings.weight", 0, 1).astype(float)
    positions = tensors.pop("embeddings.position_embeddings.weight", 0, 1) + kinds[0]
    tensors.keep("1.weight", positions)
    _take_norm(tensors, "embeddings.LayerNorm", "2")
    layers: list[Layer] = [Embedding(*words.shape), PositionEmbedding(len(positions))]
    layers += [LayerNorm(epsilon), Dropout(rate)]

    heads, hidden = config["num_attention_heads"], config["intermediate_size"]
    for number in range(config["num_hidden_layers"]):
        _take_block(tensors, f"encoder.layer.{number}", str(len(layers)))
        layers.append(TransformerBlock(heads, hidden, False, rate, False, epsilon))
    return layers, (None,)


def _modern(name: str) -> str:
    name = re.sub(r"\.gamma$", ".weight", re.sub(r"\.beta$", ".bias", name))
    return name.removeprefix("bert.")


def _take_block(tensors: Tensors, name: str, path: str) -> None:
    for kind, axes in ("weight", (1, 0)), ("bias", ()):
        three = (f"{name}.attention.self.{part}.{kind}" for part in ("query", "key", "value"))
        tensors.keep(f"{path}.0.0.0.{kind}", np.hstack([tensors.pop(x, *axes) for x in three]))
        for theirs, ours in _DENSE.items():
            tensors.take(f"{name}.{theirs}.{kind}", f"{path}.{ours}.{kind}", *axes)
    for theirs, ours in _NORMS.items():
        _take_norm(tensors, f"{name}.{theirs}", f"{path}.{ours}")


def _take_norm(tensors: Tensors, name: str, path: str) -> None:
    for kind in "weight", "bias":
        tensors.take(f"{name}.{kind}", f"{path}.{kind}")
