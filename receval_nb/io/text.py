"""A text file, held once as UTF-8."""

import json
import re
from dataclasses import dataclass
from functools import cached_property

from bs4 import UnicodeDammit

from receval_nb.common.errors import InputError
from receval_nb.io.sources import File

HEADER_WITHIN_LINES = 50


@dataclass(frozen=True)
class TextFile:
    file: File
    #: UTF-8, with `\n` line ends and no byte-order mark.
    raw: bytes
    notes: tuple[str, ...] = ()

    @cached_property
    def content(self) -> str:
        return self.raw.decode()

    @cached_property
    def start(self) -> str:
        """The first few megabytes of `content`."""
        return self.raw[: 4 << 20].decode(errors="ignore")

    def head(self) -> list[str]:
        return self.start.split("\n", HEADER_WITHIN_LINES)[:HEADER_WITHIN_LINES]


def decode(file: File, raw: bytes, encoding: str | None) -> TextFile:
    if re.fullmatch(rb"[\s\xef\xbb\xbf\xfe\xff]*", raw):  # nothing but spaces and byte-order marks
        raise InputError(f"{file} is empty. Export it again.")
    if encoding:
        try:
            content, notes = raw.decode(encoding), []
        except (UnicodeError, LookupError) as error:
            raise InputError(f"{file} cannot be read as {encoding} ({error}). Set the option encoding.") from None
    else:
        found = UnicodeDammit(raw, [json.detect_encoding(raw), "cp1252", "latin-1"])
        content, used = found.unicode_markup or "", found.original_encoding or "utf-8"
        note = f"{file.name} is not UTF-8 and was read as {used}; set the option encoding if ids look wrong."
        notes = [] if used.startswith("utf") else [note]
    text = TextFile(
        file, content.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").encode(), tuple(notes)
    )
    if "\0" in text.start:
        raise InputError(f"{file} is not a text file. Give CSV, TSV, JSON, Parquet or a workbook.")
    return text
