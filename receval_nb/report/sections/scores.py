"""The sections on scores and on significance."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from receval_nb.common.words import count, listing
from receval_nb.metrics.records import direction, label
from receval_nb.report.basis import Basis
from receval_nb.report.names import metric_name, name_of, reconstructions, titled
from receval_nb.report.plotting import GREY, canvas, interval_mark, look, name_rows
from receval_nb.report.section import Block, Figure, Section
from receval_nb.report.tables import Cell, Table, decimals, number, p_value, span
from receval_nb.results import REPEATS_ONLY, Results
from receval_nb.results.comparisons import LEFT_OUT
from receval_nb.stats.verdicts import ALPHA

HOLM = "Holm p is the p-value corrected for the number of comparisons."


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


def difference_table(results: Results, name: str, caption: str, primary: pd.DataFrame, focus: str = "") -> Table:
    """Comparisons on the primary metric, best model first. With the `focus` as baseline, they show its lead."""
    frame = primary.sort_values("difference", ascending=direction(results.primary) < 0, kind="stable")
    shown = frame
    if focus:
        shown = turned(frame)
        frame = frame.assign(lead=shown["difference"], lead_low=shown["low"], lead_high=shown["high"])
    places = decimals(shown)
    rows = [
        [
            Cell(name_of(results, row.model)),
            Cell(number(row.difference, places, signed=True), span(row.low, row.high, places, signed=True), "number"),
            Cell(p_value(row.p_adjusted), kind="number"),
            verdict_cell(row),
        ]
        for row in shown.itertuples()
    ]
    verdict = f"Verdict on {name_of(results, focus)}" if focus else "Verdict"
    header = ["Model", f"Difference in {metric_name(results, results.primary)}", "Holm p", verdict]
    caption += unadjusted(shown) + reconstructions(results, [*primary["baseline"], *primary["model"]])
    return Table(name, caption, header, rows, frame)


def turned(tests: pd.DataFrame) -> pd.DataFrame:
    """The same comparisons, as the baseline minus each model."""
    return tests.assign(
        difference=0 - tests["difference"],
        low=0 - tests["high"],
        high=0 - tests["low"],
        verdict=tests["verdict"].replace({"better": "worse", "worse": "better"}),
    )


def unadjusted(tests: pd.DataFrame) -> str:
    """The end of a caption, where an interval seems to contradict its verdict."""
    odd = (tests["verdict"] == "inconclusive") & ((tests["low"] > 0) | (tests["high"] < 0))
    return " Intervals are not corrected, so one may exclude zero and still be inconclusive." if odd.any() else ""


def marks_explained(against: str) -> str:
    return f" Against {against}: ▲ better, ▼ worse, ≈ equivalent, after correction for multiple tests."


def difference_cell(row: Any, places: int) -> Cell:
    difference = number(row.difference, places, signed=True)
    return Cell(difference, span(row.low, row.high, places, signed=True), "number", row.verdict)


def in_order_of_score(results: Results) -> list[str]:
    """The models, from the best on the primary metric."""
    scores = {
        model: results.values(model, results.primary).mean() * direction(results.primary) for model in results.models
    }
    return list(pd.Series(scores).sort_values(ascending=False, kind="stable").index)


def scores_section(basis: Basis) -> Section:
    """The table at the primary metric's cut-off stands open, unless a grid has its own."""
    results = basis.results
    groups: dict[str, list[str]] = {results.primary.partition("@")[2]: []}
    for metric in results.metrics:
        groups.setdefault(metric.partition("@")[2], []).append(metric)
    tables = [_score_table(basis, k, metrics) for k, metrics in groups.items()]
    answer = f"{name_of(results, in_order_of_score(results)[0])} has the best {metric_name(results, results.primary)}."
    return Section("scores", "Scores", tables, answer=answer, shown=0 if basis.reference else 1, more="Other cut-offs")


def _score_table(basis: Basis, k: str, metrics: Sequence[str]) -> Table:
    results, summary, comparisons = basis.results, basis.summary, basis.comparisons
    verdicts = {
        (row.model, row.metric): row.verdict
        for row in comparisons.itertuples()
        if REPEATS_ONLY not in row.caution and not basis.is_judged_as_focus(row.model, row.baseline, row.metric)
    }
    cells = {metric: score_cells(summary, metric) for metric in metrics}
    rows = [
        [
            Cell(name_of(results, model)),
            *(replace(cells[metric][model], verdict=verdicts.get((model, metric), "")) for metric in metrics),
            Cell("–" if results.of(model)[0].deterministic else str(len(results.of(model))), kind="number"),
        ]
        for model in in_order_of_score(results)
    ]
    caption = (
        f"Test scores{f' at {k}' if k else ''}, with 95% intervals. Each column's best is bold, which alone does not "
        "make it better. A dash marks a model without seeds."
    )
    caption += marks_explained(name_of(results, basis.baseline)) if verdicts else ""
    caption += (" Lower logloss is better." if not k else "") + reconstructions(results, results.models)
    header = ["Model", *(metric_name(results, metric) for metric in metrics), "Seeds"]
    return Table(f"scores_at_{k}" if k else "scores", caption, header, rows, summary[summary["metric"].isin(metrics)])


def significance_section(basis: Basis) -> Section:
    """It leaves out the pairs that the verdict on the focus has, so that each has one sign and one Holm p."""
    results, comparisons = basis.results, basis.comparisons
    baseline = name_of(results, basis.baseline)
    title = f"Against {baseline}"
    if comparisons.empty:
        return Section("significance", "Significance", ["There is one model, so nothing is compared."])
    elsewhere = [basis.is_judged_as_focus(row.model, row.baseline, row.metric) for row in comparisons.itertuples()]
    own = comparisons[[not each for each in elsewhere]]
    primary = own[own["metric"] == results.primary]
    blocks: list[Block] = []
    if len(primary):
        caption = (
            f"Each model's {metric_name(results, results.primary)} minus that of {baseline}, with its 95% interval. "
            f"{HOLM} Equivalent means shown to lie within {primary['margin'].iloc[0]:.2g}; inconclusive, that neither "
            "a difference nor equivalence was shown."
        )
        blocks += [difference_table(results, "significance", caption, primary), _forest(results, primary, baseline)]
    if any(elsewhere):
        blocks.append(f"On the primary metric, {name_of(results, basis.focus)} has its own verdict, above.")
    tally = primary["verdict"].value_counts()
    return Section(
        "significance",
        title,
        [*blocks, _verdicts(results, own, comparisons, baseline)],
        answer=listing(f"{n} {verdict}" for verdict, n in tally.items()) + "." if len(tally) else "",
        shown=0 if basis.rivals_of_focus or basis.reference else 1,
        more="The differences drawn, and verdicts on other metrics",
    )


def _verdicts(results: Results, shown: pd.DataFrame, comparisons: pd.DataFrame, baseline: str) -> Table:
    verdicts = {(row.model, row.metric): verdict_cell(row) for row in shown.itertuples()}
    models = [model for model in in_order_of_score(results) if model in set(comparisons["model"])]
    rows = [
        [Cell(name_of(results, model)), *(verdicts.get((model, metric), Cell("above")) for metric in results.metrics)]
        for model in models
    ]
    caption = (
        f"Verdicts against {baseline} on every metric. Each metric is corrected by itself, so only the primary "
        "one is a single test." + reconstructions(results, results.models)
    )
    return Table("verdicts", caption, ["Model", *map(label, results.metrics)], rows, comparisons)


def t_test_section(basis: Basis) -> Section | None:
    results = basis.results
    if len(results.models) < 2:
        return None
    table = basis.ledger.compute("t_test", "t_test", baseline=basis.focus or basis.baseline, metrics=results.primary)
    sign = -1 if basis.focus else 1
    rows = [
        [
            Cell(name_of(results, row.model)),
            Cell(number(sign * row.t, 2, signed=True), kind="number"),
            Cell(p_value(row.p), kind="number"),
        ]
        for row in table.sort_values("t", ascending=direction(results.primary) < 0, kind="stable").itertuples()
    ]
    against = name_of(results, basis.focus or basis.baseline)
    caption = (
        f"The customary paired t-test over users, on {metric_name(results, results.primary)}: "
        f"{f'{against} minus each model' if basis.focus else f'each model minus {against}'}. "
        f"It leaves out {LEFT_OUT}, so it claims too much, and no verdict here rests on it."
    )
    shown = Table("t_test", caption, ["Model", "t", "p"], rows, table)
    answer = f"It would find {(table['p'] < ALPHA).sum()} of {count(len(table), 'difference')} significant."
    return Section("t_test", "The customary t-test", [shown], answer=answer)


def _forest(results: Results, tests: pd.DataFrame, baseline: str) -> Figure:
    rows = tests.sort_values("difference", ascending=direction(results.primary) < 0, kind="stable")
    names = [titled(results, model) for model in rows["model"]]
    height = 0.95 + len(rows) * (0.28 if max(map(len, names)) <= 30 else 0.45)
    with canvas((5.6, height), simulated=results.study.origin.simulated) as (figure, axes):
        axes.axvline(0, color=GREY, linewidth=0.8)
        for place, row in enumerate(rows.itertuples()):
            filled = row.verdict in ("better", "worse")
            interval_mark(axes, place, row, row.difference, look(results, row.model), filled=filled)
        margin = rows["margin"].iloc[0]
        has_band = margin > 0.005 * axes.dataLim.width
        if has_band:
            axes.axvspan(-margin, margin, color=GREY, alpha=0.18, linewidth=0)
        name_rows(axes, names, 30)
        axes.set_xlabel(f"Difference in {metric_name(results, results.primary)} from the baseline")
    side = "right" if direction(results.primary) > 0 else "left"
    caption = (
        f"Differences from {baseline}, with 95% intervals; {side} of the line is better. Filled marks are "
        f"significant after correction.{' The grey band is the margin of equivalence.' if has_band else ''}"
    )
    return Figure("differences", figure, caption)
