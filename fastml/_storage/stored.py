"""The base of every model: one state serves `fastml.save`, pickle and `copy.deepcopy`."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ClassVar, Self

from fastml._storage import version_1
from fastml._storage.fields import Field, require_names

VERSION = 2
_LISTED = "stored names"
_UNSET = "not set"  # version 2 may list these instead
_VERSION_KEY = "format version"


class Stored:
    """A class lists in `_stores` what it stores, beyond what its bases do.

    The state is a dict of plain data. Whatever else the object holds, such as its parameters or a
    subclass's attributes, is there under its own name. It also lists its names, so that none can
    go missing unnoticed, while a class may still gain a field that older states lack.
    """

    _stores: ClassVar[tuple[Field, ...]] = ()
    _not_stored: ClassVar[tuple[str, ...]] = ()  # attributes that `_take_attributes` builds again
    # With one of these, or a needed private field, it is fitted and must have all that is needed.
    # Without, it is new or was put together by hand.
    _signs_of_fit: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__setstate__ is not Stored.__setstate__:
            cls.__setstate__ = _completed(cls.__setstate__)  # type: ignore[method-assign]

    @classmethod
    @cache
    def _stored_fields(cls) -> tuple[Field, ...]:
        declared = (vars(base).get("_stores", ()) for base in reversed(cls.__mro__))
        return tuple({field.name: field for fields in declared for field in fields}.values())

    @classmethod
    def _needed_names(cls, state: dict[str, Any]) -> list[str]:
        """The names that the state of a fitted model must have."""
        return [field.name for field in cls._stored_fields() if field.needed]

    def _attributes_to_store(self) -> dict[str, Any]:
        """What is to be stored, as of one moment, by the attributes' names."""
        attributes = self.__dict__.copy()
        return {name: value for name, value in attributes.items() if name not in self._not_stored}

    def _take_attributes(self, attributes: dict[str, Any]) -> None:
        """The reverse of `_attributes_to_store`."""
        self.__dict__.update(attributes)

    def _stored_state(self) -> dict[str, Any]:
        others, stored = self._attributes_to_store(), {}
        for field in self._stored_fields():
            if field.attribute in others:
                stored[field.name] = field.plain(others.pop(field.attribute))
        return {**dict(sorted(others.items())), **stored}

    @classmethod
    def _upgraded_state(cls, state: dict[str, Any], version: int) -> dict[str, Any]:
        """A state of that version as one of the present version."""
        if version > VERSION:
            raise ValueError(
                f"This {cls.__name__} has format version {version}, and this fastml reads up to "
                f"version {VERSION}; upgrade fastml."
            )
        if version == 1:
            state = version_1.upgraded(state, cls._stored_fields())
        if version == 1 or _UNSET in state:
            state = {name: value for name, value in state.items() if name != _UNSET} | {_LISTED: []}
        return state

    def _restore_state(self, state: dict[str, Any]) -> None:
        require_names(state, [_LISTED])
        others = dict(state)
        require_names(others, others.pop(_LISTED))
        fields = [field for field in self._stored_fields() if field.name in others]
        restored = {field.attribute: field.restored(others.pop(field.name)) for field in fields}
        self._take_attributes(others | restored)

    def __getstate__(self) -> dict[str, Any]:
        return {**listed(self._stored_state()), _VERSION_KEY: VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        self.__dict__.pop(_VERSION_KEY, None)
        state = self._upgraded_state(state, state.pop(_VERSION_KEY, 1))
        methods = type(self).__getstate__, type(self).__setstate__
        if methods != (Stored.__getstate__, Stored.__setstate__):  # they may leave out anything
            state[_LISTED] = []
        self._restore_state(state)

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        return twin


def listed(state: dict[str, Any]) -> dict[str, Any]:
    return {**state, _LISTED: list(state)}


def _completed(set_state: Callable[[Any, Any], None]) -> Any:
    """A subclass's `__setstate__` often just fills `__dict__`. Ours then runs on what it left."""

    @wraps(set_state)
    def setting(model: Stored, state: Any) -> None:
        model.__dict__[_VERSION_KEY] = 1  # unless the state says otherwise
        set_state(model, state)
        if _VERSION_KEY in model.__dict__:
            filled, model.__dict__ = model.__dict__, {}
            Stored.__setstate__(model, filled)

    return setting
