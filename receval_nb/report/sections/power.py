"""The section on what the study could have seen."""

import math
from typing import Any

import pandas as pd

from receval_nb.common.words import count
from receval_nb.report.request import Request
from receval_nb.report.section import Block, Section
from receval_nb.report.sections.scores import model_column
from receval_nb.report.tables import Column, decimals, number, numeric, tabulate
from receval_nb.results.labels import metric_name, name_of, row_word


def power_section(request: Request) -> Section | None:
    results = request.results
    table = request.power
    if table.empty or not table["detectable"].notna().any():
        return None
    name = metric_name(results, results.primary)
    places = decimals(pd.DataFrame({"low": 0, "high": table["detectable"]}))
    inconclusive = table[table["seeds_needed"].notna()]
    # A grid's claim is a mean over its rows, and this table is about its cells.
    is_averaged = len(request.power_of_mean)
    scope = f" on a single {row_word(results)}" if is_averaged else ""
    limits = " to ".join(dict.fromkeys(number(end, places) for end in table["detectable"].agg(["min", "max"])))
    answer = f"To be found four times in five, a true difference in {name}{scope} must reach {limits}"
    answer += ", depending on the pair." if " " in limits else "."
    if is_averaged:
        answer += _sentence_on_the_mean(request, places)
    blocks: list[Block] = [_on_more_seeds(inconclusive)] if len(inconclusive) else []
    columns: list[Column] = [
        model_column(results),
        ("Against", lambda row: name_of(results, row.baseline)),
        ("Detectable", lambda row: numeric(number(row.detectable, places))),
        (
            "Variance from seeds",
            lambda row: numeric(f"{row.seed_share:.0%}"),
        ),
        ("Seeds needed", lambda row: numeric(_seeds_needed(row))),
    ]
    caption = (
        "The smallest difference that each test detects four times in five, at the strictest step of Holm's "
        "correction where that applies. The variance that is not from seeds is from the sample of users. The seeds "
        "needed assume that the observed difference is the true one, so they are a rough guide."
    )
    blocks.append(tabulate("power", caption, columns, table))
    return Section("power", "What the tests could have found", blocks, answer=answer)


def _on_more_seeds(inconclusive: pd.DataFrame) -> str:
    need_users = int((inconclusive["seeds_needed"] == math.inf).sum())
    text = f"Of {count(len(inconclusive), 'inconclusive verdict')}, more seeds could settle "
    text += str(len(inconclusive) - need_users)
    return f"{text}; {need_users} would need more users." if need_users else f"{text}."


def _sentence_on_the_mean(request: Request, places: int) -> str:
    detectable = request.power_of_mean["detectable"].item()
    if math.isnan(detectable):
        return ""
    rows = count(len(request.results.grid.rows), row_word(request.results))
    return f" The mean over {rows}, which decides the verdict, must reach {number(detectable, places)}."


def _seeds_needed(row: Any) -> str:
    if math.isnan(row.seeds_needed):
        return "settled"
    return "more users" if math.isinf(row.seeds_needed) else f"{row.seeds_needed:,.0f}"
