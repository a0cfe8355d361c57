"""The tables of a paper: the main one, ablations, the datasets, and the cost of training."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.common.words import listing
from receval_nb.metrics.definitions import direction
from receval_nb.report.main_table.studies import Studies
from receval_nb.report.sections.focus import UNTUNED_ABLATION
from receval_nb.report.tables import (
    ABSENT,
    Cell,
    Column,
    Table,
    count_column,
    decimals,
    number,
    numeric,
    span,
    tabulate,
)
from receval_nb.results.claims import failed_rivals
from receval_nb.results.labels import metric_name, option_in_words, reconstructions
from receval_nb.results.run import Clicks, Run

#: The heading of each cost, and the format of its values.
_COSTS = {
    "seconds": ("Fit", ",.1f"),
    "parameters": ("Parameters", ",.0f"),
    "seconds_per_epoch": ("Epoch", ",.2f"),
    "seconds_per_1000_queries": ("1,000 queries", ",.3f"),
}


def main_table(name: str, studies: Studies) -> Table:
    """Make the main table: the rivals with the weakest first, then the focus and its gain over the best rival."""
    focus, scores, shown = studies.focus, studies.scores, studies.names
    frame = scores[~_is_variant(studies)]
    columns = _columns(studies, frame)
    signed = frame["value"] * frame["metric"].map(direction)
    rank_in_column = signed.groupby([frame["dataset"], frame["metric"]]).rank(pct=True)
    mean_rank = rank_in_column.groupby(frame["model"], sort=False).mean().fillna(0)
    models = studies.arranged(sorted(mean_rank.index, key=lambda model: (model == focus, mean_rank[model])))
    cells = {model: [column.get(model, ABSENT) for column in columns] for model in models}
    rows = [[Cell(shown[model]), *(map(_starred, own) if model == focus else own)] for model, own in cells.items()]
    caption = f"Scores: {_spread(studies)}. The best is bold and the second underlined."
    if focus in models and len(models) > 1:
        gains = {key: _gain(studies, part) for key, part in frame.groupby(["dataset", "metric"], sort=False)}
        rows.append([Cell("Gain"), *map(_percent, gains.values())])
        frame = frame.assign(
            gain=[gains[row.dataset, row.metric] if row.model == focus else math.nan for row in frame.itertuples()]
        )
        caption += (
            f" Gain is that of {shown[focus]} over its best rival. * marks where it is better than every rival "
            "(each p < 0.05, over users and seeds). A rival is ▲ better than it, ▼ worse or ≈ equivalent; without the "
            "star, that is after Holm's correction."
        )
        if (frame["verdict"] == "undefined").any():
            caption += " There is no mark where a random model had one seed, and no star or gain where a rival failed."
    if any(cell is ABSENT for own in cells.values() for cell in own):
        caption += " A dash marks a model that has no result there."
    return _grouped(name, caption, studies, frame, rows)


def ablation_table(name: str, studies: Studies) -> Table | None:
    focus, scores, is_variant = studies.focus, studies.scores, _is_variant(studies)
    if not is_variant.any():
        return None
    frame = scores[is_variant | ((scores["model"] == focus) & scores["dataset"].isin(scores["dataset"][is_variant]))]
    frame = frame.assign(verdict=frame["verdict"].where(frame["model"] != focus, ""))
    columns = _columns(studies, frame)
    models = studies.arranged([focus, *frame["model"]])
    rows = [[Cell(studies.names[model]), *(column.get(model, ABSENT) for column in columns)] for model in models]
    caption = (
        f"Ablations of {studies.names[focus]}: {_spread(studies)}. After Holm's correction, a variant is ▼ worse "
        "than the whole model, ▲ better or ≈ equivalent."
    )
    if any(each.tuning and focus in each.tuning.inherited.values() for each in studies.results.values()):
        caption += f" {UNTUNED_ABLATION}"
    return _grouped(name, caption, studies, frame, rows)


def _is_variant(studies: Studies) -> Array:
    rows = studies.scores.itertuples()
    return np.array([row.model in studies.results[row.dataset].variants(studies.focus) for row in rows])


def _spread(studies: Studies) -> str:
    return (
        "means, with 95% intervals over users and seeds"
        if studies.has_intervals
        else "mean ± standard deviation over seeds, where a model has several"
    )


def _columns(studies: Studies, frame: pd.DataFrame) -> list[dict[str, Cell]]:
    """For each dataset and metric, each model's cell."""
    columns = []
    intervals = studies.has_intervals
    needed = max(decimals(part) for _, part in frame.groupby(["dataset", "metric"]))
    places = studies.digits or (min(needed, 4) if frame["value"].max() >= 0.01 else needed)
    for (_, metric), part in frame.groupby(["dataset", "metric"], sort=False):
        order = (part["value"] * direction(str(metric))).rank(method="dense", ascending=False)
        columns.append(
            {
                row.model: Cell(
                    number(row.value, places),
                    span(row.low, row.high, places) if intervals else "",
                    {1: "best", 2: "second"}.get(order[row.Index], "number"),
                    row.verdict,
                    "" if intervals or math.isnan(row.sd) else number(row.sd, places),
                )
                for row in part.itertuples()
            }
        )
    return columns


def _starred(cell: Cell) -> Cell:
    return replace(cell, verdict="beats all" if cell.verdict == "better" else "")


def _gain(studies: Studies, part: pd.DataFrame) -> float:
    focus = studies.focus
    if failed_rivals(studies.results[part["dataset"].iloc[0]], focus):
        return math.nan
    signed = part.set_index("model")["value"] * direction(part["metric"].iloc[0])
    best = signed.drop(focus, errors="ignore").max()
    return (signed.get(focus, math.nan) - best) / abs(best) if best else math.nan


def _percent(gain: float) -> Cell:
    return numeric("–" if math.isnan(gain) else f"{number(100 * gain, 1, signed=True)}%")


def _grouped(name: str, caption: str, studies: Studies, frame: pd.DataFrame, rows: Sequence[Sequence[Cell]]) -> Table:
    metrics = frame.groupby("dataset", sort=False)["metric"].unique()
    header = [metric_name(studies.results[dataset], metric) for dataset, own in metrics.items() for metric in own]
    groups = [("", 1), *((studies.marked(dataset), len(own)) for dataset, own in metrics.items())]
    rebuilt = (
        reconstructions(studies.results[dataset], part["model"])
        for dataset, part in frame.groupby("dataset", sort=False)
    )
    if differing := differing_options(studies):
        caption += f" The datasets' protocols differ in {listing(map(option_in_words, differing))}."
    caption += "".join(dict.fromkeys(rebuilt))
    return Table(name, caption, ["Model", *header], rows, studies.with_marks(frame), groups=groups)


def differing_options(studies: Studies) -> dict[str, dict[str, object]]:
    """The protocol's options on which studies of one task disagree, with each study's value."""
    differing: dict[str, dict[str, object]] = {}
    for alike in studies.by_task():
        protocols = {name: each.study.protocol for name, each in alike.results.items()}
        for option in dict.fromkeys(option for protocol in protocols.values() for option in protocol):
            values = {name: protocol.get(option) for name, protocol in protocols.items()}
            if option not in ("metric", "cutoffs") and len(set(map(repr, values.values()))) > 1:
                differing.setdefault(option, {}).update(values)
    return differing


def protocol_table(studies: Studies) -> Table | None:
    if not (differing := differing_options(studies)):
        return None
    frame = pd.DataFrame(
        [
            (name, option, _value_in_words(value))
            for option, values in differing.items()
            for name, value in values.items()
        ],
        columns=["dataset", "option", "value"],
    )
    wide = frame.pivot(index="dataset", columns="option", values="value").fillna("–")
    rows = [[Cell(name), *map(Cell, wide.loc[name, list(differing)])] for name in studies.results if name in wide.index]
    return Table(
        "protocols",
        "The options on which the protocols differ.",
        ["Dataset", *(option_in_words(option).removeprefix("the ").capitalize() for option in differing)],
        rows,
        frame,
    )


def _value_in_words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None:
        return "none"
    return "the usual rule" if value == "auto" else str(value)


def dataset_table(studies: Studies) -> Table:
    sizes = {name: each.study.origin.steps[-1] for name, each in studies.results.items()}
    frame = pd.DataFrame(
        [(name, size.users, size.items, size.events) for name, size in sizes.items()],
        columns=["dataset", "users", "items", "events"],
    )
    frame["density"] = frame["events"] / frame["users"] / frame["items"]
    frame["mean_length"] = frame["events"] / frame["users"]
    columns: list[Column] = [
        ("Dataset", lambda row: studies.marked(row.dataset)),
        *map(count_column, ("users", "items", "events")),
        ("Density", lambda row: numeric(f"{100 * row.density:.3g}%")),
        ("Mean length", lambda row: numeric(f"{row.mean_length:.1f}")),
    ]
    caption = "The datasets after filtering. Density is events over users times items; length is events for each user."
    return tabulate("datasets", caption, columns, studies.with_marks(frame))


def cost_table(studies: Studies) -> Table | None:
    runs = pd.DataFrame(
        [(name, *_costs(run)) for name, each in studies.results.items() for run in each.runs],
        columns=["dataset", "model", "device", *_COSTS],
    )
    by_model = runs.astype(dict.fromkeys(_COSTS, float)).groupby(["dataset", "model"], sort=False, as_index=False)
    frame = by_model.agg(dict.fromkeys(_COSTS, "mean") | {"device": lambda own: " and ".join(own.unique())})
    if frame["seconds"].isna().all():
        return None
    shown = studies.names

    def cost(name: str) -> Column:
        heading, written = _COSTS[name]
        return heading, lambda row: numeric(format(value, written)) if (value := getattr(row, name)) > 0 else ABSENT

    columns: list[Column] = [
        ("Dataset", lambda row: studies.marked(row.dataset)),
        ("Model", lambda row: shown[row.model]),
        *map(cost, _COSTS),
        ("Device", lambda row: row.device or "–"),
    ]
    models = studies.arranged(shown)
    rows = sorted(
        frame.itertuples(), key=lambda row: (list(studies.results).index(row.dataset), models.index(row.model))
    )
    caption = (
        "Seconds on the machine that ran each model: for one fit with its validation and without any "
        "tuning, for one of its epochs, and for scoring 1,000 queries. A dash marks what was not recorded."
    )
    return tabulate("costs", caption, columns, studies.with_marks(frame), rows)


def _costs(run: Run) -> tuple[Any, ...]:
    last_validated = run.epochs[-1] if run.epochs else len(run.curve)
    epochs = max(map(len, run.losses.values()), default=last_validated)
    queries = len(run.outcome.labels if isinstance(run.outcome, Clicks) else run.outcome.candidates)
    per_epoch = run.seconds / epochs if run.seconds and epochs else None
    per_thousand = run.scoring_seconds and 1000 * run.scoring_seconds / queries
    device = run.provenance.get("device") or ("cpu" if run.is_built_in else "")
    return (
        run.model,
        {"cpu": "CPU", "cuda": "GPU"}.get(device, device),
        run.seconds,
        run.parameters,
        per_epoch,
        per_thousand,
    )
