"""The two ways to `Results`: run models on a split, or score predictions that were made elsewhere."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import pandas as pd

from receval_nb.common.errors import DataWarning, InputError, raise_all, require_choice, require_flag, require_int
from receval_nb.common.progress import Progress
from receval_nb.datasets.reading.formats import Tabular
from receval_nb.datasets.reading.sources import PathLike, Source
from receval_nb.models.names import make_model, resolve
from receval_nb.protocols.split import Split
from receval_nb.results import Results
from receval_nb.runs import check, scoring
from receval_nb.runs.cache import Cache, run_key
from receval_nb.runs.identity import UnhashableError, describe, model_hash
from receval_nb.runs.interface import is_deterministic
from receval_nb.runs.predictions import Predictions
from receval_nb.runs.run import Run, shallowest
from receval_nb.runs.truth import Truth, read_truth


def evaluate(
    split: Split,
    models: Any,
    *,
    seeds: Iterable[int] = (0, 1, 2, 3, 4),
    cache: PathLike | None = None,
    neural: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Results:
    """Fit and score each model under each seed. A deterministic model runs once.

    models
        A list, or a mapping from display name to model. A model is an object, a built-in name,
        "package.module:Class", or a mapping such as `{"model": "svd", "factors": 32}`, which may also
        have a "name", and "seeds" of its own.
    cache
        A folder that keeps each finished run, so that running again does only what is missing.
    neural
        Options for all built-in neural models, such as `{"preset": "paper"}`. A model's own come first.
    """
    if not isinstance(split, Split):
        raise InputError(
            f"evaluate needs a split, not a {type(split).__name__}. Make one with rv.NextItem().split(data)."
        )
    entries, shared = resolve(models, split.train.task, neural), _checked_seeds(seeds)
    jobs: list[tuple[str, int]] = []
    for name, (model, own, _) in entries.items():
        chosen = shared if own is None else _checked_seeds(own)
        jobs += [(name, seed) for seed in (chosen[:1] if is_deterministic(model) else chosen)]
    store = Cache(cache) if cache else None
    # All hashes are taken before any model runs, since a run can change what a later hash would see.
    hashes = {name: _hash(name, entry.model) if store else None for name, entry in entries.items()}
    runs = []
    with closing(Progress(len(jobs), quiet=not progress)) as bar:
        for name, seed in jobs:
            model, digest = entries[name].model, hashes[name]
            key = digest and run_key(split, digest, str(getattr(model, "device", "cpu")), seed)
            run = store.get(key, name) if store and key else None
            with bar.step(name + ("" if is_deterministic(model) else f", seed {seed}") + (", cached" if run else "")):
                if run is None:
                    run = scoring.run_model(split, name, model, seed, bar.within)
                    if store and key:
                        store.put(key, run)
            preset, rebuilt = str(getattr(model, "preset", "")), getattr(model, "reconstruction", False) is True
            runs.append(replace(run, description=describe(model), preset=preset, reconstruction=rebuilt))
    return Results(split.study, split.test.queries.users, split.train.user_ids, runs, split.test.spared)


def fit(split: Split, model: Any, *, seed: int = 0, neural: Mapping[str, Any] | None = None) -> Any:
    """A fitted copy of one model, to look into. `evaluate` keeps outcomes only, so this trains afresh."""
    ((name, entry),) = resolve([model], split.train.task, neural).items()
    return scoring.fit(split, name, entry.model, require_int("seed", seed, 0))[0]


def check_model(model: Any, split: Split | None = None, *, task: str = "ranking") -> list[str]:
    """Check a model's shape, finite scores, repeatability and independence from the batch.

    The model is fitted on `split`, or else on a small simulated log for `task` ("ranking" or "click").
    Only validation queries are scored. Returns the checks that passed; raises `InputError` otherwise.
    """
    require_choice("task", task, ("ranking", "click"))
    split = split or check.small_split(task)
    return check.check(make_model(model, split.train.task), split)


def score(
    truth: Split | Tabular,
    predictions: Mapping[str, Tabular | Sequence[Tabular]],
    *,
    cutoffs: Iterable[int] | None = None,
    metric: str = "",
    recipe: str = "",
    gauc_weights: str = "",
    deterministic: Iterable[str] = (),
    complete: bool = False,
    encoding: str | None = None,
    simulated: bool = False,
) -> Results:
    """Score predictions that were made elsewhere. docs/predictions.md describes the files.

    truth
        An exported split's folder, a `Split`, or a table of `user, item`, with `label` for clicks.
    predictions
        For each model, a table of `user, item, score` (or `rank`), or a list of them, one per seed.
    cutoffs, metric, recipe, gauc_weights
        As for the protocols. Unset, they are the split's, with cut-offs limited to what the lists support.
    deterministic
        The models that have no seed, so that their single file draws no caution.
    complete
        The lists were not cut at some k: the models recommend nothing beyond them.
    """
    if not isinstance(predictions, Mapping) or not predictions:
        raise InputError("Give predictions by model, like {'mine': ['seed0.csv', 'seed1.csv'], 'theirs': 'run.csv'}.")
    require_flag("complete", complete)
    fixed = [deterministic] if isinstance(deterministic, str) else list(deterministic)
    for name in fixed:
        require_choice("A deterministic model", name, list(map(str, predictions)))
    answers = read_truth(truth, encoding=encoding)
    runs, sources = _read_runs(answers, predictions, fixed, complete, encoding)

    origin = replace(answers.study.origin, simulated=simulated or answers.study.origin.simulated).adding(
        sources=sources
    )
    click = answers.study.measures.task == "click"
    if click and cutoffs is not None:
        raise InputError("The truth has labels, so it is scored with click metrics, which take no cutoffs.")
    users, user_ids = pd.factorize((answers.answers if click else answers.queries)["user"])
    usual, depth = answers.study.measures.cutoffs, shallowest(runs)
    if cutoffs is None and depth is not None and depth < usual[-1]:
        cutoffs = [k for k in usual if k <= depth] or [max(depth, 1)]
        said = f"The prediction lists support only cut-offs up to {depth}, so larger ones are not reported."
        origin = origin.adding(warnings=[said])
    results = Results(replace(answers.study, origin=origin), users, pd.Index(user_ids), runs, answers.spared)
    changes = {"cutoffs": cutoffs, "primary": metric, "recipe": recipe, "gauc_weights": gauc_weights}
    results = results.measured(**{name: value for name, value in changes.items() if value is not None and value != ""})
    for model in results.models:
        results.values(model, results.metrics[-1])  # an unsupported cut-off is refused now, not at first use
    for run in runs:
        for warning in run.warnings:
            warnings.warn(f"{run.model}: {warning}", DataWarning, stacklevel=2)
    return results


def _read_runs(
    truth: Truth, predictions: Mapping[str, Any], deterministic: list[str], complete: bool, encoding: str | None
) -> tuple[list[Run], list[Source]]:
    runs, sources, faults = [], [], []
    for name, given in predictions.items():
        files, hashes = list(given) if isinstance(given, list | tuple) else [given], []
        if not files or (name in deterministic and len(files) > 1):
            faults.append(
                f"Model {name!r} has {len(files)} files. Give one per seed, and just one if it is deterministic."
            )
        for seed, file in enumerate(files):
            try:
                read = Predictions(file, truth, encoding=encoding)
            except InputError as error:
                faults += error.faults
                continue
            outcome, source = read.outcome(complete=complete), read.table.source
            if source.sha256 in hashes:
                read.warnings.append("two of its files are the same, and are not two seeds.")
            hashes.append(source.sha256)
            sources.append(source)
            runs.append(
                Run(
                    model=str(name),
                    seed=seed,
                    deterministic=name in deterministic,
                    fingerprint=truth.study.fingerprint,
                    outcome=outcome,
                    description=source.name,
                    warnings=tuple(read.warnings),
                )
            )
    raise_all(faults)
    return runs, sources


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
            f"Model {name!r} runs uncached: it holds {error}, which cannot be hashed.", DataWarning, stacklevel=3
        )
        return None
