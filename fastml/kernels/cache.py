"""Compiled kernels on disk, from which a damaged or outdated one is never read.

Numba keeps an index beside numbered files, and writes it first. If the second write fails, or two
processes take one number, the index vouches for other code. Here each file vouches for itself.
"""

import hashlib
import pickle
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.serialize import dumps

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelFiles:
    """Stands in for Numba's `IndexDataCacheFile`, with a file for each signature and CPU."""

    def __init__(self, folder: str, kernel: str) -> None:
        self._folder, self._stem = Path(folder), f"{kernel}.{sys.implementation.cache_tag}"

    def load(self, key: Any) -> Any:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != _checksum(payload):
            return None
        saved_key, code = pickle.loads(payload)
        return code if saved_key == key else None

    def save(self, key: Any, code: Any) -> None:
        payload, path = dumps((key, code)), self._path(key)
        try:
            path.write_bytes(_checksum(payload) + payload)
        except OSError:
            path.unlink(missing_ok=True)
            raise

    def flush(self) -> None:
        for path in self._folder.glob(f"{self._stem}.*.nbc"):
            with suppress(OSError):
                path.unlink()

    def _path(self, key: Any) -> Path:
        """The name leaves out the code, so that a changed kernel replaces its old file."""
        signature, machine, _ = key
        variant = hashlib.sha256(repr((signature, machine)).encode()).hexdigest()[:16]
        return self._folder / f"{self._stem}.{variant}.nbc"


def _checksum(payload: bytes) -> bytes:
    return hashlib.sha256(digest_of_sources() + payload).digest()


@cache
def digest_of_sources() -> bytes:
    """Of all that a kernel may inline. Numba would watch the kernel's own file only."""
    package = Path(__file__).parents[1]
    sources = sorted([*package.glob("kernels/**/*.py"), *package.glob("runtime/*.py")])
    texts = b"".join(path.read_bytes() for path in sources)
    return hashlib.sha256(numba.__version__.encode() + texts).digest()
