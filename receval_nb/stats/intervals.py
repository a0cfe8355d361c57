"""Student's t for a difference whose noise comes from users and from seeds. See docs/method.md."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import t as student

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError

ENOUGH_SEEDS = 5


@dataclass(frozen=True)
class Comparison:
    """A difference with its 95% interval and two-sided p. With one user, all but the difference is NaN.

    `few_seeds` says that a model had two to four seeds, so the degrees of freedom were capped.
    """

    difference: float
    low: float
    high: float
    p: float
    standard_error: float
    df: float
    few_seeds: bool

    def p_equivalent(self, margin: float) -> float:
        """The larger p of the two one-sided tests that the difference lies within `margin` of zero."""
        if self.standard_error == 0:
            return float(abs(self.difference) >= margin)
        return float(student.sf((margin - abs(self.difference)) / self.standard_error, self.df))


class SeedNoise(NamedTuple):
    """The variance of one model's score over its seeds, and how much of that the users' term already holds."""

    seeds: int
    between: float
    counted: float


@dataclass(frozen=True)
class Noise:
    """The parts of a difference's variance: the users' term, and one for each model with several seeds."""

    difference: float
    users: int
    by_users: float
    seeded: tuple[SeedNoise, ...]

    @classmethod
    def of(cls, a: ArrayLike, b: ArrayLike) -> "Noise":
        first, second = _checked("a", a), _checked("b", b)
        users = first.shape[1]
        if second.shape[1] != users:
            raise InputError(f"a has {users:,} users and b has {second.shape[1]:,}. Score the same users in both.")
        by_user = first.mean(axis=0) - second.mean(axis=0)
        seeded = []
        for values in (each for each in (first, second) if len(each) > 1):
            seeds = len(values)
            seed_means = values.mean(axis=1)
            residuals = values - seed_means[:, None] - values.mean(axis=0) + seed_means.mean()
            counted = float(np.square(residuals).sum()) / ((seeds - 1) * max(users - 1, 1) * seeds * users)
            seeded.append(SeedNoise(seeds, float(seed_means.var(ddof=1)) / seeds, counted))
        by_users = float(by_user.var(ddof=1)) / users if users > 1 else math.nan
        return cls(float(by_user.mean()), users, by_users, tuple(seeded))

    @property
    def variance(self) -> float:
        return self.by_users + sum(max(0.0, each.between - each.counted) for each in self.seeded)

    @property
    def own_df(self) -> float:
        """Satterthwaite's. The ratio can fall under 1 when a handful of users hide the seeds' share."""
        seeds = sum(each.between**2 / (each.seeds - 1) for each in self.seeded)
        return max(self.variance**2 / (self.by_users**2 / (self.users - 1) + seeds), 1)

    @property
    def df(self) -> float:
        return float(min([self.own_df, *(each.seeds - 1 for each in self.seeded if each.seeds < ENOUGH_SEEDS)]))


def compare(a: ArrayLike, b: ArrayLike) -> Comparison:
    """Test `mean(a) - mean(b)`, for two seeds-by-users arrays with the same users in the same order.

    Users are paired and seeds are not, so the numbers of seeds may differ. A flat array is one seed.
    Seeds that agree for every user count as one. With one seed each, this is the paired t-test.

    >>> result = compare([1, 1, 1, 0], [0, 1, 0, 0])  # differences 1, 0, 1, 0: t = sqrt(3)
    >>> result.difference, result.df, round(result.p, 4)
    (0.5, 3.0, 0.1817)
    """
    noise = Noise.of(a, b)
    difference = noise.difference
    few = any(each.seeds < ENOUGH_SEEDS for each in noise.seeded)
    if noise.users < 2:
        return Comparison(difference, math.nan, math.nan, math.nan, math.nan, math.nan, few)
    if noise.variance == 0:
        return Comparison(difference, difference, difference, float(difference == 0), 0.0, noise.users - 1, few)
    error = math.sqrt(noise.variance)
    df = noise.df
    reach = float(student.ppf(0.975, df)) * error
    p = float(2 * student.sf(abs(difference) / error, df))
    return Comparison(difference, difference - reach, difference + reach, p, error, df, few)


def interval(values: ArrayLike) -> Comparison:
    """One model's own score and interval: its difference from zero."""
    checked = _checked("values", values)
    return compare(checked, np.zeros(checked.shape[1]))


def _checked(name: str, values: ArrayLike) -> Array:
    try:
        array = np.atleast_2d(np.asarray(values, dtype=np.float64))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a seeds-by-users array of numbers: {error}") from None
    if array.ndim != 2 or not array.size:
        raise InputError(f"{name} has shape {array.shape}. Give a row per seed and a column per user.")
    if not np.isfinite(array).all():
        seed, user = np.argwhere(~np.isfinite(array))[0]
        raise InputError(f"{name}[{seed}, {user}] is {array[seed, user]}. Every value must be finite.")
    return array[:1] if (array == array[0]).all() else array
