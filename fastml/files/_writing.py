"""Writing a file so that it appears whole or not at all."""

import fcntl
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

_DRAFT = ".fastml-{}.tmp"


def write_file(path: Any, *parts: Any) -> None:
    """Write a draft beside `path`, and only then put it in its place.

    What a new file cannot stand in for is written through instead: a pipe, a device, or a file
    whose owner this process may not give to another.
    """
    try:
        if not _replaced(Path(path), parts):
            with open(path, "wb") as file:
                file.writelines(parts)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None  # not the draft's name


def _replaced(path: Path, parts: tuple) -> bool:
    old = path.stat() if path.exists() else None
    if old and not stat.S_ISREG(old.st_mode):
        return False
    path = path.resolve()
    _remove_abandoned_drafts(path.parent)
    with _draft(path.parent) as (draft, file):
        if old:
            new = os.fstat(file.fileno())
            try:
                if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
            except OSError:
                return False
            shutil.copystat(path, draft)  # the mode, and on Linux the access control list
        file.writelines(parts)
        file.flush()
        os.fsync(file.fileno())
        os.replace(draft, path)
    return True


@contextmanager
def _draft(folder: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """A new file, which is locked while its writer lives."""
    while True:
        draft = folder / _DRAFT.format(secrets.token_hex(8))
        with open(draft, "xb") as file:
            try:
                with suppress(OSError):  # where there are no locks, no draft is ever removed
                    fcntl.flock(file, fcntl.LOCK_EX)
                if draft.exists():  # or another writer took it for abandoned, just before the lock
                    yield draft, file
                    return
            finally:
                draft.unlink(missing_ok=True)


def _remove_abandoned_drafts(folder: Path) -> None:
    """Those of writers that were killed, whose locks the system has lifted."""
    for draft in folder.glob(_DRAFT.format("*")):
        with suppress(OSError), open(draft, "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            draft.unlink()
