"""Families of comparisons, each with Holm's correction over its members; and the claim to beat every rival."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from receval_nb import stats
from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError
from receval_nb.metrics.definitions import direction, record
from receval_nb.metrics.measures import Measures
from receval_nb.results.outcomes import Outcomes
from receval_nb.stats.verdicts import ALPHA

REPEATS_ONLY = "rests on repeats"
LEFT_OUT = "variation between seeds, and the number of comparisons"
_TESTED = ["difference", "low", "high", "p", "p_adjusted", "verdict", "negligible", "margin"]

LEAD = ["model", "rival", "metric", "difference", "low", "high", "p", "verdict", "negligible", "margin", "caution"]
Margin = float | Mapping[str, float] | None


class Focus(NamedTuple):
    """The model that a study is about, its ablations, and its rivals: all other models. It is empty without one."""

    model: str = ""
    variants: tuple[str, ...] = ()
    rivals: tuple[str, ...] = ()

    @classmethod
    def of(cls, results: Outcomes, model: str, variants: Sequence[str] | None = None) -> "Focus":
        if model not in results.models:
            return cls()
        own = tuple(results.variants(model) if variants is None else variants)
        return cls(model, own, tuple(other for other in results.models if other not in (model, *own)))


class Pair(NamedTuple):
    """Two seeds-by-users arrays, the difference between them that does not matter, and whether they share seeds."""

    values: Array
    base: Array
    margin: float
    paired: bool = False


def judged(results: Outcomes, pairs: Sequence[Pair], metric: str) -> pd.DataFrame:
    """A row per pair. One whose metric is undefined says so, and is not counted in the family."""
    defined = [i for i, pair in enumerate(pairs) if not np.isnan(pair.values.sum() + pair.base.sum())]
    family = [results.rule.compare(pairs[i].values, pairs[i].base, paired=pairs[i].paired) for i in defined]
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


def with_margin(values: Array, base: Array, measures: Measures, metric: str, margin: Margin) -> Pair:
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


def pair_of(results: Outcomes, model: str, baseline: str, metric: str, margin: Margin) -> Pair:
    values, base = results.values(model, metric), results.values(baseline, metric)
    pair = with_margin(values, base, results.study.measures, metric, margin)
    return pair._replace(paired=results.share_seeds(model, baseline))


def contrast(results: Outcomes, names: Sequence[tuple[str, str]], metric: str, margin: Margin) -> pd.DataFrame:
    """Each (model, baseline) on one metric, with the cautions that apply."""
    tests = judged(results, [pair_of(results, a, b, metric, margin) for a, b in names], metric)
    table = pd.DataFrame(names, columns=["model", "baseline"]).assign(metric=metric).join(tests)
    cautions = [[results.caution(a), results.caution(b)] for a, b in names]
    if results.without_repeats is not None and names:
        rest = contrast(results.without_repeats, names, metric, margin)["verdict"]
        for i in np.flatnonzero(table["verdict"].isin(["better", "worse"]) & (rest != table["verdict"])):
            cautions[i].insert(0, REPEATS_ONLY)
    return table.assign(caution=["; ".join(dict.fromkeys(filter(None, each))) for each in cautions])


def t_tests(results: Outcomes, baseline: str, metrics: Sequence[str]) -> pd.DataFrame:
    from scipy.stats import ttest_1samp  # slow to import

    rows = []
    for metric in metrics:
        base = results.values(baseline, metric).mean(axis=0)
        for model in (model for model in results.models if model != baseline):
            differences = results.values(model, metric).mean(axis=0) - base
            varies = len(differences) > 1 and np.ptp(differences) > 1e-12
            t, p = ttest_1samp(differences, 0) if varies else (math.nan, math.nan)
            rows.append([model, baseline, metric, differences.mean(), t, p, LEFT_OUT])
    return pd.DataFrame(rows, columns=["model", "baseline", "metric", "difference", "t", "p", "leaves_out"])


def power(results: Outcomes, family: pd.DataFrame, *, corrected: bool = True) -> pd.DataFrame:
    """For the comparisons of one family."""
    table = family[family["verdict"] != "undefined"]
    rows = []
    for row in table.itertuples():
        values, base, margin, paired = pair_of(results, row.model, row.baseline, row.metric, row.margin)
        found = results.rule.power(values, base, margin=margin, family=len(table) if corrected else 1, paired=paired)
        known = "one seed" not in (results.caution(row.model), results.caution(row.baseline))
        needed = found.seeds_needed if known and row.verdict == "inconclusive" else math.nan
        rows.append([found.detectable, found.seed_share if known else math.nan, needed])
    kept = table[["model", "baseline", "metric", "difference", "verdict"]].reset_index(drop=True)
    return kept.join(pd.DataFrame(rows, columns=["detectable", "seed_share", "seeds_needed"], dtype=float))


def claim(results: Outcomes, focus: str, rivals: Sequence[str], metric: str, margin: Margin) -> pd.DataFrame:
    if not rivals or focus in rivals:
        raise InputError(f"A claim for {focus} needs at least one other model as its rival. Add one.")
    row = deciding(contrast(results, [(focus, rival) for rival in rivals], metric, margin), metric)
    cautions = list(dict.fromkeys(filter(None, map(results.caution, (focus, row["rival"].item())))))
    if (rest := results.without_repeats) is not None and row["verdict"].item() in ("better", "worse"):
        again = deciding(contrast(rest, [(focus, rival) for rival in rivals], metric, margin), metric)
        if again["verdict"].item() != row["verdict"].item():
            cautions.insert(0, REPEATS_ONLY)
    return row.assign(caution="; ".join(cautions))


def in_order_of_score(results: Outcomes) -> list[str]:
    """Return the models, from the best on the primary metric."""
    sign = direction(results.primary)
    scores = {model: sign * results.values(model, results.primary).mean() for model in results.models}
    return list(pd.Series(scores).sort_values(ascending=False, kind="stable").index)


def leader(results: Outcomes, margin: Margin) -> pd.DataFrame:
    """Test the best model against the second. Any pair could have been those two, so p counts all pairs."""
    if len(results.models) < 2:
        raise InputError("A lead needs at least two models. Add one.")
    pairs = list(itertools.combinations(in_order_of_score(results), 2))
    row = contrast(results, pairs[:1], results.primary, margin).rename(columns={"baseline": "rival"})
    pair = pair_of(results, *pairs[0], results.primary, margin)
    if row["verdict"].item() == "undefined":
        return row
    test = results.rule.compare(pair.values, pair.base, paired=pair.paired)
    (verdict, *_) = stats.judge(
        [test] * len(pairs), margin=pair.margin, higher_is_better=direction(results.primary) > 0
    )
    return row.assign(p=verdict.p_adjusted, verdict=verdict.verdict, negligible=verdict.negligible)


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
