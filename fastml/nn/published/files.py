"""The files of a published model."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from fastml._extras import needs_extra


class Publication:
    """A folder, or else the name of a model on the Hugging Face Hub."""

    def __init__(self, source: str | os.PathLike) -> None:
        self._source, self._local = os.fspath(source), os.path.isdir(source)
        self.name = Path(source).resolve().name if self._local else self._source
        if os.path.isfile(source):
            raise ValueError(
                f"{self} is a file. Give the folder that holds a published model, or for a model "
                "that fastml saved, fastml.load(path)."
            )
        if not self._local and (isinstance(source, os.PathLike) or source.startswith((".", "/"))):
            raise FileNotFoundError(f"There is no folder {self}.")

    def __str__(self) -> str:
        return repr(self._source)

    def find(self, name: str) -> Path | None:
        """One of its files, if it has that."""
        if not self._local:
            return self._download(name)
        return path if (path := Path(self._source, name)).is_file() else None

    def path(self, name: str) -> Path:
        if (path := self.find(name)) is None:
            only = " fastml reads weights in no other format." * name.endswith(".safetensors")
            raise ValueError(f"{self} has no {name}.{only}")
        return path

    def settings(self, name: str, kind: type = dict) -> Any:
        try:
            settings = json.loads(self.path(name).read_bytes())
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise ValueError(f"The {name} of {self} is not JSON: {error}") from None
        if not isinstance(settings, kind):
            raise ValueError(f"The {name} of {self} holds no {kind.__name__}.")
        return settings

    def _download(self, name: str) -> Path | None:
        with needs_extra("pretrained"):
            from huggingface_hub import errors, hf_hub_download

        try:
            return Path(hf_hub_download(self._source, name))
        except errors.LocalEntryNotFoundError as error:
            raise ConnectionError(
                f"The Hugging Face Hub did not give the {name} of {self}, and there is no copy in "
                "its cache. Check the name and the connection, or give a folder with the model."
            ) from error
        except errors.EntryNotFoundError:
            return None
        except (errors.HfHubHTTPError, errors.HFValidationError) as error:
            raise ValueError(
                f"{self} is neither a folder nor a model that the Hugging Face Hub lets you read."
            ) from error


class Tensors:
    """A model's weights under their publisher's names, to be taken over under ours."""

    def __init__(self, publication: Publication) -> None:
        try:
            self._left = load_file(publication.path("model.safetensors"))
        except (SafetensorError, TypeError) as error:
            raise ValueError(f"Cannot read the weights of {publication}: {error}.") from None
        self._taken: dict[str, np.ndarray] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._left

    def take(self, name: str, ours: str, *axes: int) -> tuple[int, ...]:
        """Returns its shape once it has its `axes` in this order."""
        if name not in self._left:
            raise ValueError(f"its weights lack the tensor {name!r}.")
        tensor, axes = self._left.pop(name), axes or (0,)
        if tensor.ndim != len(axes) or tensor.dtype.kind != "f" or not tensor.size:
            raise ValueError(f"its tensor {name!r} is {tensor.dtype} of the shape {tensor.shape}.")
        if not np.isfinite(tensor).all():
            raise ValueError(f"its tensor {name!r} is not finite.")
        self._taken[ours] = tensor.transpose(axes)
        return self._taken[ours].shape

    def ignore(self, *endings: str) -> None:
        self._left = {name: x for name, x in self._left.items() if not name.endswith(endings)}

    def taken(self) -> dict[str, np.ndarray]:
        """One that is left over would mean other layers than we have made."""
        if self._left:
            raise ValueError(f"its architecture has no use for the tensor {min(self._left)!r}.")
        return self._taken
