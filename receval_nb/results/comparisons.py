"""Families of comparisons, each with Holm's correction over all its members."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from receval_nb import stats
from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError
from receval_nb.metrics.measures import Measures
from receval_nb.metrics.records import direction, record
from receval_nb.results.outcomes import Outcomes

REPEATS_ONLY = "rests on repeats"
_TESTED = ["difference", "low", "high", "p", "p_adjusted", "verdict", "negligible", "margin"]

Margin = float | Mapping[str, float] | None


class Pair(NamedTuple):
    """Two seeds-by-users arrays, and the difference between them that does not matter."""

    values: Array
    base: Array
    margin: float


def judged(pairs: Sequence[Pair], metric: str) -> pd.DataFrame:
    """A row per pair. One whose metric is undefined says so, and is not counted in the family."""
    defined = [i for i, pair in enumerate(pairs) if not np.isnan(pair.values.sum() + pair.base.sum())]
    family = [stats.compare(pairs[i].values, pairs[i].base) for i in defined]
    verdicts = stats.judge(family, margin=[pairs[i].margin for i in defined], higher_is_better=direction(metric) > 0)
    rows: list[list[Any]] = [[*[math.nan] * 5, "undefined", False, pair.margin] for pair in pairs]
    for i, test, verdict in zip(defined, family, verdicts, strict=True):
        rows[i][:-1] = (
            test.difference,
            test.low,
            test.high,
            test.p,
            verdict.p_adjusted,
            verdict.verdict,
            verdict.negligible,
        )
    return pd.DataFrame(rows, columns=_TESTED)


def paired(values: Array, base: Array, measures: Measures, metric: str, margin: Margin) -> Pair:
    """Without a margin, the metric's own is taken."""
    if isinstance(margin, Mapping):
        for name in margin:
            measures.parse(name)
    given = margin.get(metric) if isinstance(margin, Mapping) else margin
    if given is None:
        usual = record(metric)
        return Pair(values, base, usual.margin * float(base.mean()) if usual.relative else usual.margin)
    if isinstance(given, bool) or not isinstance(given, int | float) or not 0 <= given < math.inf:
        raise InputError(f"margin must be a number of at least 0, not {given!r}.")
    return Pair(values, base, float(given))


def contrast(results: Outcomes, names: Sequence[tuple[str, str]], metric: str, margin: Margin) -> pd.DataFrame:
    """Each (model, baseline) on one metric, with the cautions that apply."""
    measures = results.study.measures
    pairs = [paired(results.values(a, metric), results.values(b, metric), measures, metric, margin) for a, b in names]
    table = pd.DataFrame(names, columns=["model", "baseline"]).assign(metric=metric).join(judged(pairs, metric))
    cautions = [[results.caution(a), results.caution(b)] for a, b in names]
    if results.without_repeats is not None and names:
        rest = contrast(results.without_repeats, names, metric, margin)["verdict"]
        for i in np.flatnonzero(table["verdict"].isin(["better", "worse"]) & (rest != table["verdict"])):
            cautions[i].insert(0, REPEATS_ONLY)
    return table.assign(caution=["; ".join(dict.fromkeys(filter(None, each))) for each in cautions])


def power(results: Outcomes, family: pd.DataFrame) -> pd.DataFrame:
    """For the comparisons of one family."""
    table = family[family["verdict"] != "undefined"]
    rows = []
    for row in table.itertuples():
        values = (results.values(model, row.metric) for model in (row.model, row.baseline))
        found = stats.power(*values, margin=row.margin, family=len(table))
        known = "one seed" not in row.caution
        needed = found.seeds_needed if known and row.verdict == "inconclusive" else math.nan
        rows.append([found.detectable, found.seed_share if known else math.nan, needed])
    kept = table[["model", "baseline", "metric", "difference", "verdict"]].reset_index(drop=True)
    return kept.join(pd.DataFrame(rows, columns=["detectable", "seed_share", "seeds_needed"], dtype=float))
