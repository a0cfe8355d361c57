"""The one door for tabular input: a DataFrame, or a file whose format is told from its content."""

import io
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from receval_nb.common.errors import InputError
from receval_nb.io.columns import Role, match
from receval_nb.io.delimited import TextFile, decode, read_delimited
from receval_nb.io.files import content_hash
from receval_nb.io.ids import hashable
from receval_nb.io.json_lines import DECODER, record_frame, records
from receval_nb.io.paths import PathLike
from receval_nb.io.sources import File, Source, single_file
from receval_nb.io.table import InputTable

Tabular: TypeAlias = PathLike | pd.DataFrame | File


def read_table(given: Tabular, roles: Mapping[str, Role], *, encoding: str | None = None) -> InputTable:
    return tabulate(open_tabular(given, encoding), roles)


def open_tabular(given: Tabular, encoding: str | None) -> TextFile | InputTable:
    """A text file's content, for readers that know further layouts; anything else with all its columns."""
    if isinstance(given, pd.DataFrame):
        named_index = [name for name in given.index.names if name is not None and name not in given.columns]
        frame = (given.reset_index(named_index) if named_index else given).reset_index(drop=True)
        return InputTable(frame, "The DataFrame", Source("DataFrame", 0, "", ""), unit="row")
    file = given if isinstance(given, File) else single_file(given)
    raw = file.read(text=not file.matches(r".*\.(parquet|pq)"))
    if raw.startswith(b"PAR1"):
        try:
            frame = pq.read_table(io.BytesIO(raw)).to_pandas(ignore_metadata=True, integer_object_nulls=True)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{file} is a damaged Parquet file ({error}). Export it again.") from None
        return InputTable(frame, str(file), file.source, unit="row")
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{file} is a workbook or an archive. Save the sheet as CSV, or name an archive .zip.")
    if raw.startswith(b"\x28\xb5\x2f\xfd"):
        raise InputError(f"{file} is compressed with Zstandard. Unpack it, or use gzip, bzip2, xz or zip.")
    return decode(file, raw, encoding)


def tabulate(opened: TextFile | InputTable, roles: Mapping[str, Role]) -> InputTable:
    if isinstance(opened, InputTable):
        table = _choose_columns(opened, roles)
    elif is_json(opened):
        frame, header = record_frame(_json_records(opened), roles, opened.file)
        table = InputTable(frame, str(opened.file), opened.file.source, header=header, notes=list(opened.notes))
    else:
        table = read_delimited(opened, roles)
    if not len(table):
        raise InputError(f"{table.name} has a header but no rows. Export it again.")
    return table


def is_json(text: TextFile) -> bool:
    """True also under a line or two of something else, so that the error names that line."""
    return bool(re.match(r'\s*(\[\s*)?\{|(.*\n){1,2}\{"', text.content[:10_000]))


def _json_records(text: TextFile) -> Iterator[tuple[int, dict[str, Any]]]:
    if not text.content.lstrip().startswith("["):
        return records(io.StringIO(text.content), text.file)
    try:
        return enumerate([dict(record) for record in DECODER.decode(text.content)], 1)
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{text.file} is not a JSON list of records ({error}). Export it again.") from None


def _choose_columns(whole: InputTable, roles: Mapping[str, Role]) -> InputTable:
    header = tuple(map(str, whole.frame.columns))
    frame = pd.DataFrame({name: whole.frame.iloc[:, i] for name, i in match(header, roles, whole.name).items()})
    source = whole.source
    if not source.sha256:
        columns = (part for _, column in frame.items() for part in hashable(column))
        source = Source(source.name, int(frame.memory_usage().sum()), content_hash(*columns), "")
    return InputTable(frame, whole.name, source, unit=whole.unit, header=header)


def stream_json(file: File, roles: Mapping[str, Role]) -> InputTable:
    """Read UTF-8 JSON lines without holding the file in memory."""
    with file.open() as stream:
        frame, header = record_frame(records(stream, file), roles, file)
    return InputTable(frame, str(file), file.source, header=header)
