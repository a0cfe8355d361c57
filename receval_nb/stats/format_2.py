"""The test that format 2's reports were written with: today's, without its floor. It serves only to verify them."""

from dataclasses import replace

from numpy.typing import ArrayLike

from receval_nb.stats.intervals import Comparison, comparison_of
from receval_nb.stats.noise import Noise
from receval_nb.stats.sensitivity import Power, power_of


def compare(a: ArrayLike, b: ArrayLike, *, paired: bool = False) -> Comparison:
    return comparison_of(replace(Noise.of(a, b, paired=paired), has_floor=False))


def power(a: ArrayLike, b: ArrayLike, *, margin: float, family: int, paired: bool) -> Power:
    return power_of(replace(Noise.of(a, b, paired=paired), has_floor=False), margin, family)
