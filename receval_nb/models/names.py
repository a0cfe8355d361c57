"""From the ways of naming models to model objects."""

import importlib.util
import inspect
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from receval_nb.common.errors import InputError, raise_all, require_choice, suggest
from receval_nb.models.click import ClickPopularity, Constant, Logistic
from receval_nb.models.counting import Friends, Markov, OwnHistory, Popularity, Random
from receval_nb.models.grids import Cell, expand, is_grid
from receval_nb.models.similarity import SVD, ItemKNN
from receval_nb.runs.interface import require_model

_RANKERS: dict[str, type] = {
    "random": Random,
    "popularity": Popularity,
    "markov": Markov,
    "own_history": OwnHistory,
    "item_knn": ItemKNN,
    "svd": SVD,
    "friends": Friends,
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
    "tisasrec": "tisasrec:TiSASRec",
    "diffnet": "diffnet:DiffNet",
    "sten": "sten:STENReconstruction",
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
_RESERVED = ("name", "seeds")


class Entry(NamedTuple):
    model: Any
    #: The model's own seeds, or None for the study's.
    seeds: Any = None
    cell: Cell | None = None


def resolve(models: Any, task: str, neural: Mapping[str, Any] | None = None) -> dict[str, Entry]:
    """Models by their display names.

    `models` is a list, or a mapping from display name to model. Each model is an object, a built-in name,
    "package.module:Class", or a mapping with one of those two under "model", and beside it options,
    a "name" and "seeds". A list may also hold one grid.
    `neural` holds options for all built-in neural models; a model's own come first.

    >>> list(resolve(["markov", {"model": "svd", "factors": 8}, {"model": "svd", "name": "wide"}], "ranking"))
    ['markov', 'svd(factors=8)', 'wide']
    """
    entries = listed(models)
    resolved: dict[str, Entry] = {}
    faults = [] if entries else [f"No models were given. The built-in ones are: {', '.join(BUILT_IN[task])}."]
    for name, entry, cell in entries:
        try:
            if name in resolved or not name.strip():
                raise InputError(f"The model name {name!r} is empty or used twice. Give each model a name of its own.")
            seeds = entry.get("seeds") if isinstance(entry, Mapping) else None
            resolved[name] = entry if isinstance(entry, Entry) else Entry(make_model(entry, task, neural), seeds, cell)
            require_model(name, resolved[name].model)
        except InputError as error:
            faults += error.faults
    raise_all(faults)
    return resolved


def listed(models: Any) -> list[tuple[str, Any, Cell | None]]:
    """Each model's name, its entry as given, and its cell if it is part of a grid."""
    if isinstance(models, Mapping) and not isinstance(models.get("model"), str) and not is_grid(models):
        return [(str(name), entry, None) for name, entry in models.items()]
    given = list(models) if isinstance(models, Iterable) and not isinstance(models, str | Mapping) else [models]
    if sum(map(is_grid, given)) > 1:
        raise InputError("A study has one grid at most. Give each grid a run of its own in the batch file.")
    cells = [each for entry in given for each in (expand(entry) if is_grid(entry) else [(None, entry)])]
    return [(_default_name(entry), entry, cell) for cell, entry in cells]


def make_model(entry: Any, task: str, neural: Mapping[str, Any] | None = None) -> Any:
    if not isinstance(entry, str | Mapping):
        return entry
    options = {"model": entry} if isinstance(entry, str) else {k: v for k, v in entry.items() if k not in _RESERVED}
    if not isinstance(reference := options.pop("model", None), str):
        raise InputError(f"{entry!r} names no model. Write it like {{'model': 'svd', 'factors': 32}}.")
    if "search" in options:
        raise InputError(f"{reference} has a search, which must run first: use rv.tune, or set a notebook's trials.")
    if ":" not in reference:
        require_choice(f"A built-in {task} model", reference, [*BUILT_IN[task], *NEURAL[task]])
    if reference in NEURAL[task]:
        if importlib.util.find_spec("torch") is None:
            raise InputError(f'{reference} needs torch. In the project\'s folder, run: pip install ".[neural]"')
        return _imported(f"receval_nb.models.neural.{NEURAL[task][reference]}").create(**{**(neural or {}), **options})
    factory = _imported(reference) if ":" in reference else BUILT_IN[task][reference]
    signature = inspect.signature(factory)
    try:
        signature.bind(**options)
    except TypeError as error:
        unknown = next((option for option in options if option not in signature.parameters), "")
        raise InputError(f"Options of {reference}: {error}. {suggest(unknown, signature.parameters)}") from None
    return factory(**options)


def _imported(reference: str) -> Any:
    module, _, name = reference.partition(":")
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(
            f"{reference} cannot be imported ({error}). Install its package, or work in the folder that holds it."
        ) from None
    if not callable(found):
        raise InputError(f"{reference} is not a class. Name one like package.module:Class.")
    return found


def _default_name(entry: Any) -> str:
    if isinstance(entry, str):
        return entry.rpartition(":")[2]
    if not isinstance(entry, Mapping):
        return type(entry).__name__
    # Options that may be paths stay out of the name, since names appear in reports.
    shown = [
        f"{k}={v}"
        for k, v in entry.items()
        if k not in ("model", "search", *_RESERVED) and not re.search(r"[/\\]", str(v))
    ]
    return str(entry.get("name", _default_name(str(entry.get("model"))) + (f"({', '.join(shown)})" if shown else "")))
