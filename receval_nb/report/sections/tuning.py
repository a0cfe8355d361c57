"""The section on the search for the models' settings."""

import json
from typing import Any

from receval_nb.common.words import count, listing
from receval_nb.metrics.definitions import direction
from receval_nb.report.request import Request
from receval_nb.report.section import Section, Text
from receval_nb.report.sections.scores import model_column
from receval_nb.report.tables import Cell, Column, number, numeric, tabulate
from receval_nb.results import Results
from receval_nb.results.labels import metric_name, name_of, names_of, option_in_words


def _preset_choices(results: Results) -> list[str]:
    """Say which of its preset's settings each network took. Models that share a choice share the sentence."""
    sharing: dict[str, list[str]] = {}
    for model in results.models:
        if choice := results.of(model)[0].choice:
            sharing.setdefault(choice, []).append(model)
    sentences = []
    for choice, models in sharing.items():
        scored = [trial for trial in results.of(models[0])[0].tried if not trial.error]
        scored.sort(key=lambda trial: -direction(results.primary) * trial.validation)
        settings = [
            f"{listing(f'{option_in_words(name)} {_short(value)}' for name, value in trial.options.items())} "
            f"({trial.validation:.4f})"
            for trial in scored
        ]
        over = f" over {', and over '.join(settings[1:])}" if len(settings) > 1 else ""
        metric = metric_name(results, results.primary)
        # Earlier releases stored the sentence alone.
        sentences.append(
            f"For {names_of(results, models)}, validation {metric} chose {settings[0]}{over}." if scored else choice
        )
    return sentences


def tuning_in_words(results: Results) -> list[str]:
    """Say what was tried on validation data: a paragraph on the presets' choices, and one on the search."""
    sentences = []
    if tuning := results.tuning:
        by_size: dict[int, list[str]] = {}
        for model in tuning.chosen:
            by_size.setdefault(len(tuning.settings(model)), []).append(model)
        tried = [f"{names_of(results, models)} tried {count(size, 'setting')}" for size, models in by_size.items()]
        sentences.append(f"On validation data alone, {'; '.join(tried)}.")
        if with_defaults := [model for model, number in tuning.defaults.items() if number]:
            whose = "each model" if len(with_defaults) == len(tuning.chosen) else names_of(results, with_defaults)
            sentences.append(f"For {whose}, those include the defaults.")
        if tuning.cheap:
            sizes = {"user": tuning.sampled_users, "query": tuning.sampled_queries}
            sample = "".join(f", on a sample of {count(size, unit)}" for unit, size in sizes.items() if size)
            sentences.append(
                f"A cheap baseline keeps them unless a setting gains more than its standard error{sample}."
            )
        if tuning.inherited:
            sentences.append(
                f"An ablation takes the values chosen for its model: {names_of(results, tuning.inherited)}."
            )
    return list(filter(None, map(" ".join, (_preset_choices(results), sentences))))


def chosen_settings(results: Results) -> str:
    """Return a sentence with the values that the search chose; or nothing, if there was none."""
    chosen = results.tuning.chosen if results.tuning else {}
    own = [
        f"{name_of(results, model)} with {', '.join(map(_setting, options.items())) or 'its defaults'}"
        for model, options in chosen.items()
    ]
    return f"Validation chose {'; '.join(own)}." if own else ""


def tuning_section(request: Request) -> Section | None:
    results, title = request.results, "What was tried"
    if not (tuning := results.tuning):
        return Section("tuning", title, paragraphs) if (paragraphs := tuning_in_words(results)) else None
    trials = tuning.trials

    def trial_count(row: Any) -> Cell:
        errors = trials.loc[trials["model"] == row.model, "error"]
        failed = int((errors != "").sum())
        besides = ["its defaults"] if tuning.defaults.get(row.model) else []
        if failed:
            besides.append(f"{failed} that failed")
        return numeric(str(tuning.n_trials(row.model)), f"and {listing(besides)}" if besides else "")

    def varied(row: Any) -> str:
        tried = tuning.settings(row.model)
        ranges = [
            _range(option, [each[option] for each in tried if option in each]) for option in tuning.varied(row.model)
        ]
        return "; ".join(ranges) or "nothing"

    columns: list[Column] = [
        model_column(results),
        ("What varied", varied),
        ("Chosen", lambda row: ", ".join(map(_setting, row.options.items())) or "its defaults"),
        ("Trials", trial_count),
        (
            f"Validation {metric_name(results, tuning.metric)}",
            lambda row: numeric(number(row.validation, 4), f"trial {row.trial}"),
        ),
    ]
    best = trials[[row.options == tuning.chosen[row.model] for row in trials.itertuples()]].drop_duplicates("model")
    frame = trials.assign(options=[json.dumps(each, default=str) for each in trials["options"]])
    table = tabulate("tuning", "The search, and what it chose.", columns, frame, best)
    tuned = [*tuning.chosen, *tuning.inherited]
    untuned = [model for model in results.models if results.of(model)[0].searchable and model not in tuned]
    remarks = [f"{names_of(results, untuned)} ran untuned, against models that were tuned."] if untuned else []
    return Section("tuning", title, [*tuning_in_words(results), table, Text("list", remarks)])


def _range(option: str, values: list[Any]) -> str:
    """Name the values that an option took: all of a few, and the ends of many numbers."""
    distinct = list({repr(value): value for value in values}.values())
    if all(isinstance(value, int | float) for value in distinct):
        distinct.sort()
        if len(distinct) > 4:
            return f"{option}: {_short(distinct[0])} to {_short(distinct[-1])}"
    return f"{option}: {', '.join(map(_short, distinct))}"


def _setting(chosen: tuple[str, Any]) -> str:
    return f"{chosen[0]}={_short(chosen[1])}"


def _short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
