"""Delimited text as people save it: any usual separator and line end, with a title or not."""

import csv
import io
import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from receval_nb.common.errors import InputError
from receval_nb.common.words import count
from receval_nb.io.columns import Role, candidates, is_usual, key, match
from receval_nb.io.ids import TEXT
from receval_nb.io.sources import File
from receval_nb.io.table import InputTable
from receval_nb.io.text import TextFile

_SEPARATORS = (",", "\t", ";", "|", "::", " ")


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    cells: list[str]
    recognised: int


def find_header(text: TextFile, roles: Mapping[str, Role], sep: str | None = None) -> Header:
    """The line and separator that name the most roles; failing that, the first line that has content."""
    named = {name: role for name, role in roles.items() if not isinstance(role.chosen, int)}
    lines = [(number, line) for number, line in enumerate(text.head()) if line.strip()] or [(0, "")]
    headers = []
    for number, line in lines:
        for separator in [sep] if sep else _SEPARATORS:
            cells = _split(line, separator)
            found = {i for name, role in named.items() for i in candidates(cells, name, role)[:1]}
            headers.append(Header(number, separator, cells, len(found)))
    # A title may happen to hold the words "user" and "item", so spaces count only if the next line agrees.
    width_below = {n: len(below.split()) for (n, _), (_, below) in itertools.pairwise(lines)}
    plausible = [h for h in headers if h.separator != " " or width_below.get(h.line) == len(h.cells)]
    best = max(plausible or headers, key=lambda header: header.recognised)
    if best.recognised >= 2 or best.recognised == len(roles) == 1:
        return best
    first = [header for header in headers if header.line == lines[0][0]]
    return next((header for header in first if len(header.cells) > 1), first[0])


def read_delimited(text: TextFile, roles: Mapping[str, Role], sep: str | None = None) -> InputTable:
    """All columns, as trimmed text. Without a header, they are named by their positions."""
    header = find_header(text, roles, sep)
    file = text.file
    positions = match(header.cells, roles, str(file))
    stated = [role.chosen for role in roles.values() if role.required or role.chosen is not None]
    by_position = stated and all(isinstance(chosen, int) for chosen in stated)
    has_header = not by_position or any(is_usual(header.cells[i], name) for name, i in positions.items())
    skipped = header.line + has_header
    cells = _parse_tidy(text, header, skipped)
    if cells is None:
        body = text.content.split("\n", skipped)[-1] if text.content.count("\n") >= skipped else ""
        cells = _without_spare(_parse(body, header, file, first_line=skipped + 1), file, has_header)
    cells = cells.apply(lambda column: column.str.strip())
    idle = _all_equal(cells, dict.fromkeys(cells, ""))
    repeated = (
        _all_equal(cells, {i: header.cells[i].strip() for i in positions.values() or cells}) if has_header else []
    )
    cells.columns = [cell.strip() for cell in header.cells] if has_header else list(map(str, cells.columns))
    if len(idle) or len(repeated):
        cells = cells.drop([*idle, *repeated])
    table = InputTable(cells, str(file), file.source, notes=list(text.notes))
    if passed := sum(bool(key(line)) for line in text.head()[: header.line]) + len(repeated):
        table.notes.append(f"{file.name}: skipped {count(passed, 'line')} of title or repeated header.")
    return table.with_roles(positions)


def _all_equal(cells: pd.DataFrame, values: Mapping[Any, str]) -> Any:
    """The lines on which each of these columns has its value."""
    for column, value in values.items():
        cells = cells[cells[column] == value]
    return cells.index


def _parse_tidy(text: TextFile, header: Header, skipped: int) -> pd.DataFrame | None:
    """Straight from the bytes, if each line is one row of the header's width, as programs write them."""
    separator = header.separator
    if text.encoding not in ("ascii", "utf_8") or separator not in _SEPARATORS[:4]:
        return None
    # A quote after a space, and a byte-order mark within the file, need the slower parser.
    if (b'"' in text.raw and re.search(f'[\n{separator}] +"'.encode(), text.raw)) or (
        text.encoding != "ascii" and b"\n\xef\xbb\xbf" in text.raw
    ):
        return None
    names = list(map(str, range(len(header.cells))))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text.raw),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=skipped),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    if skipped + len(table) != text.raw.count(b"\n") + (not text.raw.endswith(b"\n")):
        return None
    columns = {i: pd.array(column, dtype=TEXT) for i, column in enumerate(table.columns)}
    return pd.DataFrame(columns, index=pd.RangeIndex(skipped + 1, skipped + 1 + len(table)), copy=False)


def _without_spare(cells: pd.DataFrame, file: File, has_header: bool) -> pd.DataFrame:
    """R writes each row's number before it, and no name for that column. Any other field too many is a fault."""
    spare = cells.columns[-1]
    is_long = cells[spare].str.strip() != ""
    rows = cells[cells[0] != ""]
    if (
        has_header
        and len(rows) > 1
        and is_long[rows.index].all()
        and list(rows[0]) == [str(n + 1) for n in range(len(rows))]
    ):
        return cells.drop(columns=0).set_axis(range(spare), axis="columns")
    remedy = "Put quotes around values that hold the separator, such as decimal commas."
    InputTable(cells, str(file), file.source).refuse(is_long, spare, f"there are more than {spare} fields", remedy)
    return cells.drop(columns=spare)


def _split(line: str, separator: str) -> list[str]:
    if separator == " " or len(separator) > 1:
        return [cell.strip('"') for cell in line.split(None if separator == " " else separator)]
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


def _parse(body: str, header: Header, file: File, *, first_line: int) -> pd.DataFrame:
    """Every cell as text, with one spare column to catch long rows. The index is the line number."""
    separator = header.separator
    width = len(header.cells) + 1
    if len(separator) > 1:
        body = body.replace(separator, "\x1f")
        separator = "\x1f"
    # A full-width first row stops pandas from taking a long row's first fields as an index.
    content = (separator.join("x" * width) + "\n" + body).encode()
    options = {"sep": r"\s+" if separator == " " else separator, "skipinitialspace": True}
    options |= {"header": None, "dtype": TEXT, "na_filter": False, "skip_blank_lines": False}
    lines = body.count("\n") + (bool(body) and not body.endswith("\n"))
    failure = ""
    # Tab-separated files often hold bare quotes, which must then be taken as they stand.
    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE)[: 1 if separator in ",;" else 2]:
        try:
            frame = pd.read_csv(io.BytesIO(content), quoting=quoting, **options).iloc[1:]
        except pd.errors.ParserError as error:
            line = re.search(r"(line|row) (\d+)", str(error))
            where = f", near line {int(line[2]) + first_line - 1 - (line[1] == 'line')}" if line else ""
            failure = f"{where}: a quote is not closed, or there are more than {width - 1} fields"
            continue
        frame.index = pd.RangeIndex(first_line, first_line + len(frame))
        if len(frame) == lines:
            return frame
        breaks = frame.apply(lambda column: column.str.count("\n")).sum(axis=1)
        frame.index = frame.index + (breaks.cumsum() - breaks).to_numpy()
        # A stray quote swallows whole rows: its cell then holds a line break and a row's worth of separators.
        pattern = f"(?s)(.*{re.escape(separator)}){{{max(width - 2, 1)}}}"
        swallowed = [frame[i].str.contains("\n") & frame[i].str.match(pattern) for i in frame]
        suspect = pd.concat(swallowed, axis=1).any(axis=1)
        if not suspect.any() or (separator in ",;" and not _stray_quotes(body, separator)):
            return frame
        failure = f", line {suspect.idxmax()}: a quote is not closed, and takes in the lines after it"
    raise InputError(f"{file}{failure}. Quote values that hold the separator, and double the quotes inside them.")


def _stray_quotes(body: str, separator: str) -> bool:
    """Whether some closing quote is followed by more text, which well-formed CSV never has."""
    try:
        for _ in csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True, strict=True):
            pass
    except csv.Error:
        return True
    return False
