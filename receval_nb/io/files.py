"""Finding, hashing and writing files."""

import hashlib
import json
import math
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

#: What reading a damaged file, or writing to a full disk, can raise.
FAULTS = (OSError, ValueError, KeyError, TypeError, pa.ArrowException)


def file_hash(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, algorithm).hexdigest()


def content_hash(*parts: Any) -> str:
    """The SHA-256 of arrays, memory views and JSON values. Integer arrays hash alike at every width."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            wide = np.ascontiguousarray(part, dtype="<i8" if part.dtype.kind in "iub" else part.dtype)
            digest.update(f"{wide.dtype.str}{wide.shape}".encode())
            digest.update(wide.data)
        elif isinstance(part, memoryview):
            digest.update(f"bytes{part.nbytes}".encode())
            digest.update(part)
        else:
            digest.update(json.dumps([part]).encode())
    return digest.hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a temporary file that replaces `path` once it is complete, so that `path` is never half written."""
    aside = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with aside.open("wb") as stream:
            yield stream
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text.encode())


def write_json(path: Path, value: Any) -> None:
    """Write strict JSON: an undefined number becomes null."""
    write_text(path, json.dumps(plain(value), indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def plain(value: Any) -> Any:
    """Convert a value to what JSON can hold: lists for tuples, Python's numbers, and None for NaN and infinity."""
    if isinstance(value, Mapping):
        return {key: plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


PathLike = str | os.PathLike[str]


def study_folder() -> Path:
    """The working folder; or its parent, for a notebook that JupyterLab opened in `notebooks`."""
    here = Path.cwd()
    return here.parent if here.name == "notebooks" else here


def located(given: PathLike) -> Path:
    return Path(given).expanduser().absolute()


def inside(folder: Path, name: str) -> Path:
    """Return `folder / name`, and raise if that lies outside the folder, as a name in an untrusted report could."""
    if not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise ValueError(f"{name!r} lies outside the report's folder")
    return folder / name
