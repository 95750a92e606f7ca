"""Recurrent layers. `fastml.reference.nn.recurrent` states their formulas."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fastml._fitting.arguments import require_choice, require_count
from fastml.nn.graph.layer import Export, Layer, Operation
from fastml.nn.graph.nodes import Node
from fastml.nn.graph.shapes import Shape, ShapeError, show
from fastml.nn.graph.weights import Weight, filled
from fastml.nn.layers.activation import ONNX_FUNCTIONS

# A new gated cell's units forget over between 2 and about e^6 = 400 steps, most of them quickly.
# A gradient then reaches far back from the first step of training (Tallec and Ollivier, 2018).
_LOG_LONGEST_MEMORY = 6.0

_ONNX_ORDER = {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [0, 3, 1, 2]}  # of our gates
_ALWAYS_OPEN = 100.0  # a bias at which a sigmoid is 1


@dataclass(frozen=True, repr=False)
class _Cell(Operation):
    units: int
    return_sequences: bool = False

    _sequential, _exports_float64 = True, False
    _kind: ClassVar[str]
    _states: ClassVar[int] = 1
    # For each gate, how its bias starts: 1 if it keeps the state, -1 if it replaces it, else 0.
    _gates: ClassVar[tuple[int, ...]]

    def __post_init__(self) -> None:
        require_count(self, "units")
        require_choice(self, "return_sequences", (False, True))

    def _output_shape(self, shape: Shape) -> Shape:
        if len(shape) != 2:
            cure = "; a recurrent layer before it needs return_sequences=True" * (len(shape) == 1)
            raise ShapeError(f"takes steps x features, but its input is {show(shape)}{cure}.")
        return (shape[0], int(self.units)) if self.return_sequences else (int(self.units),)

    def _weights(self, shape: Shape) -> dict[str, Weight]:
        units, inputs = int(self.units), shape[-1]
        width = len(self._gates) * units
        memory = _LOG_LONGEST_MEMORY * np.linspace(1, 0, units) ** 2
        return {
            "input_weight": _uniform((inputs, width), math.sqrt(6 / (inputs + units))),
            "state_weight": _uniform((units, width), 1 / math.sqrt(units)),
            "bias": Weight((width,), lambda *_: np.outer(self._gates, memory).ravel()),
        }

    def _operations(self, shape: Shape) -> int:
        return 2 * shape[0] * (shape[1] + int(self.units)) * len(self._gates) * int(self.units)

    def _state_size(self) -> int:
        return self._states * int(self.units)

    def _at_every_step(self) -> Layer:
        return replace(self, return_sequences=True)

    def _rounds(self, node: Node) -> bool:
        return True

    def _kernel(self, node: Node, both_ways: bool = False) -> tuple[Any, ...]:
        cell = self._kind, self.units, getattr(self, "activation", None)
        return "Recurrent", (*cell, self.return_sequences, both_ways, node.state_at)

    def _export(self, site: Export, x: str, both_ways: bool = False) -> str:
        g, prefixes = site.graph, ["", "reverse_"][: 1 + both_ways]
        directions = (self._onnx_gates(site.weights, prefix) for prefix in prefixes)
        operands = map(np.stack, zip(*directions, strict=True))
        options: dict[str, Any] = {"direction": "bidirectional" if both_ways else "forward"}
        if function := getattr(self, "activation", None):
            gate = ["Sigmoid"] if self._kind == "GatedRNN" else []
            options["activations"] = [*gate, ONNX_FUNCTIONS.get(function, "Affine")] * len(prefixes)
            if function == "identity":  # a runtime may read a pair of these for each function
                count = len(options["activations"])
                options |= {"activation_alpha": [1.0] * count, "activation_beta": [0.0] * count}
        operator = "GRU" if self._kind == "GatedRNN" else self._kind
        if operator == "GRU":
            options["linear_before_reset"] = 1
        by_time, options["hidden_size"] = g("Transpose", x, perm=[1, 0, 2]), int(self.units)
        every, last = g.several(operator, 2, by_time, *operands, **options)
        if self.return_sequences:  # from (steps, directions, n, units)
            return g.reshape(g("Transpose", every, perm=[2, 0, 1, 3]), site.output_shape)
        return g.reshape(g("Transpose", last, perm=[1, 0, 2]), site.output_shape)

    def _onnx_gates(self, weights: dict[str, np.ndarray], prefix: str) -> list[np.ndarray]:
        """ONNX's W, R and B for one direction."""
        names, bias = ("input_weight", "state_weight", "bias"), weights[f"{prefix}bias"]
        state_bias = weights.get(f"{prefix}state_bias", np.zeros_like(bias))
        rows = np.vstack([*(weights[prefix + name] for name in names), state_bias])
        gates = np.hsplit(rows, len(self._gates))
        if self._kind == "GatedRNN":  # a GRU that keeps 1 - g of its state and never resets it
            reset = np.zeros_like(gates[0])
            reset[-1] = _ALWAYS_OPEN
            gates = [-gates[0], reset, gates[1]]
        else:
            gates = [gates[i] for i in _ONNX_ORDER[self._kind]]
        inputs, states, biases = np.split(np.hstack(gates), [len(rows) - self.units - 2, -2])
        return [inputs.T, states.T, biases.ravel()]


@dataclass(frozen=True, repr=False)
class _CellWithActivation(_Cell):
    activation: str = "tanh"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice(self, "activation", ("tanh", "relu", "sigmoid", "identity"))


class RNN(_CellWithActivation):
    """s[t] = f(x[t] @ input_weight + s[t-1] @ state_weight + bias), from s = 0.

    Parameters
    ----------
    units : int
    return_sequences : bool
        Give the state at every step, and not only the last.
    activation : {"tanh", "relu", "sigmoid", "identity"}
    """

    _kind, _gates = "RNN", (0,)


class GatedRNN(_CellWithActivation):
    """An `RNN` with one gate g: s[t] = (1 - g) s[t-1] + g f(...). Columns: gate, candidate."""

    _kind, _gates = "GatedRNN", (-1, 0)


class GRU(_Cell):
    """PyTorch's gated recurrent unit, with a `state_bias`. Columns: reset, update, candidate."""

    _kind, _gates = "GRU", (0, 1, 0)

    def _weights(self, shape: Shape) -> dict[str, Weight]:
        return super()._weights(shape) | {"state_bias": filled(3 * int(self.units))}


class LSTM(_Cell):
    """Long short-term memory. Columns: input gate, forget gate, candidate, output gate."""

    _kind, _gates, _states = "LSTM", (-1, 1, 0, 0), 2


@dataclass(frozen=True, repr=False)
class Bidirectional(Operation):
    """Runs a recurrent `layer` forward and a second one backward, and joins their outputs.

    The second one's weights have the prefix "reverse_". Without `return_sequences`, each gives
    its state after reading the whole sequence.
    """

    layer: _Cell

    _sequential, _exports_float64 = True, False
    _causal = False

    def __post_init__(self) -> None:
        if not isinstance(self.layer, _Cell):
            raise TypeError(
                f"Bidirectional has layer={self.layer!r}; it takes an RNN, GatedRNN, GRU or LSTM."
            )

    def _output_shape(self, shape: Shape) -> Shape:
        *steps, units = self.layer._output_shape(shape)
        return (*steps, 2 * units)

    def _weights(self, shape: Shape) -> dict[str, Weight]:
        weights = self.layer._weights(shape)
        return weights | {f"reverse_{name}": weight for name, weight in weights.items()}

    def _operations(self, shape: Shape) -> int:
        return 2 * self.layer._operations(shape)

    def _at_every_step(self) -> Layer:
        return Bidirectional(replace(self.layer, return_sequences=True))

    def _rounds(self, node: Node) -> bool:
        return True

    def _kernel(self, node: Node) -> tuple[Any, ...]:
        return self.layer._kernel(node, both_ways=True)

    def _export(self, site: Export, x: str) -> str:
        return self.layer._export(site, x, both_ways=True)


def _uniform(shape: Shape, limit: float) -> Weight:
    return Weight(shape, lambda rng, size: rng.uniform(-limit, limit, size), decays=True)
