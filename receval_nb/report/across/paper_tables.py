"""The tables of a paper: the main one, ablations, the datasets, and the cost of training."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from receval_nb.common.words import listing
from receval_nb.metrics.definitions import direction
from receval_nb.report.across.studies import OneDataset
from receval_nb.report.labels import metric_name, name_of, option_in_words, reconstructions
from receval_nb.report.sections.scores import may_be_marked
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
from receval_nb.results.run import Clicks, Run

Studies = Mapping[str, OneDataset]
#: Each one's heading, and the format of its values.
_COSTS = {
    "seconds": ("Fit", ",.1f"),
    "parameters": ("Parameters", ",.0f"),
    "seconds_per_epoch": ("Epoch", ",.2f"),
    "seconds_per_1000_queries": ("1,000 queries", ",.3f"),
}


class Layout(NamedTuple):
    """How the author wants the tables."""

    intervals: bool
    digits: int | None
    #: The models that come first, in this order.
    order: Sequence[str]

    def arranged(self, models: Iterable[str]) -> list[str]:
        listed = list(models)
        return list(dict.fromkeys([*(model for model in self.order if model in listed), *listed]))


def marked(name: str, study: OneDataset) -> str:
    return f"{name} (simulated)" if study.results.study.origin.simulated else name


def names_in(studies: Studies) -> dict[str, str]:
    """Return each model's name on the page. One that is named otherwise on some datasets gets all its names."""
    names: dict[str, dict[str, None]] = {}
    for each in studies.values():
        for model in each.results.models:
            names.setdefault(model, {})[name_of(each.results, model)] = None
    return {model: " or ".join(own) for model, own in names.items()}


def main_table(name: str, studies: Studies, scores: pd.DataFrame, focus: str, layout: Layout) -> Table:
    """The rivals from the weakest, then the focus and its gain over the best of them."""
    is_variant = [row.model in studies[row.dataset].focus_on(focus).variants for row in scores.itertuples()]
    frame = scores[~np.array(is_variant)]
    columns = _columns(studies, frame, focus, layout)
    signed = frame["value"] * frame["metric"].map(direction)
    standing = (
        signed.groupby([frame["dataset"], frame["metric"]]).rank(pct=True).groupby(frame["model"], sort=False).mean()
    )
    models = layout.arranged(sorted(standing.index, key=lambda model: (model == focus, np.nan_to_num(standing[model]))))
    shown = names_in(studies)
    rows = [[Cell(shown[model]), *(column.get(model, ABSENT) for column in columns)] for model in models]
    caption = f"Test scores: {_spread(layout)}. The best is bold and the second underlined."
    if focus in models and len(models) > 1:
        gains = {key: _gain(part, focus) for key, part in frame.groupby(["dataset", "metric"], sort=False)}
        rows.append([Cell("Gain"), *(_percent(gain) for gain in gains.values())])
        frame = frame.assign(
            gain=[gains[row.dataset, row.metric] if row.model == focus else math.nan for row in frame.itertuples()]
        )
        caption += (
            f" Gain is that of {shown[focus]} over its best rival. * marks where it is better than every rival "
            "(each p < 0.05, over users and seeds). After Holm's correction, a rival is ▲ better than it, ▼ worse or "
            "≈ equivalent."
        )
        if not all(may_be_marked(each.results, *each.results.models) for each in studies.values()):
            caption += " A comparison with a random model that had one seed gets no mark."
    if any(cell is ABSENT for row in rows for cell in row):
        caption += " A dash marks a model that has no result there."
    cells = [
        [_starred(cell) if model == focus else cell for cell in row] for model, row in zip(models, rows, strict=False)
    ]
    return _grouped(name, caption, studies, frame, [*cells, *rows[len(models) :]])


def ablation_table(name: str, studies: Studies, scores: pd.DataFrame, focus: str, layout: Layout) -> Table | None:
    ablated = {dataset: each for dataset, each in studies.items() if each.focus_on(focus).variants}
    if not ablated:
        return None
    kept = [
        row.dataset in ablated and row.model in (focus, *ablated[row.dataset].focus_on(focus).variants)
        for row in scores.itertuples()
    ]
    frame = scores[kept].assign(verdict=scores["verdict"].where(scores["model"] != focus, ""))
    columns = _columns(studies, frame, focus, layout)
    shown = names_in(ablated)
    models = layout.arranged([focus, *frame["model"]])
    rows = [[Cell(shown[model]), *(column.get(model, ABSENT) for column in columns)] for model in models]
    caption = (
        f"Ablations of {shown[focus]}: {_spread(layout)}. After Holm's correction, a variant is ▼ worse "
        "than the whole model, ▲ better or ≈ equivalent."
    )
    return _grouped(name, caption, ablated, frame, rows)


def _spread(layout: Layout) -> str:
    return (
        "means, with 95% intervals over users and seeds"
        if layout.intervals
        else "mean ± standard deviation over seeds, where a model has several"
    )


def _columns(studies: Studies, frame: pd.DataFrame, focus: str, layout: Layout) -> list[dict[str, Cell]]:
    """For each dataset and metric, each model's cell."""
    columns = []
    intervals = layout.intervals
    needed = max(decimals(part) for _, part in frame.groupby(["dataset", "metric"]))
    places = layout.digits or (min(needed, 4) if frame["value"].max() >= 0.01 else needed)
    for (dataset, metric), part in frame.groupby(["dataset", "metric"], sort=False):
        study = studies[str(dataset)]
        compared = {model: (focus, model) for model in part["model"]} | {focus: (focus, *study.focus_on(focus).rivals)}
        order = (part["value"] * direction(str(metric))).rank(method="dense", ascending=False)
        columns.append(
            {
                row.model: Cell(
                    number(row.value, places),
                    span(row.low, row.high, places) if intervals else "",
                    {1: "best", 2: "second"}.get(order[row.Index], "number"),
                    row.verdict * may_be_marked(study.results, *compared[row.model]),
                    "" if intervals or math.isnan(row.sd) else number(row.sd, places),
                )
                for row in part.itertuples()
            }
        )
    return columns


def _starred(cell: Cell) -> Cell:
    return replace(cell, verdict="beats all" if cell.verdict == "better" else "")


def _gain(part: pd.DataFrame, focus: str) -> float:
    signed = part.set_index("model")["value"] * direction(part["metric"].iloc[0])
    best = signed.drop(focus, errors="ignore").max()
    return (signed.get(focus, math.nan) - best) / abs(best) if best else math.nan


def _percent(gain: float) -> Cell:
    return numeric("–" if math.isnan(gain) else f"{number(100 * gain, 1, signed=True)}%")


def _grouped(name: str, caption: str, studies: Studies, frame: pd.DataFrame, rows: Sequence[Sequence[Cell]]) -> Table:
    metrics = frame.groupby("dataset", sort=False)["metric"].unique()
    header = [metric_name(studies[dataset].results, metric) for dataset, own in metrics.items() for metric in own]
    groups = [("", 1), *((marked(dataset, studies[dataset]), len(own)) for dataset, own in metrics.items())]
    rebuilt = (
        reconstructions(studies[dataset].results, part["model"])
        for dataset, part in frame.groupby("dataset", sort=False)
    )
    if differing := differing_options(studies):
        caption += f" The datasets' protocols differ in {listing(map(option_in_words, differing))}."
    caption += "".join(dict.fromkeys(rebuilt))
    return Table(name, caption, ["Model", *header], rows, with_marks(studies, frame), groups=groups)


def with_marks(studies: Studies, frame: pd.DataFrame) -> pd.DataFrame:
    """Add the marks that a reader of the CSV file needs, where any dataset has them."""
    marks = {
        "simulated": {name: each.results.study.origin.simulated for name, each in studies.items()},
        "sampled": {name: each.results.study.sampled for name, each in studies.items()},
        "target_time_known": {name: each.results.study.knows_target_time for name, each in studies.items()},
    }
    return frame.assign(**{mark: frame["dataset"].map(holds) for mark, holds in marks.items() if any(holds.values())})


def differing_options(studies: Studies) -> dict[str, dict[str, object]]:
    """The protocol's options on which studies of one task disagree, with each study's value."""
    differing: dict[str, dict[str, object]] = {}
    for task in dict.fromkeys(each.task for each in studies.values()):
        protocols = {name: each.results.study.protocol for name, each in studies.items() if each.task == task}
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
            (name, option, "unset" if value is None else str(value))
            for option, values in differing.items()
            for name, value in values.items()
        ],
        columns=["dataset", "option", "value"],
    )
    wide = frame.pivot(index="dataset", columns="option", values="value").fillna("–")
    rows = [[Cell(name), *map(Cell, wide.loc[name, list(differing)])] for name in studies if name in wide.index]
    return Table(
        "protocols",
        "The options on which the protocols differ.",
        ["Dataset", *(option_in_words(option).removeprefix("the ").capitalize() for option in differing)],
        rows,
        frame,
    )


def dataset_table(studies: Studies) -> Table:
    sizes = {name: each.results.study.origin.steps[-1] for name, each in studies.items()}
    frame = pd.DataFrame(
        [(name, size.users, size.items, size.events) for name, size in sizes.items()],
        columns=["dataset", "users", "items", "events"],
    )
    frame["density"] = frame["events"] / frame["users"] / frame["items"]
    frame["mean_length"] = frame["events"] / frame["users"]
    columns: list[Column] = [
        ("Dataset", lambda row: marked(row.dataset, studies[row.dataset])),
        *map(count_column, ("users", "items", "events")),
        ("Density", lambda row: numeric(f"{100 * row.density:.3g}%")),
        ("Mean length", lambda row: numeric(f"{row.mean_length:.1f}")),
    ]
    caption = "The datasets after filtering. Density is events over users times items; length is events for each user."
    return tabulate("datasets", caption, columns, with_marks(studies, frame))


def cost_table(studies: Studies, layout: Layout) -> Table | None:
    runs = pd.DataFrame(
        [(name, *_costs(run)) for name, each in studies.items() for run in each.results.runs],
        columns=["dataset", "model", "device", *_COSTS],
    )
    by_model = runs.astype(dict.fromkeys(_COSTS, float)).groupby(["dataset", "model"], sort=False, as_index=False)
    frame = by_model.agg(dict.fromkeys(_COSTS, "mean") | {"device": lambda own: " and ".join(own.unique())})
    if frame["seconds"].isna().all():
        return None
    shown = names_in(studies)

    def cost(name: str) -> Column:
        heading, written = _COSTS[name]
        return heading, lambda row: numeric(format(value, written)) if (value := getattr(row, name)) > 0 else ABSENT

    columns: list[Column] = [
        ("Dataset", lambda row: marked(row.dataset, studies[row.dataset])),
        ("Model", lambda row: shown[row.model]),
        *map(cost, _COSTS),
        ("Device", lambda row: row.device or "–"),
    ]
    models = layout.arranged(shown)
    rows = sorted(frame.itertuples(), key=lambda row: (list(studies).index(row.dataset), models.index(row.model)))
    caption = (
        "Seconds as they fell on the machine that ran each model: for one fit with its validation and without any "
        "tuning, for one of its epochs, and for scoring 1,000 test queries. A dash marks what was not recorded."
    )
    return tabulate("costs", caption, columns, with_marks(studies, frame), rows)


def _costs(run: Run) -> tuple[Any, ...]:
    epochs = max(map(len, run.losses.values()), default=0) or (run.epochs[-1] if run.epochs else len(run.curve))
    queries = len(run.outcome.labels if isinstance(run.outcome, Clicks) else run.outcome.candidates)
    per_epoch = run.seconds / epochs if run.seconds and epochs else None
    per_thousand = run.scoring_seconds and 1000 * run.scoring_seconds / queries
    device = run.provenance.get("device") or ("cpu" if run.info.name and not run.is_outside else "")
    return (
        run.model,
        {"cpu": "CPU", "cuda": "GPU"}.get(device, device),
        run.seconds,
        run.parameters,
        per_epoch,
        per_thousand,
    )
