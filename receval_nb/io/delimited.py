"""Reading CSV and the like, with any common delimiter and line ending, and any title lines above the header."""

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from receval_nb.common.errors import InputError
from receval_nb.common.words import count
from receval_nb.io.columns import Role, candidates, is_usual, key, match
from receval_nb.io.ids import TEXT
from receval_nb.io.sources import MAX_LINE_BYTES, File
from receval_nb.io.table import InputTable
from receval_nb.io.text import TextFile

SEPARATORS = (",", "\t", ";", "|", "::", " ")
#: A row may have this many empty fields more than the header.
_MOST_EXTRA_FIELDS = 1000
_QUOTING = "Quote values that hold the separator, such as decimal commas, and double the quotes inside them."


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    #: Roughly split, with no regard for a separator inside quotes.
    cells: list[str]
    recognised: int


def find_header(text: TextFile, roles: Mapping[str, Role], sep: str | None = None) -> Header:
    """Find the header: the line and delimiter that match the most roles, or else the first line that is not blank."""
    named = {name: role for name, role in roles.items() if not isinstance(role.chosen, int)}
    lines = [(number, line) for number, line in enumerate(text.head()) if line.strip()] or [(0, "")]
    headers = []
    for number, line in lines:
        for separator in [sep] if sep else SEPARATORS:
            cells = [cell.strip(' "') for cell in line.split(None if separator == " " else separator)]
            found = {i for name, role in named.items() for i in candidates(cells, name, role)[:1]}
            headers.append(Header(number, separator, cells, len(found)))
    # A title may happen to hold the words "user" and "item", so a space is taken for the delimiter only if the next
    # line has as many words.
    width_below = {n: len(below.split()) for (n, _), (_, below) in itertools.pairwise(lines)}
    plausible = [h for h in headers if h.separator != " " or width_below.get(h.line) == len(h.cells)]
    best = max(plausible or headers, key=lambda header: header.recognised)
    if best.recognised >= 2 or best.recognised == len(roles) == 1:
        return best
    first = [header for header in headers if header.line == lines[0][0]]
    return next((header for header in first if len(header.cells) > 1), first[0])


def read_delimited(text: TextFile, roles: Mapping[str, Role], sep: str | None = None) -> InputTable:
    """Read every column as trimmed text. If the file has no header, the columns are named by their positions."""
    header = find_header(text, roles, sep)
    file = text.file
    names = _parse(text.head()[header.line].encode(), header.separator, file, header.line + 1).iloc[0].tolist()
    positions = match(names, roles, str(file))
    stated = [role.chosen for role in roles.values() if role.required or role.chosen is not None]
    by_position = stated and all(isinstance(chosen, int) for chosen in stated)
    has_header = not by_position or any(is_usual(names[i], name) for name, i in positions.items())
    cells = _parse(text.raw.split(b"\n", header.line)[-1], header.separator, file, header.line + 1, len(names))
    cells = _without_extra_fields(cells.iloc[int(has_header) :], len(names), file, has_header)
    blank = _all_equal(cells, dict.fromkeys(cells, ""))
    repeated = _all_equal(cells, {i: names[i] for i in positions.values() or cells}) if has_header else []
    cells.columns = names if has_header else list(map(str, cells.columns))
    if len(blank) or len(repeated):
        cells = cells.drop([*blank, *repeated])
    table = InputTable(cells, str(file), file.source, notes=list(text.notes))
    if skipped := sum(bool(key(line)) for line in text.head()[: header.line]) + len(repeated):
        table.notes.append(f"{file.name}: skipped {count(skipped, 'line')} of title or repeated header.")
    return table.with_roles(positions)


def split_cells(text: TextFile, separator: str) -> pd.DataFrame:
    """Return the trimmed cells of every line, with no regard for a header."""
    first_line = text.head()[0]
    return _parse(text.raw, separator, text.file, 1, first_line.count(separator) + 1)


def _all_equal(cells: pd.DataFrame, values: Mapping[Any, str]) -> Any:
    """The lines on which each of these columns has its value."""
    for column, value in values.items():
        cells = cells[cells[column] == value]
    return cells.index


def _without_extra_fields(cells: pd.DataFrame, width: int, file: File, has_header: bool) -> pd.DataFrame:
    """Cut the rows to the header's `width`, and raise if that would lose a value.

    R writes each row's number before it, without a name in the header. Such a first column is dropped.
    """
    if len(cells.columns) == width:
        return cells
    rows = cells[cells[0] != ""]
    is_numbered = has_header and len(rows) > 1 and list(rows[0]) == [str(n + 1) for n in range(len(rows))]
    if is_numbered and (rows[width] != "").all():
        cells = cells.drop(columns=0).rename(columns=lambda place: place - 1)
    for extra in cells.columns[width:]:
        problem = f"there are more than {width} fields"
        InputTable(cells, str(file), file.source).refuse(cells[extra] != "", extra, problem, _QUOTING)
    return cells.iloc[:, :width]


def _parse(raw: bytes, separator: str, file: File, first_line: int, width: int | None = None) -> pd.DataFrame:
    """Every cell as trimmed text, with the line numbers as the index. Most rows have `width` cells."""
    if separator == " ":
        raw = re.sub(rb"(?m)^ | $", b"", re.sub(rb"[ \t]{2,}|\t", b" ", raw))
    elif len(separator.encode()) > 1:
        raw, separator = raw.replace(separator.encode(), b"\x1f"), "\x1f"
    mark = re.escape(separator.encode())
    if b' "' in raw:
        raw = re.sub(b'(?m)(^|%b) +"' % mark, rb'\1"', raw)
    raw = raw if raw.endswith(b"\n") else raw + b"\n"
    try:
        cells = _rows(raw, separator, width or raw.count(separator.encode()) + 1, quote='"')
        lines = np.arange(len(cells))
        if len(cells) < raw.count(b"\n") or cells.iloc[-1].str.contains("\n").any():
            if separator not in ",;" and _has_merged_rows(cells, separator, width):
                cells = _rows(raw, separator, width or 1, quote=False)
            elif stray := _stray_quote(raw, mark):
                raise InputError(f"{file}, line {stray + first_line - 1}: a quote is not closed. {_QUOTING}")
            spans = 1 + sum(cells[i].str.count("\n").to_numpy() for i in cells)
            lines = np.cumsum(spans) - spans
    except pa.ArrowInvalid as error:
        raise InputError(f"{file} cannot be read as a table ({error!s:.200}). {_QUOTING}") from None
    return cells.set_axis(lines + first_line).apply(lambda column: column.str.strip())


def _rows(raw: bytes, separator: str, width: int, *, quote: str | bool) -> pd.DataFrame:
    """Parse the rows, and pad short ones with empty cells.

    Arrow parses only rows of one width, so the rows of each other width are set aside and parsed in a further call.
    """
    uneven = defaultdict[int, dict[int, str]](dict)

    def set_aside(row: Any) -> str:
        uneven[row.actual_columns][row.number - 1] = row.text
        return "skip" if row.actual_columns <= width + _MOST_EXTRA_FIELDS else "error"

    names = list(map(str, range(width)))
    table = csv.read_csv(
        pa.BufferReader(raw),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=MAX_LINE_BYTES),
        csv.ParseOptions(
            delimiter=separator,
            quote_char=quote,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
    )
    cells = pd.DataFrame({i: pd.array(column, dtype=TEXT) for i, column in enumerate(table.columns)}, copy=False)
    if not uneven:
        return cells
    aside = [place for rows in uneven.values() for place in rows]
    pieces = [cells.set_axis(np.delete(np.arange(len(cells) + len(aside)), aside))] if len(cells) else []
    for own_width, rows in uneven.items():
        pieces.append(
            _rows("\n".join([*rows.values(), ""]).encode(), separator, own_width, quote=quote).set_axis(list(rows))
        )
    return pd.concat(pieces).sort_index().astype(TEXT).fillna("")


def _has_merged_rows(cells: pd.DataFrame, separator: str, width: int | None) -> bool:
    """Whether an unmatched quote made the parser merge several rows into one cell.

    Tab-separated files often hold such quotes. The sign is a cell with a line break and a whole row's delimiters.
    """
    columns = (cells[i][cells[i].str.contains("\n")] for i in cells)
    return any((column.str.count(re.escape(separator)) >= max((width or 1) - 1, 1)).any() for column in columns)


def _stray_quote(raw: bytes, mark: bytes) -> int:
    """Return the line, counted from 1, of the first quoted field that is not properly closed; 0 if there is none."""
    fields = re.finditer(b'(?m)(?:^|(?<=%b))"(?:[^"]++|"")*+(" *(?=%b|$))?' % (mark, mark), raw)
    return next((raw.count(b"\n", 0, field.start()) + 1 for field in fields if not field[1]), 0)
