"""The sections on scores and on significance."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError
from receval_nb.common.words import listing
from receval_nb.metrics.records import direction, label
from receval_nb.report.basis import Basis
from receval_nb.report.plotting import GREY, canvas, name_rows, style
from receval_nb.report.section import Block, Figure, Section, Text
from receval_nb.report.tables import Cell, Table, decimals, number, p_value, span
from receval_nb.results import REPEATS_ONLY, Results
from receval_nb.results.comparisons import LEFT_OUT


def metric_name(results: Results, metric: str) -> str:
    name = ("sampled " if results.study.sampled else "") + label(metric)
    return f"{name} (time known)" if results.study.knows_target_time else name


def score_cells(summary: pd.DataFrame, metric: str) -> dict[str, Cell]:
    """Each model's score and interval on one metric, with the best marked."""
    rows = summary[summary["metric"] == metric]
    places = decimals(rows)
    best = (rows["value"] * direction(metric)).max() * direction(metric)
    return {
        row.model: Cell(
            number(row.value, places), span(row.low, row.high, places), "best" if row.value == best else "number"
        )
        for row in rows.itertuples()
    }


def verdict_cell(row: Any) -> Cell:
    remarks = ["negligible" if row.negligible else "", row.caution]
    return Cell(row.verdict, "; ".join(filter(None, remarks)), row.verdict)


def titled(results: Results, model: str) -> str:
    return f"{model} (a reconstruction)" if results.of(model)[0].reconstruction else model


def reconstructions(results: Results, models: Iterable[str]) -> str:
    """The end of a caption, so that a table says so wherever it is pasted."""
    rebuilt = [model for model in dict.fromkeys(models) if results.of(model)[0].reconstruction]
    rows = {model: results.cells[model][0] for model in rebuilt if model in results.cells}
    whole = {
        row for row in rows.values() if all(model in rows for model, cell in results.cells.items() if cell[0] == row)
    }
    rebuilt = list(dict.fromkeys(f"The {rows[model]} row" if rows.get(model) in whole else model for model in rebuilt))
    if len(rebuilt) > 2 and all(model.startswith(rebuilt[0]) for model in rebuilt):
        rebuilt = [rebuilt[0], "its variants"]
    said = "is a reconstruction" if len(rebuilt) == 1 else "are reconstructions"
    names = [
        name.replace("The ", "the ", 1) if i and name not in results.models else name for i, name in enumerate(rebuilt)
    ]
    return f" {listing(names)} {said}, not the authors' own code." if rebuilt else ""


def difference_table(results: Results, name: str, caption: str, primary: pd.DataFrame) -> Table:
    """Comparisons on the primary metric."""
    places = decimals(primary)
    rows = [
        [
            Cell(row.model),
            Cell(number(row.difference, places, signed=True), span(row.low, row.high, places, signed=True), "number"),
            Cell(p_value(row.p), kind="number"),
            Cell(p_value(row.p_adjusted), kind="number"),
            verdict_cell(row),
        ]
        for row in primary.itertuples()
    ]
    header = ["Model", f"Difference in {metric_name(results, results.primary)}", "p", "Holm p", "Verdict"]
    caption += reconstructions(results, [*primary["baseline"], *primary["model"]])
    return Table(name, caption, header, rows, primary)


def marks_explained(against: str) -> str:
    return f" Against {against}, after correction: ▲ better, ▼ worse, ≈ equivalent; no mark means not shown either way."


def difference_cell(row: Any, places: int) -> Cell:
    difference = number(row.difference, places, signed=True)
    return Cell(difference, span(row.low, row.high, places, signed=True), "number", row.verdict)


def leading(results: Results, most: int) -> list[str]:
    """The best models on the primary metric, in the results' order."""
    scores = {
        model: results.values(model, results.primary).mean() * direction(results.primary) for model in results.models
    }
    best = pd.Series(scores).sort_values(ascending=False, kind="stable").index[:most]
    return [model for model in results.models if model in best]


def scores_section(basis: Basis) -> Section:
    results, summary, comparisons = basis.results, basis.summary, basis.comparisons
    verdicts = {
        (row.model, row.metric): row.verdict for row in comparisons.itertuples() if REPEATS_ONLY not in row.caution
    }
    seeds = dict(zip(summary["model"], summary["seeds"], strict=True))
    groups: dict[str, list[str]] = {}
    for metric in results.metrics:
        groups.setdefault(metric.partition("@")[2], []).append(metric)
    blocks: list[Block] = []
    for k, metrics in groups.items():
        cells = [score_cells(summary, metric) for metric in metrics]
        rows = [
            [
                Cell(model),
                *(
                    replace(column[model], verdict=verdicts.get((model, metric), ""))
                    for column, metric in zip(cells, metrics, strict=True)
                ),
                Cell("–" if results.of(model)[0].deterministic else str(seeds[model]), kind="number"),
            ]
            for model in results.models
        ]
        caption = f"Test scores{f' at {k}' if k else ''}, with 95% intervals over users and seeds."
        if not blocks:
            caption += " The best in each column is bold, which alone does not make it better."
            caption += " A dash marks a model that has no seed."
        caption += marks_explained(comparisons["baseline"].iloc[0]) if len(comparisons) else ""
        caption += (" Lower logloss is better." if not k else "") + reconstructions(results, results.models)
        header = ["Model", *(metric_name(results, metric) for metric in metrics), "Seeds"]
        frame = summary[summary["metric"].isin(metrics)]
        blocks.append(Table(f"scores_at_{k}" if k else "scores", caption, header, rows, frame))
    return Section("scores", "Scores", blocks)


def significance_section(basis: Basis) -> Section:
    results, comparisons, baseline = basis.results, basis.comparisons, basis.baseline
    name = metric_name(results, results.primary)
    if comparisons.empty:
        return Section("significance", "Significance", ["There is one model, so nothing is compared."])
    primary = comparisons[comparisons["metric"] == results.primary]
    caption = (
        f"Each model's {name} minus that of {baseline}, with its 95% interval. Verdicts use Holm's adjusted p; the "
        f"intervals are not adjusted. Equivalent means shown to lie within {primary['margin'].iloc[0]:.2g} "
        f"of {baseline}; inconclusive means that neither a difference nor equivalence was shown."
    )
    blocks: list[Block] = [
        difference_table(results, "significance", caption, primary),
        _forest(results, primary, baseline),
    ]

    verdicts = {(row.model, row.metric): verdict_cell(row) for row in comparisons.itertuples()}
    models = list(primary["model"])
    metrics = results.metrics
    if len(models) >= len(metrics) or len(metrics) <= 6:
        header = ["Model", *map(label, metrics)]
        rows = [[Cell(model), *(verdicts[model, metric] for metric in metrics)] for model in models]
    else:
        header = ["Metric", *models]
        rows = [[Cell(label(metric)), *(verdicts[model, metric] for model in models)] for metric in metrics]
    caption = (
        f"Verdicts against {baseline} on every metric. Each metric is corrected by itself, so only the primary "
        "one is a single test." + reconstructions(results, results.models)
    )
    return Section("significance", "Significance", [*blocks, Table("verdicts", caption, header, rows, comparisons)])


def t_test_section(basis: Basis) -> Section | None:
    results = basis.results
    if len(results.models) < 2:
        return None
    against = basis.focus or basis.baseline
    table = basis.ledger.compute("t_test", "t_test", baseline=against, metrics=results.primary)
    rows = [
        [Cell(row.model), Cell(number(row.t, 2, signed=True), kind="number"), Cell(p_value(row.p), kind="number")]
        for row in table.itertuples()
    ]
    caption = (
        f"The customary paired t-test over users, of each model's {metric_name(results, results.primary)} against "
        f"{against}. It leaves out {LEFT_OUT}, so it claims too much, and no verdict here rests on it."
    )
    return Section("t_test", "The customary t-test", [Table("t_test", caption, ["Model", "t", "p"], rows, table)])


def _forest(results: Results, rows: pd.DataFrame, baseline: str) -> Figure:
    height = 0.95 + len(rows) * (0.32 if max(len(titled(results, model)) for model in rows["model"]) <= 22 else 0.45)
    with canvas((5.6, height), simulated=results.study.origin.simulated) as (figure, axes):
        margin = rows["margin"].iloc[0]
        axes.axvspan(-margin, margin, color=GREY, alpha=0.18, linewidth=0)
        axes.axvline(0, color=GREY, linewidth=0.8)
        for place, row in enumerate(rows.itertuples()):
            look = style(results.models.index(row.model))
            axes.plot([row.low, row.high], [place, place], color=look["color"], linewidth=2)
            filled = look["color"] if row.verdict in ("better", "worse") else "white"
            axes.plot(row.difference, place, markerfacecolor=filled, markersize=7, **look)
        name_rows(axes, [titled(results, model) for model in rows["model"]])
        axes.set_xlabel(f"Difference in {metric_name(results, results.primary)} from the baseline")
    side = "right" if direction(results.primary) > 0 else "left"
    caption = (
        f"Differences from {baseline}, with 95% intervals; {side} of the line is better. Filled marks are "
        "significant after correction. The grey band is the margin of equivalence."
    )
    return Figure("differences", figure, caption)


def alternative_section(basis: Basis, other: Results, names: Sequence[str], text: str) -> Section:
    """The same models under two protocols. The test sets differ, so no test is made between them."""
    own, baseline = basis.results, basis.baseline
    failed = {failure.model for failure in other.failures}
    if (
        other.models != [model for model in own.models if model in other.models or model not in failed]
        or len(names) != 2
    ):
        raise InputError("beside needs results for the same models, and two names: this protocol's and the other's.")
    others = (
        basis.ledger.compute("alternative_summary", "summary", of=other),
        basis.ledger.compute("alternative_comparisons", "compare", of=other, baseline=baseline, margin=basis.margin),
    )
    columns, frames = [], []
    for name, tables in zip(names, ((basis.summary, basis.comparisons), others), strict=True):
        summary, tests = (table[table["metric"] == own.primary] for table in tables)
        verdicts = {row.model: verdict_cell(row) for row in tests.itertuples()}
        columns += [score_cells(summary, own.primary), {baseline: Cell("baseline"), **verdicts}]
        frames.append(
            summary.merge(tests[["model", "difference", "p_adjusted", "verdict", "caution"]], how="left").assign(
                protocol=name
            )
        )
    rows = [[Cell(model), *(column.get(model, Cell("failed")) for column in columns)] for model in own.models]
    header = ["Model", names[0], "Verdict", names[1], "Verdict"]
    caption = (
        f"{metric_name(own, own.primary)} under each protocol, with 95% intervals and the verdict against {baseline}."
    )
    leaders = [frame.loc[(frame["value"] * direction(own.primary)).idxmax(), "model"] for frame in frames]
    found = (
        f"{leaders[0]} scores best under both."
        if leaders[0] == leaders[1]
        else f"The best score goes to {leaders[0]} under {names[0]}, but to {leaders[1]} under {names[1]}."
    )
    table = Table("alternative", caption, header, rows, pd.concat(frames))
    alarms = Text(
        "warnings", [f"Under {names[1]}: {warning}" for warning in other.warnings if warning not in own.warnings]
    )
    record = {
        "name": names[1],
        "own_name": names[0],
        "protocol": dict(other.study.protocol),
        "fingerprint": other.study.fingerprint,
    }
    blocks: list[Block] = [f"{text} {found}".strip(), table, alarms]
    return Section("alternative", "Under another protocol", blocks, record={"alternative": record})
