"""Intervals, tests and verdicts over users and seeds together."""

from receval_nb.stats.intervals import Comparison, compare, interval
from receval_nb.stats.sensitivity import Power, power
from receval_nb.stats.verdicts import Verdict, holm, judge

__all__ = ["Comparison", "Power", "Verdict", "compare", "holm", "interval", "judge", "power"]
