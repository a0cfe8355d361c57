"""The sections that set a study beside its paper: the published scores, and the differences."""

import pandas as pd

from receval_nb.report.labels import metric_name, reconstructions
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Section, Text
from receval_nb.report.sections.scores import model_column, score_cells
from receval_nb.report.tables import looked_up, numeric, tabulate


def published_section(request: Request) -> Section | None:
    results = request.results
    pairs = [
        (model, metric, scores[model])
        for metric, scores in request.published.items()
        for model in results.models
        if model in scores
    ]
    if not pairs:
        return None
    published = pd.DataFrame(pairs, columns=["model", "metric", "published"])
    frame = published.merge(results.summary(published["metric"].unique()))
    columns = [model_column(results)]
    for metric, rows in frame.groupby("metric", sort=False):
        columns += [
            (f"{metric_name(results, metric)} here", looked_up(score_cells(frame, metric))),
            ("Published", looked_up({row.model: numeric(f"{row.published:.4f}") for row in rows.itertuples()})),
        ]
    caption = "Our scores, with 95% intervals, beside published ones." + reconstructions(results, frame["model"])
    blocks: list[Block] = [
        request.published_text,
        tabulate("published", caption, columns, frame, frame["model"].unique()),
    ]
    record = {"published": request.published, "published_text": request.published_text}
    return Section("published", "Beside published scores", blocks, record=record)


def departures_section(request: Request) -> Section | None:
    if not (said := request.departures):
        return None
    answer = f"There {'is' if len(said) == 1 else 'are'} {len(said)}."
    return Section("departures", "Differences from the paper", [Text("list", said)], answer=answer)
