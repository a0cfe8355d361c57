"""Columns that were read, and their conversion to ids and numbers with errors that say where."""

import numbers
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError, examples, require_choice
from receval_nb.common.words import listing
from receval_nb.io.columns import key, word_for
from receval_nb.io.ids import TEXT, Coded, arrow
from receval_nb.io.sources import Source

# What a spreadsheet leaves of a long number: six digits at most, then an exponent.
ROUNDED = r"\d[.,]\d{1,5}E\+\d\d"
_WITH_THOUSANDS = "[1-9][0-9]{0,2}([,.' \u00a0\u202f][0-9]{3})+"
_PLAIN_ID = r"[A-Za-z0-9_-]+"
_ERROR_CELLS = ("#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!")
LABELS = dict.fromkeys(["1", "+1", "1.0", "1,0", "true", "t", "yes", "y"], 1)
LABELS |= dict.fromkeys(["0", "-1", "0.0", "0,0", "-1.0", "false", "f", "no", "n"], 0)


@dataclass
class InputTable:
    """A table that was read, with one column in `frame` for each role that was found, such as user or item.

    The frame's index is each row's line (or row) number; for several files, it is the file's name and that number.
    `others` has the columns that play no role.
    """

    frame: pd.DataFrame
    name: str
    source: Source
    unit: str = "line"
    header: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)
    others: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: The name in the header of each role's column.
    named: dict[str, str] = field(default_factory=dict)
    #: The sources of the files after the first, if the table joins several.
    further_sources: tuple[Source, ...] = ()

    @property
    def sources(self) -> tuple[Source, ...]:
        return (self.source, *self.further_sources)

    def with_roles(self, positions: Mapping[str, int]) -> "InputTable":
        """Assign roles to the columns at these positions, and move the rest to `others`."""
        whole = self.frame
        header = tuple(map(str, whole.columns))
        frame = pd.DataFrame({role: whole.iloc[:, i] for role, i in positions.items()}, index=whole.index, copy=False)
        rest: dict[str, int] = {}
        for i in (i for i in range(len(header)) if i not in positions.values()):
            rest[f"{header[i]}.{i}" if header[i] in rest else header[i] or f"Unnamed: {i}"] = i
        others = whole.iloc[:, list(rest.values())].set_axis(list(rest), axis="columns")
        return replace(
            self, frame=frame, header=header, others=others, named={r: header[i] for r, i in positions.items()}
        )

    def take(self, rows: Array) -> "InputTable":
        """Return the rows selected by an array of positions or a boolean mask."""
        others = self.others.iloc[rows] if len(self.others.columns) else self.others
        return replace(self, frame=self.frame.iloc[rows], others=others)

    def other(self, name: str, role: str) -> "InputTable":
        """Return a table with just the column `name` of `others`, under the given role."""
        return replace(self, frame=self.others[name].to_frame(role), notes=[], named={role: name})

    def column_named(self, name: object) -> str:
        """A column's name as the header has it."""
        known = [*self.others, *self.named.values()]
        found = next((each for each in known if key(each) == key(name)), str(name))
        require_choice("A column", found, known)
        return found

    def leftovers(self) -> list[str]:
        """Return the unnamed columns of `others` that are empty or hold a saved pandas index."""
        found = []
        for name in self.others:
            if re.fullmatch(r"Unnamed: .*|index|level_0|__index_level_0__", name):
                cells = self.other(name, "other").text("other")
                if (cells == "").all() or (cells.is_unique and cells.str.isdecimal().all()):
                    found.append(name)
        return found

    def columns_in_words(self, session: str = "", for_models: Collection[str] = ()) -> str:
        """Describe, for a report, which column was read in which role and which were not used."""
        used = [f"{name!r} as the {word_for(role)}" for role, name in self.named.items() if role in self]
        used += [f"{session!r} as the session"] if session in self.others else []
        unused = [name for name in self.others if name != session and name not in for_models]
        ignored = f" Not used: {examples(unused, 12)}." if unused else ""
        return f"{self.source.name}: read {listing(used)}.{ignored}" if used else ""

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, role: str) -> bool:
        return role in self.frame

    def refuse(self, wrong: Any, role: str, problem: str, remedy: str) -> None:
        """Raise if any row is marked wrong, giving the first rows and their values."""
        if not (marked := np.asarray(wrong, dtype=bool)).any():
            return
        rows = self.frame.loc[marked, role]
        places = ", ".join(map(_place, rows.index[:3])) + (f" and {len(rows) - 3:,} more" if len(rows) > 3 else "")
        values = examples(value for value in rows.head(3).dropna() if str(value).strip())
        raise InputError(
            f"{self.name}, {self.unit}{'s' if len(rows) > 1 else ''} {places}: {problem}"
            f"{f' ({values})' if values else ''}. {remedy}"
        )

    def text(self, role: str) -> pd.Series:
        """A column as trimmed text; a missing value is empty, and the float 7.0 is "7"."""
        column = self.frame[role]
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object)
        if column.dtype.kind in "iu":
            column = pd.Series(pc.cast(pa.array(column), pa.large_string()), column.index, dtype=TEXT)
        elif not isinstance(column.dtype, pd.StringDtype):
            column = column.astype(object).map(_as_text, na_action="ignore")
        text = column.astype(TEXT).fillna("").str.strip()
        return text if _is_ascii(text) else text.str.normalize("NFC")

    def ids(self, role: str) -> pd.Series:
        """Ids, kept as text: `007`, `7` and `NA` are three ids."""
        return self.coded(role).text().set_axis(self.frame.index).rename(role)

    def coded(self, role: str) -> Coded:
        column = self.frame[role]
        plain = column.dtype.kind in "iuf" or isinstance(column.dtype, pd.StringDtype)
        codes, values = Coded.of(column if plain else self.text(role))
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iu":
            return Coded(codes, pd.Index(pd.array(pc.cast(pa.array(values), pa.large_string()), dtype=TEXT)))
        if isinstance(values.dtype, pd.StringDtype) and values.str.fullmatch(_PLAIN_ID).all():
            return Coded(codes, values)
        try:
            merged = Coded.of(replace(self, frame=pd.DataFrame({role: values}))._checked_ids(role))
        except InputError:
            self._checked_ids(role)  # the same fault, with the rows that have it
            raise
        return Coded(codes, merged.ids) if len(merged.ids) == len(values) else merged.take(codes)

    def _checked_ids(self, role: str) -> pd.Series:
        column = self.frame[role]
        word = word_for(role)
        if column.dtype.kind == "f":
            exact = 2.0 ** (24 if column.dtype.itemsize < 8 else 53)
            problem = f"the {word} id is a float too large to be exact"
            self.refuse(column.abs().fillna(0) >= exact, role, problem, "Read the ids as text.")
        ids = self.text(role)
        self.refuse(ids == "", role, f"the {word} is empty", "Fill it in, or remove the row.")
        if column.dtype.kind in "iu":
            return ids
        remedy = "Export the file again with that column formatted as text."
        self.refuse(ids.str.fullmatch(ROUNDED), role, f"the {word} id looks rounded by a spreadsheet", remedy)
        problem = f"the {word} id passed through a float, which keeps only its first digits"
        self.refuse(ids.str.fullmatch(r"\d\.\d+[eE]\+\d\d"), role, problem, remedy)
        self.refuse(
            ids.isin(_ERROR_CELLS), role, f"the {word} is a spreadsheet's error", "Correct it, or remove the row."
        )
        # Whole numbers that passed through a float column end in ".0".
        if ids.str.fullmatch(r"\d+\.0+").all() or ids.str.fullmatch(r"-?\d+(\.00?)?").all():
            return ids.str.replace(r"\.0+$", "", regex=True)
        if ids.str.fullmatch(_WITH_THOUSANDS + r"|\d{1,3}").all():
            self.refuse(ids.str.fullmatch(_WITH_THOUSANDS), role, f"the {word} id has a thousands separator", remedy)
        if not _is_ascii(ids) and ids.str.isdigit().all():
            self.refuse(~ids.str.isascii(), role, f"the {word} id has digits of another script", "Use 0 to 9.")
        self.refuse(ids.str.match(r"[\[{].*[,'\"].*[\]}]$"), role, f"the {word} is a list", "Give one row for each.")
        return ids

    def whole_numbers(self, role: str) -> Array | None:
        """Return a text column as integers if it holds nothing but digits, and None otherwise. This is a fast path."""
        column = self.frame[role]
        if not isinstance(column.dtype, pd.StringDtype):
            return None
        text = pa.array(column)
        if (
            text.null_count
            or not pc.all(pc.ascii_is_decimal(text)).as_py()
            or pc.max(pc.binary_length(text)).as_py() > 18
        ):
            return None
        return pc.cast(text, pa.int64()).to_numpy()

    def numbers(self, role: str) -> Array:
        """Finite numbers at full precision. A decimal comma is understood."""
        column = self.frame[role]
        if column.dtype.kind in "iu" and not column.isna().any():
            return column.to_numpy(np.int64)
        if column.dtype.kind in "fb":
            values = column.to_numpy(np.float64, na_value=np.nan)
        else:
            if (whole := self.whole_numbers(role)) is not None:
                return whole
            text = self.text(role).str.removeprefix("+")
            if text.str.fullmatch(r"-?\d{1,18}").all():
                return pc.cast(pa.array(text), pa.int64()).to_numpy()
            commas = text.str.contains(",", regex=False)
            grouped = text.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}")
            if text.str.contains(".", regex=False).any() or (grouped[commas].all() and not commas.all()):
                problem = f"a comma in the {role} could mark decimals or thousands"
                self.refuse(commas, role, problem, "Save the numbers with a decimal point and no commas.")
            text = text.str.replace(",", ".", regex=False)
            readable = text.str.fullmatch(r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
            values = pc.cast(pa.array(text.where(readable, "nan")), pa.float64()).to_numpy()
        problem = f"the {role} is empty or not a finite number"
        self.refuse(~np.isfinite(values), role, problem, "Correct it, or remove the row.")
        return values

    def labels(self, role: str = "label", *, remedy: str = "Use 1 for a click and 0 for none.") -> Array:
        codes, values = Coded.of(self.text(role))
        labels = values.str.lower().map(LABELS).to_numpy(float)[codes]
        self.refuse(np.isnan(labels), role, f"the {role} is not 0 or 1", remedy)
        if {"0", "1"} <= set(values):
            remedy = "Use 1 for a click and 0 for none, and remove rows whose label is unknown."
            self.refuse((values == "-1")[codes], role, f"the {role} is -1, beside both 0 and 1", remedy)
        return labels.astype(bool)


def stacked(tables: Sequence[InputTable], name: str) -> InputTable:
    """Concatenate the tables of several files, so that all their ids and times are parsed the same way."""
    if len(tables) == 1:
        return tables[0]
    if len({frozenset(table.frame.columns) for table in tables}) != 1:
        found = "; ".join(f"{table.source.name} has {', '.join(table.frame.columns)}" for table in tables)
        raise InputError(f"{name} needs the same columns in each file: {found or 'no file was given'}.")
    names = [table.source.name for table in tables]

    def joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat([frame.set_axis(frame.index.get_level_values(-1)) for frame in frames], keys=names)

    return replace(
        tables[0],
        frame=joined([table.frame for table in tables]),
        others=joined([table.others if len(table.others.columns) else table.frame[[]] for table in tables]),
        name=name,
        notes=list(dict.fromkeys(note for table in tables for note in table.notes)),
        further_sources=tuple(source for table in tables for source in table.sources)[1:],
    )


def _place(label: Any) -> str:
    return f"{label[1]} of {label[0]}" if isinstance(label, tuple) else str(label)


def _is_ascii(text: pd.Series) -> bool:
    return pc.all(pc.string_is_ascii(arrow(text)), min_count=0).as_py()


def _as_text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, np.ndarray | list | tuple):
        return str([str(entry) for entry in value])
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral) and value % 1 == 0:
        return str(int(float(value)))
    return str(value)
