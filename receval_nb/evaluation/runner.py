"""`Runner`: every (model, seed) on some splits, doing only what the cache lacks."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from receval_nb.common.errors import DataWarning, InputError, require_choice, require_int
from receval_nb.common.files import content_hash
from receval_nb.common.progress import Progress
from receval_nb.datasets.reading.sources import PathLike
from receval_nb.evaluation.workers import Job, spread, wanted_executor
from receval_nb.models.names import resolve
from receval_nb.protocols.split import Split
from receval_nb.results import Results, Traits
from receval_nb.runs.cache import Cache, run_key
from receval_nb.runs.identity import UnhashableError, describe, model_hash
from receval_nb.runs.interface import is_deterministic
from receval_nb.runs.run import Run


class Runner:
    """It takes the arguments of `evaluate`. `only` names the models to run, or is "all"."""

    def __init__(
        self,
        split: Split,
        models: Any,
        *,
        seeds: Iterable[int] = (0, 1, 2, 3, 4),
        cache: PathLike | None = None,
        neural: Mapping[str, Any] | None = None,
        executor: Any = None,
        progress: bool = True,
        only: Iterable[str] | str = "all",
    ) -> None:
        require_split(split)
        self._executor, self._progress = wanted_executor(executor), progress
        neural = {**({} if self._executor is None else {"threads": 1}), **(neural or {})}
        self._entries, shared = resolve(models, split.train.task, neural), _checked_seeds(seeds)
        if (names := [only] if isinstance(only, str) else list(only)) != ["all"]:
            for name in names or [""]:
                require_choice("A model to check", name, list(self._entries))
            self._entries = {name: entry for name, entry in self._entries.items() if name in names}
        self._seeds: list[tuple[str, int]] = []
        for name, entry in self._entries.items():
            chosen = shared if entry.seeds is None else _checked_seeds(entry.seeds)
            self._seeds += [(name, seed) for seed in (chosen[:1] if is_deterministic(entry.model) else chosen)]
        self._cache = Cache(cache) if cache else None
        # All hashes are taken before any model runs, since a run can change what a later hash would see.
        self._hashes = {name: _hash(name, entry.model) if cache else None for name, entry in self._entries.items()}

    def run(self, splits: Mapping[str, Split]) -> dict[str, Results]:
        """Splits with the same training data share one fit, which stops early by the first one's validation."""
        groups: dict[str, dict[str, Split]] = {}
        for split in splits.values():
            groups.setdefault(_training_hash(split) if len(splits) > 1 else "", {}).setdefault(split.fingerprint, split)
        done: dict[tuple[str, str, int], Run] = {}
        with closing(Progress(len(groups) * len(self._seeds), quiet=not self._progress)) as bar:
            jobs = []
            for group in groups.values():
                for name, seed in self._seeds:
                    job = Job(next(iter(group.values())), list(group.values()), name, self._entries[name].model, seed)
                    done |= {(run.fingerprint, name, seed): run for run in self._cached(job)}
                    if missing := [each for each in job.tested if (each.fingerprint, name, seed) not in done]:
                        jobs.append(job._replace(tested=missing))
                    else:
                        bar.finish(f"{job.label}, cached")
            for job, runs in spread(jobs, self._executor, bar):
                for split, run in zip(job.tested, runs, strict=True):
                    done[split.fingerprint, job.name, job.seed] = run
                    if self._cache and (key := self._key(job, split)):
                        self._cache.put(key, run)
        return {
            label: self._results(split, [done[split.fingerprint, name, seed] for name, seed in self._seeds])
            for label, split in splits.items()
        }

    def _key(self, job: Job, split: Split) -> str | None:
        if (digest := self._hashes[job.name]) is None:
            return None
        digest = digest if split is job.trained else content_hash(digest, job.trained.fingerprint)
        return run_key(split, digest, str(getattr(job.model, "device", "cpu")), job.seed)

    def _cached(self, job: Job) -> list[Run]:
        keys = filter(None, (self._key(job, split) for split in job.tested))
        return list(filter(None, (self._cache.get(key, job.name) for key in keys))) if self._cache else []

    def _results(self, split: Split, runs: list[Run]) -> Results:
        def labelled(run: Run) -> Run:
            model = self._entries[run.model].model
            preset, rebuilt = str(getattr(model, "preset", "")), getattr(model, "reconstruction", False) is True
            return replace(run, description=describe(model), preset=preset, reconstruction=rebuilt)

        cells = {name: entry.cell for name, entry in self._entries.items() if entry.cell}
        users, ids = split.test.queries.users, split.train.user_ids
        return Results(
            split.study, users, ids, list(map(labelled, runs)), split.test.spared, traits=Traits.of(split), cells=cells
        )


def require_split(split: Any) -> None:
    if not isinstance(split, Split):
        raise InputError(f"This needs a split, not a {type(split).__name__}. Make one with rv.NextItem().split(data).")


def _training_hash(split: Split) -> str:
    """For splits of one dataset, whose categories and features follow from their ids."""
    train, rows = split.train, split.train.rows
    labelled = (
        [] if rows is None else [train.labels, rows.users, rows.candidates, rows.sequences.values, rows.sequences.start]
    )
    events = [train.users, train.items, train.times, train.friends, train.friend_times]
    return content_hash(list(train.user_ids), list(train.item_ids), train.context, *events, *labelled)


def _checked_seeds(seeds: Iterable[int]) -> list[int]:
    listed = [require_int("Each seed", seed, 0) for seed in seeds] if isinstance(seeds, Iterable) else []
    if not listed or len(set(listed)) < len(listed):
        raise InputError(f"seeds must be a list of different whole numbers, such as [0, 1, 2, 3, 4], not {seeds!r}.")
    return listed


def _hash(name: str, model: Any) -> str | None:
    try:
        return model_hash(model)
    except UnhashableError as error:
        warnings.warn(
            f"Model {name!r} runs uncached: it holds {error}, which cannot be hashed.", DataWarning, stacklevel=4
        )
        return None
