"""A search over models' options, on validation data alone and with one budget for all."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.errors import InputError, require_choice
from receval_nb.experiment.choosing import (
    CHOOSING_SEED,
    Candidate,
    RunnerFor,
    Scored,
    best_trial,
    preset_choices,
    try_on_validation,
)
from receval_nb.experiment.search_space import Setting, Space, require_optuna
from receval_nb.metrics.definitions import direction
from receval_nb.models.lookup import BUILT_IN, ModelEntry, is_fixed, made, maker
from receval_nb.protocols.interface import Configurable
from receval_nb.protocols.split import Split
from receval_nb.results import Tuning
from receval_nb.results.run import Failure
from receval_nb.results.tuning import TRIAL_COLUMNS, Trial

#: A cheap baseline's trials are scored on at most this many validation queries; or, without a time split, users.
_SAMPLE = 5000


@dataclass
class _Search:
    """One model's search, and its trials so far."""

    entry: ModelEntry
    ranges: Mapping[str, Any]
    is_default: bool
    #: Whether it is a cheap baseline's default search, which keeps the defaults unless a setting clearly gains.
    is_cheap: bool
    #: A default search first tries the model as it comes, so tuning cannot lose to it on validation.
    starts: list[Setting] = field(default_factory=list)
    tried: list[Scored] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.space = Space(self.entry.name, self.ranges, CHOOSING_SEED)

    @property
    def trials(self) -> list[Trial]:
        return [each.trial for each in self.tried]

    def next_round(self, budget: int, split: Split) -> list[Setting]:
        waiting = self.starts[len(self.tried) :]
        if len(waiting) > 1:
            return waiting
        # What the preset chooses beside the search, such as its batches, stays as validation preferred it.
        firsts = self.trials[: len(self.starts)]
        base = dict(best_trial(firsts, split).options if firsts else waiting[0] if waiting else {})
        sign = direction(split.study.measures.primary)
        scores = [sign * trial.validation for trial in self.trials[len(self.starts) :]]
        known = [{option: each.get(option) for option in self.ranges} for each in self.starts]
        return [*waiting, *(base | setting for setting in self.space.draw(budget, scores, known))]

    def choice(self, split: Split) -> Trial:
        best, default = best_trial(self.trials, split), self.tried[0]
        values = next(each.by_user for each in self.tried if each.trial is best)
        if not self.is_cheap or values is None or default.by_user is None:
            return best
        gains = (values - default.by_user) * direction(split.study.measures.primary)
        is_clear = len(gains) > 1 and gains.mean() > gains.std(ddof=1) / np.sqrt(len(gains))
        return best if is_clear else default.trial


def search(
    split: Split,
    given: Sequence[ModelEntry],
    trials: int,
    runner_for: RunnerFor,
    neural: Mapping[str, Any] | None,
    everyone: str = "",
) -> tuple[dict[str, ModelEntry], Tuning | None, list[Failure]]:
    """Tune each model that has a search, and return all models as chosen, the trials, and those that always failed.

    `everyone` is the search of the models that have none. Without it, cheap baselines get their default one.
    """
    task = split.train.task
    inherited = _inheriting(given)
    searches = {
        each.name: found
        for each in given
        if each.name not in inherited and (found := _search(each, everyone, split, neural or {}))
    }
    given = [without_search(each) for each in given]
    models = {each.name: each if each.name in searches else made(each, task, neural) for each in given}
    if not searches:
        return models, None, []
    require_optuna(trials)

    def with_options(name: str, options: Mapping[str, Any]) -> ModelEntry:
        return made(models[name]._replace(model=models[name].model | dict(options)), task, neural)

    for name in (name for name, each in searches.items() if each.is_default):
        model = with_options(name, {}).model
        own = {option: getattr(model, option) for option in searches[name].ranges if hasattr(model, option)}
        searches[name].starts = [own | dict(choice) for choice in preset_choices(model, split) or [{}]]

    def attempt(settings: Mapping[str, Sequence[Setting]], asked: Split) -> None:
        """Try these settings of all models side by side."""
        labels = {
            (name, f"{name}, trial {number}"): options
            for name, own in settings.items()
            for number, options in enumerate(own, len(searches[name].tried) + 1)
        }
        candidates, found = {}, {}
        for (name, label), options in labels.items():
            try:
                candidates[label] = Candidate(options, with_options(name, options))
            except InputError as error:  # the model refuses these options, and the trial is spent
                found[label] = Scored(Trial(options, math.nan, str(error)))
        found |= try_on_validation(asked, candidates, runner_for) if candidates else {}
        for name, label in labels:
            searches[name].tried.append(found[label])

    sample = split.for_validation.sampled(_SAMPLE)
    for is_cheap, asked in ((True, sample), (False, split.for_validation)):
        group = {name: each for name, each in searches.items() if each.is_cheap == is_cheap}
        while any((settings := {name: each.next_round(trials, split) for name, each in group.items()}).values()):
            attempt(settings, asked)

    rows, chosen, failures = [], {}, []
    for name, each in searches.items():
        if (best := each.choice(split)).error:
            failures.append(Failure(name, None, f"Every trial of {name} failed. The first said: {best.error}"))
            del models[name]
        else:
            rows += [(name, number, *trial) for number, trial in enumerate(each.trials, 1)]
            chosen[name] = best.options
            models[name] = with_options(name, best.options)
    for entry in given:
        if options := chosen.get(inherited.get(entry.name, "")):
            models[entry.name] = made(entry._replace(model=dict(options) | entry.model), task, neural)
    is_sampled, is_by_time = sample is not split.for_validation, split.protocol.holdout == "time"
    tuning = Tuning(
        spaces={name: each.ranges for name, each in searches.items()},
        chosen=chosen,
        trials=pd.DataFrame(rows, columns=TRIAL_COLUMNS),
        budget=trials,
        metric=split.study.measures.primary,
        inherited={name: model for name, model in inherited.items() if model in chosen},
        defaults={name: len(searches[name].starts) for name in chosen},
        cheap=[name for name in chosen if searches[name].is_cheap],
        sampled_users=_SAMPLE if is_sampled and not is_by_time else 0,
        sampled_queries=_SAMPLE if is_sampled and is_by_time else 0,
    )
    return models, tuning, failures


def without_search(entry: ModelEntry) -> ModelEntry:
    stated = entry.model if isinstance(entry.model, Mapping) else {"model": entry.model}
    return entry._replace(model={option: value for option, value in stated.items() if option != "search"})


def own_search(entry: ModelEntry) -> Any:
    return entry.model.get("search") if isinstance(entry.model, Mapping) else None


def _inheriting(given: Sequence[ModelEntry]) -> dict[str, str]:
    """Each declared ablation without a search, and its model: it takes the values chosen for that one."""
    models = {each.name: without_search(each).model.get("model") for each in given}
    return {
        each.name: each.variant_of
        for each in given
        if each.variant_of in models and models[each.name] == models[each.variant_of] and not own_search(each)
    }


def _search(entry: ModelEntry, everyone: str, split: Split, neural: Mapping[str, Any]) -> _Search | None:
    asked = everyone if own_search(entry) is None else own_search(entry)
    plain = without_search(entry)
    is_baseline = isinstance(reference := plain.model.get("model"), str) and reference in BUILT_IN[split.train.task]
    can_validate = len(split.for_choosing.validation) > 0
    # A grid's cells must differ in its axes alone.
    if asked == "" and is_baseline and can_validate and not entry.cell:
        asked = "default"
    if isinstance(asked, str):
        require_choice("search", asked or "none", ["default", "none"])
    ranges: Any = _default_ranges(plain, split.train.task, neural) if asked == "default" else asked
    if asked in ("", "none") or (asked == "default" and not ranges):
        return None
    if is_fixed(plain):
        raise InputError(f"{entry.name} is a fixed set of predictions, and cannot be tuned. Remove its search.")
    if not can_validate:
        raise InputError("This split has no validation queries to tune on. Choose another holdout or filter.")
    return _Search(plain, ranges, asked == "default", asked == "default" and is_baseline)


def _default_ranges(entry: ModelEntry, task: str, neural: Mapping[str, Any]) -> dict[str, Any]:
    """Return the model's `SEARCH` without the options that the user has set. A model that is already made has none."""
    reference = entry.model.get("model")
    found = maker(reference, task)
    if not isinstance(reference, str) and not isinstance(found, Configurable):
        return {}
    fixed = [*entry.model, *(() if isinstance(found, type) else getattr(found, "stated", ()))]
    if isinstance(found, Configurable):
        fixed += neural
    return {option: space for option, space in getattr(found, "SEARCH", {}).items() if option not in fixed}
