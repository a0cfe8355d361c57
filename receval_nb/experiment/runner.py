"""`Runner`: every (model, seed) on some splits, doing only what has not been done."""

import platform
import re
import sys
import traceback
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

from receval_nb.common.errors import DataWarning, InputError, require_int
from receval_nb.common.progress import Progress
from receval_nb.common.words import listing
from receval_nb.experiment import tracing
from receval_nb.experiment.identity import Identity, UnhashableError, identify
from receval_nb.experiment.job import Done, Fit, Job, scoring_hash
from receval_nb.experiment.store import Store, Stored
from receval_nb.experiment.workers import spread
from receval_nb.io.files import content_hash
from receval_nb.models.names import Contender
from receval_nb.protocols.interface import is_deterministic
from receval_nb.protocols.split import Split, training_hash, validation_hash
from receval_nb.report.blind import scrub
from receval_nb.results import Results, Traits
from receval_nb.results.run import Failure, Run
from receval_nb.results.run_file import read_run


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
    ) -> None:
        self.split = split
        self.contenders = contenders
        self.seeds = {name: _own_seeds(each, seeds) for name, each in contenders.items()}
        #: What each failed run raised, by its split's fingerprint, its model and its seed.
        self.errors: dict[tuple[str, str, int], Exception] = {}
        #: Each model's first fit, unless the store has it.
        self.kept: dict[tuple[str, int], Fit] = {}
        self._store = store
        self._executor = executor
        self._progress = progress
        self._runs: dict[tuple[str, str, int], Run] = {}
        self._trained_on = {split.fingerprint: split}
        self._hashes: dict[str, dict[str, str]] = {}
        self._used: dict[str, set[str]] = {name: set() for name in contenders}
        # All are taken before any model runs, since a run can change what a later hash would see.
        self._identities = {name: _identity(name, each.model, warn=bool(store)) for name, each in contenders.items()}
        self._last_state = self._state()

    def is_current(self) -> bool:
        """Whether the models' code and settings, and all that they used, are as they were after the last call."""
        return self._state() == self._last_state

    def run(self, conditions: Sequence[Condition]) -> None:
        """Failures are kept in `errors`, and tried again by the next call."""
        waiting = self._jobs(conditions)
        with closing(Progress(len(waiting), quiet=not self._progress or not waiting)) as bar:
            jobs = [job for job in (self._unstored(job, bar) for job in waiting) if job.tested]
            for job, done in spread(jobs, self._executor, bar):
                self._receive(job, done)
        self._last_state = self._state()

    def fit(self, name: str, seed: int) -> Any:
        done = (job := self._job(name, seed, self.split, [])).do()
        self._receive(job, done)
        assert done.fit
        if not done.fit.is_stored:
            self.kept[name, seed] = done.fit
        self._last_state = self._state()
        return done.fit.model

    def failures(self, conditions: Sequence[Condition]) -> list[Failure]:
        """A run that fails under several conditions is named under the first."""
        found: dict[tuple[str, int], Failure] = {}
        for condition, split, models in conditions:
            for name, seed in self._seeded(models):
                if error := self.errors.get((split.fingerprint, name, seed)):
                    found.setdefault((name, seed), Failure(name, seed, reason(error), condition))
        return list(found.values())

    def raise_first_error(self) -> None:
        for (_, name, seed), error in self.errors.items():
            error.add_note(f"It was raised by the model {name!r}, under seed {seed}.")
            raise error

    def results(self, split: Split, models: Sequence[str], failures: Sequence[Failure]) -> Results:
        """A model that failed under any seed is left out: the seeds that survive need not be typical."""
        failed = {failure.model for failure in failures}
        sound = [name for name in models if name not in failed]
        runs = [run for name in sound for run in self._labelled(name, split)]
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

    def _seeded(self, models: Sequence[str]) -> list[tuple[str, int]]:
        return [(name, seed) for name in models for seed in self.seeds[name]]

    def _jobs(self, conditions: Sequence[Condition]) -> list[Job]:
        tested: dict[tuple[str, str, int], dict[str, Split]] = {}
        for _, split, models in conditions:
            trained = self._trainer_of(split).fingerprint
            for name, seed in self._seeded(models):
                self.errors.pop((split.fingerprint, name, seed), None)
                if (split.fingerprint, name, seed) not in self._runs:
                    tested.setdefault((trained, name, seed), {})[split.fingerprint] = split
        return [
            self._job(name, seed, self._trained_on[trained], list(splits.values()))
            for (trained, name, seed), splits in tested.items()
        ]

    def _trainer_of(self, split: Split) -> Split:
        if split.fingerprint not in self._trained_on:
            training = self._data_hashes(split)["training data"]
            alike = (each for each in self._trained_on.values() if self._data_hashes(each)["training data"] == training)
            self._trained_on[split.fingerprint] = next(alike, split)
        return self._trained_on[split.fingerprint]

    def _data_hashes(self, split: Split) -> dict[str, str]:
        if split.fingerprint not in self._hashes:
            hashes = {"training data": training_hash(split), "validation queries or metric": validation_hash(split)}
            self._hashes[split.fingerprint] = hashes
        return self._hashes[split.fingerprint]

    def _job(self, name: str, seed: int, trained: Split, tested: list[Split]) -> Job:
        kept = self.kept.get((name, seed)) if trained is self.split else None
        job = Job(name, self.contenders[name].model, seed, trained, tested, self._identities[name], fit=kept)
        if not self._store or not job.identity:
            return job
        return replace(job, folder=self._store.folder, key=content_hash(self._causes(job), seed, platform.machine()))

    def _causes(self, job: Job) -> dict[str, str]:
        """All that decides a fit, but for the seed. The model's display name is no part of it."""
        assert job.identity
        own = {"settings": job.identity.settings, "code": job.identity.code, "libraries": job.identity.libraries}
        return self._data_hashes(job.trained) | own

    def _unstored(self, job: Job, bar: Progress) -> Job:
        """The job, less the runs that the store has. If some were expected there, say what changed."""
        if not self._store or not job.folder:
            return job
        missing, changes = [], []
        for split in job.tested:
            stored = self._store.get(job.run_key(split), f"run of {job.label}")
            stale = tracing.changed(stored.about["used"]) if stored else []
            if stored and not stale:
                run = read_run(stored.files["run.parquet"], job.name)
                self._runs[split.fingerprint, job.name, job.seed] = replace(run, cached=True)
                self._used[job.name] |= set(stored.about["used"])
            else:
                missing.append(split)
                changes += stale
        if job.trained is self.split and job.seed == self.seeds[job.name][0] and self._progress:
            changes += self._changes_since_last_time(job)
        if not missing:
            bar.finish(job.label, stored=True)
        elif changes:
            bar.say(f"{job.name} runs again, since {listing(dict.fromkeys(changes))} changed.")
        return replace(job, tested=missing)

    def _changes_since_last_time(self, job: Job) -> list[str]:
        """Against the last model that had this name on this dataset."""
        assert self._store
        now = {f"its {cause}": digest for cause, digest in self._causes(job).items()} | {
            "the scoring code": scoring_hash()
        }
        key = "notes/" + content_hash(job.name, self.split.study.title, self.split.train.task)
        last = self._store.get(key, f"note on {job.name}")
        if not last or last.about != now:
            self._store.put(key, Stored(now, {}), f"note on {job.name}")
        return [cause for cause in now if last and last.about.get(cause) != now[cause]]

    def _receive(self, job: Job, done: Done | Exception) -> None:
        if isinstance(done, Exception):
            done = Done({split.fingerprint: done for split in job.tested}, {}, {}, False, None)
        for fingerprint, run in done.runs.items():
            if isinstance(run, Exception):
                self._fail(job, fingerprint, run)
            else:
                self._runs[fingerprint, job.name, job.seed] = run
        for key, stored in done.unsent.items():
            assert self._store
            self._store.put(key, stored, f"work on {job.label}")
        self._used[job.name] |= set(done.used)
        first = job.trained is self.split and job.seed == self.seeds[job.name][0]
        if first and done.fit and not done.fit.is_stored:
            self.kept[job.name, job.seed] = done.fit

    def _fail(self, job: Job, fingerprint: str, error: Exception) -> None:
        """The traceback of a model's first error is shown, since the report will have its last line alone."""
        if self._progress and not isinstance(error, InputError) and all(name != job.name for _, name, _ in self.errors):
            traceback.print_exception(error, file=sys.stderr)
        self.errors[fingerprint, job.name, job.seed] = error

    def _labelled(self, name: str, split: Split) -> list[Run]:
        model = self.contenders[name].model
        identity = self._identities[name]
        imported = [key.partition(":")[2] for key in self._used[name] if key.startswith("module:")]
        outdated = [
            f"{module} was edited after it was imported, and these scores are the earlier code's. Restart the kernel."
            for module in tracing.edited({*imported, *(identity.homes if identity else ())})
        ]
        for warning in outdated:
            warnings.warn(f"{name}: {warning}", DataWarning, stacklevel=2)
        labels: dict[str, Any] = {
            "description": describe(model),
            "preset": str(getattr(model, "preset", "")),
            "reconstruction": getattr(model, "reconstruction", False) is True,
            "variant_of": self.contenders[name].variant_of,
            "choice": self.contenders[name].choice,
        }
        runs = (self._runs[split.fingerprint, name, seed] for seed in self.seeds[name])
        return [replace(run, warnings=(*run.warnings, *outdated), **labels) for run in runs]

    def _state(self) -> object:
        return [
            (_identity(name, each.model, warn=False), {key: tracing.state(key) for key in self._used[name]})
            for name, each in self.contenders.items()
        ]


def reason(error: Exception) -> str:
    """An error in one line, fit for a report."""
    said = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return scrub(" ".join(said.split()))[:500]


def describe(model: Any) -> str:
    """The class and its plain parameters. Anything that might be a path is left out, for blind review."""
    shown = {
        name: value.__name__ if isinstance(value, type) else value
        for name, value in [*getattr(model, "__dict__", {}).items(), *getattr(model, "module_options", {}).items()]
        if not name.startswith("_") and _is_shown(value)
    }
    return f"{type(model).__name__}({', '.join(f'{name}={value!r}' for name, value in shown.items())})"


def checked_seeds(seeds: Iterable[int]) -> list[int]:
    listed = [require_int("Each seed", seed, 0) for seed in seeds] if isinstance(seeds, Iterable) else []
    if not listed or len(set(listed)) < len(listed):
        raise InputError(f"seeds must be a list of different whole numbers, such as [0, 1, 2, 3, 4], not {seeds!r}.")
    return listed


def _own_seeds(contender: Contender, shared: Sequence[int]) -> Sequence[int]:
    seeds = shared if contender.seeds is None else checked_seeds(contender.seeds)
    return seeds[:1] if is_deterministic(contender.model) else seeds


def _is_shown(value: Any) -> bool:
    return isinstance(value, type) or (_is_simple(value) and bool(re.fullmatch(r"[\w .,+'()\[\]-]{1,60}", repr(value))))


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
