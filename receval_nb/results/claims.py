"""The claim that one model is better than every rival."""

from collections.abc import Sequence

import pandas as pd

from receval_nb.common.errors import InputError
from receval_nb.metrics.records import direction
from receval_nb.results.comparisons import REPEATS_ONLY, Margin, contrast
from receval_nb.results.outcomes import Outcomes
from receval_nb.stats.verdicts import ALPHA


def claim(results: Outcomes, focus: str, rivals: Sequence[str], metric: str, margin: Margin) -> pd.DataFrame:
    if not rivals or focus in rivals:
        raise InputError(f"A claim for {focus} needs at least one other model as its rival. Add one.")
    row = deciding(contrast(results, [(focus, rival) for rival in rivals], metric, margin), metric)
    cautions = [each for each in row["caution"].item().split("; ") if each and each != REPEATS_ONLY]
    if (rest := results.without_repeats) is not None and row["verdict"].item() in ("better", "worse"):
        again = deciding(contrast(rest, [(focus, rival) for rival in rivals], metric, margin), metric)
        if again["verdict"].item() != row["verdict"].item():
            cautions.insert(0, REPEATS_ONLY)
    return row.assign(caution="; ".join(cautions))


def deciding(tests: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Of one model's tests against its rivals, the one that decides the claim, with the claim's p and verdict.

    Beating all needs each single test to reject, and so no correction (Berger, 1982). Losing to any one does need it.
    """
    lead = tests["difference"] * direction(metric)
    by_lead = tests.loc[lead.sort_values(kind="stable", na_position="first").index]
    losses = by_lead[by_lead["verdict"] == "worse"]
    if (lead > 0).all() and tests["p"].notna().all():
        row = by_lead.loc[[by_lead["p"].idxmax()]].copy()
        if row["p"].item() < ALPHA:
            row = row.assign(verdict="better", negligible=bool((lead < tests["margin"]).any()))
    elif len(losses):
        row = losses.head(1).assign(p=losses["p_adjusted"])
    else:
        row = by_lead.head(1).assign(p=by_lead["p_adjusted"])
    row = row.assign(rivals=len(tests), is_best=row.index == by_lead.index[0])
    return row.drop(columns="p_adjusted").rename(columns={"baseline": "rival"}).reset_index(drop=True)
