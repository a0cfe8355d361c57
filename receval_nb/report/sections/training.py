"""The sections on how the models were fitted: their learning curves, and the search for their settings."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.arrays import blocks
from receval_nb.common.words import count, listing
from receval_nb.metrics.definitions import direction
from receval_nb.report.anonymise import scrub
from receval_nb.report.labels import metric_name, name_of, names_of, option_in_words
from receval_nb.report.plotting import SMALL, canvas, look, name_lines, style
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Figure, Section, Text
from receval_nb.report.sections.other_protocols import untried
from receval_nb.report.sections.scores import model_column
from receval_nb.report.tables import Cell, Column, number, numeric, p_value, tabulate
from receval_nb.results import Results
from receval_nb.results.controls import Convergence
from receval_nb.results.run import Run

_MODELS_IN_A_FIGURE = 4
#: A search of fewer settings than this, beside the defaults, leaves a model all but untuned.
FEWEST_TRIALS = 3


def training_section(request: Request) -> Section | None:
    results = request.results
    if not (models := [model for model in results.models if results.of(model)[0].curve]):
        return None
    name = metric_name(results, results.primary)
    runs = pd.DataFrame([_training_row(run, direction(results.primary)) for run in results.runs if run.curve])
    columns: list[Column] = [
        ("Model", lambda own: name_of(results, own["model"].iloc[0])),
        ("Preset", lambda own: own["preset"].iloc[0] or "–"),
        ("Best epoch", lambda own: ", ".join(map(str, own["best_epoch"]))),
        ("Epochs run", lambda own: ", ".join(map(str, own["epochs"]))),
        (f"Validation {name}", lambda own: numeric(f"{own['validation'].mean():.4f}")),
    ]
    caption = "Training, seed by seed. The validation score is the mean of each seed's best, so it is optimistic."
    size = len({column for _, column in results.cells.values()}) or _MODELS_IN_A_FIGURE
    figures = [_curves(results, models[group], i) for i, group in enumerate(blocks(len(models), size))]
    choices = _preset_choices(results)
    table = tabulate("training", caption, columns, runs, [own for _, own in runs.groupby("model", sort=False)])
    last = int((runs["best_epoch"] == runs["epochs"]).sum())
    answer = f"Of {count(len(runs), 'run')}, {last} validated best in their last epoch."
    if last and any(str(run.settings.get("anneal")) == "True" for run in results.runs):
        answer += (
            " That is usual when the learning rate falls to zero, and does not show whether a longer run would gain."
        )
    with_losses = [model for model in models if len(results.of(model)[0].losses) > 1] or [
        model for model in models if results.of(model)[0].losses
    ][:1]
    figures += [_losses(results, model, number) for number, model in enumerate(with_losses[:_MODELS_IN_A_FIGURE])]
    shown: list[Block] = [*_longer_run_blocks(request), table, *figures]
    return Section("training", "Training", shown, answer=answer, methods=[" ".join(choices)] if choices else [])


def longer_runs(request: Request) -> pd.DataFrame:
    """Return what each network gained from a run twice as long; it has no rows if none was tried."""
    checked = request.convergence or Convergence({}, {})
    table = (
        request.analyse("convergence", "summary", of=checked, margin=request.margin)
        if checked.results
        else checked.summary()
    )
    return table.astype({"gained": bool})


def _longer_run_blocks(request: Request) -> list[Block]:
    if not request.convergence:
        return []
    results, table = request.results, longer_runs(request)
    columns: list[Column] = [
        model_column(results),
        ("The study's seeds", lambda row: numeric(number(row.value, 4))),
        ("Twice as long", lambda row: numeric(number(row.longer, 4))),
        ("Gain", lambda row: numeric(number(row.gain, 4, signed=True))),
        ("p", lambda row: numeric(p_value(row.p))),
        ("Clear gain", lambda row: "yes" if row.gained else "no"),
    ]
    caption = (
        f"Validation {metric_name(results, results.primary)} of one run with twice the epochs and patience, beside the "
        "mean of the study's seeds. The one-sided p allows for the spread of seeds and users. A gain is clear if p is "
        "under 0.05 and the gain is over the margin of equivalence."
    )
    skipped = {f"a longer run of {name_of(results, model)}": why for model, why in request.convergence.skipped.items()}
    return [*([tabulate("convergence", caption, columns, table)] if len(table) else []), untried(skipped)]


def _losses(results: Results, model: str, number: int) -> Figure:
    losses = results.of(model)[0].losses
    with canvas(SMALL, simulated=results.study.origin.simulated) as (figure, axes):
        lines = [
            axes.plot(range(1, len(values) + 1), values, markersize=3, linewidth=1.2, **style(place))[0]
            for place, values in enumerate(losses.values())
        ]
        axes.set(xlabel="Epoch", ylabel="Training loss")
        axes.locator_params(axis="x", integer=True)
        name_lines(figure, lines, list(losses))
    caption = f"The training losses of {name_of(results, model)} under its first seed, each as it enters their sum."
    return Figure(f"losses_{number}", figure, caption, small=True)


def _training_row(run: Run, sign: int) -> dict[str, Any]:
    epochs = {"epochs": _epochs(run)[-1], "best_epoch": _epochs(run)[int(np.argmax(run.curve))]}
    return {"model": run.model, "preset": run.preset, "seed": run.seed, **epochs, "validation": max(run.curve) * sign}


def _epochs(run: Run) -> Sequence[int]:
    return run.epochs or range(1, len(run.curve) + 1)


def _curves(results: Results, models: list[str], number: int) -> Figure:
    with canvas(SMALL, simulated=results.study.origin.simulated) as (figure, axes):
        lines = {}
        for run in (results.of(model)[0] for model in models):
            values = np.multiply(run.curve, direction(results.primary))
            best = [int(np.argmax(run.curve))]
            (lines[run.model],) = axes.plot(
                _epochs(run), values, markevery=best, linewidth=1.2, **look(results, run.model)
            )
        axes.set(xlabel="Epoch", ylabel=f"Validation {metric_name(results, results.primary)}")
        axes.locator_params(axis="x", integer=True)
        name_lines(figure, list(lines.values()), [name_of(results, model) for model in lines])
    caption = "Learning curves of each model's first seed, with its best epoch marked."
    return Figure(f"learning_{number}", figure, caption, small=True)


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
        over = f" over {', and over '.join(settings[1:])}" * (len(settings) > 1)
        metric = metric_name(results, results.primary)
        # Earlier releases stored the sentence alone.
        sentences.append(
            f"For {names_of(results, models)}, validation {metric} chose {settings[0]}{over}." if scored else choice
        )
    return sentences


def untuned_models(request: Request, models: list[str]) -> list[str]:
    """Return those that have options worth tuning, and tried too few settings to count as tuned."""
    tuning = request.tuning
    searchable = [model for model in models if request.results.of(model)[0].searchable]
    return [model for model in searchable if not tuning or tuning.drawn(model) < FEWEST_TRIALS]


def tuning_section(request: Request) -> Section | None:
    if not (tuning := request.tuning):
        choices = _preset_choices(request.results)
        return Section("tuning", "What was tried", [Text("list", choices)]) if choices else None
    request.require_same_split(tuning.fingerprint)
    results, trials = request.results, tuning.trials

    def trial_count(row: Any) -> Cell:
        errors = trials.loc[trials["model"] == row.model, "error"]
        failed = int((errors != "").sum())
        return numeric(str(len(tuning.settings(row.model))), f"and {failed} failed" if failed else "")

    def varied(row: Any) -> str:
        tried = tuning.settings(row.model)
        ranges = [
            _range(option, [each[option] for each in tried if option in each]) for option in tuning.varied(row.model)
        ]
        return scrub("; ".join(ranges)) or "nothing"

    columns: list[Column] = [
        model_column(results),
        ("What varied", varied),
        ("Chosen", lambda row: scrub(", ".join(map(_setting, row.options.items()))) or "its defaults"),
        ("Settings tried", trial_count),
        (
            f"Validation {metric_name(results, tuning.metric)}",
            lambda row: numeric(number(row.validation, 4), f"trial {row.trial}"),
        ),
    ]
    best = trials[[row.options == tuning.chosen[row.model] for row in trials.itertuples()]].drop_duplicates("model")
    frame = trials.assign(
        options=[scrub(json.dumps(each, default=str)) for each in trials["options"]], error=trials["error"].map(scrub)
    )
    table = tabulate("tuning", "The search, and what it chose.", columns, frame, best)
    by_size: dict[int, list[str]] = {}
    for model in tuning.chosen:
        by_size.setdefault(len(tuning.settings(model)), []).append(model)
    tried = [f"{names_of(results, models)} tried {count(size, 'setting')}" for size, models in by_size.items()]
    methods = [f"On validation data alone, {'; '.join(tried)}."]
    if any(tuning.defaults.values()):
        methods.append(" Those include a model's defaults.")
    if tuning.heirs:
        methods.append(f" An ablation takes the values chosen for its model: {names_of(results, tuning.heirs)}.")
    untuned = [
        model
        for model in results.models
        if results.of(model)[0].searchable and model not in (*tuning.chosen, *tuning.heirs)
    ]
    remarks = [f"{names_of(results, untuned)} ran untuned, against models that were tuned."] if untuned else []
    sizes = sorted(by_size)
    answer = (
        f"{count(len(tuning.chosen), 'model')} tried "
        f"{f'{sizes[0]} to ' * (len(sizes) > 1)}{count(sizes[-1], 'setting')}."
    )
    return Section(
        "tuning", "What was tried", ["".join(methods), table, Text("list", remarks)], answer=answer, methods=methods
    )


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
