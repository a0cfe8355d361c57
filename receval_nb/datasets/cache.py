"""Datasets that were read before, as a folder with a Parquet file for each array and frame."""

import functools
import hashlib
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from receval_nb.common.arrays import Array, Ragged
from receval_nb.common.errors import DataWarning
from receval_nb.datasets.dataset import Dataset, Origin
from receval_nb.datasets.graph import Edges
from receval_nb.io.files import FAULTS, content_hash, file_hash, plain, read_json, replacing, write_json
from receval_nb.io.ids import TEXT
from receval_nb.io.written_times import WrittenTimes

MANIFEST = "dataset.json"
_RECORDS: dict[str, Any] = {"edges": Edges, "history": Ragged, "skipped": Ragged, "attributes": Ragged}


def remembered(cache: Path, asked: Mapping[str, Any], files: Iterable[Path], read: Callable[[], Dataset]) -> Dataset:
    """What `read` gives, unless it is stored and neither the `files` nor the readers have changed since."""
    folder = cache / "datasets" / content_hash(repr(asked))[:32]
    # The time of the last change of status moves even if a copy puts the time of modification back.
    states = [
        (str(file), *(getattr(file.stat(), f"st_{s}") for s in ("size", "mtime_ns", "ctime_ns"))) for file in files
    ]
    stamp = content_hash(repr(asked), states, _readers_hash())
    try:
        if (folder / MANIFEST).exists() and (manifest := read_json(folder / MANIFEST))["about"]["stamp"] == stamp:
            data = _read(folder, manifest)
            for warning in data.origin.warnings:
                warnings.warn(warning, DataWarning, stacklevel=3)
            return data
    except FAULTS as error:
        warnings.warn(f"The cached dataset is damaged ({error}) and is being read again.", DataWarning, stacklevel=3)
    data = read()
    try:
        _write(folder, data, stamp)
    except FAULTS as error:
        warnings.warn(f"The dataset could not be cached: {error}", DataWarning, stacklevel=3)
    return data


@functools.cache
def _readers_hash() -> str:
    here = Path(__file__).parent
    code = sorted(file for part in ("common", "io", "datasets") for file in here.with_name(part).rglob("*.py"))
    return content_hash(*map(file_hash, code), pd.__version__, pa.__version__)


def _write(folder: Path, data: Dataset, stamp: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    values = {field.name: getattr(data, field.name) for field in fields(data)}
    for name in filter(lambda name: values[name] is not None, _RECORDS):
        values |= {f"{name}.{field.name}": getattr(values[name], field.name) for field in fields(values[name])}
    values["written_steps"] = data.written_times.steps
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray | pd.Index)}
    for name, array in arrays.items():
        column = pa.array(array, pa.large_string()) if isinstance(array, pd.Index) else array.ravel()
        with replacing(folder / f"{name}.parquet") as stream:
            pq.write_table(pa.table({"value": column}), stream, use_dictionary=False)
    frames = {name: value for name, value in values.items() if isinstance(value, pd.DataFrame)}
    for name, frame in frames.items():
        with replacing(folder / f"{name}.parquet") as stream:
            frame.to_parquet(stream, index=False)
    hashes = {name: file_hash(folder / f"{name}.parquet") for name in frames}
    stored = {name: [array.shape, file_hash(folder / f"{name}.parquet")] for name, array in arrays.items()}
    written = {"unit": data.written_times.unit, "digits_format": data.written_times.digits_format}
    times = {"time_unit": data.time_unit, "written_times": written}
    about = plain({"stamp": stamp, "origin": data.origin.to_dict(), **times, "arrays": stored, "frames": hashes})
    write_json(folder / MANIFEST, {"about": about, "checksum": content_hash(about)})


def _read(folder: Path, manifest: Mapping[str, Any]) -> Dataset:
    if content_hash(about := manifest["about"]) != manifest["checksum"]:
        raise ValueError(f"{MANIFEST} was changed")
    values: dict[str, Any] = {
        name: _array(folder / f"{name}.parquet", shape, sha256) for name, (shape, sha256) in about["arrays"].items()
    }
    for name, sha256 in about["frames"].items():
        content = (folder / f"{name}.parquet").read_bytes()
        if hashlib.sha256(content).hexdigest() != sha256:
            raise ValueError(f"{name}.parquet was changed")
        values[name] = pd.read_parquet(pa.BufferReader(content))
    for name, kind in _RECORDS.items():
        if parts := {key.split(".")[1]: values.pop(key) for key in list(values) if key.startswith(f"{name}.")}:
            values[name] = kind(**parts)
    values["written_times"] = WrittenTimes(**about["written_times"], steps=values.pop("written_steps", None))
    return Dataset(origin=Origin.from_dict(about["origin"]), time_unit=about["time_unit"], **values)


def _array(path: Path, shape: list[int], sha256: str) -> Array | pd.Index:
    with path.open("rb") as stream:
        if hashlib.file_digest(stream, "sha256").hexdigest() != sha256:
            raise ValueError(f"{path.name} was changed")
        file = pq.ParquetFile(stream)
        if (kind := file.schema_arrow[0].type) == pa.large_string():
            return pd.Index(pd.array(file.read()["value"], dtype=TEXT))
        array = np.empty(np.prod(shape), dtype=kind.to_pandas_dtype())
        start = 0
        for group in range(file.num_row_groups):  # one at a time, so that the array is never held twice
            piece = file.read_row_group(group)["value"].to_numpy()
            array[start : start + len(piece)] = piece
            start += len(piece)
    return array.reshape(shape)
