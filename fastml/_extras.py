"""Imports of the packages that only an extra installs."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Makes a failed import in the block say how to get the package."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        raise ModuleNotFoundError(
            f"This needs {package}, from fastml's {extra!r} extra. In a clone of fastml, run: "
            f'pip install ".[{extra}]". Once fastml is installed, '
            f'pip install "fastml-engine[{extra}]" does the same anywhere.',
            name=error.name,
        ) from error
