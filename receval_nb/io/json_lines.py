"""JSON lines, streamed. Numbers are kept as written, so no id loses a digit."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError
from receval_nb.io.columns import Role, match
from receval_nb.io.ids import TEXT
from receval_nb.io.sources import File

DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_RECORDS_AT_ONCE = 20_000


def records(lines: Iterable[bytes | str], file: File) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each record with its line number."""
    for number, line in enumerate(lines, 1):
        try:
            text = (line.decode() if isinstance(line, bytes) else line).lstrip("\ufeff").strip()
            if not text:
                continue
            record = DECODER.decode(text)
        except (ValueError, RecursionError) as error:
            record = error
        if not isinstance(record, dict):
            cause = f" ({getattr(record, 'msg', record)})" if isinstance(record, Exception) else ""
            raise InputError(
                f"{file}, line {number}: not a JSON object{cause}. Each line must hold one whole record; "
                "if the file was cut short, download it again."
            )
        yield number, record


def record_frame(
    numbered: Iterator[tuple[int, dict[str, Any]]], roles: Mapping[str, Role], file: File
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """The roles' fields as text, indexed by line, and the names of all fields in the first records."""
    chunks: list[pd.DataFrame] = []
    while chunk := list(itertools.islice(numbered, _RECORDS_AT_ONCE)):
        if not chunks:
            header = tuple(dict.fromkeys(name for _, record in chunk for name in record))
            fields = {role: header[i] for role, i in match(header, roles, str(file)).items()}
        columns = {role: [record.get(name) for _, record in chunk] for role, name in fields.items()}
        chunks.append(pd.DataFrame(columns, index=[line for line, _ in chunk], dtype=object).astype(TEXT))
    if not chunks:
        raise InputError(f"{file} is empty. Download or export it again.")
    return pd.concat(chunks), header
