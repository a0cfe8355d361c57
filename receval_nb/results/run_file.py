"""A run as one Parquet file, for the store and for a report's outcomes. docs/formats.md describes it."""

import io
import json
from dataclasses import fields
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from receval_nb.io.files import content_hash
from receval_nb.results.run import Clicks, Ranks, Run

FORMAT = 2
_STORED = ("seed", "deterministic", "fingerprint", "curve", "epochs", "warnings", "seconds", "parameters", "provenance")


def run_bytes(run: Run) -> bytes:
    values = {field.name: getattr(run.outcome, field.name) for field in fields(run.outcome)}
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    stored = {name: getattr(run, name) for name in _STORED}
    stored |= {} if values.get("depth") is None else {"depth": int(values["depth"])}
    about = {
        "format": FORMAT,
        "run": stored,
        "shapes": {name: array.shape for name, array in arrays.items()},
        "checksum": content_hash("", stored, *arrays.values()),
    }
    columns = {name: pa.LargeListArray.from_arrays([0, a.size], a.ravel()) for name, a in arrays.items()}
    pq.write_table(pa.table(columns, metadata={"receval": json.dumps(about)}), stream := io.BytesIO())
    return stream.getvalue()


def read_run(content: bytes, model: str, *, checked: bool = True) -> Run:
    """Raises one of `FAULTS` if the file is damaged or, if `checked`, was changed."""
    table = pq.ParquetFile(pa.BufferReader(content)).read()
    about = json.loads(table.schema.metadata[b"receval"])
    arrays = {
        column: table[column].combine_chunks().flatten().to_numpy(zero_copy_only=False).reshape(shape)
        for column, shape in about["shapes"].items()
    }
    if checked and about["checksum"] != content_hash("", about["run"], *arrays.values()):
        raise ValueError("its checksum differs")
    stored: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in about["run"].items()
    }
    outcome = Clicks(**arrays) if "labels" in arrays else Ranks(**arrays, depth=stored.pop("depth", None))
    return Run(model=model, outcome=outcome, **stored)
