"""Recurrent layers and embeddings, with backpropagation through time.

A batch of sequences is an array (samples, steps, features) or, if the site has `lengths`, the
sequences' steps end to end as rows.

A cell takes one step. With h the output of the step before, it is given
    a = x @ input_weight + bias,    b = h @ state_weight (+ state_bias, for the GRU)
and the state s, which is h, or [h | c] for the LSTM. It returns the next state and its backward
pass: a function from that state's gradient to the gradients of a, b and s.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from fastml.reference.nn.activations import activate, through
from fastml.reference.nn.layers import Result, Site, as_rows

Gradients = tuple[np.ndarray, np.ndarray, np.ndarray]


def rnn(layer: Any, a: np.ndarray, b: np.ndarray, s: np.ndarray) -> Result:
    h = activate(layer.activation, a + b)

    def backward(g: np.ndarray) -> Gradients:
        g = through(layer.activation, h, g)
        return g, g, np.zeros_like(s)

    return h, backward


def gated_rnn(layer: Any, a: np.ndarray, b: np.ndarray, s: np.ndarray) -> Result:
    gate, candidate = _gates(layer, a + b)
    gate, candidate = _sigmoid(gate), activate(layer.activation, candidate)

    def backward(g: np.ndarray) -> Gradients:
        g_gate = through("sigmoid", gate, g * (candidate - s))
        g_sum = np.hstack([g_gate, through(layer.activation, candidate, g * gate)])
        return g_sum, g_sum, g * (1 - gate)

    return (1 - gate) * s + gate * candidate, backward


def gru(layer: Any, a: np.ndarray, b: np.ndarray, s: np.ndarray) -> Result:
    (a_reset, a_update, a_new), (b_reset, b_update, b_new) = _gates(layer, a), _gates(layer, b)
    reset, update = _sigmoid(a_reset + b_reset), _sigmoid(a_update + b_update)
    candidate = np.tanh(a_new + reset * b_new)

    def backward(g: np.ndarray) -> Gradients:
        g_new = through("tanh", candidate, g * (1 - update))
        g_gates = (
            through("sigmoid", reset, g_new * b_new),
            through("sigmoid", update, g * (s - candidate)),
        )
        return np.hstack([*g_gates, g_new]), np.hstack([*g_gates, g_new * reset]), g * update

    return (1 - update) * candidate + update * s, backward


def lstm(layer: Any, a: np.ndarray, b: np.ndarray, s: np.ndarray) -> Result:
    admit, keep, candidate, emit = _gates(layer, a + b)
    admit, keep, emit = _sigmoid(admit), _sigmoid(keep), _sigmoid(emit)
    candidate, c_before = np.tanh(candidate), s[:, layer.units :]
    c = keep * c_before + admit * candidate
    squashed = np.tanh(c)

    def backward(g: np.ndarray) -> Gradients:
        g_h, g_c = _gates(layer, g)
        g_c = g_c + through("tanh", squashed, g_h * emit)
        g_sum = np.hstack(
            [
                through("sigmoid", admit, g_c * candidate),
                through("sigmoid", keep, g_c * c_before),
                through("tanh", candidate, g_c * admit),
                through("sigmoid", emit, g_h * squashed),
            ]
        )
        return g_sum, g_sum, np.hstack([np.zeros_like(g_h), g_c * keep])

    return np.hstack([emit * squashed, c]), backward


CELLS = {"RNN": rnn, "GatedRNN": gated_rnn, "GRU": gru, "LSTM": lstm}


def first_state(layer: Any, samples: int, dtype: np.dtype) -> np.ndarray:
    return np.zeros((samples, layer.units * (2 if type(layer).__name__ == "LSTM" else 1)), dtype)


def advance(layer: Any, weights: dict[str, np.ndarray], a: np.ndarray, s: np.ndarray) -> Result:
    """One step of the layer's cell, from the state `s`."""
    b = s[:, : layer.units] @ weights["state_weight"]
    if "state_bias" in weights:
        b += weights["state_bias"]
    return CELLS[type(layer).__name__](layer, a, b, s)


def by_step(lengths: np.ndarray, reverse: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The rows of all first steps, then of all second steps and so on, and how many each has.

    The longest sequence comes first, so those still running at any step are the first so many.
    """
    longest = np.argsort(-lengths, kind="stable")
    ends, lengths = np.cumsum(lengths)[longest], lengths[longest]
    t = np.arange(lengths[0])[:, None]
    rows, running = ends - 1 - t if reverse else ends - lengths + t, t < lengths
    return rows[running], running.sum(axis=1)


def recurrent(layer: Any, site: Site, x: np.ndarray, reverse: bool = False) -> Result:
    weights, units = site.weights, layer.units
    lengths = np.full(len(x), x.shape[1]) if site.lengths is None else site.lengths
    rows, counts = by_step(lengths, reverse)
    steps = [slice(*bounds) for bounds in pairwise([0, *np.cumsum(counts)])]
    inputs = as_rows(x)[rows]
    a = inputs @ weights["input_weight"] + weights["bias"]

    s, tape = first_state(layer, len(lengths), x.dtype), []
    before, after = np.empty((2, len(rows), units), x.dtype)
    for step, count in zip(steps, counts, strict=True):
        before[step] = s[:count, :units]
        s, undo = advance(layer, weights, a[step], s[:count])
        after[step] = s[:, :units]
        tape.append((step, count, undo))

    places = np.argsort(rows)
    last = np.cumsum(lengths) - (lengths if reverse else 1)
    shown = places if layer.return_sequences else places[last]

    def backward(g: np.ndarray) -> np.ndarray | None:
        g_after, (g_a, g_b) = np.zeros_like(after), np.empty((2, *a.shape), x.dtype)
        g_after[shown] = as_rows(g)
        g_s = first_state(layer, len(lengths), x.dtype)
        for step, count, undo in reversed(tape):
            g_s[:count, :units] += g_after[step]
            g_a[step], g_b[step], g_s[:count] = undo(g_s[:count])
            g_s[:count, :units] += g_b[step] @ weights["state_weight"].T
        site.gradients.update(
            input_weight=inputs.T @ g_a, state_weight=before.T @ g_b, bias=g_a.sum(axis=0)
        )
        if "state_bias" in weights:
            site.gradients["state_bias"] = g_b.sum(axis=0)
        return None if site.first else (g_a @ weights["input_weight"].T)[places].reshape(x.shape)

    y = after[shown]
    return y.reshape(*x.shape[:-1], units) if layer.return_sequences else y, backward


def bidirectional(layer: Any, site: Site, x: np.ndarray) -> Result:
    own = {n.removeprefix("reverse_"): w for n, w in site.weights.items() if "reverse_" in n}
    mirror = site._replace(weights=own, gradients={})
    y, undo = recurrent(layer.layer, site, x)
    y_reverse, undo_reverse = recurrent(layer.layer, mirror, x, reverse=True)

    def backward(g: np.ndarray) -> np.ndarray | None:
        g, g_reverse = np.split(g, 2, axis=-1)
        g, g_reverse = undo(g), undo_reverse(g_reverse)
        site.gradients.update({f"reverse_{n}": value for n, value in mirror.gradients.items()})
        return None if site.first else g + g_reverse

    return np.concatenate([y, y_reverse], axis=-1), backward


def embedding(layer: Any, site: Site, x: np.ndarray) -> Result:
    table = site.weights["weight"]
    tokens = x.astype(np.intp).reshape(x.shape[:2] if site.lengths is None else -1)

    def backward(g: np.ndarray) -> np.ndarray:
        gradient = np.zeros_like(table)
        np.add.at(gradient, tokens, g)
        site.gradients["weight"], site.used["weight"] = gradient, np.unique(tokens)
        return np.zeros_like(x)

    return table[tokens], backward


def _gates(layer: Any, z: np.ndarray) -> list[np.ndarray]:
    return [z[:, at : at + layer.units] for at in range(0, z.shape[1], layer.units)]


def _sigmoid(z: np.ndarray) -> np.ndarray:
    """By way of tanh, which NumPy computes several times faster than SciPy does `expit`."""
    return 0.5 + 0.5 * np.tanh(0.5 * z)


LAYERS: dict[str, Callable[..., Result]] = dict.fromkeys(CELLS, recurrent) | {
    "Bidirectional": bidirectional,
    "Embedding": embedding,
}
