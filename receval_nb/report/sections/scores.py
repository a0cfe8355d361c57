"""The sections on scores and on significance."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from receval_nb import plot
from receval_nb.common.words import count, listing
from receval_nb.metrics import definitions
from receval_nb.metrics.definitions import direction, label
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Figure, Section
from receval_nb.report.tables import (
    ABSENT,
    HOLM_P,
    Cell,
    Column,
    Table,
    cell_lookup,
    decimals,
    difference_cell,
    number,
    numeric,
    p_value,
    score_cell,
    tabulate,
    two_digits,
    verdict_cell,
)
from receval_nb.results import REPEATS_ONLY, Results
from receval_nb.results.comparisons import LEFT_OUT, in_order_of_score
from receval_nb.results.labels import metric_name, name_of, reconstructions
from receval_nb.stats.verdicts import ALPHA

HOLM = "p has Holm's correction for the number of comparisons."


def score_cells(summary: pd.DataFrame, metric: str, places: int | None = None) -> dict[str, Cell]:
    """Each model's score and interval on one metric, with the best marked."""
    rows = summary[summary["metric"] == metric]
    places = decimals(rows) if places is None else places
    best = (rows["value"] * direction(metric)).max() * direction(metric)
    return {
        row.model: replace(score_cell(row, places), kind="best" if row.value == best else "number")
        for row in rows.itertuples()
    }


def model_column(results: Results) -> Column:
    """Return the first column of a table whose rows are models, or have one."""
    return "Model", lambda row: name_of(results, row if isinstance(row, str) else row.model)


def difference_table(results: Results, name: str, caption: str, tests: pd.DataFrame, verdict: str = "Verdict") -> Table:
    """Show comparisons on the primary metric, best model first. A row is named after its `rival`, or else `model`."""
    other = "rival" if "rival" in tests else "model"
    rows = tests.sort_values(
        "difference", ascending=(direction(results.primary) < 0) == (other == "model"), kind="stable"
    )
    columns: list[Column] = [
        ("Against" if other == "rival" else "Model", lambda row: name_of(results, getattr(row, other))),
        (
            f"Difference in {metric_name(results, results.primary)}",
            partial(difference_cell, places=decimals(rows), marked=False),
        ),
        HOLM_P,
        (verdict, verdict_cell),
    ]
    models = [*tests["baseline" if other == "model" else "model"], *tests[other]]
    return tabulate(name, caption + note_on_intervals(rows) + reconstructions(results, models), columns, rows)


def verdict_in_words(verdict: str) -> str:
    words = {"better": "better than", "worse": "worse than", "equivalent": "equivalent to"}
    return words.get(verdict, "not clearly different from")


def note_on_intervals(tests: pd.DataFrame) -> str:
    """Return the end of a caption, where an interval seems to contradict its verdict."""
    excludes_zero = (tests["verdict"] == "inconclusive") & ((tests["low"] > 0) | (tests["high"] < 0))
    return (
        " Intervals are not corrected, so one may exclude zero and still be inconclusive."
        if excludes_zero.any()
        else ""
    )


def marks_explained(against: str) -> str:
    return f" Against {against}: ▲ better, ▼ worse, ≈ equivalent, after correction for multiple tests."


def scores_figure(request: Request) -> Figure:
    results = request.results
    metric = metric_name(results, results.primary)
    if meaning := definitions.meaning(results.primary):
        metric += f" is {meaning}"
    units = count(len(results.user_ids), f"{results.study.stage} user")
    if not all(run.deterministic for run in results.runs):
        units += " and over seeds, which are repeated trainings"
    caption = f"{metric}. Lines are 95% intervals over {units}."
    return Figure.drawn("overview", partial(plot.scores, results), caption + reconstructions(results, results.models))


def scores_section(request: Request) -> Section:
    """Make a table of scores for each cut-off. The primary metric's is shown open, unless the study has a grid."""
    results = request.results
    groups = _by_cutoff([results.primary]) | _by_cutoff(results.metrics)  # the primary cut-off comes first
    tables: list[Block] = [_score_table(request, k, metrics) for k, metrics in groups.items()]
    if request.has_verdict:  # otherwise the first screen has it
        tables.insert(1, scores_figure(request))
    answer = f"{name_of(results, in_order_of_score(results)[0])} has the best {metric_name(results, results.primary)}."
    if request.column:
        return Section(
            "scores", "Scores", tables, answer=f"Of all {count(len(results.models), 'model')}, on every metric."
        )
    return Section("scores", "Scores", tables, answer=answer, shown=1, more="More on the scores")


def _score_table(request: Request, k: str, metrics: Sequence[str]) -> Table:
    results, summary, comparisons = request.results, request.summary, request.comparisons
    verdicts = {
        (row.model, row.metric): row.verdict
        for row in comparisons.itertuples()
        if REPEATS_ONLY not in row.caution and not _is_in_verdict(request, row)
    }
    for row in request.lead_over_rivals.itertuples():
        if row.rival == request.baseline and REPEATS_ONLY not in row.caution:
            verdicts[row.model, row.metric] = row.verdict

    def scores_on(metric: str) -> Column:
        cells = score_cells(summary, metric, decimals(summary[summary["metric"].isin(metrics)]))
        return metric_name(results, metric), lambda model: replace(
            cells[model], verdict=verdicts.get((model, metric), "")
        )

    def seeds(model: str) -> Cell:
        return ABSENT if results.of(model)[0].deterministic else numeric(str(len(results.of(model))))

    caption = (
        f"Scores{f' at {k}' if k else ''}, with 95% intervals. Each column's best is bold, which alone does not "
        "make it better. A dash marks a model without seeds."
    )
    caption += marks_explained(name_of(results, request.baseline)) if verdicts else ""
    caption += (" Lower logloss is better." if "logloss" in metrics else "") + reconstructions(results, results.models)
    columns = [model_column(results), *map(scores_on, metrics), ("Seeds", seeds)]
    frame = summary[summary["metric"].isin(metrics)]
    return tabulate(f"scores_at_{k}" if k else "scores", caption, columns, frame, in_order_of_score(results))


def _is_in_verdict(request: Request, comparison: Any) -> bool:
    """Whether the verdict on the focus has this comparison."""
    is_primary = comparison.metric == request.results.primary
    return is_primary and request.focus in (comparison.model, comparison.baseline)


def significance_section(request: Request) -> Section:
    """Compare each model with the baseline.

    It leaves out the pairs that the verdict on the focus has, so that each has one sign and one Holm p.
    """
    results, comparisons = request.results, request.comparisons
    baseline = name_of(results, request.baseline)
    title = f"Against {baseline}"
    if comparisons.empty:
        return Section("significance", "Significance", ["There is one model, so nothing is compared."])
    elsewhere = [_is_in_verdict(request, row) for row in comparisons.itertuples()]
    own = comparisons[[not each for each in elsewhere]]
    primary = own[own["metric"] == results.primary]
    blocks: list[Block] = []
    if len(primary):
        caption = (
            f"Each model's {metric_name(results, results.primary)} minus that of {baseline}, with its 95% interval. "
            f"{HOLM} Equivalent means shown to lie within {two_digits(primary['margin'].iloc[0])}; "
            "inconclusive, that neither a difference nor equivalence was shown."
        )
        blocks.append(difference_table(results, "significance", caption, primary))
    if any(elsewhere):
        blocks.append(f"On the primary metric, {name_of(results, request.focus)} has its own verdict, under its name.")
    blocks.append(_verdict_table(results, own, comparisons, baseline))
    tally = primary["verdict"].replace("undefined", "without a verdict").value_counts()
    counts = [f"{n} {verdict}" for verdict, n in tally.items()]
    answer = f"Of {count(len(primary), 'model')}: {listing(counts)}." if counts else ""
    return Section("significance", title, blocks, answer=answer)


def _verdict_table(results: Results, shown: pd.DataFrame, comparisons: pd.DataFrame, baseline: str) -> Table:
    def verdicts_on(metric: str) -> Column:
        cells = {row.model: verdict_cell(row) for row in shown.itertuples() if row.metric == metric}
        return label(metric), cell_lookup(cells, Cell("see the verdict"))

    models = [model for model in in_order_of_score(results) if model in set(comparisons["model"])]
    caption = (
        f"Verdicts against {baseline} on every metric. Each metric is corrected by itself, so only the primary "
        "one is a single test." + reconstructions(results, results.models)
    )
    by_cutoff = _by_cutoff(results.metrics)
    columns = [verdicts_on(metric) for metrics in by_cutoff.values() for metric in metrics]
    table = tabulate("verdicts", caption, [model_column(results), *columns], comparisons, models)
    if len(by_cutoff) == 1:
        return table
    # A page splits a wide table between its groups.
    groups = [(f"At {k}" if k else "", len(metrics)) for k, metrics in by_cutoff.items()]
    return replace(table, groups=[("", 1), *groups])


def _by_cutoff(metrics: Sequence[str]) -> dict[str, list[str]]:
    """Group metrics by their cut-off, which is "" for a metric without one."""
    groups: dict[str, list[str]] = {}
    for metric in metrics:
        groups.setdefault(metric.partition("@")[2], []).append(metric)
    return groups


def t_test_section(request: Request) -> Section | None:
    results = request.results
    focus, table = request.focus, request.t_test
    if table.empty:
        return None
    columns: list[Column] = [
        ("Against", lambda row: name_of(results, row.rival)) if focus else model_column(results),
        ("t", lambda row: numeric(number(row.t, 2, signed=True))),
        ("p", lambda row: numeric(p_value(row.p))),
    ]
    against = name_of(results, focus or request.baseline)
    caption = (
        f"The customary paired t-test, on each user's own {metric_name(results, results.primary)}: "
        f"{f'{against} minus each model' if focus else f'each model minus {against}'}. "
        f"It leaves out {LEFT_OUT}, so it may claim too much, and no verdict here rests on it."
    )
    rows = table.sort_values("t", ascending=(direction(results.primary) < 0) != bool(focus), kind="stable")
    shown = tabulate("t_test_of_leads" if focus else "t_test", caption, columns, table, rows)
    answer = f"It would find {(table['p'] < ALPHA).sum()} of {count(len(table), 'difference')} significant."
    return Section("t_test", "The customary t-test", [shown], answer=answer)
