"""`OutsideModel`: what a program and a set of prediction files have in common as members of an experiment."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from receval_nb.common.errors import DataWarning, InputError, examples
from receval_nb.models.outside.file_states import file_states
from receval_nb.models.outside.workspace import Files, Workspace
from receval_nb.predictions.score import score
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.interface import ModelInfo
from receval_nb.results.run import Run

#: The options of `rv.score` that say how to read a model's lists.
READING = ("complete", "encoding", "ranks", "codes", "duplicates", "invalid")


class Trained(NamedTuple):
    """What `train` was given, and what it returned."""

    fold: Fold
    seed: int
    files: Files


class OutsideModel(ABC):
    """In place of `fit` and `score`, it gives its predictions for a split's test queries."""

    #: Whether it can answer other splits than the study's own, as the checks and tuning need.
    can_run_again: ClassVar[bool] = True
    #: Whether it is given the links between friends, where the data has any.
    reads_friends: ClassVar[bool] = True
    label: str
    deterministic: bool
    model_info: ModelInfo
    #: Those that a report shows and a search may set.
    options: Mapping[str, Any]
    _reading: Mapping[str, Any]

    def train(self, fold: Fold, seed: int, first_fit: Files, workspace: Workspace) -> Files:
        """Return the files of the trained model. `first_fit` has those of the fit before a refit, if it needs them."""
        return {}

    @abstractmethod
    def run(self, trained: Trained, fold: Fold, workspace: Workspace) -> Run:
        """Return its run on the split's test queries."""

    @abstractmethod
    def cache_key(self) -> object: ...

    @abstractmethod
    def with_options(self, options: Mapping[str, Any]) -> Self:
        """Return a copy with these options over its own."""

    @property
    def states_inputs(self) -> bool:
        """Whether its `cache_key()` covers all that its results rest on."""
        return True

    @property
    def needs_first_fit(self) -> bool:
        """Whether its refit reads what it saved in a fit without the validation part."""
        return False

    def needs_known(self, trained: Files) -> bool:
        """Whether this trained model has nothing to go on for a user without a training event."""
        return False

    def seeds_on(self, fold: Fold, asked: Sequence[int]) -> Sequence[int]:
        """Return the seeds that it runs under, given those of the experiment."""
        return asked

    def _scored(self, fold: Fold, files: Any) -> list[Run]:
        """Score the files. Lists that are too short for the split's cut-offs are refused."""
        cutoffs = fold.study.measures.cutoffs or None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)  # the runs carry them
            results = score(fold, {self.label: files}, cutoffs=cutoffs, **self._reading)
        if results.models != [self.label]:
            raise InputError(f"The predictions hold the models {examples(results.models)}. Take one of their names.")
        return list(results.runs)

    def _reading_key(self) -> object:
        codes = self._reading.get("codes")
        return self._reading, file_states([codes]) if isinstance(codes, str | os.PathLike) else None
