"""An `Experiment` in one call, for those who have a split. These raise a model's error, after storing the rest."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from receval_nb.common.errors import InputError, raise_all, require_choice, require_int
from receval_nb.datasets.dataset import Dataset
from receval_nb.experiment.experiment import Experiment
from receval_nb.experiment.runner import Runner
from receval_nb.experiment.tuning import search as searched
from receval_nb.experiment.workers import wanted_executor, with_one_thread
from receval_nb.io.files import PathLike
from receval_nb.models.lookup import listed
from receval_nb.protocols.split import Split
from receval_nb.results import Placebos, Results, Robustness, Tuning
from receval_nb.store.store import Store


def evaluate(
    split: Split,
    models: Any,
    *,
    seeds: Iterable[int] = (0, 1, 2, 3, 4),
    cache: PathLike | None = None,
    neural: Mapping[str, Any] | None = None,
    executor: Any = None,
    progress: bool = True,
) -> Results:
    """Fit and score each model under each seed. The arguments are those of `Experiment`."""
    options: dict[str, Any] = {"seeds": seeds, "cache": cache, "neural": neural, "executor": executor}
    return _run_strictly(None, split, models, progress=progress, **options).results


def robustness(
    data: Dataset,
    split: Split,
    models: Any,
    *,
    protocols: Mapping[str, Mapping[str, Any]] | None = None,
    **options: Any,
) -> Robustness | None:
    """The models under the split's protocol, and under others that each change one choice.

    `data` is what was split. `protocols` replaces the usual others: `{"name": {"option": value}}`.
    `only` names the models to run, and the other options are `evaluate`'s.
    """
    if _require_split(split).protocol.split(data).fingerprint != split.fingerprint:
        raise InputError("The split was not made from this data. Pass the Dataset that was split.")
    chosen = _models_named(models, options.pop("only", "all"))
    return _run_strictly(data, split, chosen, robustness="all", protocols=protocols, **options).robustness


def placebos(split: Split, models: Any, *, kinds: Iterable[str] | None = None, **options: Any) -> Placebos | None:
    """The models with real inputs, and with one signal destroyed: "order", "gaps" or "friends".

    By default, all kinds that the data allows. `only` names the models to run, and the other options are `evaluate`'s.
    """
    chosen = _models_named(models, options.pop("only", "all"))
    return _run_strictly(None, split, chosen, placebos="all", placebo_kinds=kinds, **options).placebos


def tune(
    split: Split,
    models: Any,
    *,
    trials: int = 20,
    seed: int = 0,
    cache: PathLike | None = None,
    neural: Mapping[str, Any] | None = None,
    progress: bool = True,
    search: str = "",
    executor: Any = None,
) -> Tuning:
    """Give each model that has a "search" the same number of trials, with one seed. docs/experiments.md has the method.
    A search gives each option a list of choices or a range, as in
    `{"model": "svd", "search": {"factors": {"low": 8, "high": 256, "log": True}}}`.
    A search of "default" is the model's own space, and `search="default"` gives that to all models that have none.
    The sampler is seeded and each trial is cached, so running again, even with more trials, resumes.
    """
    executor = wanted_executor(executor)
    runner_for = partial(Runner, store=Store(cache) if cache else None, executor=executor, progress=progress)
    budget = require_int("trials", trials, 1)
    shared = with_one_thread(neural, executor)
    tuning, failures = searched(_require_split(split), listed(models), budget, seed, runner_for, shared, search)
    raise_all([failure.reason for failure in failures])
    return tuning


def fit(split: Split, model: Any, *, seed: int = 0, neural: Mapping[str, Any] | None = None) -> Any:
    """A copy of one model, trained afresh. `Experiment.model` takes it from the store."""
    experiment = Experiment(None, _require_split(split), [model], neural=neural, executor=1)
    return experiment.model(experiment.names[0], seed=seed)


def _run_strictly(data: Dataset | None, split: Split, models: Any, **options: Any) -> Experiment:
    experiment = Experiment(data, _require_split(split), models, **options)
    experiment.run(strict=True)
    return experiment


def _models_named(models: Any, names: Iterable[str] | str) -> Any:
    given = listed(models)
    wanted = [names] if isinstance(names, str) else list(names)
    if wanted == ["all"]:
        return given
    for name in wanted or [""]:
        require_choice("A model to check", name, [each.name for each in given])
    return [each._replace(variant_of="") for each in given if each.name in wanted]


def _require_split(split: Any) -> Split:
    if not isinstance(split, Split):
        raise InputError(f"This needs a split, not a {type(split).__name__}. Make one with rv.NextItem().split(data).")
    return split
