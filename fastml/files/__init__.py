"""Model files: safetensors with a JSON description. `docs/files.md` defines the format."""

from os import PathLike
from typing import Any

from fastml.files import _container
from fastml.files._decoding import decode
from fastml.files._encoding import encode

__all__ = ["load", "save"]


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write an estimator, agent, solved MDP or pipeline of fastml steps to `path`.

    The file appears whole or not at all; until then an older one stays as it was.

    Raises
    ------
    TypeError
        If the model holds something that is not data, such as a function or a foreign estimator.
    ValueError
        If a fitted model lacks an attribute that it needs.
    """
    _container.write(path, *encode(model))


def load(path: str | PathLike[str]) -> Any:
    """Read what `save` wrote. No code from the file runs, and only known classes are built.

    Raises
    ------
    ValueError
        If the file is damaged, of another kind, or from a newer format.
    """
    try:
        return decode(*_container.read(path))
    except ValueError as error:
        raise ValueError(f"Cannot load {str(path)!r}: {error}") from error
