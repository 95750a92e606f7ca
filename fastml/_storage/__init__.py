"""What a model stores, in a file or a pickle, and how older states are brought up to date."""

from fastml._storage.fields import Field, Form, either, needed, optional, private, record
from fastml._storage.stored import VERSION, Stored, listed

__all__ = [
    "VERSION",
    "Field",
    "Form",
    "Stored",
    "either",
    "listed",
    "needed",
    "optional",
    "private",
    "record",
]
