"""The test that format 1's reports were written with: Satterthwaite's degrees of freedom, capped under five seeds.

It makes too many false claims in large families, and serves only to verify those reports.
"""

import math

from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from receval_nb.stats.intervals import ENOUGH_SEEDS, Comparison
from receval_nb.stats.noise import Noise
from receval_nb.stats.sensitivity import Power, power_by, shrinkage


def compare(a: ArrayLike, b: ArrayLike, *, paired: bool = False) -> Comparison:
    """It never paired seeds."""
    noise = Noise.of(a, b)
    difference = noise.difference
    few = any(each.seeds < ENOUGH_SEEDS for each in noise.seeded)
    if noise.users < 2:
        return Comparison(difference, math.nan, math.nan, math.nan, math.nan, math.nan, few)
    if not (error := math.sqrt(_variance(noise))):
        return Comparison(difference, difference, difference, float(difference == 0), 0.0, noise.users - 1, few)
    df = _capped_df(noise)
    reach = float(stdtrit(df, 0.975)) * error
    p = float(2 * stdtr(df, -abs(difference) / error))
    return Comparison(difference, difference - reach, difference + reach, p, error, df, few)


def power(a: ArrayLike, b: ArrayLike, *, margin: float, family: int, paired: bool) -> Power:
    noise = Noise.of(a, b)
    return power_by(_distance, noise, _variance(noise), margin, family)


def _distance(noise: Noise, alpha: float, two_sided: bool, wanted: float) -> float:
    if not (variance := _variance(noise)):
        return 0.0
    quantiles = stdtrit(_capped_df(noise), [1 - (alpha / 2 if two_sided else alpha), wanted])
    return float(quantiles.sum() * math.sqrt(variance) / shrinkage(_df(noise)))


def _variance(noise: Noise) -> float:
    return noise.by_users + sum(max(0.0, each.between - each.counted) for each in noise.seeded)


def _df(noise: Noise) -> float:
    seeds = sum(each.between**2 / (each.seeds - 1) for each in noise.seeded)
    return max(_variance(noise) ** 2 / (noise.by_users**2 / (noise.users - 1) + seeds), 1)


def _capped_df(noise: Noise) -> float:
    return float(min([_df(noise), *(each.seeds - 1 for each in noise.seeded if each.seeds < ENOUGH_SEEDS)]))
