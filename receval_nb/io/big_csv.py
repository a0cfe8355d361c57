"""Publishers' large, machine-written CSV files, streamed in batches."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa
from pyarrow import csv

from receval_nb.common.errors import InputError
from receval_nb.io.sources import File


def batches(
    file: File, types: Mapping[str, pa.DataType], *, names: Sequence[str] | None = None
) -> Iterator[pa.RecordBatch]:
    """Yield batches of the columns in `types`, with no missing values. Give `names` if the file has no header."""
    reading = csv.ReadOptions(column_names=names, block_size=16 << 20, use_threads=False)
    converting = csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[])
    rows = 0
    with file.open() as stream:
        try:
            for batch in csv.open_csv(stream, read_options=reading, convert_options=converting):
                rows += len(batch)
                yield batch
        except (pa.ArrowInvalid, pa.ArrowKeyError) as error:
            raise InputError(
                f"{file} is not as its publisher ships it, with the columns {', '.join(types)} ({error}). "
                "Download it again; rv.read_log reads files that were edited."
            ) from None
    if not rows:
        raise InputError(f"{file} has no rows. Download it again.")
