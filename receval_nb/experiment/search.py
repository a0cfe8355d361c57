"""`Search`: one model's trials on validation data. Tuning and a preset's choices both use it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError
from receval_nb.experiment.runner import Condition, Runner
from receval_nb.experiment.search_space import Space
from receval_nb.metrics.definitions import direction
from receval_nb.models.lookup import ModelEntry
from receval_nb.protocols.fold import Fold
from receval_nb.results.tuning import Trial

Setting = Mapping[str, Any]
#: Makes a `Runner` from a fold, its models and its seeds.
RunnerFor = Callable[..., Runner]
#: The same whatever the experiment's seeds, so that a seed's result does not depend on the others.
SEARCH_SEED = 0


class Scored(NamedTuple):
    """A trial, and each user's value in it; or None, if it failed."""

    trial: Trial
    by_user: Array | None = None


@dataclass(kw_only=True)
class Search:
    """One model's search, and its trials so far."""

    name: str
    #: Makes the model with a setting.
    make: Callable[[Setting], ModelEntry]
    metric: str
    #: The settings to try first. A default search starts with the model as it comes, so tuning cannot lose to that.
    starts: Sequence[Setting] = ()
    #: The ranges of the options, and the number of settings to draw from them after the `starts`.
    ranges: Mapping[str, Any] = field(default_factory=dict)
    budget: int = 0
    #: Whether the first setting stays unless another gains more than its standard error, as for a cheap baseline.
    keeps_default: bool = False
    tried: list[Scored] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._space = Space(self.name, self.ranges, SEARCH_SEED) if self.budget else None

    @property
    def trials(self) -> list[Trial]:
        return [each.trial for each in self.tried]

    def next_round(self) -> list[Setting]:
        """Return the settings that can be tried side by side now. There are none once the search is over."""
        waiting = list(self.starts[len(self.tried) :])
        if len(waiting) > 1 or self._space is None:
            return waiting
        # What the preset chooses beside the search, such as its batches, stays as validation preferred it.
        base = dict(waiting[0]) if waiting else {}
        if tried_starts := self.trials[: len(self.starts)]:
            base = dict(self._best(tried_starts).options)
        scores = [direction(self.metric) * trial.validation for trial in self.trials[len(self.starts) :]]
        known = [{option: each.get(option) for option in self.ranges} for each in self.starts]
        return [*waiting, *(base | setting for setting in self._space.draw(self.budget, scores, known))]

    @property
    def choice(self) -> Trial:
        """The trial that validation chose. If all failed, it is the first."""
        best, default = self._best(self.trials), self.tried[0]
        values = next(each.by_user for each in self.tried if each.trial is best)
        if not self.keeps_default or values is None or default.by_user is None:
            return best
        gains = (values - default.by_user) * direction(self.metric)
        is_clear = len(gains) > 1 and gains.mean() > gains.std(ddof=1) / np.sqrt(len(gains))
        return best if is_clear else default.trial

    def _best(self, trials: Sequence[Trial]) -> Trial:
        return max(trials, key=lambda trial: -math.inf if trial.error else direction(self.metric) * trial.validation)


def run_searches(searches: Sequence[Search], fold: Fold, runner_for: RunnerFor) -> None:
    """Run the searches to their ends, side by side, on a fold of validation queries. The store keeps the fits."""
    assert fold.study.is_validation
    while trials := {
        f"{search.name}, trial {number}": (search, setting)
        for search in searches
        for number, setting in enumerate(search.next_round(), len(search.tried) + 1)
    }:
        entries, errors = {}, {}
        for label, (search, setting) in trials.items():
            try:
                entries[label] = search.make(setting)._replace(seeds=None, cell=None)
            except InputError as error:  # the model refuses this setting, and the trial is spent
                errors[label] = str(error)
        runner = runner_for(fold, entries, [SEARCH_SEED], listed=False)
        runner.run([condition := Condition("", fold, list(entries))])
        failures = runner.failures([condition])
        results = runner.results(fold, list(entries), failures)
        errors |= {failure.model: failure.reason for failure in failures}
        for label, (search, setting) in trials.items():
            by_user = None if label in errors else results.values(label, results.primary)[0]
            score = math.nan if by_user is None else float(by_user.mean())
            reason = errors.get(label, f"{results.primary} is undefined." if math.isnan(score) else "")
            search.tried.append(Scored(Trial(setting, score, reason), None if reason else by_user))
