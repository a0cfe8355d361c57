"""`Store`, the cache of fits and runs; and `Slot`, the place in it for one seed's fit, runs and checkpoint."""

import platform
import shutil
import sys
import tempfile
import time
import warnings
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from receval_nb.common.errors import DataWarning
from receval_nb.io.files import PathLike, content_hash, located
from receval_nb.models.outside.outside_model import OutsideModel
from receval_nb.protocols.fold import Fold
from receval_nb.results.outcome_files import read_run, run_bytes
from receval_nb.results.run import Run
from receval_nb.store.entries import Entries, Stored
from receval_nb.store.identity import Identity, has_own_key
from receval_nb.store.packages import kit_hash


def scoring_hash() -> str:
    """Return a hash of all code between a model's scores and its outcome."""
    return kit_hash(
        "common/arrays.py",
        "scoring",
        "predictions",
        "protocols/export.py",
        "results/list_depth.py",
        "results/ranked_lists.py",
    )


def is_own_network(model: Any, identity: Identity) -> bool:
    """Whether it is a user's network on `rv.nn`.

    Its stored fit is reused if its first two training steps repeat. Its scores are always computed again.
    """
    return hasattr(model, "first_steps") and not identity.is_built_in


def cache_advice(model: Any, identity: Identity) -> str:
    """Return what the user must do so that a model's results can be cached, or "" if they can be already."""
    if isinstance(model, OutsideModel) and not model.states_inputs:
        return "name the files and folders that it reads in depends="
    is_known = identity.is_built_in or is_own_network(model, identity) or isinstance(model, OutsideModel)
    if not is_known and not has_own_key(model):
        return "give it a method cache_key() that returns all that it depends on"
    if identity.unhashable:
        return f"keep its {identity.unhashable}, which cannot be hashed, out of its settings"
    return ""


class Store:
    """Fits and runs in the folder `cache`. Without one, they are in a temporary folder that goes with this object."""

    def __init__(self, cache: PathLike | None) -> None:
        #: The cache's folder; or None, if the store is temporary.
        self.cache = located(cache) if cache else None
        #: Small fits that have no `save`, by the keys of their slots.
        self.kept: dict[str, Any] = {}
        #: The models whose `cache_advice` has been shown already.
        self.advised: set[str] = set()
        self._is_refreshed: dict[str, bool] = {}
        try:
            if self.cache:
                (folder := self.cache / "store").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            message = (
                f"The cache {cache} cannot be written ({error.strerror}), so nothing will be kept. Choose another."
            )
            warnings.warn(message, DataWarning, stacklevel=2)
            self.cache = None
        if not self.cache:
            folder = Path(tempfile.mkdtemp(prefix="receval-store-"))
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.entries = Entries(folder)

    def slot(self, identity: Identity, trained: Fold, seeds: list[int], label: str, *, refresh: bool) -> "Slot | None":
        """Return the slot for a model's fit under these `seeds`. The model's display name is not part of the key.

        With `refresh`, the first call deletes the model's entries for all seeds. If they cannot be deleted, the result
        is None, so that nothing stale is read.
        """
        model = content_hash(identity, trained.training_hash, trained.validation_hash, platform.machine())[:32]
        if refresh and model not in self._is_refreshed:
            self._is_refreshed[model] = self.entries.remove(f"*/{model}-*")
        if not self._is_refreshed.get(model, True):
            return None
        return Slot(Entries(self.entries.folder), model, content_hash(seeds), label, is_lasting=bool(self.cache))


@dataclass(frozen=True)
class Slot:
    """The keys of one fit, and of its runs and checkpoint."""

    entries: Entries
    model: str
    #: A hash of all else that decides the fit.
    details: str
    label: str
    #: Whether the folder outlasts the process. If not, there is no point in writing checkpoints.
    is_lasting: bool

    def narrowed(self, detail: str) -> "Slot":
        return replace(self, details=content_hash(self.details, detail))

    def key(self, kind: str, *more: object) -> str:
        return f"{kind}s/{self.model}-{content_hash(self.details, *more)[:32]}"

    def get(self, kind: str, *more: object) -> Stored | None:
        return self.entries.get(self.key(kind, *more), f"{kind} of {self.label}")

    def put(self, stored: Stored, kind: str, *more: object) -> bool:
        return self.entries.put(self.key(kind, *more), stored, f"{kind} of {self.label}")

    def load_run(self, key: tuple[object, ...], name: str) -> Run | None:
        stored = self.get("run", *key)
        return read_run(stored.files["run.parquet"], name) if stored else None

    def save_run(self, key: tuple[object, ...], run: Run) -> None:
        self.put(Stored({}, {"run.parquet": run_bytes(run)}), "run", *key)

    def save_fit(self, fit: Stored) -> bool:
        """Store a fit and delete its checkpoint. Return whether the fit could be stored."""
        if is_stored := self.put(fit, "fit"):
            self.entries.remove(self.key("checkpoint"))
        return is_stored


@dataclass
class StoredCheckpoint:
    """A trainer's state after its last whole epoch, with the validation curve and the time spent so far."""

    slot: Slot
    curve: list[float] = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)

    def read(self) -> tuple[Mapping[str, Any], bytes] | None:
        if not (stored := self.slot.get("checkpoint")):
            return None
        self.curve[:] = stored.about["curve"]
        self.started -= stored.about["seconds"]
        print(f"{self.slot.label} resumes after epoch {stored.about['state']['epoch']}.", file=sys.stderr, flush=True)
        return stored.about["state"], stored.files["tensors.safetensors"]

    def write(self, state: Mapping[str, Any], tensors: bytes) -> None:
        about = {"state": state, "curve": self.curve, "seconds": time.monotonic() - self.started}
        self.slot.put(Stored(about, {"tensors.safetensors": tensors}), "checkpoint")
