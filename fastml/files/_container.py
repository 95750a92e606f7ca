"""The bytes of a model file: its version, and its checks against damage."""

import hashlib
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

import fastml
from fastml._storage import VERSION
from fastml.files._writing import write_file

FORMAT = "fastml"
MAX_DESCRIPTION_BYTES = 4 << 20
MAX_HEADER_BYTES = 16 << 20  # the description with its escapes, and the list of tensors
MAX_DEPTH = 40  # of values within values
_PAGE_BYTES = 4096

Tensors = dict[str, np.ndarray]


def write(path: Any, model: Any, tensors: Tensors) -> None:
    description = {"model": model, "tensors": {k: _entry(v, VERSION) for k, v in tensors.items()}}
    text = json.dumps(description, separators=(",", ":"), allow_nan=False)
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
        "sha256": hashlib.sha256(text.encode()).hexdigest(),
    }
    # safetensors would write the metadata in another order each time, so it joins the header here.
    data = memoryview(safetensors.numpy.save(tensors))
    start = 8 + int.from_bytes(data[:8], "little")
    header = {"__metadata__": metadata, **json.loads(bytes(data[8:start]))}
    head = json.dumps(header, separators=(",", ":"), sort_keys=True).encode()
    head += b" " * (-len(head) % 8)
    write_file(path, len(head).to_bytes(8, "little"), head, data[start:])


def read(path: Any) -> tuple[Any, Tensors, int]:
    """The model's description, its tensors as they were written, and the format's version.

    The file is read, not mapped: a mapping kills the process if another cuts the file short.
    """
    with Path(path).open("rb") as file:
        length = file.read(8)
        if not 0 < int.from_bytes(length, "little") <= MAX_HEADER_BYTES:
            raise ValueError(
                "it is no fastml model file, or its header is over the limit of "
                f"{MAX_HEADER_BYTES:,} bytes. A pickle or an ONNX file has to be opened with its "
                "own library."
            )
        head = file.read(int.from_bytes(length, "little"))
        with _or_damaged():
            metadata = json.loads(head).get("__metadata__", {})
            metadata = {key: str(text) for key, text in metadata.items()}
        version = _version(metadata)
        model, listed = _description(metadata, version)
        with _or_damaged():
            tensors = safetensors.numpy.load(b"".join([length, head, file.read()]))
    if odd := listed.keys() ^ tensors.keys():
        raise ValueError(f"its arrays disagree with its description on {min(odd)!r:.80}.")
    for name, tensor in tensors.items():
        if (found := _entry(tensor, version)) != listed[name]:
            raise ValueError(
                f"it is damaged: the array {name!r:.80} has the type, shape and checksum {found}, "
                f"but its description says {listed[name]!s:.120}."
            )
    return model, tensors, version


@contextmanager
def _or_damaged() -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, RecursionError, SafetensorError, TypeError, ValueError) as e:
        raise ValueError(f"it is truncated, damaged or no fastml model file ({e}).") from None


def _version(metadata: dict[str, str]) -> int:
    if metadata.get("format") != FORMAT:
        raise ValueError("it is a safetensors file, but not one that fastml.save wrote.")
    version = metadata.get("version", "")
    if version not in map(str, range(1, VERSION + 1)):
        raise ValueError(
            f"it has format version {version:.20}, and fastml {fastml.__version__} reads up to "
            f"version {VERSION}. If the file is newer, upgrade fastml."
        )
    return int(version)


def _description(metadata: dict[str, str], version: int) -> tuple[Any, dict[str, Any]]:
    text = metadata.get("description", "").encode(errors="replace")
    if len(text) > MAX_DESCRIPTION_BYTES:
        raise ValueError(f"its description is over the limit of {MAX_DESCRIPTION_BYTES:,} bytes.")
    if version == 1:
        sound = metadata.get("crc32") == str(zlib.crc32(text))
    else:
        sound = metadata.get("sha256") == hashlib.sha256(text).hexdigest()
    if not sound:
        raise ValueError("it is damaged: its description does not match its checksum.")
    try:
        description = json.loads(text)
        return description["model"], dict(description["tensors"])
    except RecursionError:
        raise ValueError(f"its description is nested deeper than {MAX_DEPTH} levels.") from None
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"its description is malformed ({error}).") from None


def _entry(tensor: np.ndarray, version: int) -> list:
    data = tensor.reshape(-1).view(np.uint8)
    checksum = _sum_of_pages(data) if version == 1 else hashlib.sha256(data.data).hexdigest()
    return [tensor.dtype.str, list(tensor.shape), checksum]


def _sum_of_pages(data: np.ndarray) -> str:
    """Version 1's checksum, which misses a change of order within a page."""
    whole = len(data) // _PAGE_BYTES * _PAGE_BYTES
    sums = data[:whole].view("<u8").reshape(-1, _PAGE_BYTES // 8).sum(axis=1).astype("<u8")
    return f"{zlib.crc32(sums.tobytes() + data[whole:].tobytes()):x}"
