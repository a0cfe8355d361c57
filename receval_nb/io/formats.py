"""Reading a table from a frame, or from a file whose format is detected from its content."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from receval_nb.common.errors import InputError, examples
from receval_nb.io.columns import Role, match
from receval_nb.io.delimited import read_delimited
from receval_nb.io.files import content_hash
from receval_nb.io.ids import hashable
from receval_nb.io.json_lines import record_frame, records
from receval_nb.io.json_tables import KEYS, VALUES, is_json, json_table, mapping_frame
from receval_nb.io.list_cells import unnested
from receval_nb.io.sources import File, Source, check_expansion, check_zip
from receval_nb.io.table import InputTable, stacked
from receval_nb.io.table_spec import Described, files_of
from receval_nb.io.text import TextFile, decode

#: A path, a pattern or a list of them; a pandas, polars or Arrow table; or `rv.columns` of one of these.
Tabular: TypeAlias = Any
#: A reader for a special layout, such as TREC's. It returns None if the file is an ordinary delimited table.
Special = Callable[[TextFile, Mapping[str, Role], Described], InputTable | None]


def read_table(given: Described, roles: Mapping[str, Role], special: Special | None = None) -> InputTable:
    """Read a table and find the column for each of the `roles`. A mapping's keys and values fill the first two."""
    roles = given.applied(roles)
    tables = []
    for opened in _opened(given.source, given):
        if isinstance(opened, InputTable):
            if given.layout not in ("auto", "table"):
                raise InputError(f"layout={given.layout!r} needs a text file, and {opened.name} is not one.")
            tables.append(_with_roles(opened, roles))
        elif is_json(opened):
            tables.append(_with_roles(json_table(opened, roles), roles))
        elif special and (table := special(opened, roles, given)) is not None:
            tables.append(table)
        else:
            tables.append(read_delimited(opened, roles, given.sep))
    if not any(map(len, tables)):
        raise InputError(f"{tables[0].name if tables else 'The list of files'} has no rows. Export it again.")
    return stacked([table for table in tables if len(table)], "The table")


def stream_json(file: File, roles: Mapping[str, Role]) -> InputTable:
    """Read UTF-8 JSON lines without holding the file in memory."""
    with file.open() as stream:
        frame, header = record_frame(records(stream, file), roles, file)
    return InputTable(frame, str(file), file.source, header=header)


def _opened(source: Any, given: Described) -> Iterator[TextFile | InputTable]:
    if isinstance(source, list | tuple):
        yield from (opened for each in source for opened in _opened(each, given))
    elif isinstance(source, pd.DataFrame):
        named_index = [name for name in source.index.names if name is not None and name not in source.columns]
        frame = (source.reset_index(named_index) if named_index else source).reset_index(drop=True)
        yield InputTable(frame, "The DataFrame", Source("DataFrame", 0, "", ""), unit="row")
    elif isinstance(source, pd.Series):
        yield from _opened(source.to_frame(), given)
    elif isinstance(source, np.ndarray):
        yield from _opened(_array_frame(source, "The array"), given)
    elif isinstance(source, Mapping):
        yield from _opened(mapping_frame(source), given)
    elif hasattr(source, "__arrow_c_stream__"):
        yield from _opened(_as_frame(pa.table(source)), given)
    else:
        files = [source] if isinstance(source, File) else files_of(source)
        for file in files:
            raw = file.read(text=not file.matches(r".*\.(parquet|pq|xlsx|npy|json)"))
            if raw or len(files) == 1:  # Spark writes an empty file for an empty part
                yield _of_bytes(file, raw, given)


def _of_bytes(file: File, raw: bytes, given: Described) -> TextFile | InputTable:
    if raw.startswith(b"PAR1"):
        try:
            frame = _parquet_frame(file, raw)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{file} is a damaged Parquet file ({error}). Export it again.") from None
        partitions = dict(re.findall(r"[/\\](\w+)=([^/\\]+)(?=[/\\])", str(file))) if file.matches("part.*") else {}
        frame = frame.assign(**{name: value for name, value in partitions.items() if name not in frame})
        return InputTable(frame, str(file), file.source, unit="row")
    if raw.startswith(b"\x93NUMPY"):
        try:
            array = np.load(io.BytesIO(raw))
        except (ValueError, EOFError, MemoryError) as error:
            raise InputError(f"{file} does not hold an array of numbers ({error}). Save it again.") from None
        return InputTable(_array_frame(array, str(file)), str(file), file.source, unit="row")
    if raw.startswith(b"PK\x03\x04") and file.matches(r".*\.xlsx"):
        return decode(file, _sheet(file, raw, given.sheet).to_csv(header=False, index=False).encode(), "utf-8")
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(
            f"{file} is a workbook or an archive. Save the sheet as CSV or .xlsx, or name an archive .zip."
        )
    if raw.startswith(b"\x28\xb5\x2f\xfd"):
        raise InputError(f"{file} is compressed with Zstandard. Unpack it, or use gzip, bzip2, xz or zip.")
    return decode(file, raw, given.encoding)


def _array_frame(array: np.ndarray, name: str) -> pd.DataFrame:
    if array.ndim not in (1, 2):
        raise InputError(f"{name} has the shape {array.shape}. Give an array of rows, with one or two axes.")
    return pd.DataFrame(array)


def _parquet_frame(file: File, raw: bytes) -> pd.DataFrame:
    stored = pq.ParquetFile(pa.BufferReader(raw))
    groups = map(stored.metadata.row_group, range(stored.num_row_groups))
    chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
    check_expansion(file, sum(max(chunk.total_uncompressed_size, chunk.num_values) for chunk in chunks), len(raw))
    return _as_frame(stored.read())


def _sheet(file: File, raw: bytes, sheet: str | int | None) -> pd.DataFrame:
    try:
        check_zip(file, raw)
        sheets = pd.read_excel(
            io.BytesIO(raw), None if sheet is None else [sheet], header=None, dtype=object, na_filter=False
        )
    except InputError:
        raise
    except (zipfile.BadZipFile, ValueError, KeyError, OSError) as error:
        raise InputError(
            f"{file} cannot be read as a workbook ({error}). Check the sheet, or save it as CSV."
        ) from None
    filled = {name: cells for name, cells in sheets.items() if len(cells)}
    if len(filled) > 1:
        raise InputError(f"{file} has the sheets {examples(filled, 12)}. Choose one: rv.columns(file, sheet=...).")
    return next(iter(filled.values()), pd.DataFrame())


def _as_frame(table: pa.Table) -> pd.DataFrame:
    views = {pa.string_view(): pa.large_string()}  # as polars sends its text
    table = table.cast(pa.schema([each.with_type(views.get(each.type, each.type)) for each in table.schema]))
    return table.to_pandas(ignore_metadata=True, integer_object_nulls=True)


def _with_roles(whole: InputTable, roles: Mapping[str, Role]) -> InputTable:
    if list(whole.frame.columns) == [KEYS, VALUES] and all(role.chosen is None for role in roles.values()):
        table = whole.with_roles(dict(zip(roles, (0, 1), strict=False)))
    else:
        whole = replace(whole, frame=unnested(whole.frame, roles))
        table = whole.with_roles(match(list(map(str, whole.frame.columns)), roles, whole.name))
    if not table.source.sha256:
        hashed = content_hash(
            *(part for _, column in (table.frame if table.named else table.others).items() for part in hashable(column))
        )
        table.source = Source(table.source.name, int(table.frame.memory_usage().sum()), hashed, "")
    return table
