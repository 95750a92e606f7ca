"""The bytes of a model file: its version, its checks against damage, and atomic writing."""

import json
import mmap
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

import fastml
from fastml.runtime import pieces, team

FORMAT, VERSION = "fastml", 1
MAX_DESCRIPTION_BYTES = 4 << 20
MAX_HEADER_BYTES = 16 << 20  # the description with its escapes, and the list of tensors
MAX_DEPTH = 40  # of values within values
_PAGE_BYTES = 4096
_BYTES_PER_SECOND = 5e9
_DTYPES = {"BOOL": "?"} | {
    f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "fiu" for size in (1, 2, 4, 8)
}

Tensors = dict[str, np.ndarray]


def write(path: Any, model: Any, tensors: Tensors) -> None:
    description = {"model": model, "tensors": _entries(tensors)}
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
        "crc32": str(zlib.crc32(text.encode())),
    }
    replace_file(path, safetensors.numpy.save(tensors, metadata))


def read(path: Any) -> tuple[Any, Tensors]:
    """The model's description and its tensors, which are as they were written.

    The tensors are read-only views of the file. safetensors' own reader copies each one, which for
    weights that must then be packed would double both the time and the memory.
    """
    with Path(path).open("rb") as file:
        header_bytes = int.from_bytes(file.read(8), "little")
        if not 0 < header_bytes <= MAX_HEADER_BYTES:
            raise ValueError(
                "it is no fastml model file, or its header is over the limit of "
                f"{MAX_HEADER_BYTES:,} bytes. A pickle or an ONNX file has to be opened with its "
                "own library."
            )
        whole = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    start = 8 + header_bytes
    with _or_damaged():
        header = json.loads(whole[8:start].tobytes())
        metadata = {key: str(text) for key, text in header.pop("__metadata__", {}).items()}
    model, listed = _description(metadata)
    if odd := listed.keys() ^ header.keys():
        raise ValueError(f"its arrays disagree with its description on {min(odd)!r:.80}.")
    with _or_damaged():
        tensors = {name: _view(whole[start:], **header[name]) for name in listed}
        if (size := start + sum(tensor.nbytes for tensor in tensors.values())) != len(whole):
            raise ValueError(f"{len(whole):,} bytes in place of {size:,}")
    for name, found in _entries(tensors).items():
        if found != listed[name]:
            raise ValueError(
                f"it is damaged: the array {name!r:.80} has the type, shape and sum {found}, "
                f"but its description says {listed[name]!s:.80}."
            )
    return model, tensors


@contextmanager
def _or_damaged() -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"it is truncated, damaged or no fastml model file ({error}).") from None


def _view(data: np.ndarray, dtype: str, shape: list[int], data_offsets: list[int]) -> np.ndarray:
    start, stop = data_offsets
    return data[start:stop].view(_DTYPES[dtype]).reshape(shape)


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
        return description["model"], dict(description["tensors"])
    except RecursionError:
        raise ValueError(f"its description is nested deeper than {MAX_DEPTH} levels.") from None
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"its description is malformed ({error}).") from None


def _entries(tensors: Tensors) -> dict[str, list]:
    seconds = sum(tensor.nbytes for tensor in tensors.values()) / _BYTES_PER_SECOND
    entries = pieces.each(_entry, list(tensors.values()), team.threads_for(None, seconds))
    return dict(zip(tensors, entries, strict=True))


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
