"""The sections on the study's claim under other protocols, and in consecutive test periods."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from receval_nb.checks.check import OWN
from receval_nb.checks.periods import POOLED
from receval_nb.common.words import count, listing
from receval_nb.plot.style import emphasis, interval_plot
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Figure, Section, Text
from receval_nb.report.tables import (
    ABSENT,
    Cell,
    Column,
    decimals,
    difference_cell,
    number,
    tabulate,
    verdict_cell,
)
from receval_nb.results import Results
from receval_nb.results.labels import metric_name, name_of, reconstructions, side_name


def robustness_section(request: Request) -> Section | None:
    results, scores, claims = request.results, request.robustness, request.robustness_claims
    if (check := results.checks.get("robustness")) is None:
        return None
    title = "Under other protocols"
    if scores.empty:
        return Section("robustness", title, [skipped_conditions(check.skipped)])
    by_protocol = {row.condition: row for row in claims.itertuples()}
    best = scores[scores["place"] == 1].drop_duplicates("protocol")

    def protocol(row: Any) -> Cell:
        own = check.results.get(row.protocol, results)
        return Cell(row.protocol, f"{metric_name(own, row.metric)}, {count(len(own.user_ids), 'user')}")

    def of_claim(column: Column) -> Column:
        return column[0], lambda row: column[1](by_protocol[row.protocol]) if row.protocol in by_protocol else ABSENT

    columns: list[Column] = [
        ("Protocol", protocol),
        ("Best model", lambda row: Cell(name_of(results, row.model), number(row.value, decimals(scores)))),
    ]
    models = list(scores["model"].unique())
    caption = f"The best of the {count(len(models), 'model')} that ran under each protocol"
    answer = "The claim was not tested under them, since that needs both its sides."
    if len(others := claims[claims["condition"] != OWN]):
        columns += map(of_claim, _claim_columns(results, claims))
        caption += ", and the study's claim among them, with its 95% interval"
        tally = others["verdict"].replace("undefined", "no verdict").value_counts()
        answer = f"{columns[-1][0]}: {listing(f'{word} under {n}' for word, n in tally.items())}."
    caption += f". Scores under different protocols cannot be compared.{reconstructions(results, models)}"
    tested = claims.rename(columns={"condition": "protocol", "low": "difference_low", "high": "difference_high"})
    frame = (
        scores.merge(tested.drop(columns="metric"), on=["protocol", "model"], how="outer", sort=False)
        if len(tested)
        else scores
    )
    blocks: list[Block] = [tabulate("robustness", caption, columns, frame, best), skipped_conditions(check.skipped)]
    return Section("robustness", title, blocks, answer=answer)


def periods_section(request: Request) -> Section | None:
    results, table = request.results, request.periods
    if table.empty:
        return None
    who, metric = side_name(results, table["model"].iloc[0]), metric_name(results, results.primary)
    draw = partial(
        interval_plot,
        table.assign(
            name=table["condition"], value=table["difference"], look=table["condition"].eq(POOLED).map(emphasis)
        ),
        f"Lead in {metric}",
        simulated=results.study.origin.simulated,
        of_differences=True,
        step=0.35,
        name_width=30,
    )
    caption = (
        f"The {metric} of {who} minus that of the rival that decides its verdict, with 95% intervals. In a period, "
        "models are tuned and trained on earlier events alone. Pooled, each user counts as one unit over all periods."
    )
    period: Column = "Test", lambda row: Cell(row.condition, count(row.users, "user"))
    blocks: list[Block] = [
        tabulate("periods", caption, [period, *_claim_columns(results, table)], table),
        Figure.drawn("periods", draw, f"The lead of {who} in each test. Filled marks are significant."),
        skipped_conditions(results.checks["periods"].skipped),
    ]
    return Section("periods", "The same comparison without later events", blocks)


def _claim_columns(results: Results, claims: pd.DataFrame) -> list[Column]:
    return [
        ("Against", lambda row: side_name(results, row.rival)),
        ("Difference", lambda row: difference_cell(row, decimals(claims), marked=False)),
        (f"Verdict on {side_name(results, claims['model'].iloc[0])}", verdict_cell),
    ]


def skipped_conditions(skipped: Mapping[str, str]) -> Text:
    return Text("list", [f"Not tried: {name}, since {why[0].lower()}{why[1:]}." for name, why in skipped.items()])
