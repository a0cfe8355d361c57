"""From a family of comparisons to verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from receval_nb.common.arrays import Array
from receval_nb.stats.intervals import Comparison

ALPHA = 0.05


@dataclass(frozen=True)
class Verdict:
    """`negligible` marks a difference that is significant, yet estimated to be within the margin."""

    verdict: str
    p_adjusted: float
    negligible: bool


def holm(p: ArrayLike) -> Array:
    """Correct p-values for their number, by Holm's method.

    Parameters
    ----------
    p
        The p-values of one family. NaN stays NaN and is not counted.

    Returns
    -------
    array
        The adjusted p-values, in the same order.

    Examples
    --------
    >>> holm([0.01, 0.04, 0.03]).round(2).tolist()
    [0.03, 0.06, 0.06]
    """
    # statsmodels gives the same values, but runs the garbage collector on each call, which takes 0.2 s.
    adjusted = np.array(p, dtype=np.float64)
    order = np.argsort(adjusted)[: np.count_nonzero(~np.isnan(adjusted))]
    adjusted[order] = np.maximum.accumulate(adjusted[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def judge(family: Sequence[Comparison], *, margin: ArrayLike, higher_is_better: bool = True) -> list[Verdict]:
    """Call each comparison better, worse, equivalent or inconclusive, with Holm's correction over all.

    Parameters
    ----------
    family
        What `compare` gave for each pair.
    margin
        The largest difference that does not matter: one number, or one for each comparison.
    higher_is_better
        False for a loss.

    Returns
    -------
    list of Verdict
        One for each comparison.
    """
    margins = np.broadcast_to(margin, len(family)).tolist()
    different = holm([comparison.p for comparison in family])
    within = holm([comparison.p_equivalent(own) for comparison, own in zip(family, margins, strict=True)])
    verdicts = []
    for comparison, p, p_within, own in zip(family, different, within, margins, strict=True):
        if p < ALPHA:
            word = "better" if (comparison.difference > 0) == higher_is_better else "worse"
        else:
            word = "equivalent" if p_within < ALPHA else "inconclusive"
        verdicts.append(Verdict(word, float(p), bool(p < ALPHA and abs(comparison.difference) < own)))
    return verdicts
