"""Times in any usual spelling, as int64.

Real times become Unix time in the coarsest of s, ms, us and ns that loses nothing, so the same moments
give the same numbers however they were written. Small numbers only give an order: their unit is "step".
"""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.common.errors import require_choice
from receval_nb.io.table import ROUNDED, InputTable

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
TIME_UNITS = ("auto", *PER_SECOND, "step", "excel")
DATE_ORDERS = ("auto", "day_first", "month_first")

_NUMBER = r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?"
_DAY_AND_MONTH = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b"
_CLOCK = r"(,? +(\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([AaPp][Mm])?))?"


@dataclass(frozen=True)
class Times:
    values: Array
    unit: str

    def to(self, unit: str) -> Array:
        """The values in another unit of real time; a coarser one rounds down."""
        mine, theirs = PER_SECOND.get(self.unit, 1), PER_SECOND.get(unit, 1)
        return self.values * (theirs // mine) if theirs >= mine else self.values // (mine // theirs)

    def coarsest(self) -> "Times":
        for unit, ticks in PER_SECOND.items():
            if self.unit in PER_SECOND and not (self.values % (PER_SECOND[self.unit] // ticks)).any():
                return Times(self.to(unit), unit)
        return self


def read_times(table: InputTable, *, unit: str = "auto", date_order: str = "auto") -> Times:
    require_choice("time_unit", unit, TIME_UNITS)
    require_choice("date_order", date_order, DATE_ORDERS)
    column = table.frame["time"]
    empty = column.isna() if column.dtype.kind in "iufM" else table.text("time") == ""
    table.refuse(empty, "time", "the time is empty", "Fill it in, or remove the row.")
    if column.dtype.kind == "M":
        return _from_dates(pd.to_datetime(column, utc=True))
    if column.dtype.kind not in "iuf":
        text = table.text("time")
        numeric = text.str.fullmatch(_NUMBER)
        if numeric.mean() < 0.5:
            table.refuse(numeric, "time", "the time is a number among dates", "Write all times one way.")
            return _from_dates(_parse_dates(table, text, date_order))
        remedy = "Export the file again with that column formatted as a whole number."
        table.refuse(text.str.fullmatch(ROUNDED), "time", "the time looks rounded by a spreadsheet", remedy)
    return _from_numbers(table, table.numbers("time"), unit)


def _from_dates(dates: pd.Series) -> Times:
    return Times(dates.astype("int64").to_numpy(), dates.dt.unit).coarsest()


def _from_numbers(table: InputTable, values: Array, unit: str) -> Times:
    table.refuse(np.abs(values) > 9e18, "time", "the time is too large", "Give Unix time, or a date.")
    if unit == "auto":
        if (dates := _compact_dates(values)) is not None:
            return _from_dates(dates)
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
    if unit == "excel":
        return Times(np.round((values - 25_569) * 86_400).astype(np.int64), "s")
    if values.dtype.kind != "f" or not (values % 1).any():
        return Times(values.astype(np.int64), unit).coarsest()
    if unit in ("step", "ns"):
        return Times(np.unique(values, return_inverse=True)[1], "step")
    finer = "us" if unit == "s" or unit == "ms" else "ns"
    return Times(np.round(values * (PER_SECOND[finer] // PER_SECOND[unit])).astype(np.int64), finer).coarsest()


def _compact_dates(values: Array) -> pd.Series | None:
    """Numbers that all spell a date, as 20190131 and 20190131235959 do."""
    for layout, scale in (("%Y%m%d", 1), ("%Y%m%d%H%M", 10**4), ("%Y%m%d%H%M%S", 10**6)):
        if values.min() >= 19_700_101 * scale and values.max() < 21_000_101 * scale:
            dates = pd.to_datetime(pd.Series(values.astype(np.int64)).astype("str"), format=layout, errors="coerce")
            return None if dates.isna().any() else dates
    return None


def _parse_dates(table: InputTable, text: pd.Series, date_order: str) -> pd.Series:
    """Dates as UTC. One without a zone is taken to be in UTC already."""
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
    others = pd.to_datetime(text.map(spelled).astype("str"), format="mixed", utc=True, errors="coerce")
    dates = others if dates.isna().all() else dates.dt.as_unit("us").fillna(others.dt.as_unit("us"))
    remedy = "Write it like 2019-01-31 or 2019-01-31 23:59:59, or as Unix time."
    table.refuse(dates.isna(), "time", "the time is not a whole, valid date", remedy)
    return dates


def _day_comes_first(table: InputTable, text: pd.Series, date_order: str) -> bool:
    parts = text.str.extract(_DAY_AND_MONTH).astype(float)
    first, second = parts[0], parts[1]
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
