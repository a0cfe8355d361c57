"""`Experiment`: data, protocol, models and seeds, stated in one call."""

import importlib
import inspect
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import pandas as pd

from receval_nb.checks import CHECKS
from receval_nb.checks.check import Check, Plan, Study
from receval_nb.common.errors import DataWarning, InputError, checked, require_choice, require_int, suggest
from receval_nb.common.option_types import Names, Takes
from receval_nb.common.words import count, listing, several
from receval_nb.datasets.dataset import Dataset
from receval_nb.experiment import recommending, retrieval, tuning
from receval_nb.experiment.job import Listener
from receval_nb.experiment.progress import Forecast
from receval_nb.experiment.runner import Runner, checked_seeds
from receval_nb.experiment.study_run import Recipe, StudyRun, Tuned
from receval_nb.experiment.workers import wanted_executor, with_one_thread
from receval_nb.io.files import PathLike
from receval_nb.models.lookup import ModelEntry, is_fixed, listed, named, obstacle_of, resolve
from receval_nb.protocols.click import Click
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.interface import Configurable, is_deterministic
from receval_nb.protocols.next_item import NextItem
from receval_nb.protocols.split import Split
from receval_nb.results import Margin, Results, Tuning, cautions
from receval_nb.results.inspection import Inspection, inspect_user
from receval_nb.results.outcomes import STRONG_BASELINES
from receval_nb.results.tuning import DEFAULT_TRIALS
from receval_nb.stats.intervals import ENOUGH_SEEDS
from receval_nb.stats.sensitivity import seeds_for
from receval_nb.store import history
from receval_nb.store.store import Store

OnEpoch = Callable[[str, int, int, Mapping[str, float], float | None], object]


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
    version_label
        What tells this version of your model from the others in `rv.history`, such as "wider, without dropout".
    refresh
        The names of the models to train again, whatever the cache has; or "all".
    neural
        Options for all models built on `rv.nn`, such as `{"preset": "paper"}`. A model's own come first.
    trials, search
        The trials for each model that has a "search", on validation data alone. The built-in cheap baselines have one,
        over the options that you left open. `search="default"` gives one to every model on `rv.nn` too, without the
        options that `neural` sets. `search="none"` takes the baselines' away, and `trials=0` tunes nothing.
    executor
        Spreads the runs: a number of local processes, a Dask scheduler's address, a Dask client, or any
        `concurrent.futures` executor of processes. Each run then gets one thread unless `neural` sets threads.
    on_epoch
        A function that is called after each epoch with the model's name, the seed, the epoch, the named losses, and
        the validation score or None.
    progress
        Whether to show the runs as they finish.
    **checks
        The checks that train or score again, which docs/checks.md explains. After a run, each is an attribute, such as
        `experiment.periods`. All are planned at once, so a mistake in them is refused before any training.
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
        cache: Annotated[PathLike | None, Takes.PATH] = None,
        neural: Mapping[str, Any] | None = None,
        trials: int = DEFAULT_TRIALS,
        search: str = "",
        executor: Annotated[Any, Takes.NOTHING] = None,
        progress: Annotated[bool, Takes.NOTHING] = True,
        refresh: Names = (),
        version_label: str = "",
        on_epoch: Annotated[OnEpoch | None, Takes.NOTHING] = None,
        **checks: Any,
    ) -> None:
        if not isinstance(protocol, NextItem | Click | Split):
            raise InputError(f"The protocol must be rv.NextItem() or rv.Click(), not {protocol!r:.60}.")
        if search not in ("", "none") and not trials:
            raise InputError("search has no effect without trials. Set trials, for example to 10.")
        keywords = [keyword for check in CHECKS for keyword in check.keywords()]
        for keyword in checks:
            require_choice("An option of Experiment", keyword, [*keywords, *inspect.signature(Experiment).parameters])
        self.data = data
        self.seeds = checked_seeds(seeds)
        self.focus = focus
        self._version_label = checked("version_label", version_label, str)
        executor = wanted_executor(executor)
        self._store = Store(cache)
        if version_label and not self._store.cache:
            raise InputError("version_label has no effect without a cache, which keeps the history. Set cache.")
        self._workers = executor if isinstance(executor, int) else 1
        self._listeners: list[Listener] = [lambda end: on_epoch(*end[:5])] if on_epoch else []
        self._recipe = Recipe(
            seeds=self.seeds,
            trials=require_int("trials", trials, 0),
            search=search,
            neural=with_one_thread(neural, executor),
            focus=focus,
            progress=progress,
            runner_for=partial(Runner, store=self._store, executor=executor, progress=progress),
        )
        #: The data under the protocol.
        self.split = protocol if isinstance(protocol, Split) else self._make_split(protocol)
        possible = [*self._drop_optional_models(listed(models)), *retrieval.entry_for(self.split)]
        #: The models' display names.
        self.names = [each.name for each in possible]
        refreshed = named(refresh, self.names, "A model to refresh")
        self._entries = [each._replace(refresh=each.refresh or each.name in refreshed) for each in possible]
        searched = [each.name for each in self._entries if trials and isinstance(tuning.own_search(each), Mapping)]
        plain = [tuning.without_search(each) if trials else each for each in self._entries]
        self._untuned = resolve(plain, self.split.train.task, self._recipe.neural, unfinished=searched)
        require_focus(focus, [*self.names, *dict.fromkeys(each.cell[1] for each in self._entries if each.cell)])
        self._check_options = checks
        self._test_plans = self._plans(self.split)
        if isinstance(protocol, Split):
            self._require_split_of_data()
        self._tuned: Tuned | None = None
        self._results: Results | None = None
        #: The method that was last called to score queries, "validate" or "run", whether or not it finished.
        self._last_call = ""
        if progress:
            self._advise_on_seeds(list(self._untuned.values()))

    def __getattr__(self, name: str) -> Any:
        """Give a check of the last run under its name; or None, if the experiment does not have that check."""
        for check in CHECKS:
            if name == check.NAME:
                return check.of(self.results)
        raise AttributeError(f"An Experiment has no attribute {name!r}.")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(check.NAME for check in CHECKS)]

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
        if self.split.study.protocol.get("rerank") and self.split.validation_fold.scored.queries.candidates is None:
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
    def scored_split(self) -> Fold:
        """The fold that the last results are on: `split`, or after `validate` the fold of its validation queries."""
        return self.split.validation_fold if self._last_call == "validate" else self.split

    @property
    def _scored_entries(self) -> list[ModelEntry]:
        """Fixed predictions answer the test alone."""
        return [each for each in self._entries if self._last_call != "validate" or not is_fixed(each)]

    def _begin(self, call: str) -> None:
        self._last_call, self._results, self._tuned = call, None, None

    def _run(self, strict: bool) -> Results:
        fold, entries = self.scored_split, self._scored_entries
        plans = self._plans(fold) if fold.study.is_validation else self._test_plans
        listeners = list(self._listeners)
        if self._recipe.progress:
            listeners.append(Forecast(self._fits_of_networks(fold, plans.values()), self._workers))
        self._recipe = replace(self._recipe, runner_for=partial(self._recipe.runner_for, listeners=listeners))
        self._tuned = self._recipe.tuned(self.split, fold, entries)
        run = StudyRun(self._recipe, entries, self._tuned, plans.values(), strict=strict)
        ran = {check.NAME: check.run(plan, run) for check, plan in plans.items()}
        results = run.results
        if self._store.cache:
            results = history.record(self._store.cache, fold, results, self._version_label)
        obstacles = {key: obstacle_of(ModelEntry(key), fold.train) for key in STRONG_BASELINES[fold.train.task]}
        unsuited = {key: obstacle for key, obstacle in obstacles.items() if obstacle}
        self._results = results.copy_with(checks=ran, unsuited=unsuited, fold=fold)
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
        """Return the results of the last `validate` or `run`. If there was neither, run the experiment."""
        return self.results if self._last_call else self.run()

    @property
    def tuning(self) -> Tuning | None:
        """What the last run's search tried and chose; or None, if nothing was tuned."""
        return self.results.tuning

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
            runner = self._tuned_runner(name)
        else:
            try:
                entries = resolve([name], self.split.train.task, self._recipe.neural)
            except InputError as error:
                raise InputError(f"{error} This experiment has {several(self.names, 'model')}.") from None
            runner = self._recipe.runner(self.split, self.scored_split, entries)
            (name,) = entries
        return runner.fit(name, runner.seeds[name][0] if seed is None else require_int("seed", seed, 0))

    def recommend(self, name: str, k: int = 10, *, seed: int | None = None) -> pd.DataFrame:
        """Train a model on all events, at the settings that validation chose, and give each user a list.

        The protocol's filter applies to the whole log, and the items that it hides as seen are hidden here too.
        Nothing is scored, so this is no look at the test.

        Parameters
        ----------
        name
            One of the experiment's models.
        k
            The length of each list. Tied items come in the catalogue's order.
        seed
            By default, the model's first.

        Returns
        -------
        DataFrame
            user, rank, item, score and any title, under the original ids. With sessions, a list continues the last.
        """
        require_choice("The model", name, self.names)
        k = require_int("k", k, 1)
        fold = recommending.fold_to_recommend_from(self.split, self.data)
        tuned = self._tuned_runner(name)
        runner = self._recipe.runner_for(fold, {name: tuned.entries[name]}, self.seeds)
        model = runner.fit(name, runner.seeds[name][0] if seed is None else require_int("seed", seed, 0))
        return recommending.lists_of(name, model, fold, k)

    def _tuned_runner(self, name: str) -> Runner:
        """Return the runner that has this model at the settings that validation chose."""
        self._tuned = self._tuned or self._recipe.tuned(self.split, self.scored_split, self._scored_entries)
        require_choice("A model that could be tuned", name, list(self._tuned.runner.entries))
        return self._tuned.runner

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
        self,
        *,
        baseline: str = "",
        margin: Margin = None,
        title: str = "",
        about: str = "",
        command: str = "",
        source: str = "",
    ) -> Any:
        """Make the report on the last `run` or `validate`. It calls `run` if neither was ever called.

        Parameters
        ----------
        baseline, margin, title, about, command, source
            As for `rv.Report`.

        Returns
        -------
        Report
            Short for `rv.Report(results, ...)`.
        """
        make = importlib.import_module("receval_nb.report").Report  # reports lie above experiments
        return make(
            self._last_results(),
            baseline=baseline,
            margin=margin,
            title=title,
            about=about,
            command=command,
            source=source,
        )

    def _make_split(self, protocol: Any) -> Split:
        if isinstance(protocol, NextItem) and protocol.rerank is not None and isinstance(self.data, Dataset):
            return retrieval.split_with_lists(protocol, self.data, self._recipe.runner_for)
        return protocol.split(self.data)

    def _require_split_of_data(self) -> None:
        """Raise an error if the experiment's split is not of its data, which a check has split again."""
        folds = [fold for plan in self._test_plans.values() for fold in (*plan.folds.values(), *plan.splits.values())]
        has_split_again = any(fold.protocol is not self.split.protocol for fold in folds if isinstance(fold, Split))
        if has_split_again and self._make_split(self.split.protocol).fingerprint != self.split.fingerprint:
            raise InputError("The split was not made from this data. Pass the Dataset that was split.")

    def _plans(self, fold: Fold) -> dict[type[Check], Plan]:
        study = Study(self.data, self.split, fold, self._untuned, self.focus, self._make_split)
        plans = {}
        for check in CHECKS:
            options = {name: self._check_options[name] for name in check.keywords() if name in self._check_options}
            if plan := check.plan(study, **options):
                plans[check] = plan
        return plans

    def _fits_of_networks(self, fold: Fold, plans: Iterable[Plan]) -> int:
        """Return the most fits of networks that the study needs, with its repeats on other splits."""
        fits = 0
        for entry in self._entries:
            model, search = self._untuned[entry.name].model, tuning.own_search(entry) or self._recipe.search
            if isinstance(model, Configurable) or isinstance(search, Mapping):
                seeds = len(entry.seeds or self.seeds)
                first_fits = 1 if getattr(model, "runs_all_epochs", False) else seeds
                one_study = seeds + 1 + (0 if search in ("", "none") else self._recipe.trials)
                repeats = sum(len(plan.splits) for plan in plans if entry.name in plan.models)
                fits += one_study + (first_fits if fold.first_fit else 0) + repeats * (one_study + first_fits)
        return fits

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


def require_focus(focus: str, names: Sequence[str]) -> None:
    if focus and focus not in names:
        raise InputError(
            f"The focus {focus!r} is not among the models. Add it, or set focus to another or to ''. "
            f"{suggest(focus, names)}"
        )
