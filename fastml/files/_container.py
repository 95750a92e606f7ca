"""The bytes of a model file: its version, its checks against damage, and atomic writing."""

import json
import os
import secrets
import shutil
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

import fastml

FORMAT, VERSION = "fastml", 1
MAX_DESCRIPTION_BYTES = 4 << 20
MAX_HEADER_BYTES = 16 << 20  # the description with its escapes, and the list of tensors
MAX_DEPTH = 40  # of values within values
_PAGE_BYTES = 4096

Tensors = dict[str, np.ndarray]


def write(path: Any, model: Any, tensors: Tensors) -> None:
    listed = {name: _entry(tensor) for name, tensor in tensors.items()}
    text = json.dumps({"model": model, "tensors": listed}, separators=(",", ":"), allow_nan=False)
    if len(text) > MAX_DESCRIPTION_BYTES:
        raise ValueError(
            f"The model's description takes {len(text):,} bytes, over the limit of "
            f"{MAX_DESCRIPTION_BYTES:,}. Use pickle, or give it fewer or plainer names."
        )
    metadata = {
        "format": FORMAT,
        "version": str(VERSION),
        "written_by": fastml.__version__,
        "description": text,
        "crc32": str(zlib.crc32(text.encode())),
    }
    replace_file(path, safetensors.numpy.save(tensors, metadata))


def read(path: Any) -> tuple[Any, Tensors]:
    """The model's description and its tensors, which are as they were written."""
    with Path(path).open("rb") as file:
        header_bytes = int.from_bytes(file.read(8), "little")
    if header_bytes > MAX_HEADER_BYTES:
        raise ValueError(
            f"it is no fastml model file, or its header is over the limit of {MAX_HEADER_BYTES:,} "
            "bytes. A pickle or an ONNX file has to be opened with its own library."
        )
    try:
        with safetensors.safe_open(path, "numpy") as opened:
            model, listed = _description(opened.metadata() or {})
            if odd := listed.keys() ^ opened.keys():
                raise ValueError(f"its arrays disagree with its description on {min(odd)!r:.80}.")
            tensors = {name: opened.get_tensor(name) for name in listed}
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise ValueError(f"it is truncated, damaged or no fastml model file ({error}).") from None
    for name, tensor in tensors.items():
        if (found := _entry(tensor)) != listed[name]:
            raise ValueError(
                f"it is damaged: the array {name!r:.80} has the type, shape and sum {found}, "
                f"but its description says {listed[name]!s:.80}."
            )
    return model, tensors


def _description(metadata: dict[str, str]) -> tuple[Any, dict[str, Any]]:
    version, text = metadata.get("version", ""), metadata.get("description", "")
    if metadata.get("format") != FORMAT:
        raise ValueError("it is a safetensors file, but not one that fastml.save wrote.")
    if version != str(VERSION):
        raise ValueError(
            f"it has format version {version:.20}, and fastml {fastml.__version__} reads up to "
            f"version {VERSION}. If the file is newer, upgrade fastml."
        )
    if len(text) > MAX_DESCRIPTION_BYTES:
        raise ValueError(f"its description is over the limit of {MAX_DESCRIPTION_BYTES:,} bytes.")
    if metadata.get("crc32") != str(zlib.crc32(text.encode())):
        raise ValueError("it is damaged: its description does not match its checksum.")
    try:
        description = json.loads(text)
        return description["model"], description["tensors"]
    except RecursionError:
        raise ValueError(f"its description is nested deeper than {MAX_DEPTH} levels.") from None
    except (KeyError, ValueError) as error:
        raise ValueError(f"its description is malformed ({error}).") from None


def _entry(tensor: np.ndarray) -> list:
    """Its type, its shape and a CRC of its pages' sums, which is as fast as reading them."""
    data = tensor.reshape(-1).view(np.uint8)
    whole = len(data) // _PAGE_BYTES * _PAGE_BYTES
    sums = data[:whole].view("<u8").reshape(-1, _PAGE_BYTES // 8).sum(axis=1).astype("<u8")
    checksum = zlib.crc32(sums.tobytes() + data[whole:].tobytes())
    return [tensor.dtype.str, list(tensor.shape), f"{checksum:x}"]


def replace_file(path: Any, data: bytes) -> None:
    """Write a new file beside `path`, and only then put it in its place."""
    path = Path(path).resolve()
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None  # not the draft's name
    finally:
        draft.unlink(missing_ok=True)
