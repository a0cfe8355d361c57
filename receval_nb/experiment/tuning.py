"""A search over models' options, on validation data alone and with one budget for all."""

import importlib.util
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError, require_choice, require_int
from receval_nb.experiment.choosing import Candidate, best_trial, preset_choices, try_on_validation
from receval_nb.experiment.progress import Progress
from receval_nb.experiment.runner import Runner
from receval_nb.metrics.definitions import direction
from receval_nb.models.lookup import Contender, made, maker
from receval_nb.protocols.interface import Configurable
from receval_nb.protocols.split import Split
from receval_nb.results import Tuning
from receval_nb.results.run import Failure
from receval_nb.results.tuning import TRIAL_COLUMNS, Trial
from receval_nb.store.store import Store


def search(
    split: Split,
    given: Sequence[Contender],
    trials: int,
    seed: int,
    store: Store | None,
    neural: Mapping[str, Any] | None,
    progress: bool,
    everyone: str = "",
) -> tuple[Tuning, list[Failure]]:
    """Tune each model that has a search, and return the choices and the models whose every trial failed.

    `everyone` is the search of the models that have none.
    """
    task = split.train.task
    seed = require_int("seed", seed, 0)
    metric = split.study.measures.primary
    heirs = _heirs(given)
    asked = {each.name: None if each.name in heirs else _search_of(each, everyone) for each in given}
    given = [each._replace(model=_without_search(each.model)) for each in given]
    spaces: dict[str, Any] = {}
    for each in given:
        space = _default_space(each, task) if asked[each.name] == "default" else asked[each.name]
        if space or asked[each.name] not in (None, "default"):
            spaces[each.name] = space
    _require_ready(split, given, spaces)
    ranges = {name: _distributions(name, space) for name, space in spaces.items()}
    models = {each.name: each if each.name in spaces else made(each, task, neural) for each in given}

    def with_options(name: str, options: Mapping[str, Any]) -> Contender:
        return made(models[name]._replace(model=models[name].model | dict(options)), task, neural)

    def starts(name: str) -> Sequence[Mapping[str, Any]]:
        """A default search first tries the model as it comes, so tuning cannot lose to it on validation."""
        if asked[name] != "default":
            return []
        return preset_choices(with_options(name, {}).model) or [{}]

    def attempt(name: str, number: int, options: Mapping[str, Any]) -> Trial:
        bar.start(label := f"{name}, trial {number}")
        try:
            candidate = Candidate(options, with_options(name, options))
            trial = try_on_validation(split, {name: candidate}, quiet_runner, seed)[name]
        except InputError as error:  # the model refuses these options, and the trial is spent
            trial = Trial(options, math.nan, str(error))
        bar.finish(label)
        return trial

    quiet_runner = partial(Runner, store=store, progress=False)
    rows, chosen, failures = [], {}, []
    with closing(Progress(trials * len(spaces), quiet=not progress)) as bar:
        for name in spaces:
            tried = _trials(ranges[name], starts(name), partial(attempt, name), metric, trials, seed)
            if (best := best_trial(tried, split)).error:
                failures.append(Failure(name, None, f"Every trial of {name} failed. The first said: {best.error}"))
                del models[name]
            else:
                rows += [(name, number, *trial) for number, trial in enumerate(tried, 1)]
                chosen[name] = best.options
                models[name] = with_options(name, best.options)
    for each in given:
        if options := chosen.get(heirs.get(each.name, "")):
            models[each.name] = made(each._replace(model=dict(options) | each.model), task, neural)
    table = pd.DataFrame(rows, columns=TRIAL_COLUMNS)
    heirs = {name: model for name, model in heirs.items() if model in chosen}
    return Tuning(models, spaces, chosen, table, trials, metric, split.fingerprint, heirs), failures


def _heirs(given: Sequence[Contender]) -> dict[str, str]:
    """Each declared ablation without a search, and its model: it takes the values chosen for that one."""
    entries = {each.name: _without_search(each.model).get("model") for each in given}
    return {
        each.name: each.variant_of
        for each in given
        if each.variant_of in entries and entries[each.name] == entries[each.variant_of] and not _search_of(each, "")
    }


def _search_of(contender: Contender, everyone: str) -> Any:
    require_choice("search", everyone or "default", ["default"])
    own = contender.model.get("search") if isinstance(contender.model, Mapping) else None
    return own if own is not None else everyone or None


def _without_search(entry: Any) -> dict[str, Any]:
    stated = entry if isinstance(entry, Mapping) else {"model": entry}
    return {option: value for option, value in stated.items() if option != "search"}


def _default_space(contender: Contender, task: str) -> dict[str, Any]:
    """The model's `SEARCH`, less the options that stand beside it. One that is made already takes no options."""
    reference = contender.model.get("model")
    found = maker(reference, task)
    if not isinstance(reference, str) and not isinstance(found, Configurable):
        return {}
    fixed = [*contender.model, *(() if isinstance(found, type) else getattr(found, "stated", ()))]
    return {option: space for option, space in getattr(found, "SEARCH", {}).items() if option not in fixed}


def _require_ready(split: Split, given: Sequence[Contender], spaces: Mapping[str, Any]) -> None:
    if importlib.util.find_spec("optuna") is None:
        raise InputError('Tuning needs Optuna. In the project\'s folder, run: pip install ".[tune]"')
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # about Optuna's own bar, which is not shown
        importlib.import_module("optuna")
    if not len(split.validation):
        raise InputError("This split has no validation queries to tune on. Choose another holdout or filter.")
    if not spaces:
        raise InputError(
            "No model has a search. Set search to 'default', or add one: {model: svd, search: {factors: [16, 32]}}."
        )
    if len({each.name for each in given}) < len(given):
        raise InputError("Two models have one name. Give each model a name of its own.")


def _trials(
    ranges: dict[str, Any],
    starts: Sequence[Mapping[str, Any]],
    attempt: Callable[[int, Mapping[str, Any]], Trial],
    metric: str,
    budget: int,
    seed: int,
) -> list[Trial]:
    """Try the `starts`, and then the options that Optuna draws."""
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    tried = []
    try:
        sampler = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
        for number in range(1, budget + 1):
            is_given = number <= len(starts)
            asked = sampler.ask({} if is_given else {key: distribution for key, (distribution, _) in ranges.items()})
            trial = attempt(number, dict(starts[number - 1]) if is_given else _drawn(asked.params, ranges))
            if trial.error:
                sampler.tell(asked, state=optuna.trial.TrialState.FAIL)
            else:
                sampler.tell(asked, trial.validation * direction(metric))
            tried.append(trial)
    finally:
        optuna.logging.set_verbosity(verbosity)
    return tried


def _drawn(values: Mapping[str, Any], ranges: Mapping[str, tuple[Any, list[Any]]]) -> dict[str, Any]:
    return {key: choices[values[key]] if choices else values[key] for key, (_, choices) in ranges.items()}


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
