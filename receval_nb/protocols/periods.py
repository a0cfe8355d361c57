"""The two times at which a time split cuts the data."""

import datetime
import math
import numbers
from dataclasses import dataclass

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError
from receval_nb.io.times import PER_SECOND


@dataclass(frozen=True)
class Periods:
    test_share: float
    validation_share: float
    test_from: str | int | None
    #: The events that the filter counts: those of the "training" period, or "all".
    filter_on: str

    def cuts(self, times: Array, unit: str) -> Array:
        """The first time of the validation period, and that of the test period."""
        if unit == "position":
            fact = "holdout='time' needs times, and this data has only each user's order."
            raise InputError(Caution(fact, "Use holdout='last'."))
        if not self.validation_share or (not self.test_share and self.test_from is None):
            raise InputError("holdout='time' needs test_share and validation_share above 0, such as 0.1 each.")
        clock = np.sort(times)
        if self.test_from is None:
            cuts = [_last_share(clock, self.test_share + self.validation_share), _last_share(clock, self.test_share)]
        else:
            test = self._time_of_test(clock, unit)
            cuts = [_last_share(clock[clock < test], self.validation_share), test]
        if cuts[0] == clock[0] or cuts[0] == cuts[1]:
            fact = "So many events share a time that the training or the validation period is empty."
            raise InputError(Caution(fact, "Change test_share or validation_share, or use holdout='last'."))
        return np.array(cuts)

    def _time_of_test(self, clock: Array, unit: str) -> int:
        time = self.test_from
        if isinstance(time, str):
            if unit not in PER_SECOND:
                raise InputError(
                    f"test_from={time!r} is a date, but this data's times are only an order. Give a number."
                )
            since = datetime.datetime.fromisoformat(time).replace(tzinfo=datetime.UTC) - _EPOCH
            time = -(-(since // datetime.timedelta(microseconds=1)) * PER_SECOND[unit] // 10**6)
        assert time is not None
        if not int(clock[0]) < time <= int(clock[-1]):
            ends = clock[[0, -1]].astype(f"datetime64[{unit}]") if unit in PER_SECOND else clock[[0, -1]]
            raise InputError(
                f"test_from={self.test_from!r} leaves no event on one side: the data runs from {ends[0]} to {ends[1]}. "
                "Choose a time between them, and write a date as text, like '2020-01-31'."
            )
        return time


_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def clean_time(given: object) -> str | int | None:
    """A date as ISO text in UTC, or a number in the data's own unit.

    >>> clean_time("2020-01-31"), clean_time("2020-01-31T02:00+02:00"), clean_time(7.0)
    ('2020-01-31', '2020-01-31', 7)
    """
    if given is None or given == "":
        return None
    if isinstance(given, numbers.Real) and not isinstance(given, bool) and math.isfinite(given):
        return int(math.ceil(given))  # noqa: RUF046
    try:
        text = pd.Timestamp(given).isoformat() if isinstance(given, datetime.date | np.datetime64) else str(given)
        time = datetime.datetime.fromisoformat(text.strip())
    except ValueError:
        raise InputError(
            f"test_from cannot be {given!r}. Write a date like '2020-01-31', or a time as a number."
        ) from None
    if time.tzinfo:
        time = time.astimezone(datetime.UTC).replace(tzinfo=None)
    return time.isoformat(" ").removesuffix(" 00:00:00")


def _last_share(clock: Array, share: float) -> int:
    return int(clock[-min(max(round(share * len(clock)), 1), len(clock))])
