"""Checking a dataclass's options by their declared types, and finding a class by its name."""

import importlib
import typing
from collections.abc import Iterable
from dataclasses import dataclass, fields
from enum import Enum
from typing import Annotated, Any

from pydantic import Field, PydanticUserError

from receval_nb.common.errors import InputError, adapter_for, checked

Count = Annotated[int, Field(ge=1)]
Amount = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, lt=1)]


class Takes(Enum):
    """A mark in an argument's `Annotated` type. It says how a notebook or a command line takes the argument."""

    #: A file or folder, or several. A relative path starts from the place where it was written.
    PATH = "path"
    #: Text, however much it looks like a number: one value, or each value of a list or a mapping.
    TEXT = "text"
    #: A list, which a command line may write as `a,b`.
    LIST = "list"
    #: Only Python can give it.
    NOTHING = "nothing"


@dataclass(frozen=True)
class Called:
    """A mark in an argument's `Annotated` type. Its parameter has this name, in which `{}` is the argument's."""

    pattern: str


#: One name or several, such as those of models.
Names = Annotated[Iterable[str] | str, Takes.LIST, Takes.TEXT]
_SCALARS = ("bool", "int", "float", "str", "literal")


def check_options(options: Any) -> None:
    """Check the fields that hold one number, flag or text. Any others are their owner's to check."""
    try:
        hints = typing.get_type_hints(type(options), include_extras=True)
    except NameError:  # an annotation in quotes that cannot be looked up
        hints = {field.name: field.type for field in fields(options)}
    for name in (field.name for field in fields(options) if is_scalar(hints[field.name])):
        object.__setattr__(options, name, checked(name, getattr(options, name), hints[name]))


def is_scalar(hint: Any) -> bool:
    """Whether a type holds one number, flag or text, or None."""
    try:
        schema: Any = adapter_for(hint).core_schema
        return (schema["schema"] if schema["type"] == "nullable" else schema)["type"] in _SCALARS
    except (PydanticUserError, NameError, TypeError):  # a type that pydantic does not know
        return False


def imported(reference: str) -> Any:
    """The class that "package.module:Class" names."""
    module, _, name = reference.partition(":")
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(
            f"{reference} cannot be imported ({error}). Install its package, or work in the folder that holds it."
        ) from None
    if not callable(found):
        raise InputError(f"{reference} is not a class. Name one like package.module:Class.")
    return found
