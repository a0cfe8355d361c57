"""A search's space, and the settings that are drawn from it: first spread evenly, and later guided by the scores."""

import importlib.util
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError, examples
from receval_nb.results.tuning import SPREAD_TRIALS

#: Guided settings come from Optuna's TPE in rounds of this many, which can run side by side.
_ROUND = 4
#: Two to this power is how many points of the Sobol sequence are looked at. A small space repeats itself long before.
_POINTS = 10
#: The column of a Hadamard matrix that each option follows. The first seven are orthogonal in eight rows already.
_COLUMNS = [1, 3, 7, 5, 2, 6, 4, *range(8, SPREAD_TRIALS)]

Setting = dict[str, Any]


class Space:
    """Each option has a list of choices, or a range with "low", "high", and perhaps "log" or "step"."""

    def __init__(self, name: str, given: Any, seed: int) -> None:
        self._given = given
        self._seed = seed
        try:
            if not given:
                raise ValueError("it is empty")
            for each in given.values():
                _require_range(each)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"The search of {name} cannot be read ({error}). Give each option a list of choices, "
                "or a range like {low: 0.001, high: 0.1, log: true}."
            ) from None
        #: Each setting that was drawn, and its point in the unit cube.
        self._drawn: list[tuple[Setting, Array]] = []

    def draw(self, budget: int, scores: Sequence[float], known: Sequence[Setting]) -> list[Setting]:
        """Return the next round of settings, or none once the `budget` or the space is used up.

        `scores` are those of the earlier rounds, higher being better. A setting that is `known` is not drawn again.
        """
        from scipy.stats import qmc  # slow to import

        done = len(self._drawn)
        sobol = qmc.Sobol(len(self._given), seed=self._seed).random_base2(_POINTS)
        points = [*_spread_points(sobol), *sobol]
        if SPREAD_TRIALS <= done < budget:
            points = [*self._guided_points(scores), *points]
        wanted = min(budget, SPREAD_TRIALS if done < SPREAD_TRIALS else done + _ROUND)
        for point in points:
            setting = {name: _value(self._given[name], place) for name, place in zip(self._given, point, strict=True)}
            if len(self._drawn) < wanted and setting not in [*known, *(each for each, _ in self._drawn)]:
                self._drawn.append((setting, point))
        return [setting for setting, _ in self._drawn[done:]]

    def _guided_points(self, scores: Sequence[float]) -> list[Array]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "IProgress not found")  # about Optuna's own bar, which is not shown
            import optuna
        cube: dict[str, Any] = {name: optuna.distributions.FloatDistribution(0, 1) for name in self._given}
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(
            direction="maximize", sampler=optuna.samplers.TPESampler(seed=self._seed + len(scores))
        )
        optuna.logging.set_verbosity(verbosity)
        for (_, point), score in zip(self._drawn, scores, strict=True):
            if not math.isnan(score):
                params = dict(zip(cube, point.tolist(), strict=True))
                study.add_trial(optuna.trial.create_trial(params=params, distributions=cube, value=score))
        return [np.array(list(study.ask(cube).params.values())) for _ in range(_ROUND)]


def _spread_points(candidates: Array) -> Array:
    """Return the first trials' points in the unit cube. Any two options meet in all combinations of their halves.

    The first points of a Sobol sequence do not: in eight of them, the fifth coordinate's half follows the first's.
    So an orthogonal array sets each option's half. Within those, the candidate is taken that least often shares a
    quarter, an eighth or a sixteenth with the earlier points.
    """
    from scipy.linalg import hadamard  # slow to import

    options = candidates.shape[1]
    points = np.empty((0, options))
    for is_upper_half in hadamard(SPREAD_TRIALS)[:, np.resize(_COLUMNS, options)] < 0:
        within = (is_upper_half + candidates) / 2
        crowding = np.zeros(len(within))
        for parts in (4, 8, 16):
            shared = (np.floor(within * parts)[:, None] == np.floor(points * parts)).sum(axis=2)
            crowding += (shared**2).sum(axis=1)
        points = np.vstack([points, within[crowding.argmin()]])
    return points


def require_optuna(trials: int) -> None:
    if trials > SPREAD_TRIALS and importlib.util.find_spec("optuna") is None:
        raise InputError(
            f'More than {SPREAD_TRIALS} trials need Optuna. In the project\'s folder, run: pip install ".[tune]"'
        )


def _require_range(given: Any) -> None:
    if not isinstance(given, list | tuple):
        if unknown := set(given) - {"low", "high", "log", "step"}:
            raise ValueError(f"a range has no {examples(unknown)}")
        if not given["low"] <= given["high"] or (given.get("log") and given["low"] <= 0):
            raise ValueError("low must not be above high, and on a log scale must be above 0")
    if not given or (isinstance(given, Mapping) and given.get("step") is not None and given["step"] <= 0):
        raise ValueError("an option has no values")
    _value(given, 0.5)


def _value(given: Any, place: float) -> Any:
    """Return the value at this place, from 0 to 1, of an option's choices or range. A real one has three digits.

    >>> _value(["a", "b"], 0.5), _value({"low": 1, "high": 4}, 0.99)
    ('b', 4)
    >>> _value({"low": 0.01, "high": 1.0, "log": True}, 0.5)
    0.1
    """
    if isinstance(given, list | tuple):
        return given[min(int(place * len(given)), len(given) - 1)]
    low, high = given["low"], given["high"]
    is_whole = isinstance(low, int) and isinstance(high, int)
    if given.get("log"):
        value = low * (high / low) ** float(place)
    elif step := given.get("step") or int(is_whole):
        steps = int((high - low) / step + 1e-9)
        return round(low + step * min(int(place * (steps + 1)), steps), 12)
    else:
        value = low + (high - low) * float(place)
    return round(value) if is_whole else min(max(float(f"{value:.3g}"), low), high)
