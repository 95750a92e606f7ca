"""The files of a published model."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from fastml._extras import needs_extra

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


class Publication:
    """A folder, or else the name of a model on the Hugging Face Hub."""

    def __init__(self, source: str | os.PathLike) -> None:
        self._source, self._folder = os.fspath(source), Path(source).expanduser()
        self._local = bool(self._source) and self._folder.is_dir()
        self.name = self._folder.resolve().name if self._local else self._source
        if self._folder.is_file():
            raise ValueError(
                f"{self} is a file. Give the folder that holds a published model, or for a model "
                "that fastml saved, fastml.load(path)."
            )
        if not (self._local or (isinstance(source, str) and _HUB_NAME.fullmatch(source))):
            raise FileNotFoundError(
                f"There is no folder {self}. A name on the Hugging Face Hub has the form "
                "'timm/resnet18.a1_in1k'."
            )

    def __str__(self) -> str:
        return repr(self._source)

    def find(self, name: str) -> Path | None:
        """One of its files, if it has that."""
        if not self._local:
            return self._download(name)
        return path if (path := self._folder / name).is_file() else None

    def path(self, name: str) -> Path:
        if (path := self.find(name)) is None:
            only = " fastml reads weights in no other format." * name.endswith(".safetensors")
            hidden = "" if self._local else " that the Hugging Face Hub lets you read"
            raise ValueError(f"{self} has no {name}{hidden}.{only}")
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
            from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        try:
            return Path(hf_hub_download(self._source, name))
        except errors.LocalEntryNotFoundError as error:
            refused = getattr(getattr(error.__cause__, "response", None), "status_code", 0) == 403
            # The cache also remembers which files the hub lacks.
            if refused or try_to_load_from_cache(self._source, name) is not None:
                return None
            raise ConnectionError(
                f"{self} is no folder, and the Hugging Face Hub could not be reached for its "
                f"{name}, which is not in the cache. Check the name and the connection."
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

    def rename(self, function: Callable[[str], str]) -> None:
        self._left = {function(name): tensor for name, tensor in self._left.items()}

    def pop(self, name: str, *axes: int) -> np.ndarray:
        """With its `axes` in this order. It is a vector if they are not given."""
        if name not in self._left:
            raise ValueError(f"its weights lack the tensor {name!r}.")
        tensor, axes = self._left.pop(name), axes or (0,)
        if tensor.ndim != len(axes) or tensor.dtype.kind != "f" or not tensor.size:
            raise ValueError(
                f"its tensor {name!r} is {tensor.dtype} of the shape {tensor.shape}, but should "
                f"have {len(axes)} axes of float16, float32 or float64."
            )
        if not np.isfinite(tensor).all():
            raise ValueError(f"its tensor {name!r} is not finite.")
        return tensor.transpose(axes)

    def keep(self, ours: str, tensor: np.ndarray) -> np.ndarray:
        self._taken[ours] = tensor
        return tensor

    def take(self, name: str, ours: str, *axes: int) -> np.ndarray:
        return self.keep(ours, self.pop(name, *axes))

    def ignore(self, pattern: str) -> None:
        self._left = {name: x for name, x in self._left.items() if not re.search(pattern, name)}

    def taken(self) -> dict[str, np.ndarray]:
        """One that is left over would mean other layers than we have made."""
        if self._left:
            raise ValueError(f"its architecture has no use for the tensor {min(self._left)!r}.")
        return self._taken
