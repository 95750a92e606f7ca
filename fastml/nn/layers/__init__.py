"""A file for each kind of layer, with its shape rule, its weights, its nodes and its ONNX form."""

from fastml._moved import moved_from

__getattr__ = moved_from(__name__)
