"""The parts of a difference's variance. docs/method.md defines them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError

_ROUNDING = 1e-14


class SeedNoise(NamedTuple):
    """The variance of one model's mean score over seeds (`between`), and the part of it in `by_users` (`counted`)."""

    seeds: int
    between: float
    counted: float


@dataclass(frozen=True)
class Noise:
    """A mean difference and its variance: one term for sampling users, and one for each model with several seeds."""

    difference: float
    users: int
    by_users: float
    seeded: tuple[SeedNoise, ...]
    #: Whether most users give the same difference, as with rare hits. A few that were not sampled may then decide it.
    sparse: bool

    @classmethod
    def of(cls, a: ArrayLike, b: ArrayLike, *, paired: bool = False) -> "Noise":
        first, second = checked("a", a), checked("b", b)
        users = first.shape[1]
        if second.shape[1] != users:
            raise InputError(f"a has {users:,} users and b has {second.shape[1]:,}. Score the same users in both.")
        if paired and len({len(first), len(second)} - {1}) > 1:
            raise InputError(f"a has {len(first)} seeds and b has {len(second)}. Paired seeds must be the same.")
        by_user = first.mean(axis=0) - second.mean(axis=0)
        by_users = float(by_user.var(ddof=1)) / users if users > 1 else math.nan
        varying = [_distinct_seeds(values) for values in ([first - second] if paired else [first, second])]
        seeded = tuple(_seed_noise(values) for values in varying if len(values) > 1)
        apart = np.abs(by_user - np.median(by_user))
        sparse = bool(np.median(apart) <= np.sqrt(np.square(apart).mean()) / 4 + _ROUNDING)
        return cls(float(by_user.mean()), users, by_users, seeded, sparse)

    @property
    def lasting(self) -> float:
        """The variance from users alone, which would remain with infinitely many seeds."""
        return max(self.by_users - sum(each.counted for each in self.seeded), 0.0)


def checked(name: str, values: ArrayLike) -> Array:
    try:
        array = np.atleast_2d(np.asarray(values, dtype=np.float64))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a seeds-by-users array of numbers: {error}") from None
    if array.ndim != 2 or not array.size:
        raise InputError(f"{name} has shape {array.shape}. Give a row per seed and a column per user.")
    if not np.isfinite(array).all():
        seed, user = np.argwhere(~np.isfinite(array))[0]
        raise InputError(f"{name}[{seed}, {user}] is {array[seed, user]}. Every value must be finite.")
    return _distinct_seeds(array)


def _distinct_seeds(values: Array) -> Array:
    return values[:1] if (values == values[0]).all() else values


def _seed_noise(values: Array) -> SeedNoise:
    seeds, users = values.shape
    seed_means = values.mean(axis=1)
    residuals = values - seed_means[:, None] - values.mean(axis=0) + seed_means.mean()
    counted = float(np.square(residuals).sum()) / ((seeds - 1) * max(users - 1, 1) * seeds * users)
    return SeedNoise(seeds, float(seed_means.var(ddof=1)) / seeds, counted)
