"""What a comparison could have detected, and what more seeds would change. See docs/method.md."""

import math
from dataclasses import dataclass, replace

from numpy.typing import ArrayLike
from scipy.special import poch
from scipy.stats import t as student

from receval_nb.common.errors import require_int
from receval_nb.stats.intervals import ENOUGH_SEEDS, Noise, SeedNoise
from receval_nb.stats.verdicts import ALPHA

POWER = 0.8
_MOST_SEEDS = 1 << 20


@dataclass(frozen=True)
class Power:
    """
    detectable
        The smallest true difference that the test finds in 80% of studies like this one.
    seed_share
        The share of the difference's variance that more seeds would remove. The rest is the users'.
    seeds_needed
        The seeds, for each model that has any, with which the observed difference would be shown in 80% of
        studies to differ from zero, or to lie within the margin. Infinite if no number would do.
    """

    detectable: float
    seed_share: float
    seeds_needed: float


def power(a: ArrayLike, b: ArrayLike, *, margin: float = 0.0, family: int = 1) -> Power:
    """For the arrays that `compare` takes. In a `family` of comparisons, Holm's strictest step is assumed.

    >>> found = power([1, -1] * 5000, [0] * 10_000)  # a standard error of 0.01, times 1.96 + 0.84
    >>> round(found.detectable, 3), found.seed_share, found.seeds_needed
    (0.028, 0.0, inf)
    """
    noise = Noise.of(a, b)
    alpha = ALPHA / require_int("family", family, 1)
    if noise.users < 2:
        return Power(math.nan, math.nan, math.nan)
    gap = abs(noise.difference)

    def settles(seeds: int) -> bool:
        later = _with_seeds(noise, seeds)
        # Near zero, either of the two one-sided tests can fail, so each must pass nine times in ten.
        return gap >= _reach(later, alpha / 2, POWER) or margin - gap >= _reach(later, alpha, (1 + POWER) / 2)

    least = max([ENOUGH_SEEDS, *(each.seeds for each in noise.seeded)])
    most = _MOST_SEEDS
    possible = settles(most)
    while possible and least < most:
        middle = (least + most) // 2
        least, most = (least, middle) if settles(middle) else (middle + 1, most)
    share = 1 - _floor(noise) / noise.variance if noise.variance else 0.0
    return Power(_reach(noise, alpha / 2, POWER), share, least if possible else math.inf)


def _reach(noise: Noise, alpha: float, wanted: float) -> float:
    """How far the truth must lie from a one-sided test's bound, for the test to pass that often."""
    if not noise.variance:
        return 0.0
    # The root of an estimated variance is too small on average: by 6% if it rests on five seeds alone.
    shrinkage = poch(noise.own_df / 2, 0.5) / math.sqrt(noise.own_df / 2)
    return float(student.ppf([1 - alpha, wanted], noise.df).sum() * math.sqrt(noise.variance) / shrinkage)


def _floor(noise: Noise) -> float:
    """The variance that endless seeds would leave."""
    return max(noise.by_users - sum(each.counted for each in noise.seeded), 0.0)


def _with_seeds(noise: Noise, seeds: int) -> Noise:
    seeded = [SeedNoise(seeds, *(part * each.seeds / seeds for part in each[1:])) for each in noise.seeded]
    return replace(noise, by_users=_floor(noise) + sum(each.counted for each in seeded), seeded=tuple(seeded))
