"""The model interface."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from receval_nb.common.errors import InputError
from receval_nb.common.references import entries_in
from receval_nb.protocols.inputs import Queries, Train

Validate = Callable[[Any], float]
#: A trainer calls it with the number and the named losses of each epoch, after any validation.
OnEpoch = Callable[[int, Mapping[str, float]], None]


class Model(Protocol):
    """What the kit asks of a model. There is nothing to inherit from or to register with.

    In place of `score`, a dot-product model may offer `query_vectors(queries)` and `item_vectors()`.
    A model that can only list items may offer `recommend(queries, k)`: each query's best `k` items, in order.
    Beside `score`, `score_parts(queries)` lets a sparse model rank a large catalogue quickly.
    A model that sets `deterministic = True` runs once, whatever the seeds.
    One that sets `needs_known_user = True` is not asked about users without a training event; popularity answers them.
    One that offers `save(folder)` and `load(folder)` is stored, and never trained twice.
    One that has a `model_info` is named and cited by it.
    `SCORING_OPTIONS` names the attributes that `fit` does not read, so that one fit serves all their values.
    """

    def fit(self, train: Train, *, seed: int, validate: Validate) -> object:
        """Learn from the training data.

        Parameters
        ----------
        train
            The training events.
        seed
            The source of all randomness.
        validate
            `validate(self)` gives the validation metric. Higher is always better.

        Returns
        -------
        object
            Anything. The kit uses the model itself.
        """

    def score(self, queries: Queries) -> Any:
        """Return the scores of `queries`: a row for each, and a column for each item or candidate. Higher is better."""


@dataclass(frozen=True)
class ModelInfo:
    """What a model states of itself, as its attribute `model_info`. The report names and cites it by this."""

    #: Its published name. Say "variant" in it if the method is not the published one.
    name: str = ""
    #: One or more BibTeX entries.
    citation: str = ""
    #: One sentence on what it is.
    summary: str = ""
    #: A sentence for each way in which it departs from its source.
    departures: Sequence[str] = ()
    #: Whether it is cheap, and yet known to rival networks. The answer on the rivals' strength then names it.
    is_strong_baseline: bool = False
    #: For each option that an ablation may turn off, what that part is, like "the attention to friends' events".
    parts: Mapping[str, str] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        departures = [self.departures] if isinstance(self.departures, str) else self.departures
        object.__setattr__(self, "departures", tuple(departures))
        if not all(isinstance(text, str) for text in (self.name, self.citation, self.summary, *departures)):
            raise InputError("A ModelInfo's name, citation, summary and departures are all text.")
        if self.citation and not entries_in(self.citation):
            raise InputError(f"The citation {self.citation!r:.60} is no BibTeX entry. Give one like @misc{{key, ...}}.")


@runtime_checkable
class Configurable(Protocol):
    """A model, or its class, that takes an experiment's `neural` options. Those built on `rv.nn` do."""

    @property
    def label(self) -> str:
        """The model's default name."""

    def configured(self, shared: Mapping[str, Any], options: Mapping[str, Any]) -> Any:
        """Return a new model, with `shared` options under its own, and further `options` over them."""

    def choices(self, train: Train | None = None) -> Sequence[Mapping[str, Any]]:
        """Return the settings that validation has yet to choose among."""


class Checkpoint(Protocol):
    """Where a trainer keeps its state after each epoch: a JSON value with the "epoch", and its tensors as bytes."""

    #: The validation values so far. `read` puts back those of the epochs that it saves repeating.
    curve: list[float]

    def read(self) -> tuple[Mapping[str, Any], bytes] | None: ...

    def write(self, state: Mapping[str, Any], tensors: bytes) -> None: ...


def require_model(name: str, model: Any) -> None:
    if isinstance(model, type):
        raise InputError(f"Model {name!r} is a class. Pass an instance: {model.__name__}().")
    can_answer = callable(getattr(model, "score", None)) or recommends(model) or _has_vectors(model)
    if not callable(getattr(model, "fit", None)) or not can_answer:
        raise InputError(
            f"Model {name!r} needs the methods fit(train, *, seed, validate) and score(queries), "
            "or recommend(queries, k) in place of score."
        )
    try:
        inspect.signature(model.fit).bind(None, seed=0, validate=None)
    except TypeError as error:
        raise InputError(f"Model {name!r} must accept fit(train, *, seed, validate): {error}.") from None


def fresh_copy(name: str, model: Any) -> Any:
    try:
        return copy.deepcopy(model)
    except (TypeError, RuntimeError, copy.Error) as error:
        raise InputError(
            f"Model {name!r} cannot be copied for each seed ({error}). Open files and connections in fit, not before."
        ) from None


def scoring_options(model: Any) -> dict[str, Any]:
    """Return the values of the options that act only in scoring."""
    names = getattr(model, "SCORING_OPTIONS", ())
    if missing := [name for name in names if not hasattr(type(model), name)]:
        raise InputError(
            f"{type(model).__name__} has no default for its scoring option {missing[0]}. Set it in the class."
        )
    return {name: getattr(model, name) for name in names}


def with_scoring_options(model: Any, values: Mapping[str, Any] | None = None) -> Any:
    """Return the model with these values, or else with its class's. It shares all else with the original."""
    values = {name: getattr(type(model), name) for name in scoring_options(model)} if values is None else values
    if not values:
        return model
    other = copy.copy(model)
    vars(other).update(values)
    return other


def info_of(model: Any) -> ModelInfo:
    """Return what the model states of itself. A user's subclass does not inherit the credit of a built-in model."""
    stating = next((kind for kind in type(model).__mro__ if "model_info" in vars(kind)), type(model))
    is_inherited = stating.__module__.startswith("receval_nb.") and not type(model).__module__.startswith("receval_nb.")
    info = getattr(model, "__dict__", {}).get("model_info") if is_inherited else getattr(model, "model_info", None)
    return info if isinstance(info, ModelInfo) else ModelInfo()


def default_search(model: Any, train: Train) -> dict[str, Any]:
    """Return the ranges that a model, or its class, offers for tuning on this data."""
    of_kinds = getattr(model, "SEARCH_UNDER_PREDICT", {}) if train.predicted_by else {}
    return {**getattr(model, "SEARCH", {}), **of_kinds}


def is_deterministic(model: Any) -> bool:
    return getattr(model, "deterministic", False) is True


def needs_known_user(model: Any) -> bool:
    return getattr(model, "needs_known_user", False) is True


def recommends(model: Any) -> bool:
    return callable(getattr(model, "recommend", None)) and not has_own_score(model)


def has_own_score(model: Any) -> bool:
    """Whether it has a `score`, other than the product of its vectors that every network inherits."""
    score = getattr(model, "score", None)
    return callable(score) and not hasattr(score, "is_product_of_vectors")


def _has_vectors(model: Any) -> bool:
    return all(callable(getattr(model, method, None)) for method in ("query_vectors", "item_vectors"))
