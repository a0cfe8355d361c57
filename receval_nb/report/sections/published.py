"""The sections that set a study beside its paper: the published scores, and the differences."""

import math
from typing import Any

import pandas as pd

from receval_nb.metrics.definitions import canonical, label
from receval_nb.metrics.table_check import ASSUMPTION, is_possible
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Section, Text
from receval_nb.report.sections.scores import model_column, score_cells
from receval_nb.report.tables import ABSENT, Cell, Column, cell_lookup, numeric, tabulate
from receval_nb.results.labels import metric_name, model_departures, model_summary, name_of, names_of, reconstructions
from receval_nb.results.published_scores import matching_scores, scores_for
from receval_nb.results.results import Results

_FAILS = "no list of ranks can give this row"
_MOST_METRICS = 4


def published_scores(request: Request) -> pd.DataFrame:
    """Return the figures that the study gave, beside its own. A model that did not run keeps its rows.

    The focus has rows even where nothing is published for it, as for a repaired or a new model.
    """
    results = request.results
    rows = []
    for metric, scores in request.published.items():
        by_model = {_model_called(results, name): score for name, score in scores.items()}
        if request.focus:
            by_model.setdefault(request.focus, math.nan)
        rows += [(model, canonical(metric), score) for model, score in by_model.items()]
    published = pd.DataFrame(rows, columns=["model", "metric", "published"])
    frame = published.merge(results.summary(published["metric"].unique()), how="left")
    impossible = [
        model
        for model, own in published.dropna().groupby("model")
        if not is_possible(dict(zip(own["metric"], own["published"], strict=True)))
    ]
    return frame.assign(is_impossible=frame["model"].isin(impossible))


def published_cell(row: Any) -> Cell:
    return ABSENT if math.isnan(row.published) else numeric(f"{row.published:.4f}", _FAILS if row.is_impossible else "")


def published_caption(scores: pd.DataFrame, rebuilt: str, *, shows_all_metrics: bool) -> str:
    caption = f"Our scores, with 95% intervals, beside published ones.{rebuilt}"
    caption += "" if shows_all_metrics else " The table's CSV file has all metrics."
    return caption + (f" {ASSUMPTION} A row that is not is marked." if scores["is_impossible"].any() else "")


def published_section(request: Request) -> Section | None:
    if not any(request.published.values()):
        return None
    results, frame = request.results, published_scores(request)
    ran = frame.dropna(subset="value")
    shown = list(request.published)[: 2 if len(request.published) > _MOST_METRICS else None]
    columns = [model_column(results)]
    for metric, own in frame[frame["metric"].isin(map(canonical, shown))].groupby("metric", sort=False):
        columns += [
            (
                f"{metric_name(results, str(metric))} here",
                cell_lookup(score_cells(ran, str(metric)), numeric("not run")),
            ),
            ("Published", cell_lookup({row.model: published_cell(row) for row in own.itertuples()})),
        ]
    rebuilt = reconstructions(results, ran["model"])
    caption = published_caption(frame, rebuilt, shows_all_metrics=len(shown) == len(request.published))
    blocks: list[Block] = [
        request.published_text,
        tabulate("published", caption, columns, frame, frame["model"].unique()),
    ]
    record = {"published": request.published, "published_text": request.published_text}
    return Section("published", "Beside the scores that the authors cite", blocks, record=record)


def _model_called(results: Results, name: str) -> str:
    """Return the model that has this name, in files or on the page and in any case; or else the name itself."""
    called = [model for model in results.models if name.lower() in (model.lower(), name_of(results, model).lower())]
    return name if name in results.models or len(called) != 1 else called[0]


def published_ranges(request: Request) -> pd.DataFrame:
    """Return each model's score and published range on this data, and whether it is over a tenth under that range."""
    results = request.results
    scores = matching_scores(results.study)[1] if (results.depth or 10) >= 10 else []
    scores = [each for each in scores if is_possible({"recall@10": each.recall_at_10, "ndcg@10": each.ndcg_at_10})]
    rows = []
    for model in results.models:
        if (own := scores_for(results.of(model)[0], scores)) and model not in results.variants(request.focus):
            sources = "; ".join(dict.fromkeys(each.source for each in own))
            by_metric = {"ndcg@10": [each.ndcg_at_10 for each in own], "recall@10": [each.recall_at_10 for each in own]}
            for metric, figures in by_metric.items():
                value = results.values(model, metric).mean()
                rows.append([model, metric, value, min(figures), max(figures), value < 0.9 * min(figures), sources])
    columns = ["model", "metric", "value", "published_low", "published_high", "is_under", "sources"]
    return pd.DataFrame(rows, columns=columns).astype({"is_under": bool})


def known_scores_section(request: Request) -> Section | None:
    results = request.results
    if (table := published_ranges(request)).empty:
        return None
    columns: list[Column] = [
        model_column(results),
        ("Metric", lambda row: label(row.metric)),
        ("Here", lambda row: Cell(f"{row.value:.4f}", "over a tenth under" if row.is_under else "", "number")),
        (
            "Published",
            lambda row: numeric(
                " to ".join(dict.fromkeys(f"{end:.4f}" for end in (row.published_low, row.published_high)))
            ),
        ),
        ("Sources", lambda row: row.sources),
    ]
    caption = (
        f"The data has the counts of {matching_scores(results.study)[0]}, and the protocol is that of these published "
        "scores. Where they differ by their loss, those with the model's own are shown. Another order of tied times "
        "can move a score by a third."
    )
    under = table.loc[table["is_under"], "model"].unique()
    answer = f"{names_of(results, under) if len(under) else 'No model'} is over a tenth under its published scores."
    return Section(
        "known_scores", "Beside published scores", [tabulate("known_scores", caption, columns, table)], answer=answer
    )


def models_section(request: Request) -> Section:
    results = request.results
    frame = pd.DataFrame(
        [
            (model, model_summary(results, model), " ".join(model_departures(results, model)))
            for model in results.models
        ],
        columns=["model", "summary", "departures"],
    )
    columns: list[Column] = [
        ("Model", lambda row: Cell(name_of(results, row.model), anchor=f"model-{row.Index}")),
        ("What it is", lambda row: Cell(row.summary, row.departures)),
    ]
    caption = "What each model is; and in small print, how it departs from its source." + reconstructions(
        results, results.models
    )
    return Section("models", "What the models are", [tabulate("what_models_are", caption, columns, frame)])


def departures_section(request: Request) -> Section | None:
    if not (departures := request.departures):
        return None
    return Section("departures", "Differences from the paper", [Text("list", departures)])
