"""The run cache: one Parquet file for each (split, model, seed). Resuming is running again."""

import json
import platform
import uuid
import warnings
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from receval_nb.common.errors import DataWarning, InputError
from receval_nb.common.files import content_hash
from receval_nb.datasets.reading.sources import PathLike
from receval_nb.protocols.split import Split
from receval_nb.runs.identity import scoring_hash
from receval_nb.runs.run import Clicks, Ranks, Run

FORMAT = 1


def run_key(split: Split, model_hash: str, device: str, seed: int) -> str:
    """The model's display name is no part of it. The primary metric is, since early stopping uses it."""
    measures = split.study.measures
    libraries = [version(name) for name in ("numpy", "scipy", "scikit-learn", "pandas")]
    stopping = [measures.primary, measures.recipe, measures.gauc_weights]
    machine = [platform.machine(), device]
    return content_hash(FORMAT, split.fingerprint, model_hash, scoring_hash(), libraries, stopping, machine, seed)


class Cache:
    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder).expanduser().absolute()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"The cache folder cannot be made ({error}). Choose another, or use cache=None.") from None

    def get(self, key: str, name: str) -> Run | None:
        """The stored run under a display name. A damaged entry counts as absent, with a warning."""
        path = self.folder / f"{key}.parquet"
        if not path.exists():
            return None
        try:
            table = pq.read_table(path)
            about = json.loads(table.schema.metadata[b"receval"])
            arrays = {
                column: table[column].combine_chunks().flatten().to_numpy(zero_copy_only=False).reshape(shape)
                for column, shape in about["shapes"].items()
            }
            if about["checksum"] != content_hash(key, about["run"], *arrays.values()):
                raise ValueError("its checksum differs")
        except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
            warnings.warn(
                f"A cached run of {name!r} is damaged ({error}) and is being redone.", DataWarning, stacklevel=3
            )
            return None
        outcome = Clicks(**arrays) if "labels" in arrays else Ranks(**arrays)
        stored: dict[str, Any] = {
            field: tuple(value) if isinstance(value, list) else value for field, value in about["run"].items()
        }
        return Run(model=name, outcome=outcome, cached=True, **stored)

    def put(self, key: str, run: Run) -> None:
        """Store a run. If that fails, warn: the run itself is still good."""
        values = {field.name: getattr(run.outcome, field.name) for field in fields(run.outcome)}
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        stored = {name: getattr(run, name) for name in ("seed", "deterministic", "fingerprint", "curve", "warnings")}
        about: dict[str, Any] = {
            "format": FORMAT,
            "run": stored,
            "shapes": {name: a.shape for name, a in arrays.items()},
        }
        about["checksum"] = content_hash(key, stored, *arrays.values())
        aside = self.folder / f".{uuid.uuid4().hex}.part"
        try:
            columns = {name: pa.LargeListArray.from_arrays([0, a.size], a.ravel()) for name, a in arrays.items()}
            pq.write_table(pa.table(columns, metadata={"receval": json.dumps(about)}), aside)
            aside.replace(self.folder / f"{key}.parquet")
        except (OSError, pa.ArrowException) as error:
            warnings.warn(f"The run of {run.model!r} could not be cached: {error}", DataWarning, stacklevel=3)
        finally:
            aside.unlink(missing_ok=True)
