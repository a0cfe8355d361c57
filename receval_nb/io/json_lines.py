"""Lines of records, in JSON or as Python prints them. Numbers are kept as text, so no id loses a digit."""

import ast
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError
from receval_nb.io.columns import Role, match
from receval_nb.io.ids import TEXT
from receval_nb.io.sources import File

DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_RECORDS_AT_ONCE = 20_000
#: The start of a dict, or of a list of dicts, as Python prints it. JSON has no single quotes.
PYTHON_START = re.compile(r"\s*(\[\s*)?\{\s*u?'")


def python_as_json(text: str) -> str:
    """Rewrite a Python literal as JSON, without running any code. Raise ValueError if it is no plain literal."""
    try:
        return json.dumps(ast.literal_eval(text.strip()))
    except (ValueError, SyntaxError, TypeError, MemoryError):
        raise ValueError("it is written as Python prints a dict, but is incomplete, or not plain data") from None


def records(lines: Iterable[bytes | str], file: File) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each record with its line number."""
    for number, line in enumerate(lines, 1):
        try:
            text = (line.decode() if isinstance(line, bytes) else line).lstrip("\ufeff").strip()
            if not text:
                continue
            record = DECODER.decode(python_as_json(text) if PYTHON_START.match(text) else text)
        except (ValueError, RecursionError) as error:
            record = error
        if not isinstance(record, dict):
            cause = f" ({getattr(record, 'msg', record)})" if isinstance(record, Exception) else ""
            remedy = "Each line must hold one whole record of texts, numbers and lists. Correct the line, or remove it."
            if line[-1:] not in ("\n", b"\n") and line.rstrip()[-1:] not in ("}", b"}"):
                remedy = "The file ends in the middle of this record. If it was cut short, download it again."
            raise InputError(f"{file}, line {number}: not a JSON object{cause}. {remedy}")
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
