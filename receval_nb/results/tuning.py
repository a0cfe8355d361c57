"""What was tried on validation data, and what was chosen."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

TRIAL_COLUMNS = ["model", "trial", "options", "validation", "error"]


class Trial(NamedTuple):
    """One setting and its primary score on validation data; or NaN, and why it has none."""

    options: Mapping[str, Any]
    validation: float
    error: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """The trials of a search, and the models that it chose."""

    #: All models, the tuned ones at their chosen values. Pass it to `rv.evaluate`.
    models: Mapping[str, Any]
    #: The ranges searched, and the values chosen, for each tuned model.
    spaces: Mapping[str, Mapping[str, Any]]
    chosen: Mapping[str, Mapping[str, Any]]
    #: A row per trial: model, trial, options, validation, and the error if it failed.
    trials: pd.DataFrame
    budget: int
    metric: str
    #: Of the split whose validation part was used.
    fingerprint: str
    #: The ablations that took another model's chosen values, each with that model.
    heirs: Mapping[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        lines = [f"{model}: {dict(options)}" for model, options in self.chosen.items()]
        return "\n".join([f"Chosen by validation {self.metric}, in {self.budget} trials each", *lines])
