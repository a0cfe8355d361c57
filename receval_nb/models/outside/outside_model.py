"""`OutsideModel`: what a program and a set of prediction files have in common as members of an experiment."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from receval_nb.common.cautions import Caution
from receval_nb.common.errors import DataWarning, InputError, examples
from receval_nb.models.outside.file_states import file_states
from receval_nb.predictions.score import score
from receval_nb.protocols.interface import ModelInfo
from receval_nb.protocols.split import Split
from receval_nb.results.run import Run

#: The options of `rv.score` that say how to read a model's lists.
READING = ("complete", "encoding", "ranks", "codes", "duplicates", "invalid")


class OutsideModel(ABC):
    """In place of `fit` and `score`, it gives its predictions for a split's test queries."""

    #: Whether it can answer other splits than the study's own, as the checks and tuning need.
    can_run_again: ClassVar[bool] = True
    label: str
    deterministic: bool
    model_info: ModelInfo
    #: Those that a report shows and a search may set.
    options: Mapping[str, Any]
    _reading: Mapping[str, Any]

    @abstractmethod
    def run(self, split: Split, seed: int, logs: Path | None) -> Run:
        """Return its run on the split. `logs` is a folder for a program's output."""

    @abstractmethod
    def cache_key(self) -> object: ...

    @abstractmethod
    def with_options(self, options: Mapping[str, Any]) -> Self:
        """Return a copy with these options over its own."""

    def seeds_on(self, split: Split, asked: Sequence[int]) -> Sequence[int]:
        """Return the seeds that it runs under, given those of the experiment."""
        return asked

    def _scored(self, split: Split, files: Any) -> list[Run]:
        """Score the files. Lists that are too short for the split's cut-offs are refused."""
        cutoffs = split.study.measures.cutoffs or None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)  # the runs carry them
            results = score(split, {self.label: files}, cutoffs=cutoffs, **self._reading)
        if results.models != [self.label]:
            raise InputError(f"The predictions hold the models {examples(results.models)}. Take one of their names.")
        if np.bincount(split.test.queries.users).max() > 1 and split.train.task == "ranking":
            fact = "it was given all test queries at once, and a user's later history holds their earlier answer."
            leak = Caution(fact, "Use targets='last' or 'first' to rule that out.", "leaks")
            return [replace(run, warnings=(*run.warnings, leak)) for run in results.runs]
        return list(results.runs)

    def _reading_key(self) -> object:
        codes = self._reading.get("codes")
        return self._reading, file_states([codes]) if isinstance(codes, str | os.PathLike) else None
