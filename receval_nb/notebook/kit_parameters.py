"""The parameters that the kit's notebooks take. Most are the arguments of the functions that they are passed to."""

import inspect
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple

from receval_nb.checks import CHECKS
from receval_nb.common.option_types import Called, Names, Takes
from receval_nb.datasets.logs import read_log
from receval_nb.experiment.experiment import Experiment
from receval_nb.io.files import plain
from receval_nb.predictions.score import score
from receval_nb.protocols.click import Click
from receval_nb.protocols.next_item import NextItem

#: A parameter of a user's own has no declared type. It is a path if its name has one of these endings.
_ENDINGS_OF_PATHS = ("_dir", "_file", "_path")


class Parameter(NamedTuple):
    """A notebook's parameter. `argument` is its name in the function that it is passed to, if that differs."""

    default: Any
    hint: Any = Any
    argument: str = ""

    @classmethod
    def of_own(cls, name: str, default: Any) -> "Parameter":
        """Return a parameter that a notebook's cell adds. It has its default's type, or any type if that is None."""
        hint: Any = Any if default is None else type(default)
        if isinstance(default, list | tuple):
            has_text = bool(default) and all(isinstance(entry, str) for entry in default)
            hint = Names if has_text else Annotated[list, Takes.LIST]
        elif hint is int:
            hint = int | None
        return cls(default, Annotated[hint, Takes.PATH] if name.endswith(_ENDINGS_OF_PATHS) else hint)

    @property
    def is_path(self) -> bool:
        return Takes.PATH in _marks(self.hint)

    @property
    def is_list(self) -> bool:
        return Takes.LIST in _marks(self.hint) or isinstance(self.default, list | tuple)

    @property
    def holds_text(self) -> bool:
        """Whether its value, or each of its values, is text, however much it looks like a number."""
        return self.is_path or self.is_text or Takes.TEXT in _marks(self.hint)

    @property
    def is_text(self) -> bool:
        """Whether its value is one piece of text."""
        kinds = set(_kinds(self.hint)) - {type(None)}
        allows_only_text = kinds == {str} or (str in kinds and Takes.TEXT in _marks(self.hint))
        return allows_only_text and not self.is_path and not self.is_list

    @property
    def scalar_kind(self) -> type | None:
        """`bool`, `int` or `float`, if its value is one of those."""
        kinds = set(_kinds(self.hint)) - {type(None)}
        return kinds.pop() if kinds in ({bool}, {int}, {float}) else None

    @property
    def may_be_none(self) -> bool:
        return type(None) in _kinds(self.hint)


def _alternatives(hint: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    return typing.get_args(hint) if is_union else ()


def _marks(hint: Any) -> list[Any]:
    if typing.get_origin(hint) is Annotated:
        return [*hint.__metadata__, *_marks(hint.__origin__)]
    return [mark for each in _alternatives(hint) for mark in _marks(each)]


def _kinds(hint: Any) -> Iterator[Any]:
    """Yield the types that a hint allows."""
    if typing.get_origin(hint) is Annotated:
        yield from _kinds(hint.__origin__)
    elif typing.get_origin(hint) is Literal:
        yield from map(type, typing.get_args(hint))
    elif _alternatives(hint):
        yield from (kind for each in _alternatives(hint) for kind in _kinds(each))
    else:
        yield hint


def parameters_of(function: Callable[..., Any]) -> dict[str, Parameter]:
    """Return the keyword-only arguments of a function or a class, by the names that a notebook has for them."""
    found = {}
    called = vars(function)["__init__"] if isinstance(function, type) else function  # a protocol hides its signature
    for name, argument in inspect.signature(called).parameters.items():
        marks = _marks(argument.annotation)
        if argument.kind is argument.KEYWORD_ONLY and Takes.NOTHING not in marks:
            pattern = next((mark.pattern for mark in marks if isinstance(mark, Called)), "{}")
            found[pattern.format(name)] = Parameter(plain(argument.default), argument.annotation, name)
    return found


Group = Mapping[str, Parameter]
_TEXT = Parameter("", str)
_PATH = Parameter("", Annotated[Any, Takes.PATH])
_NAMES = Parameter([], Names)

READ_LOG = parameters_of(read_log)
LOG = READ_LOG | {"events": _PATH, "dataset": _TEXT}
CLICK = parameters_of(Click)
RANKING = parameters_of(NextItem) | {"like": _TEXT}
SCORING = parameters_of(score)
REPORT = {
    **dict.fromkeys(("about", "baseline", "source", "title"), _TEXT),
    **dict.fromkeys(("ids", "compact"), Parameter(False, bool)),
    "margin": Parameter(None),
}
#: The parameters that a notebook has only if its first cell shows them.
SHOWN_ONLY = {
    **dict.fromkeys(("metadata", "truth", "predictions"), _PATH),
    **dict.fromkeys(("models", "names", "order"), _NAMES),
    "reports": Parameter([], Annotated[Names, Takes.PATH]),
    "labels": Parameter({}, Annotated[dict, Takes.TEXT]),
}


def _experiment_parameters() -> dict[str, Parameter]:
    """Return the options of `rv.Experiment`, with those of its checks. A notebook has a cache by default."""
    own = parameters_of(Experiment)
    checks = {name: parameter for check in CHECKS for name, parameter in parameters_of(check.plan).items()}
    return own | checks | {"cache": own["cache"]._replace(default="data/cache")}


EXPERIMENT = _experiment_parameters() | {"preset": Parameter("standard", str)}
_RANKING_STUDY, _CLICK_STUDY = (RANKING, EXPERIMENT, REPORT), (CLICK, EXPERIMENT, REPORT)
#: What each of the kit's notebooks takes beside its first cell, by the name that it gives to `rv.start`.
_NOTEBOOKS: dict[str, tuple[Group, ...]] = {
    **dict.fromkeys(("tour", "ciao", "delicious", "yelp"), _RANKING_STUDY),
    **dict.fromkeys(("amazon_electronics", "kuaivideo"), _CLICK_STUDY),
    "amazon_books": (CLICK, *_RANKING_STUDY),
    "next_item": (LOG, *_RANKING_STUDY),
    "click": (LOG, *_CLICK_STUDY),
    "predictions": (SCORING, REPORT),
    "compare": (),
}
_ALL_GROUPS = (SCORING, LOG, CLICK, *_RANKING_STUDY)


def taken_by(notebook: str | None) -> dict[str, Parameter]:
    """Return the kit's parameters of the notebook that gave this name to `rv.start`. One of your own takes them all."""
    groups = () if notebook is None else _NOTEBOOKS.get(notebook, _ALL_GROUPS)
    return {name: parameter for group in groups for name, parameter in group.items()}


def with_cell(kit: Group, cell: Mapping[str, Any]) -> dict[str, Parameter]:
    """Return the `kit`'s parameters together with those that a parameters cell sets, whose defaults come first."""
    declared = {**SHOWN_ONLY, **kit}
    shown = {
        name: declared[name]._replace(default=default) if name in declared else Parameter.of_own(name, default)
        for name, default in cell.items()
    }
    return {**kit, **shown}
