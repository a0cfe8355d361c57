"""The section on training: the learning curves, and what a longer run gained."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from receval_nb import plot
from receval_nb.common.arrays import blocks
from receval_nb.common.words import count
from receval_nb.metrics.definitions import direction
from receval_nb.plot.style import SMALL, name_lines, report_figure, style
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Figure, Section
from receval_nb.report.sections.other_protocols import skipped_conditions
from receval_nb.report.sections.scores import model_column
from receval_nb.report.tables import Column, number, numeric, p_value, tabulate
from receval_nb.results import Results
from receval_nb.results.labels import metric_name, name_of
from receval_nb.results.run import Run

_MODELS_IN_A_FIGURE = 6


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
    if any(not run.curve for model in models for run in results.of(model)):
        caption += " A network that cannot stop early was validated under its first seed, whose best epoch all keep."
    size = len({column for _, column in results.cells.values()}) or _MODELS_IN_A_FIGURE
    figures = [_curves(results, models[group], i) for i, group in enumerate(blocks(len(models), size))]
    table = tabulate("training", caption, columns, runs, [own for _, own in runs.groupby("model", sort=False)])
    last = int((runs["best_epoch"] == runs["epochs"]).sum())
    answer = f"Of {count(len(runs), 'run')}, {last} validated best in their last epoch."
    if last and any(str(run.settings.get("anneal")) == "True" for run in results.runs):
        answer += (
            " That is usual when the learning rate falls to zero, and does not show whether a longer run would gain."
        )
    figures += [
        _losses(results, model, number) for number, model in enumerate(_models_to_show_losses_of(results, models))
    ]
    shown: list[Block] = [*_longer_run_blocks(request), table, *figures]
    return Section("training", "Training", shown, answer=answer)


def _longer_run_blocks(request: Request) -> list[Block]:
    results, table = request.results, request.convergence
    if (check := results.checks.get("convergence")) is None:
        return []
    columns: list[Column] = [
        model_column(results),
        ("The study's seeds", lambda row: numeric(number(row.value, 4))),
        ("Twice as long", lambda row: numeric(number(row.longer, 4))),
        ("Gain", lambda row: numeric(number(row.gain, 4, signed=True))),
        ("p", lambda row: numeric(p_value(row.p))),
        ("Clear gain", _clear_gain),
    ]
    caption = (
        f"Validation {metric_name(results, results.primary)} of one run with twice the epochs and patience, beside the "
        "mean of the study's seeds. The one-sided p allows for the spread of seeds and users. A gain is clear if p is "
        "under 0.05 and the gain is over the margin of equivalence."
    )
    skipped = {f"a longer run of {name_of(results, model)}": why for model, why in check.skipped.items()}
    return [*([tabulate("convergence", caption, columns, table)] if len(table) else []), skipped_conditions(skipped)]


def _models_to_show_losses_of(results: Results, models: list[str]) -> list[str]:
    """Return the first few models that have several losses; or, if there is none, the first that has one."""
    n_losses = {model: len(results.of(model)[0].losses) for model in models}
    if several := [model for model in models if n_losses[model] > 1]:
        return several[:_MODELS_IN_A_FIGURE]
    return [model for model in models if n_losses[model]][:1]


def _clear_gain(row: Any) -> str:
    if np.isnan(row.p):
        return "not tested"
    return "yes" if row.gained else "no"


def _losses(results: Results, model: str, number: int) -> Figure:
    losses = results.of(model)[0].losses
    with report_figure(SMALL, simulated=results.study.origin.simulated) as (figure, axes):
        lines = [
            axes.plot(range(1, len(values) + 1), values, markersize=3, linewidth=1.2, **style(place))[0]
            for place, values in enumerate(losses.values())
        ]
        axes.set(xlabel="Epoch", ylabel="Training loss")
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        name_lines(figure, lines, list(losses))
    caption = f"The training losses of {name_of(results, model)} under its first seed, each as it enters their sum."
    return Figure(f"losses_{number}", figure, caption, small=True)


def _training_row(run: Run, sign: int) -> dict[str, Any]:
    epochs = {"epochs": _epochs(run)[-1], "best_epoch": _epochs(run)[int(np.argmax(run.curve))]}
    return {"model": run.model, "preset": run.preset, "seed": run.seed, **epochs, "validation": max(run.curve) * sign}


def _epochs(run: Run) -> Sequence[int]:
    return run.epochs or range(1, len(run.curve) + 1)


def _curves(results: Results, models: list[str], number: int) -> Figure:
    caption = "Learning curves of each model's first seed, with its best epoch marked."
    if any(run.curve and run.model not in models for run in results.runs):
        caption += " Pale lines are the other models."
    return Figure.drawn(f"learning_{number}", partial(plot.training, results, models=models), caption)
