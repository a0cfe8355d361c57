"""The global time split: its options, the times at which it cuts the data, and its description."""

import contextlib
import datetime
import math
import numbers
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError
from receval_nb.common.words import count
from receval_nb.datasets.dataset import GAP, TEST, TRAIN, VALIDATION
from receval_nb.io.times import PER_SECOND
from receval_nb.io.written_times import WrittenTimes

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
#: ISO text in UTC, a duration such as "30min", or a number in the unit of the log's file.
Time = str | float | None
#: The options that only a time split has.
TIME_OPTIONS = ("test_from", "validation_from", "test_until", "gap")
#: Ties may stretch the test period to twice its share, or to this share of the events.
_MOST_TESTED = 0.5
_CATALOGUES = {
    "drop": "The catalogue is that of the training period, and later events on other items are left out.",
    "miss": "The catalogue is that of the training period, and later events on other items are misses for every model.",
    "rank": "An item is a candidate for the queries after its first event, and that event is left out.",
}


class Cuts(NamedTuple):
    """The first time of each period after training. Without a gap, the last two are equal."""

    validation: int
    gap: int
    test: int

    def parts(self, times: Array) -> Array:
        """Return the part of the split that each time lies in."""
        return np.array([TRAIN, VALIDATION, GAP, TEST], dtype=np.int8)[np.searchsorted(self, times, side="right")]


@dataclass(frozen=True)
class TimeSplit:
    """A protocol's options that say where the data is cut."""

    test_share: float
    validation_share: float
    test_from: Time
    validation_from: Time
    test_until: Time
    gap: Time
    #: The events that the filter counts: those of the "training" period, or "all".
    filter_on: str
    #: Whether this is for a refit, whose training period takes the validation period in.
    is_refit: bool
    #: What becomes of later events on items outside the catalogue: "drop", "miss" or "rank".
    new_items: str

    def are_before_the_end(self, times: Array, unit: str, written: WrittenTimes) -> Array:
        """Mark the events that `test_until` leaves in."""
        if unit == "position":
            fact = "holdout='time' needs times, and this data has only each user's order."
            raise InputError(Caution(fact, "Use holdout='last'."))
        if self.test_until is None:
            return np.ones(len(times), dtype=bool)
        kept = times < _in_unit("test_until", self.test_until, unit, written, times)
        if not kept.any():
            raise InputError(f"test_until={self.test_until!r} leaves no event: {_advice_on_span(times, unit, written)}")
        return kept

    def cuts(self, times: Array, unit: str, written: WrittenTimes) -> Cuts:
        has_test = self.test_share or self.test_from is not None
        if not has_test or not (self.validation_share or self.validation_from is not None):
            raise InputError("holdout='time' needs test_share and validation_share above 0, such as 0.1 each.")
        clock = np.sort(times)
        test = (
            last_share(clock, self.test_share) if self.test_from is None else self._start_of_test(clock, unit, written)
        )
        gap = test - self._length_of_gap(unit, written)
        if self.gap and gap <= clock[0]:
            raise InputError(f"gap={self.gap!r} leaves no event to train on. Shorten it.")
        validation = self._start_of_validation(clock, gap, unit, written)
        if validation in (clock[0], gap):
            fact = "The log is so small, or so many events share a time, that a period of the time split is empty."
            raise InputError(Caution(fact, "Change test_share or validation_share, or use holdout='last'."))
        if self.test_from is None and (found := (clock >= test).mean()) > max(_MOST_TESTED, 2 * self.test_share):
            fact = f"So many events share a time that the test period would hold {found:.0%} of them."
            raise InputError(Caution(fact, "Use holdout='last', or choose its start with test_from."))
        return Cuts(validation, gap, test)

    def end_of_training(self, cuts: Cuts) -> int:
        return cuts.gap if self.is_refit else cuts.validation

    def describe(self, periods: str = "", *, keeps_new_items: bool = False) -> str:
        """Return its sentences of the methods paragraph. `periods` says where the cuts fell, if that is known."""
        test = f"about the last {self.test_share * 100:g}% of the events"
        validation = f"about {self.validation_share * 100:g}% before them"
        if self.test_from is not None:
            test = f"the events from {self.test_from} on"
        if self.validation_from is not None:
            validation = f"those from {self.validation_from} on before them"
        periods = periods or f"the test period has {test}, and the validation period {validation}"
        text = f"So that no model trains on a later event, the data is cut at two global times: {periods}."
        if self.test_until is not None:
            text = f"Events from {self.test_until} on are left out. {text}"
        if self.gap:
            length = self.gap if isinstance(self.gap, str) else f"{self.gap:,} units of the data's time"
            text += (
                f" A gap of {length} lies between validation and test. Its events are not trained on, but stay in "
                "the histories."
            )
        if self.filter_on == "training" and not keeps_new_items:
            text += f" {_CATALOGUES[self.new_items]}"
        return text

    def _start_of_test(self, clock: Array, unit: str, written: WrittenTimes) -> int:
        assert self.test_from is not None
        time = _in_unit("test_from", self.test_from, unit, written, clock)
        if not int(clock[0]) < time <= int(clock[-1]):
            before = "" if self.test_until is None else f"before test_until={self.test_until!r}, "
            raise InputError(
                f"test_from={self.test_from!r} leaves no event on one side: {before}"
                f"{_advice_on_span(clock, unit, written)}"
            )
        return time

    def _start_of_validation(self, clock: Array, end: int, unit: str, written: WrittenTimes) -> int:
        before = clock[clock < end]
        if not len(before):
            return end
        if self.validation_from is not None:
            time = _in_unit("validation_from", self.validation_from, unit, written, clock)
            if not int(before[0]) < time <= int(before[-1]):
                raise InputError(
                    f"validation_from={self.validation_from!r} leaves no event on one side: before the test period, "
                    f"{_advice_on_span(before, unit, written)}"
                )
            return time
        if self.test_from is not None or self.gap:
            return last_share(before, self.validation_share)
        start = last_share(clock, self.test_share + self.validation_share)
        wanted = self.validation_share * len(clock)
        # Ties at the test's start can take up the share that was meant for validation.
        return start if (before >= start).sum() >= wanted / 2 else last_share(before, wanted / len(before))

    def _length_of_gap(self, unit: str, written: WrittenTimes) -> int:
        if not isinstance(self.gap, str):
            return written.stored_length("gap", self.gap, unit) if self.gap else 0
        _require_real_times("gap", self.gap, "a duration", unit)
        return -(-pd.Timedelta(self.gap).value * PER_SECOND[unit] // 10**9)


def _in_unit(option: str, time: str | float, unit: str, written: WrittenTimes, times: Array) -> int:
    if not isinstance(time, str):
        return written.stored_time(option, time, unit, times)
    _require_real_times(option, time, "a date", unit)
    since = datetime.datetime.fromisoformat(time).replace(tzinfo=datetime.UTC) - _EPOCH
    return -(-(since // datetime.timedelta(microseconds=1)) * PER_SECOND[unit] // 10**6)


def _require_real_times(option: str, value: str, kind: str, unit: str) -> None:
    if unit not in PER_SECOND:
        raise InputError(f"{option}={value!r} is {kind}, but this data's times are only an order. Give a number.")


def _advice_on_span(times: Array, unit: str, written: WrittenTimes) -> str:
    ends = np.array([times.min(), times.max()])
    first, last = ends.astype(f"datetime64[{unit}]") if unit in PER_SECOND else map(written.written_step, ends)
    return (
        f"the data runs from {first} to {last}. Choose a time between them, and write a date as text, like "
        "'2020-01-31'."
    )


def clean_time(given: object, option: str = "test_from") -> Time:
    """Return a date as ISO text in UTC, or a number in the unit of the log's file.

    >>> clean_time("2020-01-31"), clean_time("2020-01-31T02:00+02:00"), clean_time(7.0)
    ('2020-01-31', '2020-01-31', 7)
    """
    if given is None or given == "":
        return None
    if _is_number(given):
        return float(given) if given % 1 else int(given)  # type: ignore[arg-type, call-overload, operator]
    try:
        text = pd.Timestamp(given).isoformat() if isinstance(given, datetime.date | np.datetime64) else str(given)
        time = datetime.datetime.fromisoformat(text.strip())
    except ValueError:
        raise InputError(
            f"{option} cannot be {given!r}. Write a date like '2020-01-31', or a time as a number."
        ) from None
    if time.tzinfo:
        time = time.astimezone(datetime.UTC).replace(tzinfo=None)
    return time.isoformat(" ").removesuffix(" 00:00:00")


def clean_gap(given: object) -> Time:
    """Return a duration as text, or a number in the unit of the log's file; or None for no gap.

    >>> clean_gap("30min"), clean_gap(datetime.timedelta(days=1)), clean_gap("1800"), clean_gap(0)
    ('30min', '1 days 00:00:00', 1800, None)
    """
    if given is None or given == "":
        return None
    with contextlib.suppress(ValueError):
        given = float(given) if isinstance(given, str) else given
    if isinstance(given, str | datetime.timedelta | np.timedelta64):
        with contextlib.suppress(ValueError):
            if (length := pd.Timedelta(given)) >= pd.Timedelta(0):
                text = given if isinstance(given, str) else str(length)
                return text if length else None
    elif _is_number(given) and given >= 0:  # type: ignore[operator]
        return clean_time(given) or None
    raise InputError(f"gap cannot be {given!r}. Write a duration like '30min' or '2 days', or a number from 0 up.")


def _is_number(given: object) -> bool:
    return isinstance(given, numbers.Real) and not isinstance(given, bool) and math.isfinite(given)


def as_option(time: int, unit: str, written: WrittenTimes) -> Time:
    """Return one of the data's times as `test_from` takes it."""
    if unit not in PER_SECOND:
        return written.written_step(time)
    return clean_time(np.array(time).astype(f"datetime64[{unit}]")[()])


def duration_in_words(length: float, unit: str) -> str:
    """
    >>> duration_in_words(3 * 86_400, "s"), duration_in_words(90_000, "ms"), duration_in_words(7, "step")
    ('3 days', '90 seconds', '7 steps')
    """
    if unit not in PER_SECOND:
        return count(round(length), "step")
    seconds = length / PER_SECOND[unit]
    sizes = {"day": 86_400, "hour": 3600, "minute": 60}
    name = next((name for name, size in sizes.items() if seconds >= 2 * size), "second")
    return count(round(seconds / sizes.get(name, 1)), name)


def last_share(clock: Array, share: float) -> int:
    """Return the time from which on the sorted `clock` has this share of its events."""
    return int(clock[-min(max(round(share * len(clock)), 1), len(clock))])
