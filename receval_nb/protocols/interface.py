"""The model interface."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from receval_nb.common.errors import InputError
from receval_nb.protocols.inputs import Queries, Train

Validate = Callable[[Any], float]


class Model(Protocol):
    """What the kit asks of a model. There is nothing to inherit from or to register with.

    In place of `score`, a dot-product model may offer `query_vectors(queries)` and `item_vectors()`.
    Beside `score`, `score_parts(queries)` lets a sparse model rank a large catalogue quickly.
    A model that sets `deterministic = True` runs once, whatever the seeds.
    One that offers `save(folder)` and `load(folder)` is stored, and never trained twice.
    """

    def fit(self, train: Train, *, seed: int, validate: Validate) -> object:
        """Learn from `train`. `validate(self)` gives the validation metric; higher is always better."""

    def score(self, queries: Queries) -> Any:
        """A row per query, and a column per item or per candidate. Higher is better."""


class Checkpoint(Protocol):
    """Where a trainer keeps its state after each epoch: a JSON value with the "epoch", and its tensors as bytes."""

    #: The validation values so far. `read` puts back those of the epochs that it saves repeating.
    curve: list[float]

    def read(self) -> tuple[Mapping[str, Any], bytes] | None: ...

    def write(self, state: Mapping[str, Any], tensors: bytes) -> None: ...


def require_model(name: str, model: Any) -> None:
    if isinstance(model, type):
        raise InputError(f"Model {name!r} is a class. Pass an instance: {model.__name__}().")
    if not callable(getattr(model, "fit", None)) or not (
        callable(getattr(model, "score", None)) or _has_vectors(model)
    ):
        raise InputError(f"Model {name!r} needs the methods fit(train, *, seed, validate) and score(queries).")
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


def is_deterministic(model: Any) -> bool:
    return getattr(model, "deterministic", False) is True


def _has_vectors(model: Any) -> bool:
    return all(callable(getattr(model, method, None)) for method in ("query_vectors", "item_vectors"))
