"""A text file, held once as its bytes."""

import re
from dataclasses import dataclass
from functools import cached_property

import charset_normalizer

from receval_nb.common.errors import InputError
from receval_nb.io.sources import File

HEADER_WITHIN_LINES = 50
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]
_UTF_8_LETTER = rb"[\xc3-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}"


@dataclass(frozen=True)
class TextFile:
    file: File
    raw: bytes
    encoding: str
    notes: tuple[str, ...] = ()

    @cached_property
    def content(self) -> str:
        """With `\\n` line ends."""
        return _tidied(self.raw.decode(self.encoding))

    @cached_property
    def start(self) -> str:
        """The first few megabytes of `content`."""
        return _tidied(self.raw[: 4 << 20].decode(self.encoding, errors="ignore"))

    def head(self) -> list[str]:
        return self.start.split("\n", HEADER_WITHIN_LINES)[:HEADER_WITHIN_LINES]


def decode(file: File, raw: bytes, encoding: str | None) -> TextFile:
    if encoding:
        try:
            raw.decode(encoding)
        except (UnicodeError, LookupError) as error:
            raise InputError(f"{file} cannot be read as {encoding} ({error}). Set the option encoding.") from None
        return _checked(TextFile(file, raw, encoding))
    found = charset_normalizer.from_bytes(raw, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if found and found.encoding.startswith(("ascii", "utf")):
        return _checked(TextFile(file, raw, found.encoding))
    if b"\0" in raw:
        raise InputError(f"{file} is not a text file. Give CSV, TSV, JSON lines, Parquet or a workbook.")
    # Read as anything else, a damaged UTF-8 file would get other ids than its companions.
    if not found or re.search(_UTF_8_LETTER, raw):
        line = raw.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise InputError(f"{file}, line {line}: a byte is not UTF-8. Correct it, or set the option encoding.")
    note = f"{file.name} is not UTF-8 and was read as {found.encoding}; set the option encoding if ids look wrong."
    return _checked(TextFile(file, raw, found.encoding, (note,)))


def _checked(text: TextFile) -> TextFile:
    if "\0" in text.start:
        raise InputError(f"{text.file} is not a text file. Give CSV, TSV, JSON lines, Parquet or a workbook.")
    if not text.start.strip():
        raise InputError(f"{text.file} is empty. Export it again.")
    return text


def _tidied(text: str) -> str:
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
