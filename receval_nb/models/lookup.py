"""Finding and making models: from a name, a mapping of options, or an object."""

import importlib.util
import inspect
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from receval_nb.common.errors import InputError, raise_all, require_choice, suggest
from receval_nb.common.option_types import imported
from receval_nb.models.click_baselines import ClickPopularity, Constant, Logistic
from receval_nb.models.content_rules import ContentRules
from receval_nb.models.counting import (
    Friends,
    Markov,
    OwnHistory,
    Popularity,
    Random,
    RecentPopularity,
    SequentialRules,
)
from receval_nb.models.grids import expand, is_grid
from receval_nb.models.linear import EASE, SVD
from receval_nb.models.neighbours import ItemKNN, SessionKNN
from receval_nb.models.outside.command import Command
from receval_nb.models.outside.fixed_predictions import Predictions
from receval_nb.models.outside.outside_model import OutsideModel
from receval_nb.models.outside.recbole import RecBole
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.interface import Configurable, require_model
from receval_nb.results.run import GridCell
from receval_nb.results.tuning import Trial

_RANKERS: dict[str, type] = {
    "random": Random,
    "popularity": Popularity,
    "markov": Markov,
    "own_history": OwnHistory,
    "item_knn": ItemKNN,
    "svd": SVD,
    "friends": Friends,
    "recent_popularity": RecentPopularity,
    "sequential_rules": SequentialRules,
    "content_rules": ContentRules,
    "session_knn": SessionKNN,
    "ease": EASE,
}
BUILT_IN: dict[str, dict[str, type]] = {
    "ranking": _RANKERS,
    "click": _RANKERS | {"constant": Constant, "popularity": ClickPopularity, "logistic": Logistic},
}
# Named rather than imported, since they need torch.
_NEURAL_RANKERS = {
    "bpr": "factors:BPR",
    "fpmc": "factors:FPMC",
    "gru4rec": "gru4rec:GRU4Rec",
    "sasrec": "sasrec:SASRec",
    "bert4rec": "bert4rec:BERT4Rec",
    "bsarec": "bsarec:BSARec",
    "tisasrec": "tisasrec:TiSASRec",
    "diffnet": "diffnet:DiffNet",
    "sten": "sten:STEN",
    "thp": "thp:THP",
    "sbpr": "factors:SBPR",
    "hstu": "hstu:HSTU",
    "cosine_sasrec": "cosine_sasrec:CosineSASRec",
}
_BACKBONES = {
    "din": "click.din:DIN",
    "dien": "click.dien:DIEN",
    "bst": "click.bst:BST",
    "dmin": "click.dmin:DMIN",
    "sasrec": "click.sasrec:ClickSASRec",
}
NEURAL = {"ranking": _NEURAL_RANKERS, "click": _BACKBONES}
_OUTSIDE: dict[str, Any] = {"command": Command, "recbole": RecBole, "predictions": Predictions}
_RESERVED = ("name", "seeds", "variant_of", "optional")


class ModelEntry(NamedTuple):
    """A model, and its part in an experiment."""

    model: Any
    #: The model's own seeds, or None for the experiment's.
    seeds: Any = None
    cell: GridCell | None = None
    variant_of: str = ""
    name: str = ""
    #: Whether to leave it out, with a note, if its `obstacle(train)` says that the data does not allow it.
    optional: bool = False
    #: What validation chose among its preset's candidates, in a sentence; and each one's score.
    choice: str = ""
    tried: tuple[Trial, ...] = ()
    #: The name that the model has unless it is given one, such as "sasrec".
    key: str = ""
    #: Whether to train it again, whatever the store has.
    refresh: bool = False


def model(name: str, *, task: str = "ranking", **options: Any) -> Any:
    """Make a built-in model, to use inside a blend or a reranker of your own.

    Parameters
    ----------
    name
        Such as "ease" or "sasrec".
    task
        "ranking" or "click".
    **options
        Its options. The others keep their defaults, since the kit tunes no model that is inside yours.

    Returns
    -------
    object
        An untrained model, with `fit(train, seed=, validate=)` and `score(queries)`.
    """
    require_choice("task", task, list(BUILT_IN))
    if reserved := [option for option in options if option in (*_RESERVED, "model", "search")]:
        raise InputError(
            f"{reserved[0]} belongs to an experiment's list of models, and not to the model. Leave it out."
        )
    return make_model({"model": name, **options}, task)


def resolve(
    models: Any, task: str, neural: Mapping[str, Any] | None = None, *, unfinished: Collection[str] = ()
) -> dict[str, ModelEntry]:
    """Models by their display names.

    `models` is a list, or a mapping from display name to model. Each model is an object, a built-in name,
    "package.module:Class", or a mapping with one of those under "model", and beside it options,
    a "name", "seeds", "variant_of" and "optional". A list may also hold one grid.
    `neural` holds options for all models built on `rv.nn`; a model's own come first. The `unfinished` ones are not
    made, since a search has yet to give them options.

    >>> list(resolve(["markov", {"model": "svd", "factors": 8}, {"model": "svd", "name": "wide"}], "ranking"))
    ['markov', 'svd(factors=8)', 'wide']
    """
    given = listed(models)
    names = [each.name for each in given]
    resolved: dict[str, ModelEntry] = {}
    faults = [] if given else [f"No models were given. The built-in ones are: {', '.join(BUILT_IN[task])}."]
    for each in given:
        try:
            if names.count(each.name) > 1 or not each.name.strip():
                raise InputError(
                    f"The model name {each.name!r} is empty or used twice. Give each model a name of its own."
                )
            if each.variant_of:
                require_choice(
                    f"The variant_of of {each.name}", each.variant_of, [name for name in names if name != each.name]
                )
            resolved[each.name] = each if each.name in unfinished else made(each, task, neural)
        except InputError as error:
            faults += error.faults
    raise_all(list(dict.fromkeys(faults)))
    return resolved


def made(given: ModelEntry, task: str, neural: Mapping[str, Any] | None) -> ModelEntry:
    """Return the given with a model object in place of its entry."""
    model = make_model(given.model, task, neural)
    if not isinstance(model, OutsideModel):
        require_model(given.name, model)
    reference = given.model["model"] if isinstance(given.model, Mapping) else given.model
    return given._replace(model=model, key=given.key or _default_name(reference))


def obstacle_of(given: ModelEntry, train: Train) -> str:
    """Why the data does not allow a built-in baseline, or nothing."""
    entry = given.model if isinstance(given.model, Mapping) else {"model": given.model}
    if not isinstance(entry.get("model"), str) or not hasattr(BUILT_IN[train.task].get(entry["model"]), "obstacle"):
        return ""
    return make_model({key: value for key, value in entry.items() if key != "search"}, train.task).obstacle(train)


def is_fixed(given: ModelEntry) -> bool:
    """Whether it is a set of predictions, which answers the study's own split alone."""
    model = given.model.get("model") if isinstance(given.model, Mapping) else given.model
    return isinstance(model, OutsideModel) and not model.can_run_again


def is_network(given: ModelEntry, task: str) -> bool:
    """Whether a model, made or not, is built on `rv.nn`."""
    model = given.model.get("model") if isinstance(given.model, Mapping) else given.model
    return isinstance(maker(model, task), Configurable)


def named(names: Iterable[str] | str, among: Sequence[str], role: str) -> list[str]:
    """Return the models that have these names, in the study's order; or all of them, for "all"."""
    chosen = [names] if isinstance(names, str) else list(names)
    if chosen == ["all"]:
        return list(among)
    for name in chosen:
        require_choice(role, name, among)
    return [name for name in among if name in chosen]


def is_by_name(models: Any) -> bool:
    """Whether this is a mapping from display name to model, rather than a list or one model's options."""
    return isinstance(models, Mapping) and not isinstance(models.get("model"), str) and not is_grid(models)


def listed(models: Any) -> list[ModelEntry]:
    """The models as they were given: none is made yet."""
    if is_by_name(models):
        return [_model_entry(entry, None)._replace(name=str(name)) for name, entry in models.items()]
    single = isinstance(models, str | Mapping | ModelEntry) or not isinstance(models, Iterable)
    given = [models] if single else list(models)
    if sum(map(is_grid, given)) > 1:
        raise InputError("An experiment has one grid at most. Give each grid a run of its own in the batch file.")
    cells = [each for entry in given for each in (expand(entry) if is_grid(entry) else [(None, entry)])]
    return [_model_entry(entry, cell) for cell, entry in cells]


def _model_entry(entry: Any, cell: GridCell | None) -> ModelEntry:
    if isinstance(entry, ModelEntry):
        return entry
    entry = _with_outside_model(entry)
    beside = entry if isinstance(entry, Mapping) else {"model": entry}
    may_not_fit = isinstance(beside.get("model"), str) and beside["model"] == "ease"  # in memory
    return ModelEntry(
        entry,
        beside.get("seeds"),
        cell,
        beside.get("variant_of", ""),
        _default_name(entry),
        beside.get("optional", may_not_fit and not cell) is True,
    )


def _with_outside_model(entry: Any) -> Any:
    """Turn an entry such as `{"recbole": "SRGNN", "epochs": 20}` into one that holds its model."""
    kinds = [kind for kind in _OUTSIDE if isinstance(entry, Mapping) and kind in entry and "model" not in entry]
    if not kinds:
        return entry
    ours = {name: entry[name] for name in ("seeds", "variant_of", "optional", "search") if name in entry}
    options = {name: value for name, value in entry.items() if name not in (kinds[0], *ours)}
    stated = entry[kinds[0]]
    if kinds[0] == "command" and isinstance(stated, Mapping):
        return {"model": Command(**{**stated, **options}), **ours}
    return {"model": _OUTSIDE[kinds[0]](stated, **options), **ours}


def make_model(entry: Any, task: str, neural: Mapping[str, Any] | None = None) -> Any:
    options = {k: v for k, v in entry.items() if k not in _RESERVED} if isinstance(entry, Mapping) else {"model": entry}
    reference = options.pop("model", None)
    if reference is None:
        raise InputError(f"{entry!r} names no model. Write it like {{'model': 'svd', 'factors': 32}}.")
    if "search" in options:
        raise InputError(f"{_default_name(reference)} has a search, which must run first: set trials.")
    found = maker(reference, task)
    if isinstance(found, Configurable):
        return (
            found(**{**(neural or {}), **options})
            if isinstance(found, type)
            else found.configured(neural or {}, options)
        )
    if isinstance(found, OutsideModel):
        return found.with_options(options)
    if not isinstance(reference, str):
        if options:
            raise InputError(f"Options cannot stand beside a model that is already made: {', '.join(options)}.")
        return reference
    signature = inspect.signature(found)
    try:
        signature.bind(**options)
    except TypeError as error:
        unknown = next((option for option in options if option not in signature.parameters), "")
        raise InputError(f"Options of {reference}: {error}. {suggest(unknown, signature.parameters)}") from None
    model = found(**options)
    return model.configured(neural or {}, {}) if isinstance(model, Configurable) else model


def maker(reference: Any, task: str) -> Any:
    """The class or function that a name stands for, or the model itself. A torch module's class becomes a model."""
    if isinstance(reference, str) and ":" not in reference:
        require_choice(f"A built-in {task} model", reference, [*BUILT_IN[task], *NEURAL[task]])
        if reference in BUILT_IN[task]:
            return BUILT_IN[task][reference]
        if importlib.util.find_spec("torch") is None:
            raise InputError(f'{reference} needs torch. In the project\'s folder, run: pip install ".[neural]"')
        reference = f"receval_nb.models.neural.{NEURAL[task][reference]}"
    found = imported(reference) if isinstance(reference, str) else reference
    if hasattr(found, "named_parameters") and not hasattr(found, "fit"):
        if not isinstance(found, type):
            name = type(found).__name__
            raise InputError(
                f"{name} is an instance of a torch module, and the kit makes a new one for each seed. Give its class: "
                f"{name}, or rv.nn.NextItemModel({name}, ...) with its arguments."
            )
        return imported("receval_nb.nn:NextItemModel")(found)
    return found


def _default_name(entry: Any) -> str:
    if isinstance(entry, str):
        return entry.rpartition(":")[2]
    if not isinstance(entry, Mapping):
        if isinstance(entry, Configurable | OutsideModel) and not isinstance(entry, type):
            return entry.label
        return entry.__name__ if isinstance(entry, type) else type(entry).__name__
    # Options that may be paths stay out of the name, since names appear in reports.
    shown = [
        f"{k}={getattr(v, '__name__', v)}"
        for k, v in entry.items()
        if k not in ("model", "search", *_RESERVED) and not re.search(r"[/\\]", str(v))
    ]
    return str(entry.get("name", _default_name(entry.get("model", "")) + (f"({', '.join(shown)})" if shown else "")))
