"""What each model made of each target, and the tables that follow from it."""

import itertools

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError, require_int
from receval_nb.results.outcomes import Outcomes
from receval_nb.results.run import Ranks, Run


def per_target(results: Outcomes) -> pd.DataFrame:
    rows = results.target_rows
    queries = rows["query"].to_numpy()
    known = rows.filter(["query", "item", "time"])
    known.insert(1, "user", results.user_ids[results.users[queries]])
    traits = [] if results.traits is None else [results.traits.queries.iloc[queries].reset_index(drop=True)]
    tables = []
    for run in results.runs:
        keys = pd.DataFrame({"model": run.model, "seed": run.seed}, index=rows.index)
        table = pd.concat([keys, known, _outcome_columns(results, run), *traits], axis="columns")
        tables.append(table.join(rows.drop(columns=known.columns, errors="ignore"), rsuffix="_column"))
    return pd.concat(tables, ignore_index=True)


def _outcome_columns(results: Outcomes, run: Run) -> pd.DataFrame:
    outcome = run.outcome
    if not isinstance(outcome, Ranks):
        return pd.DataFrame({"label": outcome.labels.astype(np.int64), "score": outcome.scores})
    rank = pd.Series(outcome.above + 1, dtype="Int64").where(outcome.above >= 0)
    return pd.DataFrame({"rank": rank, "tied": outcome.tied, "hit": _hits(results, run)})


def hit_cutoff(results: Outcomes) -> int:
    """Return the cut-off of the primary metric; or, if that has none, the largest one."""
    measures = results.study.measures
    return min(measures.parse(measures.primary)[1], max(measures.cutoffs))


def _hits(results: Outcomes, run: Run) -> Array:
    """Return the chance that each target is a hit, over all orders of a tie.

    A click is a hit if it scores above the median of its user's non-clicks.
    """
    outcome = run.outcome
    if isinstance(outcome, Ranks):
        return np.clip((hit_cutoff(results) - outcome.above) / (outcome.tied + 1), 0, 1) * (outcome.above >= 0)
    is_click = outcome.labels.astype(bool)
    scores = pd.Series(outcome.scores, dtype=float)
    lead = scores - scores.where(~is_click).groupby(results.users).transform("median")
    return (np.sign(lead[is_click].dropna().to_numpy()) + 1) / 2


def agreement(results: Outcomes) -> pd.DataFrame:
    hits = {model: np.mean([_hits(results, run) for run in results.of(model)], axis=0) for model in results.models}
    rows = []
    for model, other in itertools.permutations(hits, 2):
        both = hits[model] @ hits[other]
        rows.append([model, other, both, hits[model].sum() - both, hits[other].sum() - both])
    return pd.DataFrame(rows, columns=["model", "other", "both", "only_model", "only_other"])


def over_time(results: Outcomes, metric: str, steps: int) -> pd.DataFrame:
    if "time" not in results.target_rows:
        raise InputError("These results have no times: the log has none, or its report was saved without ids.")
    times = results.target_rows["time"]
    step = (times.rank(method="min") - 1) * require_int("steps", steps, 1) // len(times)
    tables = []
    for number, own in times.groupby(step):
        part = results.where_targets((step == number).to_numpy())
        span = {"first": own.min(), "time": own.quantile(0.5, interpolation="lower"), "last": own.max()}
        tables.append(part.summary(metric).assign(**span, targets=len(own), users=len(part.user_ids)))
    return pd.concat(tables, ignore_index=True)
