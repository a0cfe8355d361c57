"""What was tried on validation data, and what was chosen."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

#: This many trials are spread evenly over a space. Later ones are guided by the scores, and need Optuna.
SPREAD_TRIALS = 16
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
    #: How many of each model's first trials were its own defaults. They come on top of the `budget`.
    defaults: Mapping[str, int] = field(default_factory=dict)

    def settings(self, model: str) -> list[Mapping[str, Any]]:
        """The distinct settings of a model that were tried and gave a score."""
        rows = self.trials[(self.trials["model"] == model) & (self.trials["error"] == "")]
        return list({repr(sorted(options.items())): options for options in rows["options"]}.values())

    def varied(self, model: str) -> list[str]:
        """The options that took more than one value among those."""
        tried = self.settings(model)
        names = dict.fromkeys(name for options in tried for name in options)
        return [name for name in names if len({repr(options.get(name)) for options in tried}) > 1]

    def drawn(self, model: str) -> int:
        """How many settings a model tried beside its defaults. An ablation counts its model's."""
        model = self.heirs.get(model, model)
        return max(len(self.settings(model)) - self.defaults.get(model, 0), 0)

    def __repr__(self) -> str:
        lines = [f"{model}: {dict(options)}" for model, options in self.chosen.items()]
        return "\n".join([f"Chosen by validation {self.metric}, in {self.budget} trials each", *lines])
