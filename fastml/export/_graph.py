"""A small builder of ONNX graphs."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import fastml

OPSET, IR_VERSION = 17, 8  # onnxruntime has run these since 1.13
MAX_BYTES = 2**31 - 2**20  # protobuf holds 2 GB

Shape = tuple[int | str, ...]  # of one sample; a text names a free axis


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
        self._outputs: list[onnx.ValueInfoProto] = []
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

    def input(self, name: str, shape: Shape, dtype: Any = None) -> str:
        self._inputs.append(_declared(name, shape, self.dtype if dtype is None else dtype))
        return name

    def output(self, name: str, value: str, shape: Shape, dtype: Any = None) -> None:
        """Of the real type, unless the value has another `dtype`."""
        value = self.cast(value, self.dtype) if dtype is None and self.real != self.dtype else value
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(_declared(name, shape, self.dtype if dtype is None else dtype))

    def describe(self, key: str, names: Iterable[Any]) -> None:
        """In the file's metadata, as a JSON list."""
        self._properties[key] = json.dumps(list(names))

    def label(self, codes: str, classes: np.ndarray, shape: Shape) -> None:
        """The output "label": the classes at `codes`, in their own type."""
        if classes.dtype.kind not in "biufOUT":
            raise ValueError(
                f"ONNX has no type for labels of {classes.dtype}; use text or numbers."
            )
        classes = classes.astype(object) if classes.dtype.kind in "UT" else classes
        self._constants.append(numpy_helper.from_array(classes, "classes"))
        self.output("label", self("Gather", "classes", codes), shape, classes.dtype)

    def finish(self, name: str) -> onnx.ModelProto:
        model = helper.make_model(
            helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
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
        self._bytes += array.nbytes
        if self._bytes > MAX_BYTES:
            raise ValueError("The model's weights exceed the 2 GB that one ONNX file holds.")
        self._constants.append(numpy_helper.from_array(array, name))
        return name


def _declared(name: str, shape: Shape, dtype: Any) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, ["n", *shape])
