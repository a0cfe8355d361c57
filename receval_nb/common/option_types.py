"""Checking a dataclass's options by their declared types, and finding a class by its name."""

import importlib
import math
import numbers
import types
import typing
from dataclasses import fields
from typing import Annotated, Any, Literal, NamedTuple

from receval_nb.common.errors import InputError, require_choice, require_flag


class Limits(NamedTuple):
    fits: typing.Callable[[Any], bool]
    words: str


Count = Annotated[int, Limits(lambda value: value >= 1, "of at least 1")]
Amount = Annotated[float, Limits(lambda value: value >= 0, "from 0 up")]
Positive = Annotated[float, Limits(lambda value: value > 0, "above 0")]
Share = Annotated[float, Limits(lambda value: 0 <= value < 1, "from 0 to under 1")]

_NUMBERS = {int: (numbers.Integral, "a whole number"), float: (numbers.Real, "a number")}


def check_options(options: Any) -> None:
    """It knows bool, int, float, str, `Literal`, the types above, and any of them or None. Others pass unchecked."""
    try:
        hints = typing.get_type_hints(type(options), include_extras=True)
    except NameError:  # an annotation in quotes that cannot be looked up
        hints = {field.name: field.type for field in fields(options)}
    for field in fields(options):
        _check(field.name, getattr(options, field.name), hints[field.name])


def _check(name: str, value: Any, hint: Any) -> None:
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        if len(inner) == 2 and inner[1] is types.NoneType and value is not None:
            _check(name, value, inner[0])
    elif origin is Literal and all(isinstance(choice, str) for choice in inner):
        require_choice(name, value, inner)
    elif hint is bool:
        require_flag(name, value)
    elif hint is str and not isinstance(value, str):
        raise InputError(f"{name} must be text, not {value!r}.")
    elif (plain := inner[0] if origin is Annotated else hint) in _NUMBERS:
        kind, words = _NUMBERS[plain]
        limits = [each for each in inner if isinstance(each, Limits)]
        is_number = isinstance(value, kind) and not isinstance(value, bool) and math.isfinite(typing.cast(float, value))
        if not is_number or not all(each.fits(value) for each in limits):
            raise InputError(f"{name} must be {' '.join([words, *(each.words for each in limits)])}, not {value!r}.")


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
