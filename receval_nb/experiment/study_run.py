"""`StudyRun`: one call of an experiment's `validate` or `run`. It tunes, trains and scores, also for the checks."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from receval_nb.checks.check import Plan
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import raise_all
from receval_nb.experiment.preset_choices import with_preset_choices
from receval_nb.experiment.runner import Condition, Runner
from receval_nb.experiment.search import RunnerFor
from receval_nb.experiment.tuning import tune
from receval_nb.models.lookup import ModelEntry, resolve
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.interface import Configurable
from receval_nb.protocols.split import Split
from receval_nb.results import Results, Tuning
from receval_nb.results.run import Failure, Run


class Tuned(NamedTuple):
    """The models at the settings that validation chose on one split, and those whose every trial failed."""

    runner: Runner
    tuning: Tuning | None
    failures: list[Failure]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How an experiment tunes and trains its models, on any split."""

    seeds: Sequence[int]
    trials: int
    search: str
    neural: Mapping[str, Any]
    focus: str
    progress: bool
    runner_for: RunnerFor

    def tuned(self, split: Split, fold: Fold, entries: Sequence[ModelEntry]) -> Tuned:
        """Choose the models' settings on the split's validation queries. The runner trains them for `fold`."""
        if not self.trials:
            return Tuned(self.runner(split, fold, resolve(entries, split.train.task, self.neural)), None, [])
        models, tuning, failures = tune(split, entries, self.trials, self.runner_for, self.neural, self.search)
        return Tuned(self.runner(split, fold, models), tuning, failures)

    def runner(self, split: Split, fold: Fold, models: Mapping[str, ModelEntry]) -> Runner:
        return self.runner_for(fold, with_preset_choices(split, models, self.runner_for), self.seeds)


class StudyRun:
    """Scores the tuned models on their own fold and on those of the `plans`. It is then the checks' `Trainer`."""

    def __init__(
        self, recipe: Recipe, entries: Sequence[ModelEntry], tuned: Tuned, plans: Iterable[Plan], *, strict: bool
    ) -> None:
        self._recipe, self._entries, self._runner, self._strict = recipe, entries, tuned.runner, strict
        self.models = tuned.runner.entries
        # One call does them all, so that one fit serves every fold that shares its training data.
        others = [
            Condition(name, fold, [model for model in plan.able_models if model in self.models])
            for plan in plans
            for name, fold in plan.folds.items()
        ]
        self.results = self._score(tuned, others, "")

    def scored(self, name: str, fold: Fold, plan: Plan) -> Results:
        models = [model for model in plan.able_models if model in self.results.models]
        earlier = [failure for failure in self.results.failures if failure.model in plan.models]
        return self._results_of(self._runner, Condition(name, fold, models), earlier)

    def repeated(self, name: str, split: Split, models: Sequence[str]) -> Results:
        if self._recipe.progress:
            print(name, file=sys.stderr)
        entries = [each for each in self._entries if each.name in models]
        return self._score(self._recipe.tuned(split, split, entries), [], name)

    def trained(self, fold: Fold, models: Mapping[str, ModelEntry]) -> Results:
        runner = self._recipe.runner_for(fold, models, self._recipe.seeds, listed=False)
        runner.run([condition := Condition("", fold, list(models))])
        return self._results_of(runner, condition, [])

    def _score(self, tuned: Tuned, others: Sequence[Condition], label: str) -> Results:
        """Run the models on the fold that they were tuned for and under the other conditions; return the former."""
        runner = tuned.runner
        own = Condition(label, runner.fold, list(runner.entries))
        runner.run([own, *others])
        results = self._results_of(runner, own, [replace(failure, condition=label) for failure in tuned.failures])
        if self._strict or not (results.models or label):
            runner.raise_first_error()
            raise_all([failure.reason for failure in results.failures])
        return results.copy_with(runs=[self._with_warning(run, runner) for run in results.runs], tuning=tuned.tuning)

    def _results_of(self, runner: Runner, condition: Condition, earlier: Sequence[Failure]) -> Results:
        """`earlier` are the failures that had already put a model out of the study."""
        bases = {each.name: each.variant_of for each in self._entries}
        failures = [*earlier, *runner.failures([condition])]
        failures = [replace(failure, variant_of=bases.get(failure.model, "")) for failure in failures]
        return runner.results(condition.fold, condition.models, failures).copy_with(focus=self._recipe.focus)

    def _with_warning(self, run: Run, runner: Runner) -> Run:
        """Warn of a network that the `neural` options could not reach, if they changed the others."""
        model = runner.entries[run.model].model
        shared = {name: value for name, value in self._recipe.neural.items() if name not in ("threads", "device")}
        has_reached = any(isinstance(each.model, Configurable) for each in runner.entries.values())
        is_missed = not isinstance(model, Configurable) and bool(run.parameters or run.curve)
        if is_missed and has_reached and shared not in ({}, {"preset": "standard"}):
            fact = f"it is not built on rv.nn, so the settings for all neural models ({', '.join(shared)}) missed it."
            return replace(run, warnings=(*run.warnings, Caution(fact, question="tuning")))
        return run
