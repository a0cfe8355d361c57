"""A search over models' options, on validation data alone and with one budget for all."""

import importlib.util
import math
import warnings
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError, require_int
from receval_nb.common.files import content_hash
from receval_nb.common.progress import Progress
from receval_nb.datasets.reading.sources import PathLike
from receval_nb.evaluation.models import evaluate
from receval_nb.evaluation.runner import require_split
from receval_nb.metrics.measures import direction
from receval_nb.models.names import Entry, listed, resolve
from receval_nb.protocols.split import Split
from receval_nb.results import Tuning


def tune(
    split: Split,
    models: Any,
    *,
    trials: int = 20,
    seed: int = 0,
    cache: PathLike | None = None,
    neural: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Tuning:
    """Give each model that has a "search" the same number of trials of Optuna's TPE, with one seed.

    A search gives each option a list of choices or a range, as in
    `{"model": "svd", "search": {"factors": {"low": 8, "high": 256, "log": True}}}`.
    The sampler is seeded and each trial is cached, so running again, even with more trials, resumes.
    """
    require_split(split)
    require_int("trials", trials, 1)
    if importlib.util.find_spec("optuna") is None:
        raise InputError('Tuning needs Optuna. In the project\'s folder, run: pip install ".[tune]"')
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # about Optuna's own bar, which is not shown
        importlib.import_module("optuna")
    if not len(split.validation):
        raise InputError("This split has no validation queries to tune on. Choose another holdout or filter.")
    given = listed(models)
    spaces = {name: entry["search"] for name, entry, _ in given if isinstance(entry, Mapping) and "search" in entry}
    if not spaces:
        raise InputError("No model has a search. Add one, like {model: svd, search: {factors: [16, 32, 64]}}.")
    ranges = {name: _distributions(name, space) for name, space in spaces.items()}
    fixed = [{k: v for k, v in entry.items() if k != "search"} if name in spaces else entry for name, entry, _ in given]
    entries = dict(zip((name for name, _, _ in given), fixed, strict=True))
    if len(entries) < len(given):
        raise InputError("Two models have one name. Give each model a name of its own.")

    # The test part is not in this split, so nothing that follows can see it.
    blind = replace(
        split,
        test=split.validation,
        study=replace(split.study, fingerprint=content_hash(split.fingerprint, "validation")),
    )
    rows, chosen = [], {}
    with closing(Progress(trials * len(spaces), quiet=not progress)) as bar:
        for name in spaces:
            rows += (
                own := _search(
                    blind, name, entries[name], ranges[name], trials, seed, bar, {"cache": cache, "neural": neural}
                )
            )
            if not (scored := [row for row in own if not row["error"]]):
                raise InputError(f"Every trial of {name} failed. The first said: {own[0]['error']}")
            chosen[name] = max(scored, key=lambda row: row["validation"] * direction(split.study.measures.primary))[
                "options"
            ]
            entries[name] = entries[name] | chosen[name]
    made = resolve(entries, split.train.task, neural)
    tuned = {name: Entry(made[name].model, made[name].seeds, cell) for name, _, cell in given}
    return Tuning(tuned, spaces, chosen, pd.DataFrame(rows), trials, split.study.measures.primary, split.fingerprint)


def _search(
    blind: Split,
    name: str,
    entry: dict[str, Any],
    ranges: dict[str, Any],
    trials: int,
    seed: int,
    bar: Progress,
    options: dict[str, Any],
) -> list[dict[str, Any]]:
    import optuna

    metric, verbosity, rows = blind.study.measures.primary, optuna.logging.get_verbosity(), []
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        study = optuna.create_study(
            direction="maximize", sampler=optuna.samplers.TPESampler(seed=require_int("seed", seed, 0))
        )
        for number in range(1, trials + 1):
            trial, value, error = study.ask({key: each for key, (each, _) in ranges.items()}), math.nan, ""
            values = {
                key: choices[trial.params[key]] if choices else trial.params[key]
                for key, (_, choices) in ranges.items()
            }
            with bar.step(f"{name}, trial {number}"):
                try:
                    results = evaluate(
                        blind, {name: entry | values | {"seeds": [seed]}}, executor=1, progress=False, **options
                    )
                    value = float(results.values(name, metric).mean())
                except InputError as fault:  # such as divergence; the trial is spent
                    error = str(fault)
            if math.isnan(value):
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
                error = error or f"{metric} is undefined."
            else:
                study.tell(trial, value * direction(metric))
            rows.append({"model": name, "trial": number, "options": values, "validation": value, "error": error})
    finally:
        optuna.logging.set_verbosity(verbosity)
    return rows


def _distributions(name: str, space: Any) -> dict[str, tuple[Any, list[Any]]]:
    """For each option, Optuna's distribution, and the choices if it draws their places."""
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    def one(given: Any) -> tuple[Any, list[Any]]:
        if isinstance(given, list | tuple):
            return CategoricalDistribution(range(len(given))), list(given)
        whole = isinstance(given["low"], int) and isinstance(given["high"], int)
        return (IntDistribution if whole else FloatDistribution)(**given), []

    try:
        if not space:
            raise ValueError("it is empty")
        return {option: one(given) for option, given in space.items()}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"The search of {name} cannot be read ({error}). Give each option a list of choices, "
            "or a range like {low: 0.001, high: 0.1, log: true}."
        ) from None
