"""A small builder of ONNX graphs."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

import fastml

OPSETS, IR_VERSION = {"": 17, "ai.onnx.ml": 3}, 8  # onnxruntime has run these since 1.13
MAX_BYTES = 2**31 - 2**20  # protobuf holds 2 GB
TEXT = np.dtype(object)
_OUTPUTS = {
    *("action", "distances", "indices", "label", "log_density", "output", "prediction"),
    *("probabilities", "risks", "scores", "transformed"),
}

Shape = tuple[int | str, ...]  # of one sample; a text names a free axis


class Output(NamedTuple):
    value: str
    shape: Shape
    dtype: np.dtype


class Graph:
    """A value is the name of a tensor. An operand that is no name becomes a constant.

    Constants of floats take the type `real`, in which the graph is computing at that point. The
    input and the real outputs have the type `dtype`.
    """

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = self.real = dtype
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._properties: dict[str, str] = {}
        self.outputs: dict[str, Output] = {}
        self._exact: set[str] = set()  # the outputs that keep their own type
        self.steps: list = []  # fastml's models that are in it
        self._bytes = 0

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        return self.several(operator, 1, *operands, **attributes)[0]

    def several(self, operator: str, count: int, *operands: Any, **attributes: Any) -> list[str]:
        inputs = [o if isinstance(o, str) else self._constant(o) for o in operands]
        outputs = [f"{operator}_{len(self._nodes)}_{i}" for i in range(count)]
        self._nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def compute_in(self, value: str, dtype: Any) -> str:
        before, self.real = self.real, np.dtype(dtype)
        return value if before == self.real else self.cast(value, dtype)

    def sigmoid(self, x: str) -> str:
        """exp(min(x, 0)) / (1 + exp(-|x|)). ONNX Runtime's Sigmoid is 0 from about -17 down."""
        denominator = self("Add", self("Exp", self("Neg", self("Abs", x))), 1.0)
        return self("Div", self("Exp", self("Min", x, 0.0)), denominator)

    def softmax(self, x: str) -> str:
        """Over the last axis. ONNX Runtime's Softmax stops at about exp(-88) in float32."""
        shares = self("Exp", self("Sub", x, self("ReduceMax", x, axes=[-1])))
        return self("Div", shares, self("ReduceSum", shares, [-1]))

    def reshape(self, value: str, shape: Shape) -> str:
        """Keeps the batch, and any other free axis, where it is."""
        return self("Reshape", value, [0, *(0 if isinstance(n, str) else n for n in shape)])

    def look_up(self, keys: str, known: np.ndarray) -> str:
        """The place of each text or int64 among those `known`, or -1."""
        listed = {"keys_int64s" if known.dtype.kind == "i" else "keys_strings": known.tolist()}
        places = {"values_int64s": range(len(known)), "default_int64": -1}
        return self("LabelEncoder", keys, domain="ai.onnx.ml", **listed, **places)

    def refusing(self, value: str, wrong: str, dtype: Any) -> str:
        """ONNX has no assertion, but a runtime refuses to gather from past an end."""
        zeros = self("Gather", [0], self.cast(wrong, np.int64))
        return self("Add", value, self.cast(zeros, dtype))

    def checked(self, places: str) -> str:
        """The same, but a negative one is an error."""
        return self.refusing(places, self("Less", places, 0), np.int64)

    def splice(self, model: onnx.ModelProto, inputs: list[str]) -> dict[str, Output]:
        """Add another graph, which reads these values, and return its outputs."""
        names = [output.name for output in model.graph.output]
        graph = onnx.compose.add_prefix_graph(model.graph, f"step_{len(self._nodes)}_")
        for value, declared in zip(inputs, graph.input, strict=True):
            self._nodes.append(helper.make_node("Identity", [value], [declared.name]))
        self.require_room(graph.ByteSize())
        self._bytes += graph.ByteSize()
        self._nodes += graph.node
        self._constants += graph.initializer
        return dict(zip(names, map(_described, graph.output), strict=True))

    def input(self, name: str, shape: Shape, dtype: Any = None) -> str:
        """One with the name of an output gets the prefix "X."."""
        name = f"X.{name}" if name in _OUTPUTS else name
        if not name or any(name == each.name for each in self._inputs):
            raise ValueError(f"ONNX needs a distinct name for each input, but one is {name!r}.")
        self._inputs.append(_declared(name, shape, self.dtype if dtype is None else dtype))
        return name

    def output(self, name: str, value: str, shape: Shape, dtype: Any = None) -> None:
        """Of the real type, unless the value has another `dtype`."""
        self.outputs[name] = Output(value, shape, self.real if dtype is None else np.dtype(dtype))
        if dtype is not None:
            self._exact.add(name)

    def label(self, codes: str, classes: np.ndarray, shape: Shape) -> None:
        """The output "label": the classes at `codes`, in their own type."""
        if classes.dtype.kind in "OUT":
            texts = [isinstance(each, str) for each in classes.tolist()]
            classes = classes.astype(TEXT) if any(texts) else np.array(classes.tolist())
        if classes.dtype.kind not in "biuf" and not (classes.dtype == TEXT and all(texts)):
            raise ValueError(
                f"ONNX has no type for labels of {classes.dtype}, such as {classes[-2:].tolist()}; "
                "use text throughout, or numbers."
            )
        self._constants.append(numpy_helper.from_array(classes, f"classes_{len(self._constants)}"))
        self.output("label", self("Gather", self._constants[-1].name, codes), shape, classes.dtype)

    def classify(self, scores: str, classes: np.ndarray) -> None:
        """The outputs for log probabilities, each row of which may be off by a constant."""
        self.label(self("ArgMax", scores, axis=1, keepdims=0), classes, ())
        self.output("probabilities", self.softmax(scores), (len(classes),))

    def describe(self, key: str, names: Iterable[Any]) -> None:
        """In the file's metadata, as a JSON list."""
        self._properties[key] = json.dumps(list(names))

    def require_room(self, size: int) -> None:
        if self._bytes + size > MAX_BYTES:
            raise ValueError("The model's weights exceed the 2 GB that one ONNX file holds.")

    def finish(self, name: str) -> onnx.ModelProto:
        declared = []
        for output, (value, shape, dtype) in self.outputs.items():
            wanted = dtype if output in self._exact else self.dtype
            value = value if dtype == wanted else self.cast(value, wanted)
            self._nodes.append(helper.make_node("Identity", [value], [output]))
            declared.append(_declared(output, shape, wanted))
        domains = sorted({"", *(node.domain for node in self._nodes)})
        model = helper.make_model(
            helper.make_graph(self._nodes, name, self._inputs, declared, self._constants),
            opset_imports=[helper.make_opsetid(each, OPSETS.get(each, 1)) for each in domains],
            ir_version=IR_VERSION,
            producer_name="fastml",
            producer_version=fastml.__version__,
        )
        helper.set_model_props(model, self._properties)
        onnx.checker.check_model(model)
        return model

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"constant_{len(self._constants)}"
        if array.dtype != bool:
            array = array.astype(self.real if array.dtype.kind == "f" else np.int64)
        self.require_room(array.nbytes)
        self._bytes += array.nbytes
        self._constants.append(numpy_helper.from_array(array, name))
        return name


def _declared(name: str, shape: Shape, dtype: Any) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, ["n", *shape])


def _described(value: onnx.ValueInfoProto) -> Output:
    tensor = value.type.tensor_type
    shape = tuple(axis.dim_value or "free" for axis in tensor.shape.dim[1:])
    return Output(value.name, shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type))
