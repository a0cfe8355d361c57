"""What was tried on validation data, and what was chosen."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from receval_nb.io.files import plain

#: This many trials are spread evenly over a space. Later ones are guided by the scores, and need Optuna.
SPREAD_TRIALS = 16
DEFAULT_TRIALS = 12
TRIAL_COLUMNS = ["model", "trial", "options", "validation", "error"]


class Trial(NamedTuple):
    """One setting and its primary score on validation data; or NaN, and why it has none."""

    options: Mapping[str, Any]
    validation: float
    error: str = ""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tuning:
    """The trials of a search, and the values that it chose."""

    #: The ranges searched, for each tuned model.
    spaces: Mapping[str, Mapping[str, Any]]
    #: The values chosen, for each tuned model.
    chosen: Mapping[str, Mapping[str, Any]]
    #: A row per trial: model, trial, options, validation, and the error if it failed.
    trials: pd.DataFrame
    #: The number of trials that each tuned model was given.
    budget: int
    metric: str
    #: The ablations that took another model's chosen values, each with that model.
    inherited: Mapping[str, str] = field(default_factory=dict)
    #: How many of each model's first trials were its own defaults. They come on top of the `budget`.
    defaults: Mapping[str, int] = field(default_factory=dict)
    #: The cheap baselines, which keep their defaults unless a setting gains more than its standard error.
    cheap: Sequence[str] = ()
    #: The size of the sample of validation users, or queries, that their trials were scored on; or 0, if it had all.
    sampled_users: int = 0
    sampled_queries: int = 0

    @classmethod
    def from_record(cls, stored: Mapping[str, Any]) -> "Tuning":
        """The inverse of `record`."""
        return cls(
            spaces=stored["searched"],
            chosen=stored["chosen"],
            trials=pd.DataFrame(stored["rows"], columns=TRIAL_COLUMNS).astype({"validation": float}),
            budget=stored["trials"],
            metric=stored["metric"],
            inherited=stored["heirs"],
            defaults=stored["defaults"],
            cheap=stored["cheap"],
            sampled_users=stored["sampled_users"],
            sampled_queries=stored["sampled_queries"],
        )

    @property
    def record(self) -> dict[str, Any]:
        """The tuning as JSON, for a report. An option that JSON cannot hold, such as a class, becomes its name."""
        stored: dict[str, Any] = {
            "searched": self.spaces,
            "chosen": self.chosen,
            "rows": self.trials.to_dict("records"),
        }
        stored |= {"trials": self.budget, "metric": self.metric, "heirs": self.inherited, "defaults": self.defaults}
        stored |= {"cheap": self.cheap, "sampled_users": self.sampled_users, "sampled_queries": self.sampled_queries}
        return json.loads(json.dumps(plain(stored), default=lambda value: getattr(value, "__name__", str(value))))

    def settings(self, model: str) -> list[Mapping[str, Any]]:
        """The distinct settings of a model that were tried and gave a score."""
        rows = self.trials[(self.trials["model"] == model) & (self.trials["error"] == "")]
        return list({repr(sorted(options.items())): options for options in rows["options"]}.values())

    def varied(self, model: str) -> list[str]:
        """The options that took more than one value in a model's trials."""
        tried = self.settings(model)
        names = dict.fromkeys(name for options in tried for name in options)
        return [name for name in names if len({repr(options.get(name)) for options in tried}) > 1]

    def n_trials(self, model: str) -> int:
        """Count the settings that a model tried, apart from its defaults. An ablation has the whole model's count."""
        model = self.inherited.get(model, model)
        return max(len(self.settings(model)) - self.defaults.get(model, 0), 0)

    def __repr__(self) -> str:
        lines = [f"{model}: {dict(options)}" for model, options in self.chosen.items()]
        return "\n".join([f"Chosen by validation {self.metric}, in {self.budget} trials each", *lines])
