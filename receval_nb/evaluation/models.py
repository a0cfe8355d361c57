"""Running models on a split."""

from collections.abc import Iterable, Mapping
from typing import Any

from receval_nb.common.errors import require_choice, require_int
from receval_nb.datasets.reading.sources import PathLike
from receval_nb.evaluation.runner import Runner
from receval_nb.models.names import make_model, resolve
from receval_nb.protocols.split import Split
from receval_nb.results import Results
from receval_nb.runs import check, scoring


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
    """Fit and score each model under each seed. A deterministic model runs once.

    models
        A list, or a mapping from display name to model. A model is an object, a built-in name,
        "package.module:Class", or a mapping such as `{"model": "svd", "factors": 32}`, which may also
        have a "name", and "seeds" of its own.
    cache
        A folder that keeps each finished run, so that running again does only what is missing.
    neural
        Options for all built-in neural models, such as `{"preset": "paper"}`. A model's own come first.
    executor
        Spreads the runs: a number of local processes, a Dask scheduler's address, a Dask client, or any
        `concurrent.futures` executor of processes. Each run then gets one thread unless `neural` sets threads.
    """
    runner = Runner(split, models, seeds=seeds, cache=cache, neural=neural, executor=executor, progress=progress)
    return runner.run({"": split})[""]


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
