"""Families of comparisons, each with Holm's correction over its members."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr

from receval_nb import stats
from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError, require_choice
from receval_nb.metrics.definitions import canonical, direction, record
from receval_nb.results.outcomes import ONE_SEED, Outcomes

REPEATS_ONLY = "rests on repeats"
LEFT_OUT = "variation between seeds, and the number of comparisons"
_TESTED = ["difference", "low", "high", "p", "p_adjusted", "verdict", "negligible", "margin"]

Margin = float | Mapping[str, float] | None


class Pair(NamedTuple):
    """Two seeds-by-users arrays, and how they are compared."""

    values: Array
    base: Array
    #: The difference between them that does not matter.
    margin: float
    paired: bool = False
    #: False where the noise cannot be known: with one seed of a random model, or in a tiny group of users.
    is_testable: bool = True


def compare_pairs(pairs: Sequence[Pair], metric: str, *, chosen_among: int = 0) -> pd.DataFrame:
    """Test a family of pairs with Holm's correction, and return a row for each.

    A pair that cannot be tested gets the verdict "undefined", and does not count in the correction. If the pairs were
    picked by their scores from `chosen_among` candidates, each p is multiplied by that number instead.
    """
    differences = [pair.values.mean() - pair.base.mean() for pair in pairs]
    tested = [i for i, pair in enumerate(pairs) if pair.is_testable and not np.isnan(differences[i])]
    family = [stats.compare(pairs[i].values, pairs[i].base, paired=pairs[i].paired) for i in tested]
    judge = partial(stats.judge, higher_is_better=direction(metric) > 0)
    margins = [pairs[i].margin for i in tested]
    if chosen_among:
        verdicts = [judge([test] * chosen_among, margin=own)[0] for test, own in zip(family, margins, strict=True)]
    else:
        verdicts = judge(family, margin=margins)
    rows: list[list[Any]] = [
        [difference, *[math.nan] * 4, "undefined", False, pair.margin]
        for difference, pair in zip(differences, pairs, strict=True)
    ]
    for i, test, (verdict, adjusted, negligible) in zip(tested, family, map(astuple, verdicts), strict=True):
        rows[i][:-1] = test.difference, test.low, test.high, test.p, adjusted, verdict, negligible
    return pd.DataFrame(rows, columns=_TESTED)


def checked_margin(margin: Margin, metrics: Iterable[str]) -> Margin:
    """Validate a margin, and normalise its metrics' names. A margin for a metric that is not reported is refused."""
    for given in margin.values() if isinstance(margin, Mapping) else [0 if margin is None else margin]:
        if isinstance(given, bool) or not isinstance(given, int | float) or not 0 <= given < math.inf:
            raise InputError(f"margin must be a number of at least 0, not {given!r}.")
    if not isinstance(margin, Mapping):
        return margin
    by_metric = {canonical(str(metric)): given for metric, given in margin.items()}
    if len(by_metric) < len(margin):
        raise InputError(f"margin names one metric twice, in {list(margin)}. Give each metric one margin.")
    for metric in by_metric:
        require_choice("A margin's metric, which must be one that is reported,", metric, list(dict.fromkeys(metrics)))
    return by_metric


def margin_for(metric: str, base: Array, margin: Margin) -> float:
    """Return the margin that was given for this metric, or else the metric's usual one."""
    given = margin.get(metric) if isinstance(margin, Mapping) else margin
    if given is not None:
        return float(given)
    definition = record(metric)
    return definition.margin * float(base.mean()) if definition.relative else definition.margin


def has_seeds(results: Outcomes, models: Iterable[str]) -> bool:
    """Whether each of the models is deterministic, or has seeds enough to show how its trainings vary."""
    return all(results.caution(model) != ONE_SEED for model in models)


def pair_of(results: Outcomes, model: str, baseline: str, metric: str, margin: Margin) -> Pair:
    values, base = results.values(model, metric), results.values(baseline, metric)
    paired = results.share_seeds(model, baseline)
    return Pair(values, base, margin_for(metric, base, margin), paired, has_seeds(results, (model, baseline)))


def contrast(
    results: Outcomes, names: Sequence[tuple[str, str]], metric: str, margin: Margin, *, chosen_among: int = 0
) -> pd.DataFrame:
    """Compare each (model, baseline) on one metric, and give the cautions that apply."""
    tests = compare_pairs([pair_of(results, a, b, metric, margin) for a, b in names], metric, chosen_among=chosen_among)
    table = pd.DataFrame(names, columns=["model", "baseline"]).assign(metric=metric).join(tests)
    cautions = [[results.caution(a), results.caution(b)] for a, b in names]
    if results.without_repeats is not None and names:
        rest = contrast(results.without_repeats, names, metric, margin, chosen_among=chosen_among)["verdict"]
        for i in np.flatnonzero(table["verdict"].isin(["better", "worse"]) & (rest != table["verdict"])):
            cautions[i].insert(0, REPEATS_ONLY)
    return table.assign(caution=["; ".join(dict.fromkeys(filter(None, each))) for each in cautions])


def t_tests(results: Outcomes, baseline: str, metrics: Sequence[str]) -> pd.DataFrame:
    """Compare each model with the baseline by a paired t-test on the users' own scores."""
    rows = []
    for metric in metrics:
        base = results.own_scores(baseline, metric).mean(axis=0)
        for model in (model for model in results.models if model != baseline):
            differences = results.own_scores(model, metric).mean(axis=0) - base
            differences = differences[~np.isnan(differences)]
            difference = differences.mean() if len(differences) else math.nan
            rows.append([model, baseline, metric, difference, *_t_and_p(differences), len(differences), LEFT_OUT])
    return pd.DataFrame(rows, columns=["model", "baseline", "metric", "difference", "t", "p", "users", "leaves_out"])


def _t_and_p(differences: Array) -> tuple[float, float]:
    """Return Student's t and its two-sided p. Both are NaN if the differences do not vary."""
    n = len(differences)
    if n < 2 or np.ptp(differences) <= 1e-12:
        return math.nan, math.nan
    t = differences.mean() / (differences.std(ddof=1) / math.sqrt(n))
    return t, 2 * stdtr(n - 1, -abs(t))  # scipy.stats would take a quarter of a second to import


def power(results: Outcomes, family: pd.DataFrame, *, size: int = 0) -> pd.DataFrame:
    """Return the detectable difference and the seeds needed, for each comparison in `family` that has a verdict.

    The correction is for `size` tests, by default for all of those comparisons.
    """
    table = family[family["verdict"] != "undefined"]
    rows = []
    for row in table.itertuples():
        pair = pair_of(results, row.model, row.baseline, row.metric, row.margin)
        found = stats.power(pair.values, pair.base, margin=pair.margin, family=size or len(table), paired=pair.paired)
        # An inconclusive verdict needs more seeds than the study had. Deterministic models cannot have more.
        n_seeds = max(len(pair.values), len(pair.base))
        needed = max(found.seeds_needed, n_seeds + 1) if n_seeds > 1 else math.inf
        rows.append([found.detectable, found.seed_share, needed if row.verdict == "inconclusive" else math.nan])
    kept = table[["model", "baseline", "metric", "difference", "verdict"]].reset_index(drop=True)
    return kept.join(pd.DataFrame(rows, columns=["detectable", "seed_share", "seeds_needed"], dtype=float))


def in_order_of_score(results: Outcomes, metric: str = "") -> list[str]:
    """Return the models with the best first, by default on the primary metric."""
    metric = metric or results.primary
    scores = {model: direction(metric) * results.values(model, metric).mean() for model in results.models}
    return list(pd.Series(scores).sort_values(ascending=False, kind="stable").index)


def metric_and_margin(results: Outcomes, metric: str, margin: Margin) -> tuple[str, Margin]:
    """Return a call's metric, by default the primary one, and its checked margin."""
    metric = canonical(metric or results.primary)
    return metric, checked_margin(margin, [*results.metrics, metric])
