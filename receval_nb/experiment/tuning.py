"""A search over models' options, on validation data alone and with one budget for all."""

import importlib.util
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError, require_int
from receval_nb.common.progress import Progress
from receval_nb.experiment.runner import Condition, Runner
from receval_nb.experiment.store import Store
from receval_nb.io.files import content_hash
from receval_nb.metrics.records import direction
from receval_nb.models.names import Contender, made
from receval_nb.protocols.split import Split
from receval_nb.results import Tuning
from receval_nb.results.run import Failure


def search(
    split: Split,
    given: Sequence[Contender],
    trials: int,
    seed: int,
    store: Store | None,
    neural: Mapping[str, Any] | None,
    progress: bool,
) -> tuple[Tuning, list[Failure]]:
    """A model whose every trial fails is left out, and is among the failures."""
    spaces = {
        each.name: each.model["search"] for each in given if isinstance(each.model, Mapping) and "search" in each.model
    }
    _require_ready(split, given, spaces)
    ranges = {name: _distributions(name, space) for name, space in spaces.items()}
    task, metric = split.train.task, split.study.measures.primary
    models = {each.name: each if each.name in spaces else made(each, task, neural) for each in given}
    # The test part is not in this split, so nothing that follows can see it.
    study = replace(split.study, fingerprint=content_hash(split.fingerprint, "validation"))
    blind = replace(split, test=split.validation, study=study)

    def with_options(name: str, options: Mapping[str, Any]) -> Contender:
        fixed = {option: value for option, value in models[name].model.items() if option != "search"}
        return made(models[name]._replace(model=fixed | dict(options)), task, neural)

    def validation(name: str, options: Mapping[str, Any]) -> float:
        runner = Runner(blind, {name: with_options(name, options)._replace(seeds=None)}, [seed], store, progress=False)
        runner.run([condition := Condition("", blind, [name])])
        for failure in runner.failures([condition]):
            raise InputError(failure.reason)
        return float(runner.results(blind, [name], []).values(name, metric).mean())

    rows, chosen, failures = [], {}, []
    with closing(Progress(trials * len(spaces), quiet=not progress)) as bar:
        for name in spaces:
            own = _trials(name, ranges[name], validation, metric, trials, require_int("seed", seed, 0), bar)
            if scored := [row for row in own if not row["error"]]:
                rows += own
                chosen[name] = max(scored, key=lambda row: row["validation"] * direction(metric))["options"]
                models[name] = with_options(name, chosen[name])
            else:
                failures.append(Failure(name, None, f"Every trial of {name} failed. The first said: {own[0]['error']}"))
                del models[name]
    table = pd.DataFrame(rows, columns=["model", "trial", "options", "validation", "error"])
    return Tuning(models, spaces, chosen, table, trials, metric, split.fingerprint), failures


def _require_ready(split: Split, given: Sequence[Contender], spaces: Mapping[str, Any]) -> None:
    if importlib.util.find_spec("optuna") is None:
        raise InputError('Tuning needs Optuna. In the project\'s folder, run: pip install ".[tune]"')
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # about Optuna's own bar, which is not shown
        importlib.import_module("optuna")
    if not len(split.validation):
        raise InputError("This split has no validation queries to tune on. Choose another holdout or filter.")
    if not spaces:
        raise InputError("No model has a search. Add one, like {model: svd, search: {factors: [16, 32, 64]}}.")
    if len({each.name for each in given}) < len(given):
        raise InputError("Two models have one name. Give each model a name of its own.")


def _trials(
    name: str,
    ranges: dict[str, Any],
    validation: Callable[[str, Mapping[str, Any]], float],
    metric: str,
    trials: int,
    seed: int,
    bar: Progress,
) -> list[dict[str, Any]]:
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    rows = []
    try:
        sampler = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
        for number in range(1, trials + 1):
            trial = sampler.ask({key: distribution for key, (distribution, _) in ranges.items()})
            drawn = trial.params
            options = {key: choices[drawn[key]] if choices else drawn[key] for key, (_, choices) in ranges.items()}
            bar.start(label := f"{name}, trial {number}")
            try:
                value = validation(name, options)
                error = f"{metric} is undefined." if math.isnan(value) else ""
            except InputError as fault:  # such as divergence; the trial is spent
                value = math.nan
                error = str(fault)
            bar.finish(label)
            if error:
                sampler.tell(trial, state=optuna.trial.TrialState.FAIL)
            else:
                sampler.tell(trial, value * direction(metric))
            rows.append({"model": name, "trial": number, "options": options, "validation": value, "error": error})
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
