"""A search over models' options, on validation data alone and with one budget for all."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError, require_choice
from receval_nb.experiment.choosing import (
    CHOOSING_SEED,
    Candidate,
    RunnerFor,
    best_trial,
    preset_choices,
    try_on_validation,
)
from receval_nb.experiment.search_space import Setting, Space, require_optuna
from receval_nb.metrics.definitions import direction
from receval_nb.models.lookup import Contender, is_fixed, made, maker
from receval_nb.protocols.interface import Configurable
from receval_nb.protocols.split import Split
from receval_nb.results import Tuning
from receval_nb.results.run import Failure
from receval_nb.results.tuning import TRIAL_COLUMNS, Trial


def search(
    split: Split,
    given: Sequence[Contender],
    trials: int,
    runner_for: RunnerFor,
    neural: Mapping[str, Any] | None,
    everyone: str = "",
) -> tuple[dict[str, Contender], Tuning, list[Failure]]:
    """Tune each model that has a search, and return all models as chosen, the trials, and those that always failed.

    `everyone` is the search of the models that have none.
    """
    task = split.train.task
    metric = split.study.measures.primary
    inherited = _inheriting(given)
    asked = {each.name: None if each.name in inherited else _search_of(each, everyone) for each in given}
    given = [each._replace(model=_without_search(each.model)) for each in given]
    spaces: dict[str, Any] = {}
    for each in given:
        space = _default_space(each, task) if asked[each.name] == "default" else asked[each.name]
        if space or asked[each.name] not in (None, "default"):
            spaces[each.name] = space
    if fixed := [each.name for each in given if each.name in spaces and is_fixed(each)]:
        raise InputError(f"{fixed[0]} is a fixed set of predictions, and cannot be tuned. Remove its search.")
    _require_ready(split, given, spaces)
    require_optuna(trials)
    samplers = {name: Space(name, space, CHOOSING_SEED) for name, space in spaces.items()}
    models = {each.name: each if each.name in spaces else made(each, task, neural) for each in given}

    def with_options(name: str, options: Mapping[str, Any]) -> Contender:
        return made(models[name]._replace(model=models[name].model | dict(options)), task, neural)

    def starts(name: str) -> list[Setting]:
        """A default search first tries the model as it comes, so tuning cannot lose to it on validation."""
        if asked[name] != "default":
            return []
        model = with_options(name, {}).model
        own = {option: getattr(model, option) for option in spaces[name] if hasattr(model, option)}
        return [own | dict(choice) for choice in preset_choices(model, split) or [{}]]

    tried: dict[str, list[Trial]] = {name: [] for name in spaces}

    def attempt(settings: Mapping[str, Sequence[Setting]]) -> None:
        """Try these settings of all models side by side."""
        labels = {
            name: [f"{name}, trial {len(tried[name]) + 1 + n}" for n in range(len(settings[name]))] for name in spaces
        }
        candidates, found = {}, {}
        for name in spaces:
            for label, options in zip(labels[name], settings[name], strict=True):
                try:
                    candidates[label] = Candidate(options, with_options(name, options))
                except InputError as error:  # the model refuses these options, and the trial is spent
                    found[label] = Trial(options, math.nan, str(error))
        found |= try_on_validation(split, candidates, runner_for) if candidates else {}
        for name in spaces:
            tried[name] += [found[label] for label in labels[name]]

    first = {name: starts(name) for name in spaces}
    attempt(first)
    # What the preset chooses beside the search, such as its batches, stays as validation preferred it.
    bases = {name: dict(best_trial(tried[name], split).options) if tried[name] else {} for name in spaces}

    def next_round(name: str) -> list[Setting]:
        scores = [trial.validation * direction(metric) for trial in tried[name][len(first[name]) :]]
        known = [{option: each.get(option) for option in spaces[name]} for each in first[name]]
        return [bases[name] | setting for setting in samplers[name].draw(trials, scores, known)]

    while any((settings := {name: next_round(name) for name in spaces}).values()):
        attempt(settings)

    rows, chosen, failures = [], {}, []
    for name in spaces:
        if (best := best_trial(tried[name], split)).error:
            failures.append(Failure(name, None, f"Every trial of {name} failed. The first said: {best.error}"))
            del models[name]
        else:
            rows += [(name, number, *trial) for number, trial in enumerate(tried[name], 1)]
            chosen[name] = best.options
            models[name] = with_options(name, best.options)
    for each in given:
        if options := chosen.get(inherited.get(each.name, "")):
            models[each.name] = made(each._replace(model=dict(options) | each.model), task, neural)
    table = pd.DataFrame(rows, columns=TRIAL_COLUMNS)
    inherited = {name: model for name, model in inherited.items() if model in chosen}
    defaults = {name: len(first[name]) for name in chosen}
    tuning = Tuning(
        spaces=spaces, chosen=chosen, trials=table, budget=trials, metric=metric, inherited=inherited, defaults=defaults
    )
    return models, tuning, failures


def _inheriting(given: Sequence[Contender]) -> dict[str, str]:
    """Each declared ablation without a search, and its model: it takes the values chosen for that one."""
    entries = {each.name: _without_search(each.model).get("model") for each in given}
    return {
        each.name: each.variant_of
        for each in given
        if each.variant_of in entries and entries[each.name] == entries[each.variant_of] and not _search_of(each, "")
    }


def _search_of(contender: Contender, everyone: str) -> Any:
    require_choice("search", everyone or "default", ["default"])
    own = contender.model.get("search") if isinstance(contender.model, Mapping) else None
    return own if own is not None else everyone or None


def _without_search(entry: Any) -> dict[str, Any]:
    stated = entry if isinstance(entry, Mapping) else {"model": entry}
    return {option: value for option, value in stated.items() if option != "search"}


def _default_space(contender: Contender, task: str) -> dict[str, Any]:
    """The model's `SEARCH`, less the options that stand beside it. One that is made already takes no options."""
    reference = contender.model.get("model")
    found = maker(reference, task)
    if not isinstance(reference, str) and not isinstance(found, Configurable):
        return {}
    fixed = [*contender.model, *(() if isinstance(found, type) else getattr(found, "stated", ()))]
    return {option: space for option, space in getattr(found, "SEARCH", {}).items() if option not in fixed}


def _require_ready(split: Split, given: Sequence[Contender], spaces: Mapping[str, Any]) -> None:
    if not len(split.for_choosing.validation):
        raise InputError("This split has no validation queries to tune on. Choose another holdout or filter.")
    if not spaces:
        raise InputError(
            "No model has a search. Set search to 'default', or add one: {model: svd, search: {factors: [16, 32]}}."
        )
    if len({each.name for each in given}) < len(given):
        raise InputError("Two models have one name. Give each model a name of its own.")
