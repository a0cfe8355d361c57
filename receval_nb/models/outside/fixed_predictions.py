"""`rv.Predictions`: files of predictions as a member of an experiment."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import pyarrow as pa

from receval_nb.common.errors import InputError, require_choice
from receval_nb.common.words import listing
from receval_nb.io.files import content_hash
from receval_nb.io.formats import Tabular
from receval_nb.io.ids import hashable
from receval_nb.io.table_spec import described, files_of
from receval_nb.models.outside.file_states import file_states
from receval_nb.models.outside.outside_model import READING, OutsideModel, Trained
from receval_nb.models.outside.workspace import Workspace
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.interface import ModelInfo
from receval_nb.results.run import Run


class Predictions(OutsideModel):
    """Files of predictions that were made from `split.export`, as a model of an experiment.

    They answer the study's own split alone, so they take no part in tuning, periods, placebos or other protocols. The
    kit cannot check whether their model learned from the test queries.

    Parameters
    ----------
    files : path, table, or a list of them
        A file for each seed, or one with a `seed` column.
    name : str
        The model's name.
    model_info : ModelInfo, optional
        Its published name and citation.
    deterministic : bool
        Whether the model has no seed, so that one file is enough.
    **reading
        `complete`, `encoding`, `ranks`, `codes`, `duplicates` and `invalid`, as for `rv.score`.
    """

    can_run_again = False

    def __init__(
        self,
        files: Tabular | Sequence[Tabular],
        *,
        name: str = "Predictions",
        model_info: ModelInfo | None = None,
        deterministic: bool = False,
        **reading: Any,
    ) -> None:
        for option in reading:
            require_choice("An option of Predictions", option, READING)
        self._files = list(files) if isinstance(files, list | tuple) else [files]
        self._reading = reading | {"deterministic": [name] * deterministic}
        self._runs: dict[str, list[Run]] = {}
        self.label = name
        self.options = {}
        self.deterministic = deterministic
        self.model_info = model_info or ModelInfo()

    def __repr__(self) -> str:
        return f"<Predictions {self.label}>"

    @property
    def first_file(self) -> Tabular:
        return described(self._files[0], encoding=self._reading.get("encoding"))

    def with_options(self, options: Mapping[str, Any]) -> Self:
        if options:
            raise InputError(f"{self.label} is a fixed set of predictions, so {listing(options)} cannot be set.")
        return self

    def cache_key(self) -> object:
        """The content of its files."""
        sources = [described(file) for file in self._files]
        return [(_state(each.source), replace(each, source=None)) for each in sources], self._reading_key()

    def seeds_on(self, fold: Fold, asked: Sequence[int]) -> Sequence[int]:
        try:
            return [run.seed for run in self._runs_on(fold)]
        except InputError:  # its run raises it again, and fails alone
            return [0]

    def run(self, trained: Trained, fold: Fold, workspace: Workspace) -> Run:
        return next(run for run in self._runs_on(fold) if run.seed == trained.seed)

    def _runs_on(self, fold: Fold) -> list[Run]:
        key = content_hash(fold.fingerprint, fold.study.measures.names, repr(self.cache_key()))
        if key not in self._runs:
            self._runs = {key: self._scored(fold, self._files)}
        return self._runs[key]


def _state(source: Any) -> object:
    if isinstance(source, list | tuple):
        return [_state(each) for each in source]
    if not isinstance(source, str | os.PathLike):
        frame = pa.table(source).to_pandas()
        return content_hash(
            list(frame), *(part for _, column in frame.astype(str).items() for part in hashable(column))
        )
    try:
        return file_states(file.path for file in files_of(source))
    except InputError:
        return "missing"
