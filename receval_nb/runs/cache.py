"""The run cache: one Parquet file for each (split, model, seed). Resuming is running again."""

import platform
import warnings
from dataclasses import replace
from pathlib import Path

from receval_nb.common.errors import DataWarning, InputError
from receval_nb.common.files import FAULTS, content_hash
from receval_nb.datasets.reading.sources import PathLike
from receval_nb.protocols.split import Split
from receval_nb.runs.identity import library_versions, scoring_hash
from receval_nb.runs.run import Run
from receval_nb.runs.storage import FORMAT, read_run, write_run


def run_key(split: Split, model_hash: str, device: str, seed: int) -> str:
    """The model's display name is no part of it. The primary metric is, since early stopping uses it."""
    measures = split.study.measures
    stopping = [measures.primary, measures.recipe, measures.gauc_weights]
    machine = [platform.machine(), device]
    return content_hash(
        FORMAT, split.fingerprint, model_hash, scoring_hash(), library_versions(), stopping, machine, seed
    )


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
            return replace(read_run(path, name, key), cached=True)
        except FAULTS as error:
            warnings.warn(
                f"A cached run of {name!r} is damaged ({error}) and is being redone.", DataWarning, stacklevel=3
            )
            return None

    def put(self, key: str, run: Run) -> None:
        """Store a run. If that fails, warn: the run itself is still good."""
        try:
            write_run(self.folder / f"{key}.parquet", run, key)
        except FAULTS as error:
            warnings.warn(f"The run of {run.model!r} could not be cached: {error}", DataWarning, stacklevel=3)
