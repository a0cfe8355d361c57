"""Choosing among settings on validation data: one way, for presets and for tuning."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from receval_nb.common.arrays import Array
from receval_nb.common.words import listing
from receval_nb.experiment.runner import Condition, Runner
from receval_nb.metrics.definitions import direction
from receval_nb.models.lookup import ModelEntry
from receval_nb.protocols.interface import Configurable
from receval_nb.protocols.split import Split
from receval_nb.results.tuning import Trial

#: Makes a `Runner` from a split, its models and its seeds.
RunnerFor = Callable[..., Runner]
#: The same whatever the experiment's seeds, so that a seed's result does not depend on the others.
CHOOSING_SEED = 0


class Candidate(NamedTuple):
    """Some options, and the model that has them."""

    options: Mapping[str, Any]
    entry: ModelEntry


class Scored(NamedTuple):
    """A trial, and each user's value in it; or None, if it failed."""

    trial: Trial
    by_user: Array | None = None


def try_on_validation(split: Split, candidates: Mapping[str, Candidate], runner_for: RunnerFor) -> dict[str, Scored]:
    """Fit each candidate under one seed, and score it on a split's validation queries. The store keeps the fits."""
    assert split.study.stage == "validation"
    entries = {name: each.entry._replace(seeds=None, cell=None) for name, each in candidates.items()}
    runner = runner_for(split, entries, [CHOOSING_SEED], listed=False)
    runner.run([condition := Condition("", split, list(candidates))])
    failures = runner.failures([condition])
    results = runner.results(split, list(candidates), failures)
    errors = {failure.model: failure.reason for failure in failures}
    scored = {}
    for name, candidate in candidates.items():
        by_user = None if name in errors else results.values(name, results.primary)[0]
        score = math.nan if by_user is None else float(by_user.mean())
        error = errors.get(name, f"{results.primary} is undefined." if math.isnan(score) else "")
        scored[name] = Scored(Trial(candidate.options, score, error), None if error else by_user)
    return scored


def best_trial(trials: Sequence[Trial], split: Split) -> Trial:
    """Return the trial with the best score: the first of several, and the very first if all failed."""
    sign = direction(split.study.measures.primary)
    return max(trials, key=lambda trial: -math.inf if trial.error else sign * trial.validation)


def with_preset_choices(
    split: Split, entries: Mapping[str, ModelEntry], runner_for: RunnerFor
) -> dict[str, ModelEntry]:
    """Return the models, each with the best of the few settings that its preset leaves to validation.

    An ablation takes its model's choice, and a grid's cell that of its row's first, so that they differ in no more.
    """
    undecided = {
        name: each
        for name, each in entries.items()
        if preset_choices(each.model, split) and len(split.for_choosing.validation)
    }
    leaders = {name: _leader(name, undecided) for name in undecided}
    candidates = {
        leader: {
            f"{leader}, choice {number}": Candidate(options, with_options(undecided[leader], options))
            for number, options in enumerate(preset_choices(undecided[leader].model, split), 1)
        }
        for leader in leaders.values()
    }
    all_candidates = {label: each for own in candidates.values() if len(own) > 1 for label, each in own.items()}
    trials = try_on_validation(split.for_validation, all_candidates, runner_for) if all_candidates else {}
    decided = dict(entries)
    for name, leader in leaders.items():
        tried = tuple(trials[label].trial for label in candidates[leader] if label in trials)
        first = next(iter(candidates[leader].values()))
        best = best_trial(tried, split) if tried else Trial(first.options, math.nan)
        model = undecided[name].model
        options = {option: value for option, value in best.options.items() if option in preset_choices(model, split)[0]}
        choice = "" if best.error or not tried else f"For {leader}, validation chose {_in_words(best, tried)}."
        decided[name] = with_options(undecided[name], options)._replace(choice=choice, tried=tried)
    return decided


def with_options(entry: ModelEntry, options: Mapping[str, Any]) -> ModelEntry:
    return entry._replace(model=entry.model.configured({}, options))


def preset_choices(model: Any, split: Split) -> Sequence[Mapping[str, Any]]:
    return model.choices(split.for_choosing.train) if isinstance(model, Configurable) else ()


def _leader(name: str, undecided: Mapping[str, ModelEntry]) -> str:
    own = undecided[name]
    for other, each in undecided.items():
        same_row = own.cell and each.cell and own.cell[0] == each.cell[0]
        if same_row or own.variant_of == other:
            return other
    return name


def _in_words(best: Trial, tried: Sequence[Trial]) -> str:
    def setting(trial: Trial) -> str:
        return ", ".join(f"{name}={value}" for name, value in trial.options.items())

    scored = (f"{setting(trial)} ({trial.validation:.4f})" for trial in tried if not trial.error)
    return f"{setting(best)} among {listing(scored)}"
