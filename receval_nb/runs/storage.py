"""A run as one Parquet file, for the cache and for a report's outcomes. docs/formats.md describes it."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from receval_nb.common.files import content_hash, replacing
from receval_nb.runs.run import Clicks, Ranks, Run

FORMAT = 1
_STORED = ("seed", "deterministic", "fingerprint", "curve", "warnings")


def write_run(path: Path, run: Run, key: str = "") -> None:
    """The checksum covers `key`, so a file cannot pass for another."""
    values = {field.name: getattr(run.outcome, field.name) for field in fields(run.outcome)}
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    stored = {name: getattr(run, name) for name in _STORED}
    stored |= {} if values.get("depth") is None else {"depth": int(values["depth"])}
    about = {
        "format": FORMAT,
        "run": stored,
        "shapes": {name: array.shape for name, array in arrays.items()},
        "checksum": content_hash(key, stored, *arrays.values()),
    }
    columns = {name: pa.LargeListArray.from_arrays([0, a.size], a.ravel()) for name, a in arrays.items()}
    with replacing(path) as stream:
        pq.write_table(pa.table(columns, metadata={"receval": json.dumps(about)}), stream)


def read_run(path: Path, model: str, key: str = "", *, checked: bool = True) -> Run:
    """Raises one of `FAULTS` if the file is damaged or, if `checked`, was changed."""
    with path.open("rb") as stream:
        table = pq.ParquetFile(stream).read()
    about = json.loads(table.schema.metadata[b"receval"])
    arrays = {
        column: table[column].combine_chunks().flatten().to_numpy(zero_copy_only=False).reshape(shape)
        for column, shape in about["shapes"].items()
    }
    if checked and about["checksum"] != content_hash(key, about["run"], *arrays.values()):
        raise ValueError("its checksum differs")
    stored: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in about["run"].items()
    }
    outcome = Clicks(**arrays) if "labels" in arrays else Ranks(**arrays, depth=stored.pop("depth", None))
    return Run(model=model, outcome=outcome, **stored)
