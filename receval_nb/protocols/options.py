"""Declaring a protocol's option: its default, its name for a reader, and whether it can open a leak."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from enum import Enum
from typing import Any

#: Stands where an option has no such value, since None is a value too.
UNSET: Any = object()


class InPeriods(Enum):
    """How the periods without leaks set an option, where that is not a fixed value."""

    #: As the study has it, after the data has decided what was left open.
    SAME = "same"
    #: As the user gave it, so that a time split decides what was left open.
    AS_GIVEN = "as given"


@dataclass(frozen=True, kw_only=True)
class Option:
    #: What a report calls it.
    label: str
    #: Its value in a period without leaks, or one of `InPeriods`.
    in_periods: Any = InPeriods.SAME
    #: What any other value than that shows a model. It is empty if the split's audit looks for the leak in the data.
    leak: str = ""
    #: If the option is left open: its value under a time split, and under any other holdout.
    by_time: Any = UNSET
    otherwise: Any = UNSET
    #: A study does not record the option at this value, so that it equals a study from before the option existed.
    unrecorded: Any = UNSET


def harmless(default: Any, label: str, **details: Any) -> Any:
    """Declare an option that cannot show a model its future, whatever its value. `details` are those of `Option`."""
    return field(default=default, metadata={"option": Option(label=label, **details)})


def audited(default: Any, label: str, *, leak_free: Any, **details: Any) -> Any:
    """Declare an option whose leak depends on the data, and which a check of the audit measures."""
    return harmless(default, label, in_periods=leak_free, **details)


def leaky(default: Any, label: str, *, leak_free: Any, leak: str, **details: Any) -> Any:
    """Declare an option that opens a leak at any value but `leak_free`. The sentence `leak` goes into the report."""
    return harmless(default, label, in_periods=leak_free, leak=leak, **details)


def options_of(protocol: Any) -> Mapping[str, Option]:
    """Return the options of a protocol or its class. A field that does not say whether it can leak is refused."""
    if undeclared := [each.name for each in fields(protocol) if "option" not in each.metadata]:
        raise TypeError(f"Declare the protocol's option {undeclared[0]} with harmless(), audited() or leaky().")
    return {each.name: each.metadata["option"] for each in fields(protocol)}
