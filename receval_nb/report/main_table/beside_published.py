"""The main table's scores beside the published ones that the studies cite."""

import pandas as pd

from receval_nb.report.main_table.studies import Studies, with_datasets
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Section
from receval_nb.report.sections.published import published_caption, published_cell, published_scores
from receval_nb.report.tables import ABSENT, Cell, Table, decimals, score_cell
from receval_nb.results.labels import metric_name, name_of, reconstructions


def published_section(studies: Studies) -> Section | None:
    """Show one metric for each dataset that cites published scores: the primary one, if they cover it."""
    citing = {name: request for name, request in studies.requests.items() if any(request.published.values())}
    if not citing:
        return None
    scores = {name: published_scores(request) for name, request in citing.items()}
    columns, groups, rebuilt = list[dict[str, Cell]](), [("", 1)], []
    for name, request in citing.items():
        results, own = request.results, scores[name]
        metric = results.primary if results.primary in set(own["metric"]) else own["metric"].iloc[0]
        columns += _here_and_published(request, own[own["metric"] == metric], studies.digits)
        groups.append((f"{studies.marked(name)}, {metric_name(results, metric)}", 2))
        rebuilt.append(reconstructions(results, own.dropna(subset="value")["model"]))
    models = dict.fromkeys(model for column in columns[1::2] for model in column)
    rows = [[Cell(model), *(column.get(model, ABSENT) for column in columns)] for model in models]
    frame = with_datasets(scores.items())
    caption = published_caption(frame, "".join(dict.fromkeys(rebuilt)), shows_all_metrics=False)
    if any(cell is ABSENT for row in rows for cell in row):
        caption += " A dash marks a model that has no score there."
    header = ["Model", *["Here", "Published"] * len(citing)]
    table = Table("published", caption, header, rows, studies.with_marks(frame), groups=groups)
    blocks: list[Block] = [*dict.fromkeys(request.published_text for request in citing.values()), table]
    return Section("beside_published", "Beside the published scores", blocks, shown=len(blocks))


def _here_and_published(request: Request, scores: pd.DataFrame, digits: int | None) -> list[dict[str, Cell]]:
    """Return two columns of cells by each model's name on the page, which is the same whether or not it ran."""
    results, ran = request.results, scores.dropna(subset="value")
    return [
        {name_of(results, str(row.model)): score_cell(row, digits or decimals(ran)) for row in ran.itertuples()},
        {name_of(results, str(row.model)): published_cell(row) for row in scores.itertuples()},
    ]
