"""The error for bad input, and the checks that raise it."""

import difflib
import numbers
from collections.abc import Iterable, Sequence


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
        """A notebook shows this in place of the traceback, whose frames are the kit's and tell the user nothing."""
        return [f"{type(self).__name__}: {self}", *getattr(self, "__notes__", [])]


class FailedRunsError(InputError):
    """Some runs failed, and the results hold the others."""


class DataWarning(UserWarning):
    """The input can be used, but a conclusion drawn from it may be wrong."""


def closest(name: object, known: Iterable[str], likeness: float = 0.6) -> str:
    """The known name that this one may be a misspelling of, or nothing."""
    by_lower = {each.lower(): each for each in known}
    close = difflib.get_close_matches(str(name).lower(), by_lower, n=1, cutoff=likeness)
    return by_lower[close[0]] if close else ""


def suggest(name: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown name.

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


def require_int(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def require_share(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}.")


def require_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be True or False, not {value!r}.")


def raise_all(faults: Sequence[str]) -> None:
    """Raise one error that lists every fault, if there are any."""
    if faults:
        raise InputError(*faults)
