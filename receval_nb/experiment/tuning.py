"""A search over models' options, on validation data alone and with one budget for all."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError, require_choice
from receval_nb.experiment.preset_choices import preset_choices
from receval_nb.experiment.search import RunnerFor, Search, run_searches
from receval_nb.experiment.search_space import require_optuna
from receval_nb.models.lookup import BUILT_IN, ModelEntry, is_fixed, made, maker
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.interface import Configurable, default_search
from receval_nb.protocols.split import Split
from receval_nb.results import Tuning
from receval_nb.results.run import Failure
from receval_nb.results.tuning import TRIAL_COLUMNS

#: A cheap baseline's trials are scored on at most this many validation queries; or, without a time split, users.
_SAMPLE = 5000


def tune(
    split: Split,
    given: Sequence[ModelEntry],
    trials: int,
    runner_for: RunnerFor,
    neural: Mapping[str, Any],
    shared_search: str = "",
) -> tuple[dict[str, ModelEntry], Tuning | None, list[Failure]]:
    """Tune each model that has a search, and return all models as chosen, the trials, and those that always failed.

    `shared_search` is the search of the models that have none. Without it, cheap baselines get their default one.
    """
    task = split.train.task
    inherited = _inheriting(given)
    searches = {
        each.name: search
        for each in given
        if each.name not in inherited and (search := _search(each, shared_search, split, neural, trials))
    }
    given = [without_search(each) for each in given]
    models = {each.name: each if each.name in searches else made(each, task, neural) for each in given}
    if not searches:
        return models, None, []
    require_optuna(trials)
    sample = split.validation_fold.sampled(_SAMPLE)
    run_searches([each for each in searches.values() if each.keeps_default], sample, runner_for)
    run_searches([each for each in searches.values() if not each.keeps_default], split.validation_fold, runner_for)

    rows, chosen, failures = [], {}, []
    for name, search in searches.items():
        if (best := search.choice).error:
            failures.append(Failure(name, None, f"Every trial of {name} failed. The first said: {best.error}"))
            del models[name]
        else:
            rows += [(name, number, *trial) for number, trial in enumerate(search.trials, 1)]
            chosen[name] = best.options
            models[name] = search.make(best.options)
    for entry in given:
        if options := chosen.get(inherited.get(entry.name, "")):
            models[entry.name] = made(entry._replace(model=dict(options) | entry.model), task, neural)
    is_sampled, is_by_time = sample is not split.validation_fold, split.protocol.holdout == "time"
    tuning = Tuning(
        spaces={name: each.ranges for name, each in searches.items()},
        chosen=chosen,
        trials=pd.DataFrame(rows, columns=TRIAL_COLUMNS),
        budget=trials,
        metric=split.study.measures.primary,
        inherited={name: model for name, model in inherited.items() if model in chosen},
        defaults={name: len(searches[name].starts) for name in chosen},
        cheap=[name for name in chosen if searches[name].keeps_default],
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


def _search(entry: ModelEntry, shared: str, split: Split, neural: Mapping[str, Any], trials: int) -> Search | None:
    wanted = shared if own_search(entry) is None else own_search(entry)
    plain, task = without_search(entry), split.train.task
    is_baseline = isinstance(reference := plain.model.get("model"), str) and reference in BUILT_IN[task]
    # A grid's cells must differ in its axes alone.
    if wanted == "" and is_baseline and split.has_validation and not entry.cell:
        wanted = "default"
    if isinstance(wanted, str):
        require_choice("search", wanted or "none", ["default", "none"])
    is_default = wanted == "default"
    ranges: Any = _default_ranges(plain, split.train, neural) if is_default else wanted
    if wanted in ("", "none") or (is_default and not ranges):
        return None
    if is_fixed(plain):
        raise InputError(f"{entry.name} is a fixed set of predictions, and cannot be tuned. Remove its search.")
    if not split.has_validation:
        raise InputError("This split has no validation queries to tune on. Choose another holdout or filter.")
    make = partial(_made_with, plain, task, neural)
    starts = []
    if is_default:
        model = make({}).model
        defaults = {option: getattr(model, option) for option in ranges if hasattr(model, option)}
        starts = [defaults | dict(choice) for choice in preset_choices(model, split) or [{}]]
    return Search(
        name=entry.name,
        make=make,
        metric=split.study.measures.primary,
        starts=starts,
        ranges=ranges,
        budget=trials,
        keeps_default=is_default and is_baseline,
    )


def _made_with(entry: ModelEntry, task: str, neural: Mapping[str, Any], setting: Mapping[str, Any]) -> ModelEntry:
    return made(entry._replace(model=entry.model | dict(setting)), task, neural)


def _default_ranges(entry: ModelEntry, train: Train, neural: Mapping[str, Any]) -> dict[str, Any]:
    """Return the model's `SEARCH` without the options that the user has set. A model that is already made has none."""
    reference = entry.model.get("model")
    found = maker(reference, train.task)
    if not isinstance(reference, str) and not isinstance(found, Configurable):
        return {}
    fixed = [*entry.model, *(() if isinstance(found, type) else getattr(found, "stated", ()))]
    if isinstance(found, Configurable):
        fixed += neural
    return {option: space for option, space in default_search(found, train).items() if option not in fixed}
