"""The error for bad input, and the checks that raise it."""

import difflib
import functools
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, get_args, get_origin

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

_RULES = {"int_type": "Give a whole number.", "float_type": "Give a number.", "bool_type": "Give True or False."}


class InputError(ValueError):
    """Bad input. The message says what was found, where, and what to do."""

    def __init__(self, *faults: str) -> None:
        super().__init__(*faults)
        self.faults = list(faults)

    def __str__(self) -> str:
        if len(self.faults) == 1:
            return self.faults[0]
        return f"{len(self.faults)} faults were found:" + "".join(f"\n- {fault}" for fault in self.faults)

    def _render_traceback_(self) -> list[str]:
        """Return the message alone, which IPython then shows in place of a traceback through the kit's own code."""
        return [f"{type(self).__name__}: {self}", *getattr(self, "__notes__", [])]


class FailedRunsError(InputError):
    """Some runs failed. The results still hold the runs that succeeded."""


class DataWarning(UserWarning):
    """The input can be used, but a conclusion drawn from it may be wrong."""


def closest(name: object, known: Iterable[str], likeness: float = 0.6) -> str:
    """Return the known name that `name` most likely misspells, or "" if none is close."""
    by_lower = {each.lower(): each for each in known}
    close = difflib.get_close_matches(str(name).lower(), by_lower, n=1, cutoff=likeness)
    return by_lower[close[0]] if close else ""


def suggest(name: object, known: Iterable[str]) -> str:
    """Return the hint that ends a message about an unknown name: the closest choice, and all choices.

    >>> suggest("sead", ["seeds", "models"])
    "Did you mean 'seeds'? The choices are: seeds, models."
    """
    choices = list(known)
    close = closest(name, choices)
    hint = f"Did you mean {close!r}? " if close else ""
    return f"{hint}The choices are: {', '.join(choices) or 'none'}."


def examples(values: Iterable[object], most: int = 3) -> str:
    """The first few values, for a message.

    >>> examples("abcde")
    "'a', 'b', 'c' and 2 more"
    """
    shown = list(values)
    text = ", ".join(repr(str(value)[:60]) for value in shown[:most])
    return text + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def require_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} cannot be {value!r}. {suggest(value, choices)}")


@functools.cache
def adapter_for(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint, config=ConfigDict(strict=True, allow_inf_nan=False))


def checked(name: str, value: Any, hint: Any) -> Any:
    """Check a value against a type hint and return it, with NumPy scalars converted to Python's.

    The check is strict: text such as "3" is not accepted as a number.

    >>> checked("epochs", np.int64(3), int | None)
    3
    """
    value = value.item() if isinstance(value, np.generic) else value
    try:
        adapter_for(hint).validate_python(value)
    except ValidationError as error:
        literals = [each for each in (hint, *get_args(hint)) if get_origin(each) is Literal]
        fault = error.errors()[0]
        rule = _RULES.get(fault["type"], f"{fault['msg']}.")
        remedy = suggest(value, map(str, get_args(literals[0]))) if literals else rule
        raise InputError(f"{name} cannot be {value!r}. {remedy}") from None
    return value


def require_int(name: str, value: object, least: int) -> int:
    return checked(name, value, _at_least(least))


@functools.cache
def _at_least(least: int) -> Any:
    return Annotated[int, Field(ge=least)]


def require_flag(name: str, value: object) -> None:
    checked(name, value, bool)


def raise_all(faults: Sequence[str]) -> None:
    """Raise one error that lists every fault, if there are any."""
    if faults:
        raise InputError(*faults)
