"""`Experiment`: data, protocol, models and seeds, stated in one call."""

import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import pandas as pd

from receval_nb.common.cautions import Caution
from receval_nb.common.errors import DataWarning, InputError, raise_all, require_choice, require_int
from receval_nb.common.words import count, several
from receval_nb.datasets.dataset import Dataset
from receval_nb.experiment import choosing, other_splits, shortcuts
from receval_nb.experiment.convergence import measure as measure_convergence
from receval_nb.experiment.convergence import obstacle as convergence_obstacle
from receval_nb.experiment.runner import Condition, Runner, checked_seeds
from receval_nb.experiment.tuning import search as searched
from receval_nb.experiment.workers import wanted_executor, with_one_thread
from receval_nb.io.files import PathLike
from receval_nb.models.lookup import Contender, is_fixed, listed, obstacle_of, resolve
from receval_nb.protocols.click import Click
from receval_nb.protocols.interface import Configurable, is_deterministic
from receval_nb.protocols.next_item import NextItem
from receval_nb.protocols.split import Split
from receval_nb.report.across.paper import Paper, across
from receval_nb.report.report import Report, warn_of_absent_focus
from receval_nb.results import Margin, Placebos, Results, Robustness, Shortcuts, Tuning, cautions
from receval_nb.results.controls import Convergence, OverTime
from receval_nb.results.inspection import Inspection, inspect_user
from receval_nb.results.run import Failure
from receval_nb.stats.intervals import ENOUGH_SEEDS
from receval_nb.stats.sensitivity import seeds_for
from receval_nb.store.store import Store


class Experiment:
    """Nothing trains until it is needed, nothing trains twice, and the order of the calls changes no number.

    data, protocol
        A `Dataset`, and `rv.NextItem()` or `rv.Click()`; or, in the protocol's place, a split that it made.
    models
        A list, or a mapping from display name to model. A model is an object, a built-in name,
        "package.module:Class", or a mapping such as `{"model": "svd", "factors": 32}`, which may also
        have a "name", "seeds" of its own, and the model that it is a "variant_of". If it is "optional", data
        that does not allow it leaves it out, with a note.
    seeds
        Each model runs under each. A deterministic model runs once.
    focus
        The model that the report is about, or a column of a grid.
    cache
        A folder that keeps fits and runs, so that running again does only what is missing.
    refresh
        The names of the models to train again, whatever the cache has; or "all".
    neural
        Options for all models built on `rv.nn`, such as `{"preset": "paper"}`. A model's own come first.
    trials, search
        The trials for each model that has a "search", on validation data alone. `search="default"` gives every
        built-in model, and every model on `rv.nn`, its own search space.
    robustness, placebos
        The names of the models to run under other protocols, and with placebo inputs; or "all".
    protocols, placebo_kinds
        In place of the usual ones: `{"name": {"option": value}}`; and some of "order", "gaps", "friends" and
        "content".
    convergence
        The names of the networks that also train twice as long under one seed, to show whether they had finished.
    periods
        The number of consecutive test periods in which the report repeats its comparison, as `over_time` does.
    executor
        Spreads the runs: a number of local processes, a Dask scheduler's address, a Dask client, or any
        `concurrent.futures` executor of processes. Each run then gets one thread unless `neural` sets threads.
    """

    def __init__(
        self,
        data: Dataset | None,
        protocol: NextItem | Click | Split,
        models: Any,
        *,
        seeds: Iterable[int] = (0, 1, 2, 3, 4),
        focus: str = "",
        cache: PathLike | None = None,
        neural: Mapping[str, Any] | None = None,
        trials: int = 0,
        search: str = "",
        robustness: Iterable[str] | str = (),
        placebos: Iterable[str] | str = (),
        protocols: Mapping[str, Mapping[str, Any]] | None = None,
        placebo_kinds: Iterable[str] | str | None = None,
        executor: Any = None,
        progress: bool = True,
        refresh: Iterable[str] | str = (),
        convergence: Iterable[str] | str = (),
        periods: int = 0,
    ) -> None:
        if not isinstance(protocol, NextItem | Click | Split):
            raise InputError(f"The protocol must be rv.NextItem() or rv.Click(), not {protocol!r:.60}.")
        self.data = data
        self.split = protocol if isinstance(protocol, Split) else protocol.split(data)  # type: ignore[arg-type]
        self.seeds = checked_seeds(seeds)
        self.focus = focus
        self._listed = self._drop_optional_models(listed(models))
        self._search = search
        if search and not trials:
            raise InputError("search has no effect without trials. Set trials, for example to 10.")
        #: The models' display names.
        self.names = [each.name for each in self._listed]
        refreshed = self._models_named(refresh, "A model to refresh")
        self._listed = [each._replace(refresh=each.refresh or each.name in refreshed) for each in self._listed]
        self._trials = require_int("trials", trials, 0)
        self._executor = wanted_executor(executor)
        self._neural = with_one_thread(neural, self._executor)
        self._progress = progress
        self._checked = {"robustness": self._models_named(robustness), "placebos": self._models_named(placebos)}
        self._lengthened = self._models_named(convergence)
        self._convergence: Convergence | None = None
        self._periods = require_int("periods", periods, 0)
        self._by_period: dict[int, tuple[dict[str, Experiment], dict[str, str]]] = {}
        self._protocols = protocols
        self._placebo_kinds = placebo_kinds
        self._contenders = {} if trials else resolve(self._listed, self.split.train.task, self._neural)
        self._store = Store(cache) if cache else None
        self._runner: Runner | None = None
        self._tuning: Tuning | None = None
        self._untunable: list[Failure] = []
        self._results: Results | None = None
        #: What `run` last gave, even if a model has changed since. A notebook refuses what was made from earlier ones.
        self._latest: Results | None = None
        if periods:
            self._experiments_by_period(periods)  # what cannot be is refused before any training
        if focus not in (each.cell[1] for each in self._listed if each.cell):
            warn_of_absent_focus(focus, self.names)
        if progress:
            self._advise_on_seeds()

    def __repr__(self) -> str:
        models = several(self.names, "model")
        return f"<Experiment on {self.split.study.title}: {models}; {count(len(self.seeds), 'seed')}>"

    def run(self, *, strict: bool = False) -> Results:
        """Train and score what is missing, for the scores and for every check.

        A model that fails is left out, with a warning, and the others go on. If all fail, or if `strict`, the first
        error is raised once the other runs are stored.
        """
        runner = self._current_runner()
        runner.forget_doubtful_runs()
        conditions = [
            self._own_condition(runner),
            *self._check_conditions(runner, "robustness"),
            *self._check_conditions(runner, "placebos"),
        ]
        runner.run([*conditions, *self._validation_conditions(runner)])
        failures = [*self._untunable, *runner.failures(conditions[:1])]
        if strict or {failure.model for failure in failures} == set(self.names):
            runner.raise_first_error()
            raise_all([failure.reason for failure in failures])
        self._results = self._warn_of_missed_settings(
            runner.results(self.split, list(runner.contenders), failures), runner
        )
        self._latest = self._results
        if lengthened := [name for name in self._lengthened if name in self._results.models]:
            self._convergence = measure_convergence(runner, self._validation_split, lengthened, self._runner_for)
        for period, experiment in self._experiments_by_period(self._periods)[0].items() if self._periods else ():
            if self._progress and experiment._results is None:
                print(period, file=sys.stderr)
            experiment.run(strict=strict)
        for warning in cautions.failed([*self._untunable, *runner.failures(conditions)], self._results.models):
            warnings.warn(warning, DataWarning, stacklevel=2)
        return self._results

    @property
    def results(self) -> Results:
        """What `run` last gave, unless a model has changed since."""
        self._current_runner()
        return self._results or self.run()

    @property
    def tuning(self) -> Tuning | None:
        """What the search tried and chose; None without `trials`."""
        self._current_runner()
        return self._tuning

    @property
    def robustness(self) -> Robustness | None:
        """The models named in `robustness`, under this protocol and under others that each change one choice."""
        if not (results := self._results_of_check("robustness")):
            return None
        skipped = self._other_splits["robustness"].skipped | self._fixed_among(self._checked["robustness"])
        return Robustness(results | other_splits.reweighted(results, self._protocols), skipped)

    @property
    def placebos(self) -> Placebos | None:
        """The models named in `placebos`, with real inputs and with one signal destroyed."""
        results = self._results_of_check("placebos")
        if not results:
            return None
        return Placebos(results, self._other_splits["placebos"].skipped | self._fixed_among(self._checked["placebos"]))

    @property
    def convergence(self) -> Convergence | None:
        """The networks named in `convergence`, beside a run that is twice as long, on validation queries."""
        return self._convergence if self._lengthened and self.results else None

    @property
    def periods(self) -> OverTime | None:
        """The results under this protocol and in each of the `periods`."""
        if not self._periods:
            return None
        experiments, skipped = self._experiments_by_period(self._periods)
        by_period = {name: each.results for name, each in experiments.items()}
        return OverTime({other_splits.OWN: self.results, **by_period}, skipped | self._fixed_among(self.names))

    def over_time(self, n: int) -> Paper:
        """The study in `n` consecutive test periods of `test_share` each, with refit, as `rv.across` gives it.

        Each period tunes and trains on its own past, so no model sees a later event.
        """
        experiments, skipped = self._experiments_by_period(n)
        for name, why in (skipped | self._fixed_among(self.names)).items():
            warnings.warn(f"{name} is left out: {why}.", DataWarning, stacklevel=2)
        return across(experiments, title=f"{self.split.study.title} in {count(len(experiments), 'period')}")

    def shortcuts(self) -> pd.DataFrame:
        """What each artefact of the split is worth to a counting model: shortcut, honest, exploiting, gain, low, high.

        It trains none of the experiment's models. An artefact that the split cannot have gets no row.
        """
        return self._shortcuts.summary()

    def under(self, **changes: Any) -> Results:
        """All models under a protocol with these options changed, as for `Report.beside`."""
        name = ", ".join(f"{option}={value}" for option, value in changes.items())
        fixed = self._fixed_among(self.results.models)
        models = [model for model in self.results.models if model not in fixed]
        other = Condition(name, other_splits.changed_split(self.data, self.split, changes), models)
        runner = self._current_runner()
        runner.run([other])
        left_out = [Failure(model, None, why, name) for model, why in fixed.items()]
        return runner.results(other.split, other.models, [*left_out, *runner.failures([other])])

    def model(self, name: Any, *, seed: int | None = None) -> Any:
        """A trained model: from the store, or else trained now. The default seed is the model's first.

        A model that is not in the experiment, such as `{"model": "din", "encoding": "cape"}`, is trained like one.
        """
        runner = self._current_runner()
        if not (isinstance(name, str) and name in self.names):
            try:
                contenders = resolve([name], self.split.train.task, self._neural)
            except InputError as error:
                raise InputError(f"{error} This experiment has {several(self.names, 'model')}.") from None
            runner = self._runner_of(contenders)
            name = next(iter(contenders))
        require_choice("A model that could be tuned", name, list(runner.contenders))
        return runner.fit(name, runner.seeds[name][0] if seed is None else require_int("seed", seed, 0))

    def inspect(self, user: object = None, *, seed: int | None = None, k: int = 10) -> Inspection:
        """One user's history and target, and each model's top `k` and rank of the target; for clicks, their scores.

        The default is the first test user, under each model's first seed.
        """
        return inspect_user(self.split, self.results, user, seed, k)

    def report(
        self,
        *,
        baseline: str = "",
        margin: Margin = None,
        title: str = "",
        command: str = "",
        source: str = "",
        shortcuts: bool = True,
    ) -> Report:
        """The report, with the verdict on `focus` and every check. The other arguments are those of `rv.Report`."""
        results = self.results
        report = Report(
            results, self.split, baseline=baseline, margin=margin, title=title, command=command, source=source
        )
        if self.focus in (*results.models, *results.grid_columns):  # of any other, it has warned at the start
            report.focus(self.focus)
        report.robustness(self.robustness)
        report.placebos(self.placebos)
        report.tuning(self.tuning)
        report.convergence(self.convergence)
        report.periods(self.periods)
        report.shortcuts(self._shortcuts if shortcuts else None)
        return report

    def _models_named(self, names: Iterable[str] | str, role: str = "A model to check") -> list[str]:
        chosen = [names] if isinstance(names, str) else list(names)
        if chosen == ["all"]:
            return self.names
        for name in chosen:
            require_choice(role, name, self.names)
        return [name for name in self.names if name in chosen]

    def _fixed_among(self, names: Iterable[str]) -> dict[str, str]:
        """Return those that are fixed predictions, each with the reason why it cannot take part in a check."""
        fixed = [each.name for each in self._listed if is_fixed(each) and each.name in names]
        return dict.fromkeys(fixed, "its predictions were made for the study's own split alone")

    def _current_runner(self) -> Runner:
        """Return the runner; or a new one, if a model's code, settings or files have changed."""
        if self._runner is None or not self._runner.is_current():
            contenders: Mapping[str, Any] = self._contenders
            if self._trials:
                self._tuning, self._untunable = searched(
                    self.split, self._listed, self._trials, 0, self._runner_for, self._neural, self._search
                )
                contenders = self._tuning.models
            self._runner = self._runner_of(contenders)
            self._results = None
        return self._runner

    @property
    def _runner_for(self) -> choosing.RunnerFor:
        return partial(Runner, store=self._store, executor=self._executor, progress=self._progress)

    def _runner_of(self, contenders: Mapping[str, Contender]) -> Runner:
        decided = choosing.with_preset_choices(self.split, contenders, self._runner_for)
        return self._runner_for(self.split, decided, self.seeds)

    def _experiments_by_period(self, n: int) -> tuple[dict[str, "Experiment"], dict[str, str]]:
        """Return an experiment for each period, and the reason for each period that has none."""
        if n not in self._by_period:
            splits, skipped = other_splits.period_splits(self.data, self.split, n)
            self._by_period[n] = {name: self._on_split(split) for name, split in splits.items()}, skipped
        return self._by_period[n]

    def _on_split(self, split: Split) -> "Experiment":
        """Return an experiment with the same models, search and store on another split, without the checks."""
        shared: dict[str, Any] = {
            "seeds": self.seeds,
            "neural": self._neural,
            "trials": self._trials,
            "search": self._search,
        }
        models = [each for each in self._listed if not is_fixed(each)]
        other = Experiment(self.data, split, models, executor=self._executor or 1, progress=False, **shared)
        other.focus = self.focus
        other._store = self._store
        other._progress = self._progress
        return other

    @cached_property
    def _validation_split(self) -> Split:
        return choosing.validation_as_test(self.split)

    def _validation_conditions(self, runner: Runner) -> list[Condition]:
        """The seeds that `convergence` needs on validation queries are scored while their fits are at hand."""
        present = [name for name in self._lengthened if name in runner.contenders]
        models = [name for name in present if not convergence_obstacle(self.split, runner.contenders[name].model)]
        return [Condition("validation", self._validation_split, models)] if models else []

    def _drop_optional_models(self, given: list[Contender]) -> list[Contender]:
        """Leave out the optional models that the data does not allow, and refuse any other such before training."""
        possible = []
        for each in given:
            if not (obstacle := obstacle_of(each, self.split.train)):
                possible.append(each)
            elif each.optional:
                origin = self.split.study.origin.adding(notes=[f"{each.name} was left out. {obstacle}"])
                self.split = replace(self.split, study=replace(self.split.study, origin=origin))
                print(origin.notes[-1], file=sys.stderr)
            else:
                raise InputError(obstacle)
        return possible

    @cached_property
    def _shortcuts(self) -> Shortcuts:
        return shortcuts.measure(self.split, self._store)

    def _advise_on_seeds(self) -> None:
        made = self._contenders.values() or self._listed
        counts = [
            len(self.seeds if each.seeds is None else checked_seeds(each.seeds))
            for each in made
            if not is_deterministic(each.model) and not is_fixed(each)
        ]
        family = len(self.names) - 1
        if family and counts and min(counts) < seeds_for(family):
            print(
                f"With {count(min(counts), 'seed')} for {count(family, 'comparison')}, real differences may be missed. "
                f"Use {10 if family > 10 else max(seeds_for(family), ENOUGH_SEEDS)} seeds or more.",
                file=sys.stderr,
            )

    def _warn_of_missed_settings(self, results: Results, runner: Runner) -> Results:
        """Return the results with a warning on each network that `neural` could not reach, if it changed the others."""
        shared = {name: value for name, value in self._neural.items() if name not in ("threads", "device")}
        reached = [name for name, each in runner.contenders.items() if isinstance(each.model, Configurable)]
        if not reached or shared in ({}, {"preset": "standard"}):
            return results
        said = f"it is not built on rv.nn, so the settings for all neural models ({', '.join(shared)}) missed it."
        runs = [
            replace(run, warnings=(*run.warnings, Caution(said, question="tuning")))
            if run.model not in reached and (run.parameters or run.curve)
            else run
            for run in results.runs
        ]
        return results._copy_with(runs=runs)

    @cached_property
    def _other_splits(self) -> dict[str, other_splits.OtherSplits]:
        others = dict.fromkeys(self._checked, other_splits.OtherSplits({}, {}))
        if self._checked["robustness"]:
            others["robustness"] = other_splits.other_protocols(self.data, self.split, self._protocols)
        if self._checked["placebos"]:
            made = self._current_runner().contenders
            checked = [made[name].model for name in self._checked["placebos"] if name in made]
            uses_content = any(getattr(model, "content", False) is True for model in checked)
            others["placebos"] = other_splits.placebo_splits(self.split, self._placebo_kinds, uses_content=uses_content)
        return others

    def _own_condition(self, runner: Runner) -> Condition:
        return Condition("", self.split, list(runner.contenders))

    def _check_conditions(self, runner: Runner, check: str) -> Sequence[Condition]:
        models = [name for name in self._checked[check] if name in runner.contenders and not self._fixed_among([name])]
        return [Condition(name, split, models) for name, split in self._other_splits[check].splits.items()]

    def _results_of_check(self, check: str) -> dict[str, Results]:
        """Return the results under each of a check's conditions; or nothing, if no model came through it."""
        if not self._checked[check]:
            return {}
        models = [
            name for name in self.results.models if name in self._checked[check] and not self._fixed_among([name])
        ]
        runner = self._runner
        assert runner
        conditions = [each._replace(models=models) for each in self._check_conditions(runner, check)]
        failures = runner.failures(conditions)
        splits = {other_splits.OWN: self.split, **self._other_splits[check].splits}
        return {name: runner.results(split, models, failures) for name, split in splits.items()} if models else {}
