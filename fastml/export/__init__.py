"""Export to ONNX."""

from os import PathLike
from typing import Any

from fastml._extras import needs_extra
from fastml.files._container import replace_file

__all__ = ["to_onnx"]


def to_onnx(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted model as an ONNX file, which takes float32 `X` with a free batch size.

    It covers linear models, `StandardScaler`, `PCA`, `KMeans`, networks, and pipelines of those.
    `docs/onnx.md` lists each one's outputs.

    Raises
    ------
    ValueError
        For any other model.
    """
    if isinstance(model, str | PathLike):
        raise TypeError("The model comes first, and then the path: to_onnx(model, path).")
    with needs_extra("onnx"):
        from fastml.export._models import convert

    replace_file(path, convert(model).SerializeToString())
