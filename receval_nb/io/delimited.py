"""Delimited text as people save it: any usual encoding, separator and line end, with a title or not."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from receval_nb.common.errors import InputError
from receval_nb.common.words import count
from receval_nb.io.columns import Role, candidates, key, match
from receval_nb.io.sources import File
from receval_nb.io.table import InputTable

_SEPARATORS = (",", "\t", ";", "|", "::", " ")
_HEADER_WITHIN_LINES = 50
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


@dataclass(frozen=True)
class TextFile:
    """A text file's content, with `\\n` line ends."""

    file: File
    content: str
    notes: tuple[str, ...]

    def head(self) -> list[str]:
        return self.content[: 4 << 20].split("\n", _HEADER_WITHIN_LINES)[:_HEADER_WITHIN_LINES]


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    cells: list[str]
    recognised: int


def decode(file: File, raw: bytes, encoding: str | None) -> TextFile:
    marked = next((name for mark, name in _MARKS.items() if raw.startswith(mark)), None)
    even, odd = raw[:400:2].count(0), raw[1:400:2].count(0)
    unmarked = ["utf-16-le" if odd > even else "utf-16-be"] if abs(odd - even) > len(raw[:400]) / 4 else []
    guesses = [name] if (name := encoding or marked) else unmarked or ["utf-8", "cp1252", "latin-1"]
    for guess in guesses:
        try:
            content = raw.decode(guess)
            break
        except (UnicodeError, LookupError) as error:
            if guess == guesses[-1]:
                raise InputError(f"{file} cannot be read as {guess} ({error}). Set the option encoding.") from None
    if "\0" in content:
        raise InputError(f"{file} is not a text file. Give CSV, TSV, JSON lines or Parquet.")
    content = content.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
    if not content.strip():
        raise InputError(f"{file} is empty. Export it again.")
    guessed = f"{file.name} is not UTF-8 and was read as {guess}; set the option encoding if ids look wrong."
    return TextFile(file, content, (guessed,) if guess != guesses[0] else ())


def find_header(text: TextFile, roles: Mapping[str, Role]) -> Header:
    """The line and separator that name the most roles; failing that, the first line that has content."""
    named = {name: role for name, role in roles.items() if not isinstance(role.chosen, int)}
    lines = [(number, line) for number, line in enumerate(text.head()) if line.strip()] or [(0, "")]
    headers = []
    for number, line in lines:
        for separator in _SEPARATORS:
            cells = _split(line, separator)
            found = {i for name, role in named.items() for i in candidates(cells, name, role)[:1]}
            headers.append(Header(number, separator, cells, len(found)))
    # A title may happen to hold the words "user" and "item", so spaces count only if the next line agrees.
    width_below = {n: len(below.split()) for (n, _), (_, below) in itertools.pairwise(lines)}
    plausible = [h for h in headers if h.separator != " " or width_below.get(h.line) == len(h.cells)]
    best = max(plausible, key=lambda header: header.recognised)
    if best.recognised >= 2:
        return best
    first = [header for header in headers if header.line == lines[0][0]]
    return next((header for header in first if len(header.cells) > 1), first[0])


def read_delimited(text: TextFile, roles: Mapping[str, Role]) -> InputTable:
    header = find_header(text, roles)
    file = text.file
    by_position = all(isinstance(role.chosen, int) for role in roles.values() if role.required)
    positions = match(header.cells, roles, str(file))
    usual = [name for name, i in positions.items() if candidates([header.cells[i]], name, Role())]
    skipped = header.line if by_position and not usual else header.line + 1
    *above, body = text.content.split("\n", skipped) if text.content.count("\n") >= skipped else [""]
    frame = _parse(body, header, file, first_line=skipped + 1)

    cells = frame.apply(lambda column: column.str.strip())
    filled = (cells != "").any(axis=1)
    table = InputTable(cells, str(file), file.source, header=tuple(header.cells), notes=list(text.notes))
    extra = cells.columns[-1]
    remedy = "Put quotes around values that hold the separator, such as decimal commas."
    table.refuse(cells[extra] != "", extra, f"there are more than {len(header.cells)} fields", remedy)
    repeated = pd.Series(skipped > header.line, index=cells.index)
    for i in positions.values():
        repeated &= cells[i] == header.cells[i].strip()
    table.frame = pd.DataFrame({name: cells[i] for name, i in positions.items()})[filled & ~repeated]
    if passed := sum(bool(key(line)) for line in above[: header.line]) + int(repeated.sum()):
        table.notes.append(f"{file.name}: skipped {count(passed, 'line')} of title or repeated header.")
    return table


def _split(line: str, separator: str) -> list[str]:
    if separator in (" ", "::"):
        return [cell.strip('"') for cell in line.split(None if separator == " " else separator)]
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


def _parse(body: str, header: Header, file: File, *, first_line: int) -> pd.DataFrame:
    """Every cell as text, with one spare column to catch long rows. The index is the line number."""
    separator = header.separator
    width = len(header.cells) + 1
    if separator == "::":
        body = body.replace("::", "\x1f")
        separator = "\x1f"
    # A full-width first row stops pandas from taking a long row's first fields as an index.
    content = (separator.join("x" * width) + "\n" + body).encode()
    options = {"sep": r"\s+" if separator == " " else separator, "skipinitialspace": True}
    options |= {"header": None, "dtype": "str", "na_filter": False, "skip_blank_lines": False}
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
        if not (suspect := pd.concat(swallowed, axis=1).any(axis=1) & _stray_quotes(body, separator)).any():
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
