"""The sections on how the models were fitted: their learning curves, and the search for their settings."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.arrays import blocks
from receval_nb.common.cautions import Caution
from receval_nb.common.references import reference
from receval_nb.common.words import count
from receval_nb.metrics.definitions import direction
from receval_nb.report.anonymise import scrub
from receval_nb.report.labels import metric_name, name_of, names_of
from receval_nb.report.plotting import SMALL, canvas, look, name_lines
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Cited, Figure, Section, Text
from receval_nb.report.sections.scores import model_column
from receval_nb.report.tables import Cell, Column, number, numeric, tabulate
from receval_nb.results import Results
from receval_nb.results.run import Run

_MODELS_IN_A_FIGURE = 4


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
    choices = list(dict.fromkeys(filter(None, (run.choice for run in results.runs))))
    table = tabulate("training", caption, columns, runs, [own for _, own in runs.groupby("model", sort=False)])
    improving = sum(any(Caution.of(each).question == "training" for each in run.warnings) for run in results.runs)
    answer = "No run is marked as still improving."
    if improving:
        answer = f"{count(improving, 'run')} stopped while still improving."
    shown: list[Block] = [Text("list", choices), table, *figures]
    return Section("training", "Training", shown, answer=answer, methods=[" ".join(choices)] if choices else [])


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


def tuning_section(request: Request) -> Section | None:
    if not (tuning := request.tuning):
        return None
    request.require_same_split(tuning.fingerprint)
    results, trials = request.results, tuning.trials

    def trial_count(row: Any) -> Cell:
        errors = trials.loc[trials["model"] == row.model, "error"]
        return numeric(str(len(errors)), f"{failed} failed" if (failed := int((errors != "").sum())) else "")

    columns: list[Column] = [
        model_column(results),
        ("Searched", lambda row: scrub("; ".join(map(_range, tuning.spaces[row.model].items())))),
        ("Chosen", lambda row: scrub(", ".join(map(_setting, row.options.items()))) or "its defaults"),
        ("Trials", trial_count),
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
    budget = count(tuning.budget, "trial")
    sampled = Cited(f"Each tuned model had {budget} of Optuna's TPE sampler", reference("akiba2019"))
    methods = [sampled, ", scored on validation data alone."]
    if tuning.heirs:
        methods.append(f" An ablation takes the values chosen for its model: {names_of(results, tuning.heirs)}.")
    with_settings = dict.fromkeys(run.model for run in results.runs if run.settings or run.curve)
    cautions = []
    if untuned := [model for model in with_settings if model not in (*tuning.chosen, *tuning.heirs)]:
        fact = f"{names_of(results, untuned)} ran untuned, against models that were tuned."
        cautions.append(Caution(fact, question="tuning"))
    return Section(
        "tuning",
        "Was tuning fair?",
        ["".join(methods), table, Text("warnings", cautions)],
        answer=cautions[0].fact if cautions else f"Each model had {budget}.",
        cautions=cautions,
        methods=methods,
    )


def _range(searched: tuple[str, Any]) -> str:
    option, given = searched
    if isinstance(given, list | tuple):
        return f"{option}: {', '.join(map(_short, given))}"
    return f"{option}: {_short(given['low'])} to {_short(given['high'])}{' (log)' if given.get('log') else ''}"


def _setting(chosen: tuple[str, Any]) -> str:
    return f"{chosen[0]}={_short(chosen[1])}"


def _short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
