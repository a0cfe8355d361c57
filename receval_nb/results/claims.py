"""The claim of a study. Every page, table and check takes it from `claim`, so that it has one verdict everywhere."""

import math
from collections.abc import Sequence

import pandas as pd

from receval_nb import stats
from receval_nb.common.errors import InputError, require_choice
from receval_nb.metrics.definitions import direction
from receval_nb.results.comparisons import REPEATS_ONLY, Margin, contrast, in_order_of_score, pair_of
from receval_nb.results.grid import Grid
from receval_nb.results.outcomes import Outcomes
from receval_nb.stats.verdicts import ALPHA

RIVAL_FAILED = "a rival failed"
CLAIM = ["model", "rival", "metric", "difference", "low", "high", "p", "verdict", "negligible", "margin", "caution"]
CLAIM += ["rivals", "is_best"]


def claim(
    results: Outcomes,
    focus: str,
    metric: str,
    *,
    rivals: Sequence[str] | None = None,
    reference: str = "",
    margin: Margin = None,
) -> pd.DataFrame:
    """Return one row on a model, on a grid's column or, without a focus, on the best model."""
    if focus:
        require_choice("focus", focus, [*results.models, *results.grid_columns])
    if focus in results.grid_columns and (reference or focus not in results.models):
        row, obstacle = _on_column(results, focus, reference, metric, margin), ""
    else:
        row = _on_model(results, focus, rivals, metric, margin) if focus else _on_leader(results, metric, margin)
        obstacle = RIVAL_FAILED if failed_rivals(results, focus, rivals) else ""
    if obstacle := "validation" if results.study.is_validation else obstacle:
        row = row.assign(low=math.nan, high=math.nan, p=math.nan, verdict="undefined", negligible=False)
        row = row.assign(caution=obstacle)
    return row[CLAIM]


def against_rivals(results: Outcomes, focus: str, metric: str, margin: Margin) -> pd.DataFrame:
    """Compare the focus with each rival, so that no row contradicts the claim.

    Where the focus beats every rival, the single tests stand without a correction. Otherwise they have Holm's.
    """
    tests = contrast(results, [(focus, rival) for rival in results.rivals(focus)], metric, margin)
    if len(tests) and not failed_rivals(results, focus) and _deciding(tests, metric)["verdict"].item() == "better":
        tests = tests.assign(
            p_adjusted=tests["p"], verdict="better", negligible=tests["difference"].abs() < tests["margin"]
        )
    return tests.rename(columns={"baseline": "rival"})


def can_claim(results: Outcomes, focus: str) -> bool:
    """Whether the results hold the focus, and something to compare it with."""
    if focus in results.models:
        return bool(results.rivals(focus))
    return len(results.grid_columns) > 1 and focus in results.grid_columns if focus else len(results.models) > 1


def failed_rivals(results: Outcomes, focus: str, rivals: Sequence[str] | None = None) -> list[str]:
    """Return the models whose failure leaves the claim open: any of them might have been the best."""
    failed = (each.model for each in results.failures if not focus or each.variant_of != focus)
    return [model for model in dict.fromkeys(failed) if rivals is None or model in (focus, *rivals)]


def _on_model(results: Outcomes, focus: str, rivals: Sequence[str] | None, metric: str, margin: Margin) -> pd.DataFrame:
    rivals = results.rivals(focus) if rivals is None else rivals
    if not rivals or focus in rivals:
        raise InputError(f"A claim for {focus} needs at least one other model as its rival. Add one.")
    pairs = [(focus, rival) for rival in rivals]
    row = _deciding(contrast(results, pairs, metric, margin), metric)
    cautions = list(dict.fromkeys(filter(None, map(results.caution, (focus, row["rival"].item())))))
    if (rest := results.without_repeats) is not None and row["verdict"].item() in ("better", "worse"):
        again = _deciding(contrast(rest, pairs, metric, margin), metric)
        if again["verdict"].item() != row["verdict"].item():
            cautions.insert(0, REPEATS_ONLY)
    return row.assign(caution="; ".join(cautions))


def _deciding(tests: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Of one model's tests against its rivals, return the one that decides the claim, with the claim's p and verdict.

    Beating all needs each single test to reject, and so no correction (Berger, 1982). Losing to any one does need it.
    """
    lead = tests["difference"] * direction(metric)
    by_lead = tests.loc[lead.sort_values(kind="stable", na_position="first").index]
    losses = by_lead[by_lead["verdict"] == "worse"]
    if (lead > 0).all():
        row = by_lead.loc[[by_lead["p"].fillna(math.inf).idxmax()]]
        if row["p"].item() < ALPHA:
            row = row.assign(verdict="better", negligible=bool((lead < tests["margin"]).any()))
    else:
        row = (losses if len(losses) else by_lead).head(1)
        row = row.assign(p=row["p_adjusted"])
    row = row.assign(rivals=len(tests), is_best=row.index == by_lead.index[0])
    return row.rename(columns={"baseline": "rival"}).reset_index(drop=True)


def _on_leader(results: Outcomes, metric: str, margin: Margin) -> pd.DataFrame:
    """Test the best model against the second. Any pair could have been those two, so p counts all pairs."""
    if (size := len(results.models)) < 2:
        raise InputError("A claim needs at least two models. Add one.")
    best, second, *_ = in_order_of_score(results, metric)
    row = contrast(results, [(best, second)], metric, margin).rename(columns={"baseline": "rival"})
    row = row.assign(rivals=size - 1, is_best=True)
    if row["verdict"].item() == "undefined":
        return row
    pair = pair_of(results, best, second, metric, margin)
    tests = [stats.compare(pair.values, pair.base, paired=pair.paired)] * math.comb(size, 2)
    verdict = stats.judge(tests, margin=pair.margin, higher_is_better=direction(metric) > 0)[0]
    return row.assign(p=verdict.p_adjusted, verdict=verdict.verdict, negligible=verdict.negligible)


def _on_column(results: Outcomes, column: str, reference: str, metric: str, margin: Margin) -> pd.DataFrame:
    """Test a column's mean gain. Only the column that the study named beforehand is spared Holm's correction."""
    grid = Grid.of(results)
    reference = reference or grid.usual_reference(column)
    gains = grid.gains(reference, metric, margin=margin)
    row = gains[gains["column"] == column].reset_index(drop=True)
    models = [*grid.models_in(column), *grid.models_in(reference)]
    caution = "; ".join(dict.fromkeys(filter(None, map(results.caution, models))))
    return row.assign(model=column, rival=reference, p=row["p_adjusted"], caution=caution, rivals=1, is_best=True)
