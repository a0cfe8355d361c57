"""Keeping ids out of the text that users and their models write, for a report that is saved without ids."""

import re
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from receval_nb.common.cautions import Caution
from receval_nb.results.run import WITHHELD, Run

HIDDEN = "[id]"
_WORD = re.compile(r"""[^\s'",;()\[\]{}<>=]*[^\s'",;()\[\]{}<>=.:!?]""")
_NUMBER = re.compile(r"[\d.]{1,6}")


class IdMask:
    """Replaces each word that is an id. A short number stays, since it cannot be told from a count or a score."""

    def __init__(self, *ids: pd.Index) -> None:
        self._indexes = ids

    @cached_property
    def _ids(self) -> set[str]:
        return {each for index in self._indexes for each in index.tolist() if not _NUMBER.fullmatch(each)}

    def __call__(self, value: Any) -> Any:
        """Return text, or a list of it, with its ids hidden. Any other value stays."""
        if isinstance(value, list | tuple):
            return type(value)(map(self, value))
        if not isinstance(value, str):
            return value
        return (
            HIDDEN if value in self._ids else _WORD.sub(lambda word: HIDDEN if word[0] in self._ids else word[0], value)
        )


def anonymous_run(run: Run, mask: IdMask) -> Run:
    """Return the run itself if it quotes no id. The kit's own cautions, which bear on a question, quote none."""
    quoting = [name for name, value in run.settings.items() if not run.info.name and mask(value) != value]
    warnings = tuple(each if Caution.of(each).question or mask(each) == each else mask(each) for each in run.warnings)
    tried = tuple(trial._replace(error=WITHHELD) if trial.error else trial for trial in run.tried)
    if not quoting and warnings == run.warnings and tried == run.tried:
        return run
    settings = {name: mask(value) for name, value in run.settings.items()}
    return replace(run, settings=settings, description=mask(run.description), warnings=warnings, tried=tried)
