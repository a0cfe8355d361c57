"""`Runner`: every (model, seed) on some folds, doing only what has not been done."""

import copy
import re
import sys
import traceback
import types
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any, NamedTuple

from receval_nb.common.errors import InputError, require_int
from receval_nb.experiment.job import Done, FirstFit, Fit, Job, Listener, OutsideJob, Scoring
from receval_nb.experiment.progress import Progress
from receval_nb.experiment.workers import spread
from receval_nb.models.lookup import ModelEntry
from receval_nb.models.outside.outside_model import OutsideModel
from receval_nb.models.outside.workspace import shared_workspace
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.interface import (
    default_search,
    info_of,
    is_deterministic,
    scoring_options,
    with_scoring_options,
)
from receval_nb.protocols.item_vectors import content_vectors
from receval_nb.results import QueryFeatures, Results
from receval_nb.results.run import Failure, Run, run_label
from receval_nb.results.top_lists import diversity
from receval_nb.store import saved_models
from receval_nb.store.identity import Identity, identify
from receval_nb.store.store import Slot, Store, cache_advice


class Interrupted(KeyboardInterrupt):
    """The user stopped the runs."""

    def _render_traceback_(self) -> list[str]:
        """A notebook shows this in place of the traceback."""
        return [str(self)]


class Condition(NamedTuple):
    """A fold and the models to score on it. The experiment's own has no name."""

    name: str
    fold: Fold
    models: Sequence[str]


class Runner:
    """Folds that share their training data share a fit, which stops early by the first one's validation."""

    def __init__(
        self,
        fold: Fold,
        entries: Mapping[str, ModelEntry],
        seeds: Sequence[int],
        store: Store | None,
        *,
        executor: Any = None,
        progress: bool = True,
        listed: bool = True,
        listeners: Sequence[Listener] = (),
    ) -> None:
        self.fold = fold
        self.entries = entries
        self.seeds = {name: _seeds_of(each, seeds, fold) for name, each in entries.items()}
        #: What each failed run raised, by its split's fingerprint, its model and its seed.
        self.errors: dict[tuple[str, str, int], Exception] = {}
        self._store = store
        self._executor = executor
        self._progress = progress
        self._listed = listed
        self._listeners = listeners
        self._runs: dict[tuple[str, str, int], Run] = {}
        #: Each model's fit under its first seed, if it is small and the store's folder lacks it.
        self._kept: dict[tuple[str, int], Fit] = {}
        #: What came of each fit before a refit, by its model's name, the refit's fingerprint, and its seed.
        self._first_fits: dict[tuple[str, str, int], FirstFit] = {}
        self._trained_on = {fold.fingerprint: fold}
        # All are taken before any model runs, since a run can change what a later hash would see.
        self._scorings: dict[str, Scoring] = {}
        self._fit_identities: dict[str, Identity] = {}
        for name in entries:
            self._identify(name)

    def run(self, conditions: Sequence[Condition]) -> None:
        """Do the runs that are missing. Failures are kept in `errors`, and tried again by the next call."""
        waiting = [self._without_stored_runs(job) for job in self._jobs(conditions)]
        jobs = [job for job in waiting if job.tested]
        total = len(waiting) + len(self._first_jobs(jobs))
        try:
            with ExitStack() as stack:
                bar = Progress(total, quiet=not self._progress or not waiting, listeners=self._listeners)
                stack.callback(bar.close)
                for job in waiting:
                    self._advise(job, bar)
                    if not job.tested:
                        bar.finish(f"{job.label}, from the store", was_stored=True)
                if any(isinstance(job, OutsideJob) for job in jobs):
                    workspace = stack.enter_context(shared_workspace(self._store.cache if self._store else None))
                    jobs = [replace(job, workspace=workspace) for job in jobs]
                for job, done in stack.enter_context(closing(self._done(jobs, self._executor, bar))):
                    self._receive(job, done)
                    del done  # or its fit would stay in memory beside the next
        except KeyboardInterrupt:
            raise Interrupted("Interrupted. The runs that had finished are kept: run this again to go on.") from None

    def fit(self, name: str, seed: int) -> Any:
        """Return a trained model that is the caller's to change: it is never the one that the kit scores."""
        if isinstance(self.entries[name].model, OutsideModel):
            raise InputError(f"{name} is trained outside the kit, which holds only its predictions.")
        if identify(self.entries[name].model) != self._scorings[name].identity:  # it was changed since
            self._identify(name)
            self._kept = {key: fit for key, fit in self._kept.items() if key[0] != name}
            self._first_fits = {key: fit for key, fit in self._first_fits.items() if key[0] != name}
        ((job, done),) = self._done(
            [self._job(self._trainer_of(name), seed, self.fold)],
            None,
            Progress(0, quiet=True, listeners=self._listeners),
        )
        if isinstance(done, Exception):
            raise done
        self._receive(job, done)
        assert done.fit
        fitted = copy.deepcopy(done.fit.model) if (job.name, seed) in self._kept else done.fit.model
        return with_scoring_options(fitted, self._scorings[name].options)

    def failures(self, conditions: Sequence[Condition]) -> list[Failure]:
        """A run that fails under several conditions is named under the first."""
        found: dict[tuple[str, int], Failure] = {}
        for condition, fold, models in conditions:
            for name, seed in self._with_seeds(models):
                if error := self.errors.get((fold.fingerprint, name, seed)):
                    found.setdefault((name, seed), Failure(name, seed, reason(error), condition, type(error).__name__))
        return list(found.values())

    def raise_first_error(self) -> None:
        for (_, name, seed), error in self.errors.items():
            error.add_note(f"It was raised by the model {name!r}, under seed {seed}.")
            raise error

    def results(self, fold: Fold, models: Sequence[str], failures: Sequence[Failure]) -> Results:
        """A model that failed under any seed is left out: the seeds that survive need not be typical."""
        failed = {failure.model for failure in failures}
        sound = [name for name in models if name not in failed]
        runs = [run for name in sound for run in self._labelled_runs(name, fold)]
        if fold is self.fold and self._listed and fold.train.has_content and fold.scored.queries.candidates is None:
            vectors = content_vectors(fold.train)
            runs = [replace(run, diversity=diversity(run, vectors)) for run in runs]
        return Results(
            fold.study,
            fold.scored.queries.users,
            fold.train.user_ids,
            runs,
            fold.scored.spared,
            traits=QueryFeatures.of(fold),
            cells={name: cell for name in sound if (cell := self.entries[name].cell)},
            failures=failures,
        )

    def _with_seeds(self, models: Sequence[str]) -> list[tuple[str, int]]:
        return [(name, seed) for name in models for seed in self.seeds[name]]

    def _identify(self, name: str) -> None:
        model = self.entries[name].model
        self._scorings[name] = scoring = Scoring(name, scoring_options(model), identify(model))
        self._fit_identities[name] = identify(with_scoring_options(model)) if scoring.options else scoring.identity

    def _trainer_of(self, name: str) -> str:
        """Return the first model whose fits are this one's too, since the two differ only in how they score."""

        def training(each: str) -> tuple[object, ...]:
            return self._fit_identities[each], self.seeds[each][0], self.entries[each].refresh

        if not self._scorings[name].options or self._fit_identities[name].unhashable:
            return name
        return next(other for other in self.entries if training(other) == training(name))

    def _jobs(self, conditions: Sequence[Condition]) -> list[Job]:
        tested: dict[tuple[str, str, int], dict[tuple[str, str], Fold]] = {}
        for _, fold, models in conditions:
            trained = self._fold_to_train_on(fold).fingerprint
            for name, seed in self._with_seeds(models):
                self.errors.pop((fold.fingerprint, name, seed), None)
                if (fold.fingerprint, name, seed) not in self._runs:
                    tested.setdefault((trained, self._trainer_of(name), seed), {})[name, fold.fingerprint] = fold
        return [
            replace(
                self._job(trainer, seed, self._trained_on[trained]),
                tested=list(folds.values()),
                scorings=[self._scorings[name] for name, _ in folds],
            )
            for (trained, trainer, seed), folds in tested.items()
        ]

    def _fold_to_train_on(self, fold: Fold) -> Fold:
        if fold.fingerprint not in self._trained_on:
            alike = (each for each in self._trained_on.values() if _training_of(each) == _training_of(fold))
            self._trained_on[fold.fingerprint] = next(alike, fold)
        return self._trained_on[fold.fingerprint]

    def _job(self, name: str, seed: int, trained: Fold, label: str = "") -> Job:
        """Return a job that only trains."""
        model = with_scoring_options(self.entries[name].model)
        label = label or run_label(name, seed, is_deterministic(model))
        slot = self._slot(name, seed, trained, label)
        kept = self._kept.get((name, seed)) if trained is self.fold else None
        if self._store and slot and not kept:
            kept = self._store.kept.get(slot.key("fit"))
        kind = OutsideJob if isinstance(model, OutsideModel) else Job
        identity, first_seed = self._fit_identities[name], self._first_seed(name, seed, trained)
        return kind(name, label, model, identity, seed, first_seed, trained, [], [], slot, self._listed, kept)

    def _first_seed(self, name: str, seed: int, trained: Fold) -> int:
        """Return the seed of a refit's first fit. The seeds of a network that cannot stop early share one."""
        is_shared = trained.first_fit and getattr(self.entries[name].model, "runs_all_epochs", False) is True
        return self.seeds[name][0] if is_shared else seed

    def _slot(self, name: str, seed: int, trained: Fold, label: str) -> Slot | None:
        entry, identity = self.entries[name], self._fit_identities[name]
        if not self._store or cache_advice(entry.model, identity):
            return None
        seeds = [seed, self._first_seed(name, seed, trained)] if trained.first_fit else [seed]
        return self._store.slot(identity, trained, seeds, label, refresh=entry.refresh)

    def _without_stored_runs(self, job: Job) -> Job:
        missing = []
        for fold, scoring in zip(job.tested, job.scorings, strict=True):
            slot = job.slot if job.stores_runs else None
            if slot and (run := slot.load_run(job.run_key(fold, scoring), scoring.name)):
                self._runs[fold.fingerprint, scoring.name, job.seed] = replace(run, cached=True)
            else:
                missing.append((fold, scoring))
        return replace(job, tested=[fold for fold, _ in missing], scorings=[scoring for _, scoring in missing])

    def _advise(self, job: Job, bar: Progress) -> None:
        """Say once how a model could be served from the cache. Its trials share its `key`."""
        key, remedy = self.entries[job.name].key or job.name, cache_advice(job.model, job.identity)
        if remedy and self._store and self._store.cache and key not in self._store.advised:
            self._store.advised.add(key)
            bar.say(f"{key} runs again each time. To keep its results in the cache, {remedy}.")

    def _first_jobs(self, jobs: Sequence[Job]) -> dict[tuple[str, str, int], Job]:
        """Return the fits that the refits among these jobs wait for."""
        firsts = {}
        for job in jobs:
            key = job.name, job.trained.fingerprint, job.first_seed
            is_known = job.fit or key in self._first_fits or key in firsts
            if job.trained.first_fit and job.needs_first_fit and not is_known:
                label = f"{run_label(job.name, job.first_seed, is_deterministic(job.model))}, before its refit"
                first = self._job(job.name, job.first_seed, job.trained.first_fit, label)
                firsts[key] = replace(first, workspace=job.workspace)
        return firsts

    def _done(
        self, jobs: list[Job], executor: Any, bar: Progress
    ) -> Generator[tuple[Job, Done | Exception], None, None]:
        """Yield what came of each job, as it finishes. A refit fails with the fit before it."""
        firsts = self._first_jobs(jobs)
        keys = {id(job): key for key, job in firsts.items()}
        errors = {}
        for first, done in spread(list(firsts.values()), executor, bar):
            if isinstance(done, Exception):
                errors[keys[id(first)]] = done
            else:
                self._store_unsent(first, done)
                self._first_fits[keys[id(first)]] = done.as_first_fit
            del done
        ready = []
        for job in jobs:
            if error := errors.get(key := (job.name, job.trained.fingerprint, job.first_seed)):
                bar.finish(f"{job.label} failed")
                yield job, error
            else:
                ready.append(replace(job, first_fit=self._first_fits.get(key, FirstFit())))
        yield from spread(ready, executor, bar)

    def _receive(self, job: Job, done: Done | Exception) -> None:
        runs = [done] * len(job.tested) if isinstance(done, Exception) else done.runs
        for fold, scoring, run in zip(job.tested, job.scorings, runs, strict=True):
            if isinstance(run, Exception):
                self._note_failure((fold.fingerprint, scoring.name, job.seed), run)
            else:
                self._runs[fold.fingerprint, scoring.name, job.seed] = run
        if isinstance(done, Exception):
            return
        self._store_unsent(job, done)
        is_wanted = job.trained is self.fold and (job.seed == self.seeds[job.name][0] or not job.tested)
        if is_wanted and self._listed and done.fit and not done.fit.is_stored and saved_models.is_small(done.fit.model):
            self._kept[job.name, job.seed] = done.fit
            if self._store and job.slot and job.stores_runs:
                self._store.kept[job.slot.key("fit")] = done.fit

    def _store_unsent(self, job: Job, done: Done) -> None:
        """Store what a worker could not, since it does not see the folder."""
        for key, stored in done.unsent.items() if self._store else ():
            assert self._store
            self._store.entries.put(key, stored, f"work on {job.label}")

    def _note_failure(self, run: tuple[str, str, int], error: Exception) -> None:
        """The traceback of a model's first error is shown, since the report will have its last line alone."""
        if self._progress and not isinstance(error, InputError) and all(name != run[1] for _, name, _ in self.errors):
            traceback.print_exception(error, file=sys.stderr)
        self.errors[run] = error

    def _labelled_runs(self, name: str, fold: Fold) -> list[Run]:
        entry = self.entries[name]
        model = entry.model
        settings = _plain_settings(model)
        listed = ", ".join(f"{option}={value!r}" for option, value in settings.items())
        labels: dict[str, Any] = {
            "info": info_of(model),
            "key": entry.key,
            "settings": settings,
            "description": f"{type(model).__name__}({listed})",
            "preset": str(getattr(model, "preset", "")),
            "reconstruction": getattr(model, "reconstruction", False) is True,
            "searchable": bool(default_search(model, fold.train)),
            "is_built_in": type(model).__module__.startswith("receval_nb.models.")
            and not isinstance(model, OutsideModel),
            "is_outside": isinstance(model, OutsideModel),
            "variant_of": entry.variant_of,
            "choice": entry.choice,
            "tried": entry.tried,
        }
        return [replace(self._runs[fold.fingerprint, name, seed], **labels) for seed in self.seeds[name]]


def _training_of(fold: Fold) -> tuple[str, str]:
    return (fold.first_fit or fold).training_hash, fold.training_hash


def reason(error: Exception) -> str:
    """An error in one line, fit for a report."""
    reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return " ".join(reason.split())[:900]


def _plain_settings(model: Any) -> dict[str, Any]:
    """Return the model's plain options. Anything that might be a path is left out, for blind review."""
    own = {**getattr(model, "__dict__", {}), **getattr(model, "module_options", {})}
    own |= getattr(model, "encoding_options", {})
    return {
        name: value.__name__ if isinstance(value, type | types.FunctionType) else value
        for name, value in (model.options if isinstance(model, OutsideModel) else own).items()
        if not name.startswith("_") and _is_shown(value)
    }


def checked_seeds(seeds: Iterable[int]) -> list[int]:
    listed = [require_int("Each seed", seed, 0) for seed in seeds] if isinstance(seeds, Iterable) else []
    if not listed or len(set(listed)) < len(listed):
        raise InputError(f"seeds must be a list of different whole numbers, such as [0, 1, 2, 3, 4], not {seeds!r}.")
    return listed


def _seeds_of(entry: ModelEntry, shared: Sequence[int], fold: Fold) -> Sequence[int]:
    seeds = shared if entry.seeds is None else checked_seeds(entry.seeds)
    if isinstance(entry.model, OutsideModel):
        seeds = entry.model.seeds_on(fold, seeds)
    return seeds[:1] if is_deterministic(entry.model) else seeds


def _is_shown(value: Any) -> bool:
    return isinstance(value, type | types.FunctionType) or (
        _is_simple(value) and bool(re.fullmatch(r"[\w .,+'()\[\]-]{1,60}", repr(value)))
    )


def _is_simple(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_simple, value))
    return value is None or isinstance(value, bool | int | float | str)
