"""A fitted model as files, through its own `save(folder)` and `load(folder)`."""

import inspect
import tempfile
from pathlib import Path
from typing import Any

import cloudpickle

from receval_nb.models.outside.workspace import Files, read_files, write_files
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.interface import fresh_copy
from receval_nb.scoring.scorer import Scorer, agree, sample_rows, spare_queries

_MOST_BYTES = 1 << 27


def is_storable(model: Any) -> bool:
    return all(callable(getattr(model, method, None)) for method in ("save", "load"))


def saved(fitted: Any) -> Files:
    with tempfile.TemporaryDirectory(prefix="receval-") as folder:
        fitted.save(Path(folder))
        return read_files(Path(folder))


def loaded(name: str, model: Any, files: Files, train: Train) -> Any:
    """Restore a fitted model. Its `load` fills a fresh copy or returns a new model, and may take `train`."""
    fresh = fresh_copy(name, model)
    arguments = {"train": train} if "train" in inspect.signature(fresh.load).parameters else {}
    with tempfile.TemporaryDirectory(prefix="receval-", ignore_cleanup_errors=True) as folder:
        returned = fresh.load(write_files(files, Path(folder)), **arguments)
    return returned if isinstance(returned, type(fresh)) else fresh


def require_round_trip(name: str, fitted: Any, again: Any, fold: Fold) -> None:
    """Raise an error if a model scores differently after `save` and `load`, since the cache would then be wrong."""
    queries = (fold.validation if len(fold.validation) else fold.scored).queries
    batch = queries.take(sample_rows(queries)[: spare_queries(len(fold.scored)) // 10])
    if not agree(Scorer(name, fitted, fold.train)(batch).copy(), Scorer(name, again, fold.train)(batch)):
        raise ValueError("it gives other scores after save and load")


def is_small(fitted: Any) -> bool:
    """Whether a fitted model can be copied, and takes little enough memory to be kept for later."""
    try:
        cloudpickle.dump(fitted, _ByteCounter(), protocol=5)  # with this protocol, large arrays are not copied
    except Exception:  # the counter's OverflowError, or whatever the model's own pickling raises
        return False
    return True


class _ByteCounter:
    """A stream that only counts, and refuses more than `_MOST_BYTES` bytes."""

    size = 0

    def write(self, content: Any) -> None:
        self.size += memoryview(content).nbytes
        if self.size > _MOST_BYTES:
            raise OverflowError
