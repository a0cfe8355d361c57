"""JSON as a table: lines of records, a list of records, or an object that maps each id to its values."""

import io
import json
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError
from receval_nb.io.columns import Role, candidates
from receval_nb.io.json_lines import PYTHON_START, python_as_json, records
from receval_nb.io.table import InputTable
from receval_nb.io.text import TextFile

#: The names of the two columns that a mapping has.
KEYS, VALUES = "keys", "values"
#: An object with more keys than this is no record, even if one of them is called "user" or "date".
_MOST_FIELDS = 50


def is_json(text: TextFile) -> bool:
    """Whether a file looks like JSON.

    JSON lines after one or two lines of other text count too, so that the error can point at the first bad line.
    """
    return bool(re.match(r'\s*(\[\s*)?\{|(.*\n){1,2}\{("|u?\')', text.start[:10_000]))


def read_document(text: TextFile) -> Any:
    """Return the file's one JSON value. Numbers are kept as written, so no id loses a digit."""
    try:
        content = python_as_json(text.content) if PYTHON_START.match(text.start) else text.content
        return json.loads(content, parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=_object)
    except RecursionError:
        raise InputError(
            f"{text.file} nests its lists or objects too deeply. Check that it is the right file."
        ) from None
    except ValueError as error:
        raise InputError(f"{text.file} is not valid JSON ({error}). Correct it, or export it again.") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if found.setdefault(name, value) != value:
            raise ValueError(f"the key {name!r:.60} comes twice, with different values")
    return found


def json_table(text: TextFile, roles: Mapping[str, Role]) -> InputTable:
    """Read a JSON file as a table, with every column under the name that the file gives it."""
    if re.search(r"\}\s*\n\s*\{", text.start) and not text.start.lstrip().startswith("["):
        numbered = dict(records(io.StringIO(text.content), text.file))
        frame = pd.DataFrame(list(numbered.values()), index=list(numbered))
        return InputTable(frame, str(text.file), text.file.source, notes=list(text.notes))
    value = read_document(text)
    if isinstance(value, dict) and not _names_columns(list(value), roles):
        frame = mapping_frame(value)
    elif isinstance(value, dict) and all(isinstance(column, dict | list) for column in value.values()):
        frame = pd.DataFrame({name: pd.Series(column, dtype=object) for name, column in value.items()})
    elif all(isinstance(record, dict) for record in (value if isinstance(value, list) else [value])):
        frame = pd.DataFrame(value if isinstance(value, list) else [value])
    else:
        raise InputError(f"{text.file} is not a JSON list of records. Export it again.")
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    return InputTable(frame, str(text.file), text.file.source, unit="record", notes=list(text.notes))


def mapping_frame(mapping: Mapping[Any, Any]) -> pd.DataFrame:
    return pd.DataFrame({KEYS: pd.Series(list(mapping)), VALUES: pd.Series(list(mapping.values()), dtype=object)})


def _names_columns(keys: list[str], roles: Mapping[str, Role]) -> bool:
    return len(keys) <= _MOST_FIELDS and any(candidates(keys, name, role) for name, role in roles.items())
