"""Times in any usual spelling, as int64.

Real times become Unix time in the coarsest of s, ms, us and ns that loses nothing, so the same moments
give the same numbers however they were written. Small numbers only give an order: their unit is "step".
`Times.written` remembers the form that the file had.
"""

import datetime
import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError, require_choice
from receval_nb.io.ids import TEXT
from receval_nb.io.table import ROUNDED, InputTable
from receval_nb.io.written_times import EXCEL_EPOCH, PER_SECOND, SECONDS_PER_DAY, WrittenTimes, finest_unit

TIME_UNITS = ("auto", *PER_SECOND, "step", "position", "excel")
DATE_ORDERS = ("auto", "day_first", "month_first")

#: With fewer users than this, they may all start at the same number by chance.
_FEWEST_USERS = 20
_NUMBER = r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?"
_DAY_AND_MONTH = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b"
_CLOCK = r"(,? +(\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([AaPp][Mm])?))?"


@dataclass(frozen=True)
class Times:
    values: Array
    unit: str
    written: WrittenTimes = field(default_factory=WrittenTimes)

    def to(self, unit: str) -> Array:
        """The values in another unit of real time; a coarser one rounds down."""
        mine, theirs = PER_SECOND.get(self.unit, 1), PER_SECOND.get(unit, 1)
        return self.values * (theirs // mine) if theirs >= mine else self.values // (mine // theirs)

    def on_clock_of(self, log: "Times") -> Array:
        """Convert the values to the scale on which `log` stores its times. A value between two ticks rounds down."""
        if self.written.steps is None and log.written.steps is None:
            return self.to(log.unit)
        numbers = self.values if self.written.steps is None else self.written.steps[self.values]
        if log.written.steps is None:
            return np.floor(numbers).astype(np.int64)
        return np.searchsorted(log.written.steps, numbers, side="right") - 1

    def coarsest(self) -> "Times":
        for unit, ticks in PER_SECOND.items():
            if self.unit in PER_SECOND and not (self.values % (PER_SECOND[self.unit] // ticks)).any():
                return Times(self.to(unit), unit, self.written)
        return self


def read_times(
    table: InputTable, *, unit: str = "auto", date_order: str = "auto", time_format: str | None = None
) -> Times:
    """Parse the column in the role "time", and add the time of day from the role "clock" if the table has it."""
    require_choice("time_unit", unit, TIME_UNITS)
    require_choice("date_order", date_order, DATE_ORDERS)
    times = _formatted(table, time_format) if time_format else _recognised(table, unit, date_order)
    if "clock" not in table:
        return times
    if times.unit not in PER_SECOND:
        raise InputError(
            f"{table.name}: of two time columns, the first must be the date. Swap them, or set time_format."
        )
    return replace(times, values=times.values + _seconds_of_day(table) * PER_SECOND[times.unit])


def is_counter(times: Times, users: Array) -> bool:
    """Whether the times number each user's own events, and so cannot be compared between users.

    The sign of this is that nearly all users start at the same number, 0 or 1, and that they end at different ones.
    """
    if times.unit != "step" or times.values.min() not in (0, 1):
        return False
    spans = pd.Series(times.values).groupby(users).agg(["min", "max"])
    start_together, end_together = (spans["min"] == spans["min"].min()), (spans["max"] == spans["max"].max())
    return bool(len(spans) >= _FEWEST_USERS and start_together.mean() >= 0.8 and end_together.mean() < 0.5)


def _recognised(table: InputTable, unit: str, date_order: str) -> Times:
    if (whole := table.whole_numbers("time")) is not None:
        return _from_numbers(table, whole, unit)
    column = table.frame["time"]
    empty = column.isna() if column.dtype.kind in "iufM" else table.text("time") == ""
    table.refuse(empty, "time", "the time is empty", "Fill it in, or remove the row.")
    if column.dtype.kind == "M":
        return _from_dates(pd.to_datetime(column, utc=True))
    if column.dtype.kind == "f" and column.dtype.itemsize < 8:
        problem = "the time is a 32-bit float, which has lost its last digits"
        table.refuse(column.abs() >= 2**24, "time", problem, "Read the times again, as whole numbers or 64-bit floats.")
    if column.dtype.kind not in "iuf":
        text = table.text("time")
        numeric = text.str.fullmatch(_NUMBER)
        if numeric.mean() < 0.5:
            table.refuse(numeric, "time", "the time is a number among dates", "Write all times one way.")
            return _from_dates(_parse_dates(table, text, date_order))
        remedy = "Export the file again with that column formatted as a whole number."
        table.refuse(text.str.fullmatch(ROUNDED), "time", "the time looks rounded by a spreadsheet", remedy)
    return _from_numbers(table, table.numbers("time"), unit)


def _formatted(table: InputTable, time_format: str) -> Times:
    text = table.text("time")
    try:
        example = datetime.datetime(2000, 1, 1).strftime(time_format)
        padded = text.str.zfill(len(example)) if example.isdigit() else text  # a number loses its leading zero
        dates = pd.to_datetime(padded, format=time_format, utc=True, errors="coerce")
    except (ValueError, TypeError, re.error) as error:
        raise InputError(f"time_format cannot be {time_format!r} ({error}). Write it like '%d/%m/%Y %H:%M'.") from None
    table.refuse(dates.isna(), "time", f"the time does not fit {time_format!r}", "Correct it, or change time_format.")
    return _from_dates(dates, time_format if example.isdigit() else "")


def _seconds_of_day(table: InputTable) -> Array:
    """Parse the time of day as seconds. It may be written as 23:59, 23:59:59, 2359 or 235959, or as the hour alone."""
    text = table.text("clock")
    if text.str.isdecimal().all():
        width = -(-int(text.str.len().max()) // 2) * 2
        text = text.str.zfill(width).str.ljust(6, "0").str.replace(r"(..)(..)(..)", r"\1:\2:\3", regex=True)
    clock = pd.to_datetime("1970-01-01 " + text, format="mixed", utc=True, errors="coerce")
    table.refuse(clock.isna(), "clock", "this is not a time of day", "Write it like 23:59:59.")
    return clock.dt.as_unit("s").astype("int64").to_numpy()


def _from_dates(dates: pd.Series, digits_format: str = "") -> Times:
    return Times(dates.astype("int64").to_numpy(), dates.dt.unit, WrittenTimes("date", digits_format)).coarsest()


def _from_numbers(table: InputTable, values: Array, unit: str) -> Times:
    table.refuse(np.abs(values) > 9e18, "time", "the time is too large", "Give Unix time, or a date.")
    if unit == "auto":
        if (dates := _compact_dates(values)) is not None:
            return dates
        _refuse_year_last_dates(table, values)
        # Each unit's range runs from 1973 to 5138, so the ranges do not overlap.
        size = np.searchsorted([1e8, 1e11, 1e14, 1e17], np.abs(values), side="right")
        usual = int(np.bincount(size).argmax())
        unit = ("step", *PER_SECOND)[usual]
        # Early dates and the placeholders 0 and -1 are small in any unit, and keep their order.
        stray = (size != usual) & (size > 0) & (values > 0) & ((usual > 0) | (values >= 1e9))
        remedy = "Write all times in one unit, or set time_unit if they already are."
        table.refuse(stray, "time", f"most times are in {unit!r}, but this one seems not to be", remedy)
        if unit == "step" and values.min() >= 30_000 and values.max() < 55_000:
            table.notes.append(
                "The times were taken as an order only. If they are spreadsheet dates, set time_unit='excel'."
            )
    written = WrittenTimes("" if unit in ("step", "position") else unit)
    if unit == "excel":
        return Times(np.round((values - EXCEL_EPOCH) * SECONDS_PER_DAY).astype(np.int64), "s", written)
    if values.dtype.kind != "f" or not (values % 1).any():
        return Times(values.astype(np.int64), unit, written).coarsest()
    if unit in ("step", "position", "ns"):
        steps, positions = np.unique(values, return_inverse=True)
        return Times(positions, "step" if unit == "ns" else unit, WrittenTimes(steps=steps))
    finer = finest_unit(unit)
    ticks = np.round(values * (PER_SECOND[finer] // PER_SECOND[unit])).astype(np.int64)
    return Times(ticks, finer, written).coarsest()


def _compact_dates(values: Array) -> Times | None:
    """Read numbers such as 20190131 and 20190131235959 as dates. Return None unless all of them are valid dates."""
    for layout, scale in (("%Y%m%d", 1), ("%Y%m%d%H", 100), ("%Y%m%d%H%M", 10**4), ("%Y%m%d%H%M%S", 10**6)):
        if values.min() >= 19_700_101 * scale and values.max() < 21_000_101 * scale:
            dates = pd.to_datetime(pd.Series(values.astype(np.int64)).astype(TEXT), format=layout, errors="coerce")
            return None if dates.isna().any() else _from_dates(dates, layout)
    return None


def _refuse_year_last_dates(table: InputTable, values: Array) -> None:
    """Raise if all numbers look like dates with the year last, such as 31012019, which do not sort by time."""
    for year, scale in (("%Y", 10**4), ("%y", 100)):
        if values.min() < 101 * scale or values.max() >= 3113 * scale or (values % 1).any():
            continue
        known = np.unique(values).astype(np.int64)
        text = pd.Series(known).astype(TEXT).str.zfill(len(str(scale)) + 3)
        fitting = [
            each + year
            for each in ("%d%m", "%m%d")
            if pd.to_datetime(text, format=each + year, errors="coerce").notna().all()
        ]
        if fitting and len(np.unique(known // scale)) > 3 and np.ptp(known % scale) <= 30:
            remedy = (
                f"If they are dates, set time_format to {' or '.join(map(repr, fitting))}; if not, time_unit to 'step'."
            )
            table.refuse(np.ones(len(values)), "time", "the times look like dates without separators", remedy)


def _parse_dates(table: InputTable, text: pd.Series, date_order: str) -> pd.Series:
    """Dates as UTC. One without a zone is taken to be in UTC already."""
    # The parser reads GMT+2 as POSIX does, with the sign turned round; and 15-06-07 as an hour and an offset.
    text = (
        text.str.replace(r"\s*(?:UTC|GMT)\s*([+-])(\d\d?):?(\d\d)?( \(.*\))?$", _offset, regex=True)
        if text.str.contains("UTC|GMT").any()
        else text
    )
    text = text.str.replace(r"^(\S{6,10})[ T_](\d\d)[-.](\d\d)[-.](\d\d)$", r"\1 \2:\3:\4", regex=True)
    text = text.str.replace(r"^(\S{6,10})[ T_](\d\d)[-.](\d\d)$", r"\1 \2:\3", regex=True)
    dates = pd.to_datetime(text.where(text.str.match(r"\d{4}-\d\d-\d\d")), format="ISO8601", utc=True, errors="coerce")
    if not dates.isna().any():
        return dates
    numeric = text.str.match(_DAY_AND_MONTH)
    day_first = numeric.any() and _day_comes_first(table, text, date_order)
    # Only whole dates pass: the parser would take a missing year or day from today's.
    named_month = text.str.contains(r"[A-Za-z]{3}") & text.str.contains(r"\d\D+\d") & text.str.contains(r"\d{4}")
    whole = numeric | text.str.match(r"\d{4}[./-]\d{1,2}[./-]\d{1,2}") | named_month
    whole |= text.str.fullmatch(r"\d{1,2}[ -][A-Za-z]{3,9}[ -]\d\d" + _CLOCK)
    spelled = {value: _year_first(value, day_first) for value in text[whole & dates.isna()].unique()}
    others = pd.to_datetime(text.map(spelled).astype(TEXT), format="mixed", utc=True, errors="coerce")
    dates = others if dates.isna().all() else dates.dt.as_unit("us").fillna(others.dt.as_unit("us"))
    remedy = "Write it like 2019-01-31 or 2019-01-31 23:59:59, or as Unix time; or set time_format."
    table.refuse(dates.isna(), "time", "the time is not a whole, valid date", remedy)
    return dates


def _offset(zone: re.Match[str]) -> str:
    return f" {zone[1]}{zone[2]:0>2}:{zone[3] or '00'}"


def _day_comes_first(table: InputTable, text: pd.Series, date_order: str) -> bool:
    parts = text.str.extract(_DAY_AND_MONTH).astype(float)
    first, second = parts[0], parts[1]
    third = parts[2]
    # Years vary less than days do. So in 21/04/13, it may well be the year that comes first.
    if (
        date_order == "auto"
        and third.between(1, 31).all()
        and (second <= 12).all()
        and first.nunique() < third.nunique() > 3
    ):
        remedy = "If it does, set time_format, like '%y/%m/%d'; if not, date_order to 'day_first' or 'month_first'."
        table.refuse(first.notna(), "time", "the year could come first", remedy)
    if date_order == "auto" and not (first > 12).any() and not (second > 12).any():
        remedy = "Set date_order to 'day_first' or 'month_first'."
        table.refuse(first.notna() & (first != second), "time", "the day or the month could come first", remedy)
    day_first = bool((first > 12).any()) if date_order == "auto" else date_order == "day_first"
    problem = f"dates are read with the {'day' if day_first else 'month'} first, but this one cannot be"
    remedy = "Write all dates one way, and check date_order."
    table.refuse((second if day_first else first) > 12, "time", problem, remedy)
    return day_first


def _year_first(date: str, day_first: bool) -> str:
    if not (found := re.match(_DAY_AND_MONTH, date)):
        return date
    day, month = (found[1], found[2]) if day_first else (found[2], found[1])
    year = found[3] if len(found[3]) == 4 else ("19" if found[3] >= "69" else "20") + found[3]
    return f"{year}-{month:0>2}-{day:0>2}{date[found.end() :].lstrip(',')}"


def as_dates(times: Array, unit: str) -> Array:
    """Return Unix times as dates in UTC. Times that are only an order stay numbers."""
    return times.astype(np.int64).astype(f"datetime64[{unit}]") if unit in PER_SECOND else times
