"""`Runner`: every (model, seed) on some splits, doing only what has not been done."""

import copy
import re
import sys
import traceback
import types
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

from receval_nb.common.cautions import Caution
from receval_nb.common.errors import DataWarning, InputError, require_int
from receval_nb.common.words import listing
from receval_nb.experiment.job import Done, Job
from receval_nb.experiment.progress import Progress
from receval_nb.experiment.workers import spread
from receval_nb.models.lookup import Contender
from receval_nb.models.outside.outside_model import OutsideModel
from receval_nb.protocols.interface import Configurable, info_of, is_deterministic
from receval_nb.protocols.item_vectors import content_vectors
from receval_nb.protocols.split import Split
from receval_nb.results import Results, Traits
from receval_nb.results.run import Failure, Run
from receval_nb.results.top_lists import diversity
from receval_nb.store import saved_models, tracing
from receval_nb.store.identity import Identity, UnhashableError, identify
from receval_nb.store.store import Fit, Shelf, Store

_EDITED = "was edited after it was imported, and these scores are the earlier code's."
_UNSEEN = (
    "will train again each time, since its code names {}, and the kit cannot see what that gives. A method cache_key() "
    "that returns all that the model depends on would spare it."
)


class Interrupted(KeyboardInterrupt):
    """The user stopped the runs."""

    def _render_traceback_(self) -> list[str]:
        """A notebook shows this in place of the traceback."""
        return [str(self)]


class Condition(NamedTuple):
    """A split and the models to score on it. The experiment's own has no name."""

    name: str
    split: Split
    models: Sequence[str]


class Runner:
    """Splits that share their training data share a fit, which stops early by the first one's validation."""

    def __init__(
        self,
        split: Split,
        contenders: Mapping[str, Contender],
        seeds: Sequence[int],
        store: Store | None,
        *,
        executor: Any = None,
        progress: bool = True,
        listed: bool = True,
    ) -> None:
        self.split = split
        self.contenders = contenders
        self.seeds = {name: _seeds_of(each, seeds, split) for name, each in contenders.items()}
        #: What each failed run raised, by its split's fingerprint, its model and its seed.
        self.errors: dict[tuple[str, str, int], Exception] = {}
        #: Each model's first fit, if it is small and the store lacks it.
        self.kept: dict[tuple[str, int], Fit] = {}
        self._store = store
        self._executor = executor
        self._progress = progress
        self._listed = listed
        self._runs: dict[tuple[str, str, int], Run] = {}
        self._shelves: dict[tuple[Identity, str], Shelf] = {}
        self._trained_on = {split.fingerprint: split}
        self._used: dict[str, set[str]] = {name: set() for name in contenders}
        # All are taken before any model runs, since a run can change what a later hash would see.
        self._identities = {name: _identity(name, each.model, warn=bool(store)) for name, each in contenders.items()}
        self._last_state = self._state()

    def is_current(self) -> bool:
        """Whether the models' code and settings, and all that they used, are as they were after the last call."""
        return self._state() == self._last_state

    def forget_doubtful_runs(self) -> None:
        """Drop the runs of each model that may have changed in a way that the kit cannot see."""
        for name, identity in self._identities.items():
            is_unwatched = not self._store and identity and identity.reads_files and not identity.is_vouched_for
            if is_unwatched or tracing.names_of(self._used[name], "unseen"):
                self._runs = {key: run for key, run in self._runs.items() if key[1] != name}
                self.kept = {key: fit for key, fit in self.kept.items() if key[0] != name}
                self._shelves = {key: shelf for key, shelf in self._shelves.items() if key[0] != identity}

    def run(self, conditions: Sequence[Condition]) -> None:
        """Do the runs that are missing. Failures are kept in `errors`, and tried again by the next call."""
        waiting = self._jobs(conditions)
        try:
            with closing(Progress(len(waiting), quiet=not self._progress or not waiting)) as bar:
                jobs = [job for job in (self._load_stored_runs(job, bar) for job in waiting) if job.tested]
                for job, done in spread(jobs, self._executor, bar):
                    self._receive(job, done)
                    del done  # or its fit would stay in memory beside the next
        except KeyboardInterrupt:
            raise Interrupted("Interrupted. The runs that had finished are kept: run this again to go on.") from None
        finally:
            self._last_state = self._state()

    def fit(self, name: str, seed: int) -> Any:
        """Return a trained model that is the caller's to change: it is never the one that the kit scores."""
        if isinstance(self.contenders[name].model, OutsideModel):
            raise InputError(f"{name} is trained outside the kit, which holds only its predictions.")
        done = (job := self._job(name, seed, self.split, [])).do()
        self._receive(job, done)
        assert done.fit
        self._last_state = self._state()
        return copy.deepcopy(done.fit.model) if (name, seed) in self.kept else done.fit.model

    def failures(self, conditions: Sequence[Condition]) -> list[Failure]:
        """A run that fails under several conditions is named under the first."""
        found: dict[tuple[str, int], Failure] = {}
        for condition, split, models in conditions:
            for name, seed in self._with_seeds(models):
                if error := self.errors.get((split.fingerprint, name, seed)):
                    found.setdefault((name, seed), Failure(name, seed, reason(error), condition, type(error).__name__))
        return list(found.values())

    def raise_first_error(self) -> None:
        for (_, name, seed), error in self.errors.items():
            error.add_note(f"It was raised by the model {name!r}, under seed {seed}.")
            raise error

    def results(self, split: Split, models: Sequence[str], failures: Sequence[Failure]) -> Results:
        """A model that failed under any seed is left out: the seeds that survive need not be typical."""
        failed = {failure.model for failure in failures}
        sound = [name for name in models if name not in failed]
        runs = [run for name in sound for run in self._labelled_runs(name, split)]
        if split is self.split and self._listed and split.train.has_content and split.test.queries.candidates is None:
            vectors = content_vectors(split.train)
            runs = [replace(run, diversity=diversity(run, vectors)) for run in runs]
        return Results(
            split.study,
            split.test.queries.users,
            split.train.user_ids,
            runs,
            split.test.spared,
            traits=Traits.of(split),
            cells={name: cell for name in sound if (cell := self.contenders[name].cell)},
            failures=failures,
        )

    def _with_seeds(self, models: Sequence[str]) -> list[tuple[str, int]]:
        return [(name, seed) for name in models for seed in self.seeds[name]]

    def _jobs(self, conditions: Sequence[Condition]) -> list[Job]:
        tested: dict[tuple[str, str, int], dict[str, Split]] = {}
        for _, split, models in conditions:
            trained = self._split_to_train_on(split).fingerprint
            for name, seed in self._with_seeds(models):
                self.errors.pop((split.fingerprint, name, seed), None)
                if (split.fingerprint, name, seed) not in self._runs:
                    tested.setdefault((trained, name, seed), {})[split.fingerprint] = split
        return [
            self._job(name, seed, self._trained_on[trained], list(splits.values()))
            for (trained, name, seed), splits in tested.items()
        ]

    def _split_to_train_on(self, split: Split) -> Split:
        if split.fingerprint not in self._trained_on:
            alike = (each for each in self._trained_on.values() if _training_of(each) == _training_of(split))
            self._trained_on[split.fingerprint] = next(alike, split)
        return self._trained_on[split.fingerprint]

    def _job(self, name: str, seed: int, trained: Split, tested: list[Split]) -> Job:
        kept = self.kept.get((name, seed)) if trained is self.split else None
        identity = self._identities[name]
        job = Job(name, self.contenders[name].model, seed, trained, tested, identity, fit=kept, listed=self._listed)
        if shelf := self._shelf(name, trained):
            job = replace(job, slot=shelf.slot(seed, job.label))
        if trained.first_fit and (shelf := self._shelf(name, trained.first_fit)):
            job = replace(job, first_slot=shelf.slot(seed, f"{job.label}, first fit"))
        return job

    def _shelf(self, name: str, trained: Split) -> Shelf | None:
        if not self._store or not (identity := self._identities[name]):
            return None
        if (identity, trained.fingerprint) not in self._shelves:
            contender = self.contenders[name]
            self._shelves[identity, trained.fingerprint] = self._store.shelf(
                identity, trained, name, refresh=contender.refresh, always=isinstance(contender.model, Configurable)
            )
        return self._shelves[identity, trained.fingerprint]

    def _load_stored_runs(self, job: Job, bar: Progress) -> Job:
        """Return the job, less the runs that the store has. If some were expected there, say what changed."""
        if not job.slot or not (shelf := self._shelf(job.name, job.trained)):
            return job
        missing = []
        for split in job.tested:
            if stored := job.slot.load_run(split, job.name, listed=self._listed):
                self._runs[split.fingerprint, job.name, job.seed] = replace(stored[0], cached=True)
                self._used[job.name] |= set(stored[1])
            else:
                missing.append(split)
        changes = self._changes(job, shelf) if self._is_first(job) and self._progress else []
        if not missing:
            bar.finish(job.label, stored=True)
        elif changes:
            bar.say(f"{job.name} runs again, since {listing(dict.fromkeys(changes))} changed.")
        return replace(job, tested=missing)

    def _changes(self, job: Job, shelf: Shelf) -> list[str]:
        assert self._store
        return [*shelf.changes, *self._store.changes_since_last_time(job.name, shelf.identity, job.trained)]

    def _is_first(self, job: Job) -> bool:
        return job.trained is self.split and job.seed == self.seeds[job.name][0]

    def _receive(self, job: Job, done: Done | Exception) -> None:
        if isinstance(done, Exception):
            done = Done({split.fingerprint: done for split in job.tested}, {}, {}, False, None)
        for fingerprint, run in done.runs.items():
            if isinstance(run, Exception):
                self._note_failure(job, fingerprint, run)
            else:
                self._runs[fingerprint, job.name, job.seed] = run
        if self._store and job.slot and (shelf := self._shelf(job.name, job.trained)):
            self._store.take_unsent(job.slot, done.unsent)
            shelf.note(done.used, done.seconds)
            if job.trained.first_fit and (first_shelf := self._shelf(job.name, job.trained.first_fit)):
                first_shelf.note(done.used, done.seconds)
            if self._is_first(job) and (unseen := tracing.names_of(done.used, "unseen")):
                warnings.warn(f"{job.name} {_UNSEEN.format(listing(unseen))}", DataWarning, stacklevel=2)
        self._used[job.name] |= set(done.used)
        is_wanted = self._is_first(job) or not job.tested
        if is_wanted and done.fit and not done.fit.is_stored and saved_models.is_small(done.fit.model):
            self.kept[job.name, job.seed] = done.fit

    def _note_failure(self, job: Job, fingerprint: str, error: Exception) -> None:
        """The traceback of a model's first error is shown, since the report will have its last line alone."""
        if self._progress and not isinstance(error, InputError) and all(name != job.name for _, name, _ in self.errors):
            traceback.print_exception(error, file=sys.stderr)
        self.errors[fingerprint, job.name, job.seed] = error

    def _labelled_runs(self, name: str, split: Split) -> list[Run]:
        contender = self.contenders[name]
        model = contender.model
        identity = self._identities[name]
        imported = tracing.names_of(self._used[name], "module")
        outdated = [
            Caution(f"{module} {_EDITED}", "Restart the kernel.")
            for module in tracing.edited({*imported, *(identity.homes if identity else ())})
        ]
        for warning in outdated:
            warnings.warn(f"{name}: {warning}", DataWarning, stacklevel=2)
        settings = _plain_settings(model)
        listed = ", ".join(f"{option}={value!r}" for option, value in settings.items())
        labels: dict[str, Any] = {
            "info": info_of(model),
            "key": contender.key,
            "settings": settings,
            "description": f"{type(model).__name__}({listed})",
            "preset": str(getattr(model, "preset", "")),
            "reconstruction": getattr(model, "reconstruction", False) is True,
            "searchable": bool(getattr(model, "SEARCH", None)),
            "is_outside": isinstance(model, OutsideModel),
            "variant_of": contender.variant_of,
            "choice": contender.choice,
            "tried": contender.tried,
        }
        runs = (self._runs[split.fingerprint, name, seed] for seed in self.seeds[name])
        return [replace(run, warnings=(*run.warnings, *outdated), **labels) for run in runs]

    def _state(self) -> object:
        return [
            (_identity(name, each.model, warn=False), {key: tracing.state(key) for key in self._used[name]})
            for name, each in self.contenders.items()
        ]


def _training_of(split: Split) -> tuple[str, str]:
    return split.for_choosing.training_hash, split.training_hash


def reason(error: Exception) -> str:
    """An error in one line, fit for a report."""
    said = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return " ".join(said.split())[:900]


def _plain_settings(model: Any) -> dict[str, Any]:
    """Return the model's plain options. Anything that might be a path is left out, for blind review."""
    own = {**getattr(model, "__dict__", {}), **getattr(model, "module_options", {})}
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


def _seeds_of(contender: Contender, shared: Sequence[int], split: Split) -> Sequence[int]:
    seeds = shared if contender.seeds is None else checked_seeds(contender.seeds)
    if isinstance(contender.model, OutsideModel):
        seeds = contender.model.seeds_on(split, seeds)
    return seeds[:1] if is_deterministic(contender.model) else seeds


def _is_shown(value: Any) -> bool:
    return isinstance(value, type | types.FunctionType) or (
        _is_simple(value) and bool(re.fullmatch(r"[\w .,+'()\[\]-]{1,60}", repr(value)))
    )


def _is_simple(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_simple, value))
    return value is None or isinstance(value, bool | int | float | str)


def _identity(name: str, model: Any, *, warn: bool) -> Identity | None:
    try:
        identity = identify(model)
    except UnhashableError as error:
        if warn:
            said = (
                f"Model {name!r} runs uncached: it holds {error}, which cannot be hashed. "
                "Make that in fit, or give the model a cache_key()."
            )
            warnings.warn(said, DataWarning, stacklevel=2)
        return None
    tracing.edited(identity.homes)  # so that a later edit is noticed
    return identity
