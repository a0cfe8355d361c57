"""The few settings that a network's preset leaves to validation."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from receval_nb.common.words import listing
from receval_nb.experiment.search import RunnerFor, Search, run_searches
from receval_nb.models.lookup import ModelEntry
from receval_nb.protocols.interface import Configurable
from receval_nb.protocols.split import Split
from receval_nb.results.tuning import Trial


def with_preset_choices(
    split: Split, entries: Mapping[str, ModelEntry], runner_for: RunnerFor
) -> dict[str, ModelEntry]:
    """Return the models, each with the best of the settings that its preset offers.

    An ablation takes its model's choice, and a grid's cell that of its row's first, so that they differ in no more.
    """
    offered = {name: preset_choices(each.model, split) for name, each in entries.items() if split.has_validation}
    undecided = {name: entries[name] for name, settings in offered.items() if settings}
    leaders = {name: _leader(name, undecided) for name in undecided}
    metric = split.study.measures.primary
    searches = {
        leader: Search(name=leader, make=partial(_with_options, entries[leader]), metric=metric, starts=offered[leader])
        for leader in leaders.values()
        if len(offered[leader]) > 1
    }
    if searches:
        run_searches(list(searches.values()), split.validation_fold, runner_for)
    decided = dict(entries)
    for name, leader in leaders.items():
        search = searches.get(leader)
        setting = search.choice.options if search else offered[leader][0]
        decided[name] = _with_options(entries[name], {key: setting[key] for key in setting if key in offered[name][0]})
        if search:
            sentence = "" if search.choice.error else f"For {leader}, validation chose {_in_words(search)}."
            decided[name] = decided[name]._replace(choice=sentence, tried=tuple(search.trials))
    return decided


def preset_choices(model: Any, split: Split) -> Sequence[Mapping[str, Any]]:
    return model.choices((split.first_fit or split).train) if isinstance(model, Configurable) else ()


def _with_options(entry: ModelEntry, options: Mapping[str, Any]) -> ModelEntry:
    return entry._replace(model=entry.model.configured({}, options))


def _leader(name: str, undecided: Mapping[str, ModelEntry]) -> str:
    own = undecided[name]
    for other, each in undecided.items():
        same_row = own.cell and each.cell and own.cell[0] == each.cell[0]
        if same_row or own.variant_of == other:
            return other
    return name


def _in_words(search: Search) -> str:
    def setting(trial: Trial) -> str:
        return ", ".join(f"{name}={value}" for name, value in trial.options.items())

    scored = (f"{setting(trial)} ({trial.validation:.4f})" for trial in search.trials if not trial.error)
    return f"{setting(search.choice)} among {listing(scored)}"
