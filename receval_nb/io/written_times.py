"""The format of a file's times, so that an option such as `test_until` can be given in that same format."""

import datetime
import math
import warnings
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from receval_nb.common.arrays import Array
from receval_nb.common.errors import DataWarning, InputError

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
#: A spreadsheet's number for the day on which Unix time starts.
EXCEL_EPOCH = 25_569
SECONDS_PER_DAY = 86_400
_UNIT_NAMES = {
    "s": "seconds",
    "ms": "milliseconds",
    "us": "microseconds",
    "ns": "nanoseconds",
    "excel": "a spreadsheet's days",
}
#: A number that is this many times larger or smaller than the log's times was meant in another unit.
_OTHER_UNIT = 100


@dataclass(frozen=True, eq=False)
class WrittenTimes:
    """The form of a file's time column. By default, its numbers are the stored ones.

    The methods convert a user's numbers. Their `stored_unit` is the dataset's `time_unit`.
    """

    #: "s", "ms", "us", "ns" or "excel" for real times that were numbers, and "date" for dates.
    unit: str = ""
    #: The `strptime` pattern of dates that were written as one number, such as 20190131.
    digits_format: str = ""
    #: The sorted values of an order that has fractions. Each time is stored as its position among them.
    steps: Array | None = None

    def stored_time(self, option: str, number: float, stored_unit: str, times: Array) -> int:
        """Return the first stored time at or after `number`. `times` are the log's stored times."""
        if self.steps is not None:
            return int(np.searchsorted(self.steps, number))
        if self.digits_format:
            return self._seconds_of_digits(option, number) * PER_SECOND[stored_unit]
        if stored_unit not in PER_SECOND:
            return math.ceil(number)
        time = self._converted(Fraction(str(number)) - (EXCEL_EPOCH if self.unit == "excel" else 0), stored_unit)
        first, last = int(times.min()), int(times.max())
        if time > _OTHER_UNIT * last > 0 or (time <= first and _OTHER_UNIT * time < last):
            raise InputError(
                f"{option}={number} is far from every time in the log, when read in {self._unit_name(stored_unit)}. "
                "Give a number in that unit, or write a date as text, like '2020-01-31'."
            )
        return time

    def stored_length(self, option: str, number: float, stored_unit: str) -> int:
        """Return a length of time in the stored unit, rounded up."""
        if self.steps is not None:
            raise InputError(
                f"{option} cannot be measured on times that are an order with fractions. Multiply the times and "
                f"{option} so that all are whole numbers; or, if they are real times, set time_unit."
            )
        if self.digits_format:
            raise InputError(
                f"{option}={number} has no unit, since the log's times are dates. Write it like '30min' or '2 days'."
            )
        if stored_unit not in PER_SECOND:
            return math.ceil(number)
        if self.unit == "date" and stored_unit != "s":
            warnings.warn(
                f"{option}={number} was read in {self._unit_name(stored_unit)}, since the log's dates are that "
                "precise. To choose the unit, write it like '30min' or '2 days'.",
                DataWarning,
                stacklevel=2,
            )
        return self._converted(Fraction(str(number)), stored_unit)

    def written_step(self, time: int) -> float:
        """Return the number that the file has for a stored time, if its times are only an order."""
        return time if self.steps is None else float(self.steps[time])

    def _converted(self, number: Fraction, stored_unit: str) -> int:
        """Convert a number from the file's unit to the stored unit.

        Fractions are first rounded as the file's own were, so that a time copied from the file matches its event.
        """
        if self.unit == "excel":
            return round(number * SECONDS_PER_DAY) * PER_SECOND[stored_unit]
        unit = self.unit if self.unit in PER_SECOND else stored_unit
        finest = PER_SECOND[finest_unit(unit)]
        ticks = round(number * finest / PER_SECOND[unit])
        return math.ceil(Fraction(ticks * PER_SECOND[stored_unit], finest))

    def _unit_name(self, stored_unit: str) -> str:
        return _UNIT_NAMES.get(self.unit) or _UNIT_NAMES[stored_unit]

    def _seconds_of_digits(self, option: str, number: float) -> int:
        example = datetime.datetime(2020, 1, 31).strftime(self.digits_format)
        digits = str(number).zfill(len(example))
        try:
            date = datetime.datetime.strptime(digits, self.digits_format)
        except ValueError:
            raise InputError(
                f"{option}={number} is no date as the log writes them, like {example}. Write it that way, or as text, "
                "like '2020-01-31'."
            ) from None
        return int(date.replace(tzinfo=datetime.UTC).timestamp())


def finest_unit(unit: str) -> str:
    """Return the unit to which the fractions of a time in `unit` are rounded."""
    return "us" if unit in ("s", "ms") else "ns"
