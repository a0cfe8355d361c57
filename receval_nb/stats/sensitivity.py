"""What a comparison could have detected, and what more seeds would change. See docs/checks.md."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri, ndtr, ndtri, poch, stdtrit

from receval_nb.common.arrays import Array
from receval_nb.common.errors import require_int
from receval_nb.stats.intervals import ENOUGH_SEEDS, Spread
from receval_nb.stats.noise import Noise, SeedNoise
from receval_nb.stats.verdicts import ALPHA

POWER = 0.8
_MOST_SEEDS = 1 << 20
_POINTS = 400


@dataclass(frozen=True)
class Power:
    """What a comparison could have detected."""

    #: The smallest true difference that the test finds in 80% of studies like this one.
    detectable: float
    #: The share of the difference's variance that more seeds would remove. The rest is the users'.
    seed_share: float
    #: The seeds, for each model that has any, with which the observed difference would be shown in 80% of studies to
    #: differ from zero, or to lie within the margin. Infinite if no number would do.
    seeds_needed: float


def power(a: ArrayLike, b: ArrayLike, *, margin: float = 0.0, family: int = 1, paired: bool = False) -> Power:
    """Estimate what a comparison could have detected, and how many seeds would make it conclusive.

    Parameters
    ----------
    a, b, paired
        As for `compare`.
    margin
        The largest difference that does not matter.
    family
        The number of comparisons that are corrected together. Holm's strictest step is assumed.

    Returns
    -------
    Power

    Examples
    --------
    >>> found = power([1, -1] * 5000, [0] * 10_000)  # a standard error of 0.01, times 1.96 + 0.84
    >>> round(found.detectable, 3), found.seed_share, found.seeds_needed
    (0.028, 0.0, inf)
    """
    noise = Noise.of(a, b, paired=paired)
    variance = Spread.of(noise).variance
    alpha = ALPHA / require_int("family", family, 1)
    if noise.users < 2:
        return Power(math.nan, math.nan, math.nan)
    gap = abs(noise.difference)

    def is_conclusive(seeds: int) -> bool:
        later = _with_seeds(noise, seeds)
        if gap >= _detectable_distance(later, alpha, True, POWER):
            return True
        # Near zero, either of the two one-sided tests can fail, so each must pass nine times in ten.
        return margin - gap >= _detectable_distance(later, alpha, False, (1 + POWER) / 2)

    least = max([ENOUGH_SEEDS, *(each.seeds for each in noise.seeded)])
    most = _MOST_SEEDS
    possible = is_conclusive(most)
    while possible and least < most:
        middle = (least + most) // 2
        if is_conclusive(middle):
            most = middle
        else:
            least = middle + 1
    share = max(1 - noise.lasting / variance, 0.0) if variance else 0.0
    return Power(_detectable_distance(noise, alpha, True, POWER), share, least if possible else math.inf)


def seeds_for(family: int) -> int:
    """Return the fewest seeds that suit a family of this many comparisons.

    With that many, the critical t of Holm's strictest step is less than twice its value for infinitely many seeds.

    >>> seeds_for(1), seeds_for(8), seeds_for(20)
    (4, 5, 6)
    """
    tail = ALPHA / 2 / family
    return next(seeds for seeds in range(2, 100) if stdtrit(seeds - 1, tail) / ndtri(tail) < 2)


def _shrinkage(df: float) -> float:
    """Return the expected ratio of an estimated standard deviation to the true one: 0.94 with five seeds."""
    return float(poch(df / 2, 0.5) / math.sqrt(df / 2))


def _detectable_distance(noise: Noise, alpha: float, two_sided: bool, wanted: float) -> float:
    """Return how far the true difference must lie from the null value for the test to have the power `wanted`."""
    spread = Spread.of(noise)
    unseen = spread.by_unseen(alpha)
    if not spread.parts:
        return unseen
    variances, dfs = np.transpose(spread.parts)
    squares = stdtrit(dfs, alpha / 2 if two_sided else alpha) ** 2 * variances
    # The test's own threshold varies from study to study, with each estimated part.
    thresholds = np.sqrt(sum(square * _ratios(df, i) for i, (square, df) in enumerate(zip(squares, dfs, strict=True))))
    thresholds = np.maximum(thresholds, spread.by_floor(alpha / 2 if two_sided else alpha))
    thresholds = np.maximum(thresholds, unseen) if two_sided else unseen / 2 + np.hypot(unseen / 2, thresholds)
    error = math.sqrt(spread.variance)
    most = thresholds.max() + 5 * error
    from scipy.optimize import brentq  # slow to import

    needed = brentq(lambda truth: ndtr((truth - thresholds) / error).mean() - wanted, 0, most, xtol=1e-10 * most)
    return float(needed / _shrinkage(squares.sum() ** 2 / (squares**2 / dfs).sum()))


@functools.lru_cache(maxsize=1024)
def _ratios(df: float, part: int) -> Array:
    """Evenly spaced quantiles of an estimated variance over the true one, in an order that differs for each part."""
    places = np.arange(_POINTS) * (1, 153, 247)[part] % _POINTS
    return chdtri(df, (places + 0.5) / _POINTS) / df


def _with_seeds(noise: Noise, seeds: int) -> Noise:
    seeded = [SeedNoise(seeds, *(part * each.seeds / seeds for part in each[1:])) for each in noise.seeded]
    return replace(noise, by_users=noise.lasting + sum(each.counted for each in seeded), seeded=tuple(seeded))
