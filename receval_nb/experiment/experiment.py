"""`Experiment`: data, protocol, models and seeds, stated in one call."""

import importlib
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from receval_nb import checks
from receval_nb.checks.check import Plan
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import (
    DataWarning,
    InputError,
    raise_all,
    require_choice,
    require_int,
    suggest,
)
from receval_nb.common.words import count, listing, several
from receval_nb.datasets.dataset import Dataset
from receval_nb.experiment import choosing, retrieval, tuning
from receval_nb.experiment.job import Listener
from receval_nb.experiment.progress import Forecast
from receval_nb.experiment.runner import Condition, Runner, checked_seeds
from receval_nb.experiment.workers import wanted_executor, with_one_thread
from receval_nb.io.files import PathLike
from receval_nb.models.lookup import ModelEntry, is_fixed, listed, obstacle_of, resolve
from receval_nb.protocols.click import Click
from receval_nb.protocols.interface import Configurable, is_deterministic
from receval_nb.protocols.next_item import NextItem
from receval_nb.protocols.split import Split
from receval_nb.results import Margin, Results, Tuning, cautions
from receval_nb.results.inspection import Inspection, inspect_user
from receval_nb.results.outcomes import STRONG_BASELINES, Conditions
from receval_nb.results.run import Failure, Run
from receval_nb.results.tuning import DEFAULT_TRIALS
from receval_nb.stats.intervals import ENOUGH_SEEDS
from receval_nb.stats.sensitivity import seeds_for
from receval_nb.store import history
from receval_nb.store.store import Store

_FIXED = "its predictions were made for the study's own split alone"


class _Tuned(NamedTuple):
    """The models at the settings that validation chose on one split, and those whose every trial failed."""

    runner: Runner
    tuning: Tuning | None
    failures: list[Failure]


class Experiment:
    """Train and compare models on one split.

    Parameters
    ----------
    data, protocol
        A `Dataset`, and `rv.NextItem()` or `rv.Click()`; or, in the protocol's place, a split that it made.
    models
        A list, or a mapping from display name to model. A model is an object, a built-in name,
        "package.module:Class", or a mapping such as `{"model": "svd", "factors": 32}`, which may also
        have a "name", "seeds" of its own, and the model that it is a "variant_of". If it is "optional", data
        that does not allow it leaves it out, with a note. "ease" is optional, unless it says otherwise.
    seeds
        Each model runs under each. A deterministic model runs once.
    focus
        The model that the study is about, or a column of a grid.
    cache
        A folder that keeps fits and runs, so that running again does only what is missing.
    refresh
        The names of the models to train again, whatever the cache has; or "all".
    neural
        Options for all models built on `rv.nn`, such as `{"preset": "paper"}`. A model's own come first.
    trials, search
        The trials for each model that has a "search", on validation data alone. The built-in cheap baselines have one,
        over the options that you left open. `search="default"` gives one to every model on `rv.nn` too, without the
        options that `neural` sets. `search="none"` takes the baselines' away, and `trials=0` tunes nothing.
    robustness, placebos
        The names of the models to run under other protocols, and with placebo inputs; or "all".
    protocols, placebo_kinds
        For those two checks, in place of the usual ones: `{"name": {"option": value}}`; and some of "order", "gaps",
        "friends" and "content".
    convergence
        The names of the networks that also train twice as long under one seed, to show whether they had finished.
    periods, period_models
        The number of consecutive test periods in which the study is repeated without later events; and the names of
        the models that run in them, by default all. Name at least the focus and its strongest rivals.
    executor
        Spreads the runs: a number of local processes, a Dask scheduler's address, a Dask client, or any
        `concurrent.futures` executor of processes. Each run then gets one thread unless `neural` sets threads.
    on_epoch
        A function that is called after each epoch with the model's name, the seed, the epoch, the named losses, and
        the validation score or None.
    progress
        Whether to show the runs as they finish.

    Examples
    --------
    >>> import receval_nb as rv
    >>> data = rv.read_log(rv.simulate().events)
    >>> Experiment(data, rv.NextItem(), ["popularity", "markov"], progress=False).run().models
    ['popularity', 'markov']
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
        trials: int = DEFAULT_TRIALS,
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
        period_models: Iterable[str] | str = (),
        on_epoch: Callable[[str, int, int, Mapping[str, float], float | None], object] | None = None,
    ) -> None:
        if not isinstance(protocol, NextItem | Click | Split):
            raise InputError(f"The protocol must be rv.NextItem() or rv.Click(), not {protocol!r:.60}.")
        if search not in ("", "none") and not trials:
            raise InputError("search has no effect without trials. Set trials, for example to 10.")
        if isinstance(protocol, Split) and data is not None and (robustness or periods):
            _require_split_of(data, protocol)
        self.data = data
        #: The data under the protocol.
        self.split = protocol if isinstance(protocol, Split) else protocol.split(data)  # type: ignore[arg-type]
        self.seeds = checked_seeds(seeds)
        self.focus = focus
        possible = [*self._drop_optional_models(listed(models)), *retrieval.entry_for(self.split)]
        #: The models' display names.
        self.names = [each.name for each in possible]
        refreshed = self._models_named(refresh, "A model to refresh")
        self._entries = [each._replace(refresh=each.refresh or each.name in refreshed) for each in possible]
        self._trials = require_int("trials", trials, 0)
        self._search = search
        self._progress = progress
        executor = wanted_executor(executor)
        self._neural = with_one_thread(neural, executor)
        self._store = Store(cache)
        self._workers = executor if isinstance(executor, int) else 1
        self._listeners: list[Listener] = [lambda end: on_epoch(*end[:5])] if on_epoch else []
        self._runner_for = partial(Runner, store=self._store, executor=executor, progress=progress)
        named = {"robustness": robustness, "placebos": placebos, "convergence": convergence}
        self._checked = {check: self._models_named(names) for check, names in named.items()}
        if protocols is not None and not self._checked["robustness"]:
            raise InputError("protocols has no effect without robustness. Set robustness='all', or remove protocols.")
        if placebo_kinds is not None and not self._checked["placebos"]:
            raise InputError("placebo_kinds has no effect without placebos. Set placebos='all', or remove the kinds.")
        self._protocols = protocols
        self._placebo_kinds = placebo_kinds
        # What cannot be is refused now, before any training.
        self._periods = checks.periods.plan(data, self.split, periods) if require_int("periods", periods, 0) else None
        self._period_models = self._models_named(period_models)
        if self._period_models and not periods:
            raise InputError("period_models has no effect without periods. Set periods=3, or remove period_models.")
        if self._period_models and focus in self.names and focus not in self._period_models:
            raise InputError(f"The periods test the claim, so period_models needs the focus {focus!r}. Add it.")
        self._period_models = self._period_models or self.names
        searched = [each.name for each in self._entries if trials and isinstance(tuning.own_search(each), Mapping)]
        plain = [tuning.without_search(each) if trials else each for each in self._entries]
        made = resolve(plain, self.split.train.task, self._neural, unfinished=searched)
        self._networks = [
            each for each in made.values() if isinstance(each.model, Configurable) or each.name in searched
        ]
        self._tuned: _Tuned | None = None
        self._results: Results | None = None
        #: The method that was last called to score queries, "validate" or "run", whether or not it finished.
        self._last_call = ""
        require_focus(focus, [*self.names, *dict.fromkeys(each.cell[1] for each in self._entries if each.cell)])
        if progress:
            self._advise_on_seeds(list(made.values()))

    def __repr__(self) -> str:
        models = several(self.names, "model")
        return f"<Experiment on {self.split.study.title}: {models}; {count(len(self.seeds), 'seed')}>"

    def validate(self, *, strict: bool = False) -> Results:
        """Do as `run` does, but on the validation queries. Nothing of the test is read, and the fits serve it later.

        Other protocols and periods would read the test's events, so they wait for `run`.

        Parameters
        ----------
        strict
            As for `run`.

        Returns
        -------
        Results
            They say "validation" wherever they show, and make no claim.
        """
        self._begin("validate")
        if self.split.study.protocol.get("rerank") and self.split.for_choosing.validation.queries.candidates is None:
            raise InputError("The retriever's predictions are for the test alone. To validate, give it as a model.")
        if fixed := [each.name for each in self._entries if is_fixed(each)]:
            print(f"Left out of validation: {listing(fixed)}, whose predictions are for the test.", file=sys.stderr)
        return self._run(strict)

    def run(self, *, strict: bool = False) -> Results:
        """Tune and train the models as they now are, score them on the test queries, and run every check.

        Parameters
        ----------
        strict
            Raise a model's error, once the other runs are stored. Otherwise the model is left out with a warning, and
            the study makes no claim. If all models fail, the first error is always raised.

        Returns
        -------
        Results
            The scores, with the tuning and the checks.
        """
        self._begin("run")
        return self._run(strict)

    @property
    def scored_split(self) -> Split:
        """The split whose queries the last results are on: `split`, or after `validate` its validation queries."""
        return self.split.for_validation if self._last_call == "validate" else self.split

    @property
    def _scored_entries(self) -> list[ModelEntry]:
        """Fixed predictions answer the test alone."""
        return [each for each in self._entries if self._last_call != "validate" or not is_fixed(each)]

    def _begin(self, call: str) -> None:
        self._last_call, self._results, self._tuned = call, None, None

    def _run(self, strict: bool) -> Results:
        split = self.scored_split
        forecast = [Forecast(self._fits_of_networks(split), self._workers)] * self._progress
        self._runner_for = partial(self._runner_for, listeners=[*self._listeners, *forecast])
        self._tuned = tuned = self._tune(split, self._scored_entries)
        plans = self._plans(tuned.runner)
        conditions = {
            check: [Condition(name, split, self._able(check, tuned.runner)) for name, split in plan.splits.items()]
            for check, plan in plans.items()
        }
        # One call does them all, so that one fit serves every condition that shares its training data.
        results = self._score(tuned, [each for own in conditions.values() for each in own], strict=strict)
        ran = {check: self._gather(check, plans[check], conditions[check], results) for check in plans}
        if self._periods and not split.study.is_validation:
            ran["periods"] = self._run_periods(self._periods, strict=strict)
        if self._store.cache:
            results = history.record(self._store.cache, split, results)
        unsuited = {key: obstacle_of(ModelEntry(key), split.train) for key in STRONG_BASELINES[split.train.task]}
        self._results = results.copy_with(checks=ran, unsuited={key: why for key, why in unsuited.items() if why})
        for warning in cautions.failed(self._results.all_failures, results.models):
            warnings.warn(warning, DataWarning, stacklevel=3)
        return self._results

    @property
    def results(self) -> Results:
        """What `run` or `validate` last gave."""
        if self._results is None and self._last_call:
            raise InputError(
                f"This experiment has no results, since its last {self._last_call}() did not finish. Call it again; "
                "in a notebook, run that cell again. The runs that had finished are kept."
            )
        if self._results is None:
            raise InputError("This experiment has no results yet. Call its validate() or run() first.")
        return self._results

    def _last_results(self) -> Results:
        """Only an experiment that was never asked to score anything runs by itself."""
        return self.results if self._last_call else self.run()

    @property
    def tuning(self) -> Tuning | None:
        """What the last run's search tried and chose; or None, if nothing was tuned."""
        return self.results.tuning

    @property
    def robustness(self) -> checks.Robustness | None:
        """The last run's models under other protocols, if `robustness` named any."""
        return checks.Robustness.of(self.results)

    @property
    def placebos(self) -> checks.Placebos | None:
        """The last run's models with one signal destroyed, if `placebos` named any."""
        return checks.Placebos.of(self.results)

    @property
    def convergence(self) -> checks.Convergence | None:
        """The last run's networks beside a training that is twice as long, if `convergence` named any."""
        return checks.Convergence.of(self.results)

    @property
    def periods(self) -> checks.Periods | None:
        """The last run's models in each test period, if `periods` was set."""
        return checks.Periods.of(self.results)

    def model(self, name: Any, *, seed: int | None = None) -> Any:
        """Give a trained model: from the store, or else trained now.

        Parameters
        ----------
        name
            One of the experiment's models; or another, such as `{"model": "din", "encoding": "cape"}`.
        seed
            By default, the model's first.

        Returns
        -------
        object
            The model. Changing it changes no score.
        """
        if isinstance(name, str) and name in self.names:
            self._tuned = self._tuned or self._tune(self.scored_split, self._scored_entries)
            runner = self._tuned.runner
            require_choice("A model that could be tuned", name, list(runner.entries))
        else:
            try:
                entries = resolve([name], self.split.train.task, self._neural)
            except InputError as error:
                raise InputError(f"{error} This experiment has {several(self.names, 'model')}.") from None
            runner = self._runner_of(self.scored_split, entries)
            (name,) = entries
        return runner.fit(name, runner.seeds[name][0] if seed is None else require_int("seed", seed, 0))

    def inspect(self, user: object = None, *, seed: int | None = None, k: int = 10) -> Inspection:
        """Show one user as the models last saw them. It calls `run` if neither that nor `validate` was ever called.

        Parameters
        ----------
        user, seed
            By default, the first test user, under each model's first seed.
        k
            The length of each model's list.

        Returns
        -------
        Inspection
            The user's history and target, and each model's list and rank of the target; for clicks, their scores.
        """
        results = self._last_results()
        return inspect_user(self.scored_split, results, user, seed, k)

    def report(
        self, *, baseline: str = "", margin: Margin = None, title: str = "", command: str = "", source: str = ""
    ) -> Any:
        """Make the report on the last `run` or `validate`. It calls `run` if neither was ever called.

        Parameters
        ----------
        baseline, margin, title, command, source
            As for `rv.Report`.

        Returns
        -------
        Report
            Short for `rv.Report(results, experiment.scored_split, ...)`.
        """
        make = importlib.import_module("receval_nb.report").Report  # reports lie above experiments
        results = self._last_results()
        options = {"baseline": baseline, "margin": margin, "title": title, "command": command, "source": source}
        return make(results, self.scored_split, **options)

    def _fits_of_networks(self, split: Split) -> int:
        searched = {
            each.name for each in self._entries if (tuning.own_search(each) or self._search) not in ("", "none")
        }
        periods = len(self._periods.splits) if self._periods and not split.study.is_validation else 0
        fits = 0
        for each in self._networks:
            seeds = len(each.seeds or self.seeds)
            first_fits = 1 if getattr(each.model, "runs_all_epochs", False) else seeds
            own = seeds + 1 + self._trials * (each.name in searched)
            fits += (
                own
                + first_fits * bool(split.first_fit)
                + periods * (own + first_fits) * (each.name in self._period_models)
            )
        return fits

    def _tune(self, split: Split, entries: Sequence[ModelEntry]) -> _Tuned:
        if not self._trials:
            return _Tuned(self._runner_of(split, resolve(entries, split.train.task, self._neural)), None, [])
        found = tuning.search(split, entries, self._trials, self._runner_for, self._neural, self._search)
        return _Tuned(self._runner_of(split, found[0]), *found[1:])

    def _runner_of(self, split: Split, entries: Mapping[str, ModelEntry]) -> Runner:
        return self._runner_for(split, choosing.with_preset_choices(split, entries, self._runner_for), self.seeds)

    def _score(self, tuned: _Tuned, others: Sequence[Condition], *, strict: bool, label: str = "") -> Results:
        """Run the models on the split that they were tuned for and under the other conditions; return the former."""
        runner = tuned.runner
        own = Condition(label, runner.split, list(runner.entries))
        runner.run([own, *others])
        untunable = [replace(failure, condition=label) for failure in tuned.failures]
        results = self._results_under(runner, own, untunable)
        if strict or not (results.models or label):
            runner.raise_first_error()
            raise_all([failure.reason for failure in results.failures])
        return results.copy_with(runs=[self._labelled(run, runner) for run in results.runs], tuning=tuned.tuning)

    def _results_under(self, runner: Runner, condition: Condition, earlier: Sequence[Failure]) -> Results:
        """`earlier` are the failures that had already put a model out of the study."""
        bases = {each.name: each.variant_of for each in self._entries}
        failures = [*earlier, *runner.failures([condition])]
        failures = [replace(failure, variant_of=bases.get(failure.model, "")) for failure in failures]
        return runner.results(condition.split, condition.models, failures).copy_with(focus=self.focus)

    def _labelled(self, run: Run, runner: Runner) -> Run:
        """Warn of a network that `neural` could not reach if it changed the others."""
        model = runner.entries[run.model].model
        shared = {name: value for name, value in self._neural.items() if name not in ("threads", "device")}
        has_reached = any(isinstance(each.model, Configurable) for each in runner.entries.values())
        is_missed = not isinstance(model, Configurable) and bool(run.parameters or run.curve)
        if is_missed and has_reached and shared not in ({}, {"preset": "standard"}):
            said = f"it is not built on rv.nn, so the settings for all neural models ({', '.join(shared)}) missed it."
            run = replace(run, warnings=(*run.warnings, Caution(said, question="tuning")))
        return run

    def _plans(self, runner: Runner) -> dict[str, Plan]:
        plans = {}
        if self._checked["robustness"] and not runner.split.study.is_validation:
            plans["robustness"] = checks.robustness.plan(self.data, self.split, self._protocols)
        if self._checked["placebos"]:
            models = [runner.entries[name].model for name in self._able("placebos", runner)]
            uses_content = any(getattr(model, "content", False) is True for model in models)
            plans["placebos"] = checks.placebos.plan(runner.split, self._placebo_kinds, uses_content=uses_content)
        if self._checked["convergence"]:
            has_validation = len(self.split.for_choosing.validation)
            splits = {"validation": self.split.for_validation} if has_validation else {}
            plans["convergence"] = Plan(splits, {})
        return plans

    def _obstacles(self, check: str, runner: Runner) -> dict[str, str]:
        """Return why each of the models that were named for a check cannot take part, or nothing if it can."""
        entries = {name: runner.entries[name] for name in self._checked[check] if name in runner.entries}
        if check == "convergence":
            return {name: checks.convergence.obstacle(self.split, each.model) for name, each in entries.items()}
        return {name: _FIXED if is_fixed(each) else "" for name, each in entries.items()}

    def _able(self, check: str, runner: Runner) -> list[str]:
        return [name for name, obstacle in self._obstacles(check, runner).items() if not obstacle]

    def _gather(self, check: str, plan: Plan, conditions: Sequence[Condition], own: Results) -> Conditions:
        assert self._tuned
        runner = self._tuned.runner
        skipped = plan.skipped | {name: why for name, why in self._obstacles(check, runner).items() if why}
        sound = [name for name in self._able(check, runner) if name in own.models]
        earlier = [failure for failure in own.failures if failure.model in self._checked[check]]
        results = {each.name: self._results_under(runner, each._replace(models=sound), earlier) for each in conditions}
        if check == "convergence":
            return self._train_longer(runner, results.get("validation"), skipped)
        if check == "robustness" and self._protocols is None and self.split.train.task == "click":
            results |= checks.robustness.reweighted(own.only(sound))
        return Conditions(results if sound else {}, skipped)

    def _train_longer(self, runner: Runner, seeds: Results | None, skipped: dict[str, str]) -> Conditions:
        """`seeds` are the networks' results on validation queries."""
        if seeds is None:
            return Conditions({}, skipped)
        validation = self.split.for_validation
        labels = {name: f"{name}, twice as long" for name in seeds.models}
        entries = {
            label: checks.convergence.doubled(runner.entries[name], runner.seeds[name][0])
            for name, label in labels.items()
        }
        longer = self._runner_for(validation, entries, [0], listed=False)
        longer.run([condition := Condition("", validation, list(entries))])
        found = self._results_under(longer, condition, [])
        results = {
            name: seeds.only([name]).copy_with(runs=[*seeds.of(name), *found.of(label)], failures=[], focus="")
            for name, label in labels.items()
            if label in found.models
        }
        failed = [name for name in self._able("convergence", runner) if name not in results]
        return Conditions(results, skipped | dict.fromkeys(failed, "a run failed"))

    def _run_periods(self, plan: Plan, *, strict: bool) -> Conditions:
        named = [each for each in self._entries if each.name in self._period_models]
        entries = [each for each in named if not is_fixed(each)]
        results = {}
        for name, split in plan.splits.items() if entries else ():
            if self._progress:
                print(name, file=sys.stderr)
            results[name] = self._score(self._tune(split, entries), [], strict=strict, label=name)
        return Conditions(results, plan.skipped | {each.name: _FIXED for each in named if is_fixed(each)})

    def _models_named(self, names: Iterable[str] | str, role: str = "A model to check") -> list[str]:
        chosen = [names] if isinstance(names, str) else list(names)
        if chosen == ["all"]:
            return self.names
        for name in chosen:
            require_choice(role, name, self.names)
        return [name for name in self.names if name in chosen]

    def _drop_optional_models(self, given: list[ModelEntry]) -> list[ModelEntry]:
        """Leave out the optional models that the data does not allow, and refuse any other such before training."""
        possible = []
        for each in given:
            if not (obstacle := obstacle_of(each, self.split.train)):
                possible.append(each)
            elif each.optional and each.name != self.focus:
                origin = self.split.study.origin.adding(notes=[f"{each.name} was left out. {obstacle}"])
                self.split = self.split.with_origin(origin)
                print(origin.notes[-1], file=sys.stderr)
            else:
                raise InputError(obstacle)
        return possible

    def _advise_on_seeds(self, entries: Sequence[ModelEntry]) -> None:
        counts = [
            len(self.seeds if each.seeds is None else checked_seeds(each.seeds))
            for each in entries
            if not is_deterministic(each.model) and not is_fixed(each)
        ]
        family = len(self.names) - 1
        if family and counts and min(counts) < seeds_for(family):
            effect = "a random model gets no verdict" if min(counts) == 1 else "real differences may be missed"
            print(
                f"With {count(min(counts), 'seed')} for {count(family, 'comparison')}, {effect}. "
                f"Use {10 if family > 10 else max(seeds_for(family), ENOUGH_SEEDS)} seeds or more.",
                file=sys.stderr,
            )


def _require_split_of(data: Dataset, split: Split) -> None:
    if split.protocol.split(data).fingerprint != split.fingerprint:
        raise InputError("The split was not made from this data. Pass the Dataset that was split.")


def require_focus(focus: str, names: Sequence[str]) -> None:
    if focus and focus not in names:
        raise InputError(
            f"The focus {focus!r} is not among the models. Add it, or set focus to another or to ''. "
            f"{suggest(focus, names)}"
        )
