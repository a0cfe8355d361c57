"""Banerjee's test (1961) for a difference whose noise comes from users and from seeds. See docs/method.md."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtridf, stdtrit

from receval_nb.stats.noise import Noise, SeedNoise, checked

ENOUGH_SEEDS = 5
#: Stored with a report, so that `verify` knows whether its p-values are this test's. Raise it with any change to them.
VERSION = 5
_LEAST_P = 1e-100


@dataclass(frozen=True)
class Spread:
    """Independent parts of a variance, each with its degrees of freedom."""

    parts: tuple[tuple[float, int], ...]
    #: What one user can add to the difference, if it is sparse; otherwise 0.
    step: float
    #: The paired t-test's variance and degrees of freedom, which set the least width. It is 0 without seeds.
    floor: tuple[float, int]

    @classmethod
    def of(cls, noise: Noise) -> "Spread":
        # Seeds can tie on a count of hits by chance. Their noise then stays in the users' part.
        noise = replace(noise, seeded=tuple(each for each in noise.seeded if each.between > 1e-12 * each.counted))
        parts = [(noise.lasting, noise.users - 1), *((each.between, each.seeds - 1) for each in noise.seeded)]
        floor = noise.by_users if noise.seeded else 0.0, noise.users - 1
        return cls(tuple(part for part in parts if part[0] > 0), 1 / noise.users if noise.sparse else 0.0, floor)

    @property
    def variance(self) -> float:
        return sum(variance for variance, _ in self.parts)

    def by_variance(self, tail: float) -> float:
        """Return Banerjee's half-width: the root sum of squares of each part's standard error times its t quantile."""
        return math.hypot(*(float(stdtrit(df, tail)) * math.sqrt(variance) for variance, df in self.parts))

    def by_floor(self, tail: float) -> float:
        """The paired t-test's half-width."""
        variance, df = self.floor
        return abs(float(stdtrit(df, tail))) * math.sqrt(variance)

    def by_unseen(self, alpha: float) -> float:
        """Return the half-width that covers users whom the sample missed: the rule of three, at the level `alpha`.

        An effect that none of n sampled users shows may still occur in a share -ln(alpha) / n of all users.
        """
        return -math.log(alpha) * self.step

    def half_width(self, alpha: float) -> float:
        return max(self.by_variance(alpha / 2), self.by_floor(alpha / 2), self.by_unseen(alpha))

    def bound(self, alpha: float) -> float:
        """Return the distance x from the estimate to a one-sided confidence bound.

        Users whom the sample missed would add variance too, so x solves x² = w² + x u. Here w is the larger of
        `by_variance` and `by_floor`, and u is `by_unseen`.
        """
        unseen = self.by_unseen(alpha)
        return unseen / 2 + math.hypot(unseen / 2, max(self.by_variance(alpha), self.by_floor(alpha)))


@dataclass(frozen=True)
class Comparison:
    """A difference with its 95% interval and two-sided p. With one user, all but the difference is NaN.

    `df` is the number of degrees of freedom with which Student's t and `standard_error` give the same interval.
    `few_seeds` says that a model had two to four seeds, so the test has little power against their variation.
    """

    difference: float
    low: float
    high: float
    p: float
    standard_error: float
    df: float
    few_seeds: bool
    spread: Spread | None = field(default=None, repr=False)

    def p_equivalent(self, margin: float) -> float:
        """Return the larger p of the two one-sided tests that the difference lies within `margin` of zero."""
        room = margin - abs(self.difference)
        if self.spread and room > 0:
            return _p_value(self.spread.bound, room, 0.5)
        if self.standard_error == 0:
            return float(room <= 0)
        return float(stdtr(self.df, -room / self.standard_error))


def compare(a: ArrayLike, b: ArrayLike, *, paired: bool = False) -> Comparison:
    """Test `mean(a) - mean(b)`, for two seeds-by-users arrays with the same users in the same order.

    A flat array is one seed, and seeds that agree for every user count as one. With one seed each, this is the paired
    t-test. Set `paired` if the design gives both models the same seeds, row by row; never choose it by the result.
    Where most users show no difference, it is assumed that one user can differ by 1, as with the kit's metrics.

    Parameters
    ----------
    a, b
        Each model's value for each seed and user, as `Results.values` gives them.
    paired
        Whether row i of both comes from the same seed.

    Returns
    -------
    Comparison
        The difference, its 95% interval and its two-sided p.

    Examples
    --------
    >>> result = compare([1, 1, 1, 0], [0, 1, 0, 0])  # differences 1, 0, 1, 0: t = sqrt(3)
    >>> result.difference, result.df, round(result.p, 4)
    (0.5, 3.0, 0.1817)
    >>> round(compare([0] * 100, [0] * 100).high, 3)  # the rule of three
    0.03
    """
    return _comparison_of(Noise.of(a, b, paired=paired))


def compare_one_more(run: ArrayLike, seeds: ArrayLike) -> Comparison:
    """Test whether one more run differs from a model's seeds by more than another of its seeds would."""
    noise = Noise.of(run, seeds)
    # The mean of S seeds varies by 1/S of what one seed does, so the difference by S + 1 times what the mean does.
    both = [SeedNoise(seeds, between * (seeds + 1), counted * (seeds + 1)) for seeds, between, counted in noise.seeded]
    return _comparison_of(replace(noise, seeded=tuple(both)))


def _comparison_of(noise: Noise) -> Comparison:
    difference = noise.difference
    few = any(each.seeds < ENOUGH_SEEDS for each in noise.seeded)
    if noise.users < 2:
        return Comparison(difference, math.nan, math.nan, math.nan, math.nan, math.nan, few)
    spread = Spread.of(noise)
    half_width = spread.half_width(0.05)
    error = math.sqrt(spread.variance)
    if half_width > spread.by_variance(0.025):
        df = noise.users - 1.0
        error = half_width / float(stdtrit(df, 0.975))
    elif len(spread.parts) == 1:
        df = float(spread.parts[0][1])
    else:
        df = float(stdtridf(0.975, half_width / error))
    p = _p_value(spread.half_width, abs(difference), 1.0)
    return Comparison(difference, difference - half_width, difference + half_width, p, error, df, few, spread)


def interval(values: ArrayLike) -> Comparison:
    """Give one model's own score and interval.

    Parameters
    ----------
    values
        Its value for each seed and user.

    Returns
    -------
    Comparison
        The score, as its `difference` from zero, and its 95% interval.
    """
    own = checked("values", values)
    return compare(own, np.zeros(own.shape[1]))


def _p_value(half_width: Callable[[float], float], distance: float, most: float) -> float:
    """Return the p-value: the smallest level, up to `most`, at which `half_width` is no more than `distance`."""
    if half_width(most) >= distance:
        return most
    if half_width(_LEAST_P) < distance:
        return 0.0
    from scipy.optimize import brentq  # slow to import

    return math.exp(brentq(lambda log: half_width(math.exp(log)) - distance, math.log(_LEAST_P), math.log(most)))
