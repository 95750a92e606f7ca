"""The terms in which a class states what it stores.

A stored name is for good. The attribute and the class behind it are free to change: only the
declaration changes with them, and no file does.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple


class Form(NamedTuple):
    """How a value of a private type becomes plain data, and comes back."""

    kind: Any
    plain: Callable[[Any], Any]
    restored: Callable[[Any], Any]
    fields: tuple["Field", ...] = ()  # of the plain data, if that is a dict


class Field(NamedTuple):
    name: str
    attribute: str
    # A letter for each axis, which stands for one length throughout a model: d for its features
    # and c for its classes. "*" is any leading axes, and a number is the length of its one axis.
    axes: str = ""
    needed: bool = True  # for a fitted model to answer
    form: Form | None = None

    def plain(self, value: Any) -> Any:
        """Users may assign anything to a public attribute, and that is stored as it is."""
        return self.form.plain(value) if self.form and isinstance(value, self.form.kind) else value

    def restored(self, data: Any) -> Any:
        return self.form.restored(data) if self.form and isinstance(data, dict | tuple) else data


def needed(names: str) -> tuple[Field, ...]:
    """Attributes that are stored under their own names, given with their axes: "coef_:kd"."""
    specifications = (word.partition(":") for word in names.split())
    return tuple(Field(name, name, axes) for name, _, axes in specifications)


def optional(names: str) -> tuple[Field, ...]:
    """As `needed`, for those that only some fits set, or that no answer depends on."""
    return tuple(field._replace(needed=False) for field in needed(names))


def private(
    name: str, attribute: str, form: Form | None = None, axes: str = "", needed: bool = True
) -> Field:
    """An attribute under another name. With a space in that, no attribute of a user's has it."""
    return Field(name, attribute, axes, needed, form)


def record(kind: type, *fields: Field) -> Form:
    """A named tuple or a data class, as a dict. A field that is not needed has a default."""

    def plain(value: Any) -> dict[str, Any]:
        return {field.name: field.plain(getattr(value, field.attribute)) for field in fields}

    def restored(data: dict[str, Any]) -> Any:
        require_names(data, [field.name for field in fields if field.needed])
        given = (field for field in fields if field.name in data)
        return kind(**{field.attribute: field.restored(data[field.name]) for field in given})

    return Form(kind, plain, restored, fields)


def either(**forms: Form) -> Form:
    """A value of one of several types, as a dict whose one key says which."""

    def plain(value: Any) -> dict[str, Any]:
        return {name: form.plain(value) for name, form in forms.items() if type(value) is form.kind}

    def restored(data: dict[str, Any]) -> Any:
        ((name, value),) = data.items()
        return forms[name].restored(value)

    return Form(tuple(form.kind for form in forms.values()), plain, restored)


def require_names(data: Iterable[str], names: Iterable[str]) -> None:
    if missing := [name for name in names if name not in data]:
        raise ValueError(f"the stored attribute {missing[0]!r} is missing.")
