"""The section on training: learning curves of the models that validated as they went."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from receval_nb.common.arrays import blocks
from receval_nb.common.words import count
from receval_nb.metrics.records import direction
from receval_nb.report.basis import Basis
from receval_nb.report.names import metric_name, name_of
from receval_nb.report.plotting import SMALL, canvas, look, name_lines
from receval_nb.report.section import Block, Figure, Section, Text
from receval_nb.report.tables import Cell, Table
from receval_nb.results import Results
from receval_nb.results.run import Run

_MODELS_IN_A_FIGURE = 4


def training_section(basis: Basis) -> Section | None:
    results = basis.results
    if not (models := [model for model in results.models if results.of(model)[0].curve]):
        return None
    name = metric_name(results, results.primary)
    runs = pd.DataFrame(
        [
            (
                run.model,
                run.preset,
                run.seed,
                _epochs(run)[-1],
                _epochs(run)[int(np.argmax(run.curve))],
                max(run.curve) * direction(results.primary),
            )
            for run in results.runs
            if run.curve
        ],
        columns=["model", "preset", "seed", "epochs", "best_epoch", "validation"],
    )
    rows = [
        [Cell(name_of(results, str(model))), Cell(own["preset"].iloc[0] or "–")]
        + [Cell(", ".join(map(str, own[column]))) for column in ("best_epoch", "epochs")]
        + [Cell(f"{own['validation'].mean():.4f}", kind="number")]
        for model, own in runs.groupby("model", sort=False)
    ]
    header = ["Model", "Preset", "Best epoch", "Epochs run", f"Validation {name}"]
    caption = "Training, seed by seed. The validation score is the mean of each seed's best, so it is optimistic."
    size = len({column for _, column in results.cells.values()}) or _MODELS_IN_A_FIGURE
    figures = [_curves(results, models[group], i) for i, group in enumerate(blocks(len(models), size))]
    choices = list(dict.fromkeys(filter(None, (run.choice for run in results.runs))))
    shown: list[Block] = [Text("list", choices), Table("training", caption, header, rows, runs), *figures]
    return Section(
        "training", "Training", shown, answer=_converged(results), methods=[" ".join(choices)] if choices else []
    )


def _converged(results: Results) -> str:
    improving = sum(any("still improving" in warning for warning in run.warnings) for run in results.runs)
    return (
        f"{count(improving, 'run')} stopped while still improving."
        if improving
        else "No run is marked as still improving."
    )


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
