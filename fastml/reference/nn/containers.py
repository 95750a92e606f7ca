"""Lists of layers, and the layers that hold such lists.

A site's weights and gradients include those of the layers within it, under their paths from there.
"""

from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from fastml.reference.nn import attention, augmentation, convolution, decoder, recurrent
from fastml.reference.nn import layers as simple
from fastml.reference.nn.activations import activate, through
from fastml.reference.nn.layers import Result, Site


def chain(layers: Sequence[Any], site: Site, x: np.ndarray, label: str = "") -> Result:
    """The backward pass gives None if the site is `first`."""
    tape, lengths, first = [], site.lengths, site.first
    for position, layer in enumerate(layers):
        prefix, link = f"{label}{position}.", site.link if position == len(layers) - 1 else None
        field = "name" if hasattr(layer, "name") else "activation"
        if link and getattr(layer, field, None) == link:
            layer, link = replace(layer, **{field: "identity"}), None
        own = {n.removeprefix(prefix): w for n, w in site.weights.items() if n.startswith(prefix)}
        inner = site._replace(
            weights=own,
            gradients={},
            used={},
            path=f"{site.path}.{prefix}".strip("."),
            first=first and any("." not in name for name in own),
            lengths=lengths,
            link=link,
        )
        x, undo = LAYERS[type(layer).__name__](layer, inner, x)
        tape.append((prefix, inner, undo))
        first, lengths = first and not own, lengths_after([layer], inner)

    def backward(g: np.ndarray) -> np.ndarray | None:
        for prefix, inner, undo in reversed(tape):
            g = undo(g)
            site.gradients.update({prefix + name: value for name, value in inner.gradients.items()})
            site.used.update({prefix + name: rows for name, rows in inner.used.items()})
            if inner.first:
                return None
        return g

    return x, backward


def residual(layer: Any, site: Site, x: np.ndarray) -> Result:
    site = site._replace(link=None)
    y, undo = chain(layer.layers, site, x)
    shortcut, undo_shortcut = chain(layer.shortcut, site, x, "shortcut.")
    output = activate(layer.activation, y + shortcut)

    def backward(g: np.ndarray) -> np.ndarray:
        g = through(layer.activation, output, g, y + shortcut)
        return undo(g) + undo_shortcut(g)

    return output, backward


def parallel(layer: Any, site: Site, x: np.ndarray) -> Result:
    site = site._replace(link=None)
    results = [chain(branch, site, x, f"{at}.") for at, branch in enumerate(layer.branches)]
    ys = [y for y, _ in results]

    def backward(g: np.ndarray) -> Any:
        if layer.merge == "concat":
            parts = np.split(g, np.cumsum([y.shape[-1] for y in ys[:-1]], dtype=int), axis=-1)
        elif layer.merge == "add":
            parts = [g] * len(ys)
        else:
            parts = [g * np.prod(ys[:at] + ys[at + 1 :], axis=0) for at in range(len(ys))]
        return sum(undo(part) for (_, undo), part in zip(results, parts, strict=True))

    if layer.merge == "concat":
        return np.concatenate(ys, axis=-1), backward
    return np.sum(ys, axis=0) if layer.merge == "add" else np.prod(ys, axis=0), backward


def frozen(layer: Any, site: Site, x: np.ndarray) -> Result:
    """Its layers' gradients go into a site that nobody reads."""
    site = site if site.thawed else site._replace(training=False, gradients={}, used={})
    return chain(layer.layers, site, x)


def pretrained(layer: Any, site: Site, x: np.ndarray) -> Result:
    site = site._replace(pretrained=True, thawed=site.thawed or layer.unfreeze)
    return chain(within(layer), site, x)


def self_attention(layer: Any, site: Site, x: np.ndarray) -> Result:
    dense, heads = _made("Dense", activation=None), _made("Heads", **vars(layer))
    return chain([dense, heads, dense], site._replace(link=None), x)


def transformer_block(layer: Any, site: Site, x: np.ndarray) -> Result:
    def around(*layers: Any) -> Any:
        return _made("Residual", layers=layers, shortcut=(), activation=None)

    norm, dropout = _made("LayerNorm", epsilon=layer.epsilon), _made("Dropout", rate=layer.dropout)
    mixing = _made("SelfAttention", heads=layer.heads, causal=layer.causal), dropout
    dense = _made("Dense", activation="gelu"), _made("Dense", activation=None), dropout
    site = site._replace(link=None)
    if layer.norm_first:
        return chain([around(norm, *mixing), around(norm, *dense)], site, x)
    return chain([around(*mixing), norm, around(*dense), norm], site, x)


def _made(kind: str, **fields: Any) -> Any:
    """A description of a layer, as far as its twin reads that."""
    return type(kind, (SimpleNamespace,), {})(**fields)


def within(layer: Any) -> Sequence[Any]:
    """The layers that lead from a container's input to its output, by any one branch."""
    if hasattr(layer, "source"):
        return layer.source.layers[: layer.until]
    return layer.branches[0] if hasattr(layer, "branches") else getattr(layer, "layers", ())


def lengths_after(layers: Sequence[Any], site: Site) -> np.ndarray | None:
    """Those of the sequences that these layers make, or None if they leave no steps."""
    for layer in layers:
        kind, cell = type(layer).__name__, getattr(layer, "layer", layer)
        if kind == "Prompt":
            site = site._replace(lengths=np.array([len(tokens) for tokens in site.prompts]))
        elif kind.startswith("Global") or not getattr(cell, "return_sequences", True):
            site = site._replace(lengths=None)
        else:
            site = site._replace(lengths=lengths_after(within(layer), site))
    return site.lengths


LAYERS: dict[str, Any] = {
    **simple.LAYERS,
    **augmentation.LAYERS,
    **convolution.LAYERS,
    **recurrent.LAYERS,
    **decoder.LAYERS,
    **attention.LAYERS,
    "Residual": residual,
    "Parallel": parallel,
    "Frozen": frozen,
    "SelfAttention": self_attention,
    "TransformerBlock": transformer_block,
    "Pretrained": pretrained,
}
