"""The claim of a study. Every page, table and check takes it from `claim`, so that it has one verdict everywhere."""

import math
from collections.abc import Sequence

import pandas as pd

from receval_nb.common.errors import InputError, require_choice
from receval_nb.metrics.definitions import direction
from receval_nb.results.comparisons import REPEATS_ONLY, Margin, contrast, in_order_of_score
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
    """Test the claim of a model or of a grid's column, and return one row. Without a focus, test the best model."""
    if focus:
        require_choice("focus", focus, [*results.models, *results.grid_columns])
    is_column = focus in results.grid_columns and (reference or focus not in results.models)
    if rivals is not None and (is_column or not focus):
        raise InputError("rivals has no effect unless the focus is one model. Name that model, or leave rivals out.")
    if is_column:
        row = _on_column(results, focus, reference, metric, margin)
    elif focus:
        row = _on_model(results, focus, rivals, metric, margin)
    else:
        row = _on_leader(results, metric, margin)
    if results.study.is_validation:
        row = _without_verdict(row, "validation")
    elif not is_column and failed_rivals(results, focus, rivals):
        row = _without_verdict(row, RIVAL_FAILED)
    return row[CLAIM]


def _without_verdict(row: pd.DataFrame, reason: str) -> pd.DataFrame:
    return row.assign(low=math.nan, high=math.nan, p=math.nan, verdict="undefined", negligible=False, caution=reason)


def against_rivals(results: Outcomes, focus: str, metric: str, margin: Margin) -> pd.DataFrame:
    """Compare the focus with each rival, so that no row contradicts the claim.

    Where a focus that was named beforehand beats every rival, the single tests stand without a correction.
    """
    tests = _tests_of(results, focus, results.rivals(focus), metric, margin)
    can_win = len(tests) and focus == results.focus and not failed_rivals(results, focus)
    if can_win and _deciding(tests, metric, is_named=True)["verdict"].item() == "better":
        tests = tests.assign(
            p_adjusted=tests["p"], verdict="better", negligible=tests["difference"].abs() < tests["margin"]
        )
    return tests.rename(columns={"baseline": "rival"})


def pairs_to_choose_from(results: Outcomes, focus: str) -> int:
    """Return the number of pairs of models that a late choice of focus is corrected for; 0 if it was named before."""
    return 0 if focus == results.focus != "" else math.comb(len(results.models), 2)


def can_claim(results: Outcomes, focus: str) -> bool:
    """Whether the results hold the focus, and something to compare it with."""
    if focus in results.models:
        return bool(results.rivals(focus))
    if focus:
        return len(results.grid_columns) > 1 and focus in results.grid_columns
    return len(results.models) > 1


def failed_rivals(results: Outcomes, focus: str, rivals: Sequence[str] | None = None) -> list[str]:
    """Return the models whose failure leaves the claim open: any of them might have been the best."""
    failed = (each.model for each in results.failures if not focus or each.variant_of != focus)
    return [model for model in dict.fromkeys(failed) if rivals is None or model in (focus, *rivals)]


def _on_model(results: Outcomes, focus: str, rivals: Sequence[str] | None, metric: str, margin: Margin) -> pd.DataFrame:
    rivals = results.rivals(focus) if rivals is None else rivals
    if not rivals or focus in rivals:
        raise InputError(f"A claim for {focus} needs at least one other model as its rival. Add one.")
    is_named = focus == results.focus
    row = _deciding(_tests_of(results, focus, rivals, metric, margin), metric, is_named=is_named)
    cautions = list(dict.fromkeys(filter(None, map(results.caution, (focus, row["rival"].item())))))
    if (rest := results.without_repeats) is not None and row["verdict"].item() in ("better", "worse"):
        again = _deciding(_tests_of(rest, focus, rivals, metric, margin), metric, is_named=is_named)
        if again["verdict"].item() != row["verdict"].item():
            cautions.insert(0, REPEATS_ONLY)
    return row.assign(caution="; ".join(cautions))


def _tests_of(results: Outcomes, focus: str, rivals: Sequence[str], metric: str, margin: Margin) -> pd.DataFrame:
    pairs = [(focus, rival) for rival in rivals]
    return contrast(results, pairs, metric, margin, chosen_among=pairs_to_choose_from(results, focus))


def _deciding(tests: pd.DataFrame, metric: str, *, is_named: bool) -> pd.DataFrame:
    """Of one model's tests against its rivals, return the one that decides the claim, with the claim's p and verdict.

    Beating all needs each single test to reject, so a focus that was named beforehand needs no correction for it
    (Berger, 1982). Losing to any one rival does need it.
    """
    lead = tests["difference"] * direction(metric)
    by_lead = tests.loc[lead.sort_values(kind="stable", na_position="first").index]
    losses = by_lead[by_lead["verdict"] == "worse"]
    if (lead > 0).all():
        row = by_lead.loc[[by_lead["p"].fillna(math.inf).idxmax()]]
        row = row if is_named else row.assign(p=row["p_adjusted"])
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
    row = contrast(results, [(best, second)], metric, margin, chosen_among=pairs_to_choose_from(results, ""))
    return row.rename(columns={"baseline": "rival"}).assign(p=row["p_adjusted"], rivals=size - 1, is_best=True)


def _on_column(results: Outcomes, column: str, reference: str, metric: str, margin: Margin) -> pd.DataFrame:
    """Test a column's mean gain. Holm's correction applies unless the study named the column beforehand."""
    grid = Grid.of(results)
    reference = reference or grid.usual_reference(column)
    gains = grid.gains(reference, metric, margin=margin)
    row = gains[gains["column"] == column].reset_index(drop=True)
    models = [*grid.models_in(column), *grid.models_in(reference)]
    caution = "; ".join(dict.fromkeys(filter(None, map(results.caution, models))))
    return row.assign(model=column, rival=reference, p=row["p_adjusted"], caution=caution, rivals=1, is_best=True)
