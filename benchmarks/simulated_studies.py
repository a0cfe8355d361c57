"""Simulated studies whose truth is known, for measuring the test's error rates. The tests use them too."""

from collections.abc import Callable

import numpy as np

from receval_nb import stats
from receval_nb.checks.periods import pooled_values
from receval_nb.common.arrays import Array
from receval_nb.metrics.click_metrics import auc_by_user

USERS = 100
#: What the design shares of a seed's effect, as among the cells of our grids.
_SHARED = 0.6

#: From each seed's effect, and the spread of an effect that differs by user instead, to a seeds-by-users array.
Model = Callable[[Array, float], Array]
Task = Callable[[np.random.Generator, int], Model]


def ranking(rng: np.random.Generator, size: int) -> Model:
    """Hits, about three in ten. Users differ in ease, each model has its tastes, and each seed its slips."""
    ease = rng.normal(0, 0.6, size)

    def model(luck: Array, by_user: float) -> Array:
        taste = rng.normal(0, np.hypot(0.7, by_user), size)
        return (ease + taste + luck[:, None] + rng.normal(0, 0.4, (len(luck), size)) > 0.5).astype(float)

    return model


def pooled_auc(rng: np.random.Generator, size: int) -> Model:
    """Users have 2 to 7 rows. Skill and bias vary by user, so a user's rows succeed and fail together."""
    users = np.repeat(np.arange(size), rng.integers(2, 8, size))
    labels = rng.random(len(users)) < rng.beta(3, 3, size)[users]

    def model(luck: Array, by_user: float) -> Array:
        skill = rng.normal(0.5, np.hypot(1, by_user), size)[users]
        bias = rng.normal(0, 0.5, size)[users]
        scores = labels * (skill + luck[:, None]) + bias + rng.normal(0, 0.7, (len(luck), len(users)))
        return np.array([auc_by_user(labels, each, users) for each in scores])

    return model


def unit_of_luck(task: Task, users: int) -> float:
    """The seed effect that moves a score by the standard error, over users, of a difference between two models."""
    rng = np.random.default_rng(0)
    slopes = []
    errors = []
    for _ in range(300):
        model = task(rng, users)
        slopes.append(np.diff(model(np.array([-0.25, 0.25]), 0).mean(axis=1)).item() / 0.5)
        errors.append(stats.compare(*(model(np.zeros(10), 0).mean(axis=0) for _ in range(2))).standard_error)
    return float(np.mean(errors) / np.mean(slopes))


def false_claims(
    task: Task, seeds: int, ratio: float, design: str, trials: int, family: int = 16, users: int = USERS
) -> tuple[float, float]:
    """The share of trials with any claim among equal models: for one comparison, and for the whole family.

    `ratio` is the variance that seeds give a model's mean score, over the users' variance of the difference.
    `design` is "paired", "unpaired", or "deterministic" for a baseline that has no seed.
    """
    rng = np.random.default_rng([seeds, int(ratio * 10), len(design)])
    spread = unit_of_luck(task, users) * np.sqrt(ratio * seeds)
    shared = _SHARED if design == "paired" else 0
    claims = []
    for _ in range(trials):
        model = task(rng, users)
        lucks = np.sqrt(shared) * rng.normal(0, spread, seeds)
        lucks = lucks + np.sqrt(1 - shared) * rng.normal(0, spread, (family + 1, seeds))
        base = model(np.zeros(1), spread) if design == "deterministic" else model(lucks[0], 0)
        p = [stats.compare(model(luck, 0), base, paired=design == "paired").p for luck in lucks[1:]]
        claims.append([p[0] < 0.05, stats.holm(p).min() < 0.05])
    single, whole = np.mean(claims, axis=0)
    return float(single), float(whole)


def normal_study(
    rng: np.random.Generator, seeds: int, from_seeds: float, residual: float, effect: float, *, both: bool = False
) -> tuple[Array, Array]:
    """Two models whose difference has a standard error of 1. The second is deterministic, unless `both` have seeds.

    `from_seeds` is the seed effects' share of the variance, and `residual` the share of the rest that varies by seed.
    """
    seeded = 1 + both

    def varying() -> Array:
        luck = rng.normal(0, np.sqrt(from_seeds * seeds / seeded), (seeds, 1))
        return luck + rng.normal(0, np.sqrt((1 - from_seeds) * residual * seeds * USERS / seeded), (seeds, USERS))

    lasting = rng.normal(0, np.sqrt((1 - from_seeds) * (1 - residual) * USERS), USERS)
    return effect + lasting + varying(), varying() if both else np.zeros(USERS)


def verdict_rate(study: Callable[[], tuple[Array, Array]], verdict: str, margin: float, trials: int) -> float:
    found = [stats.judge([stats.compare(*study())], margin=margin)[0].verdict for _ in range(trials)]
    return found.count(verdict) / trials


def nested_hits(rng: np.random.Generator, users: int, worse: float, better: float) -> tuple[Array, Array]:
    """The better model hits wherever the other does."""
    draws = rng.random(users)
    return (draws < better).astype(float), (draws < worse).astype(float)


def detection_rate(study: Callable[[float], tuple[Array, Array]], family: int, trials: int) -> float:
    """How often the difference that `power` calls detectable is detected."""
    smallest = float(np.mean([stats.power(*study(0), family=family).detectable for _ in range(200)]))
    return float(np.mean([stats.compare(*study(smallest)).p < 0.05 / family for _ in range(trials)]))


def pooled_false_claims(trials: int, seeds: int, recurring: float, users: int = 300) -> tuple[float, float]:
    """The share of false claims over three periods: pooled by user, and if each period's users counted as new.

    The periods' hit rates are about 10%, 30% and 50%, and their sizes differ. A user is in a period with the chance
    `recurring`, and keeps a taste for one of the two models throughout. The second model has no seed.
    """
    rng = np.random.default_rng([seeds, int(recurring * 100)])
    claims = []
    for _ in range(trials):
        tastes = rng.normal(0, 1, (2, users))
        luck = rng.normal(0, 0.05, (seeds, 1)) * (seeds > 1)
        present, values = [], ([], [])
        for level, reach in ((-1.5, 1.0), (-0.6, 0.6), (0.0, 0.8)):
            present.append(own := np.flatnonzero(rng.random(users) < recurring * reach))
            for model, shift in enumerate((luck, np.zeros((1, 1)))):
                noise = rng.normal(0, 0.5, (len(shift), len(own)))
                values[model].append((level + tastes[model, own] + shift + noise > 0).astype(float))
        everyone = np.unique(np.concatenate(present))
        numbers = [np.searchsorted(everyone, own) for own in present]
        pooled = stats.compare(*(pooled_values(each, numbers, list(map(len, present))) for each in values))
        claims.append([pooled.p < 0.05, stats.compare(*map(np.hstack, values)).p < 0.05])
    by_user, as_new = np.mean(claims, axis=0)
    return float(by_user), float(as_new)
