"""`Store`; a model's `Shelf` in it; and the `Slot` there that holds one seed's fit, runs and checkpoint."""

import platform
import sys
import time
import uuid
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from receval_nb.common.errors import DataWarning, InputError
from receval_nb.io.files import PathLike, content_hash, located
from receval_nb.protocols.split import Split
from receval_nb.results.outcome_files import read_run, run_bytes
from receval_nb.results.run import Run
from receval_nb.store import saved_models
from receval_nb.store.entries import Entries, Stored
from receval_nb.store.identity import Identity, kit_hash
from receval_nb.store.tracing import Trace, Used, changed

#: A user's model that fits and scores in this many seconds runs again, since a stale number is worse than the wait.
QUICK_SECONDS = 5.0


def scoring_hash() -> str:
    """Return a hash of all code between a model's scores and its outcome."""
    return kit_hash("common/arrays.py", "scoring", "predictions", "protocols/export.py")


class Fit(NamedTuple):
    """A trained model. `about` has its curve, seconds, parameters, warnings, provenance, and all that it `used`."""

    model: Any
    about: Mapping[str, Any]
    is_stored: bool = False
    was_loaded: bool = False


class Store:
    def __init__(self, cache: PathLike) -> None:
        self.entries = Entries(located(cache) / "store")
        self._refreshed: set[str] = set()
        try:
            self.entries.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"The cache folder cannot be made ({error}). Choose another, or use cache=None.") from None

    def shelf(self, identity: Identity, trained: Split, name: str, *, refresh: bool, always: bool) -> "Shelf":
        """Open a model's shelf, and empty it unless its work can be trusted.

        `refresh` empties it, once for this store object. With `always`, even a quick model's work is served.
        """
        key = content_hash(_causes(identity, trained), platform.machine())
        stored = self.entries.get(f"models/{key}", f"record of {name}")
        shelf = Shelf(self.entries, key, identity, name, **(stored.about if stored else {}))
        shelf.changes = changed(shelf.used)
        is_quick = not always and 0 < shelf.seconds <= QUICK_SECONDS
        if shelf.changes or (identity.homes and (is_quick or not stored)) or (refresh and key not in self._refreshed):
            shelf.empty()
        if refresh:
            self._refreshed.add(key)
        return shelf

    def take_unsent(self, slot: "Slot", unsent: Mapping[str, Stored]) -> None:
        """Store what a worker could not, since it does not see the folder."""
        for key, stored in unsent.items():
            self.entries.put(key, stored, f"work on {slot.label}")

    def changes_since_last_time(self, name: str, identity: Identity, trained: Split) -> list[str]:
        """Return what differs from the last model that had this name on this dataset, and note this one."""
        now = {f"its {cause}": digest for cause, digest in _causes(identity, trained).items()}
        now["the scoring code"] = scoring_hash()
        study = trained.study
        key = "notes/" + content_hash(name, study.title, trained.train.task, study.protocol.get("test_from"))
        last = self.entries.get(key, f"note on {name}")
        if not last or last.about != now:
            self.entries.put(key, Stored(now, {}), f"note on {name}")
        return [cause for cause in now if last and last.about.get(cause) != now[cause]]


def _causes(identity: Identity, trained: Split) -> dict[str, str]:
    """Return hashes of all that decides a fit, but for the seed. The model's display name is no part of it."""
    data = {"training data": trained.training_hash, "validation queries or metric": trained.validation_hash}
    return data | {"settings": identity.settings, "code": identity.code, "libraries": identity.libraries}


@dataclass
class Shelf:
    """All seeds of one model on some training data. They stand or fall together, on what any of them used."""

    entries: Entries
    key: str
    identity: Identity
    name: str
    #: Entries that were written under another edition count as absent.
    edition: str = ""
    used: Used = field(default_factory=dict)
    #: The longest that one seed took to fit and score.
    seconds: float = 0.0
    #: What had changed when the shelf was opened, in words.
    changes: list[str] = field(default_factory=list)

    def slot(self, seed: int, label: str) -> "Slot":
        return Slot(Entries(self.entries.folder), content_hash(self.key, seed), label, self.identity, self.edition)

    def empty(self) -> None:
        self.edition = uuid.uuid4().hex
        self.used = {}
        self.seconds = 0.0
        self._write()

    def note(self, used: Used, seconds: float) -> None:
        """Add what one seed used, and how long it took."""
        if self.identity.homes and (seconds > self.seconds or set(used) - set(self.used)):
            self.used = used | self.used
            self.seconds = max(self.seconds, seconds)
            self._write()

    def _write(self) -> None:
        about = {"edition": self.edition, "used": self.used, "seconds": self.seconds}
        self.entries.put(f"models/{self.key}", Stored(about, {}), f"record of {self.name}")


@dataclass(frozen=True)
class Slot:
    entries: Entries
    key: str
    label: str
    identity: Identity
    edition: str

    def get(self, key: str, what: str) -> Stored | None:
        """Return an entry of this edition, if all that it used is unchanged."""
        stored = self.entries.get(key, f"{what} of {self.label}")
        return (
            stored if stored and stored.about["edition"] == self.edition and not changed(stored.about["used"]) else None
        )

    def put(self, key: str, stored: Stored, what: str) -> bool:
        return self.entries.put(
            key, Stored({**stored.about, "edition": self.edition}, stored.files), f"{what} of {self.label}"
        )

    def load_run(self, split: Split, name: str, *, listed: bool) -> tuple[Run, Used] | None:
        """Return the stored run, and what it used."""
        stored = self.get(self._run_key(split, listed), "run")
        return stored and (read_run(stored.files["run.parquet"], name), stored.about["used"])

    def save_run(self, split: Split, run: Run, used: Used, *, listed: bool) -> None:
        stored = Stored({"used": used}, {"run.parquet": run_bytes(run)})
        self.put(self._run_key(split, listed), stored, "run")

    def load_fit(self, name: str, model: Any, trained: Split) -> Fit | None:
        if not (stored := self.get(f"fits/{self.key}", "fit")):
            return None
        try:
            loaded = saved_models.loaded(name, model, stored.files, trained.train)
        except Exception as error:  # whatever the model's own `load` raises
            said = f"The stored fit of {self.label} cannot be loaded ({error!r}) and is being redone."
            warnings.warn(said, DataWarning, stacklevel=2)
            return None
        return Fit(loaded, stored.about, is_stored=True, was_loaded=True)

    def save_fit(self, name: str, model: Any, trained: Split, fit: Fit) -> bool:
        """Store the fit of `model` in its checkpoint's place, and return whether that could be done."""
        if not saved_models.is_storable(fit.model):
            return False
        try:
            files = saved_models.saved(fit.model)
            if self.identity.homes:
                again = saved_models.loaded(name, model, files, trained.train)
                saved_models.require_round_trip(name, fit.model, again, trained)
        except Exception as error:  # whatever the model's own `save` and `load` raise
            said = (
                f"The fit of {self.label} could not be cached ({error!r}). save(folder) must write into that folder "
                "all that load(folder) needs."
            )
            warnings.warn(said, DataWarning, stacklevel=2)
            return False
        if is_stored := self.put(f"fits/{self.key}", Stored(fit.about, files), "fit"):
            self.entries.remove(f"checkpoints/{self.key}")
        return is_stored

    def _run_key(self, split: Split, listed: bool) -> str:
        return "runs/" + content_hash(self.key, split.fingerprint, scoring_hash(), listed)


@dataclass
class StoredCheckpoint:
    """A trainer's state after its last whole epoch, with the kit's own: the curve, the seconds, and what was used."""

    slot: Slot
    trace: Trace
    curve: list[float] = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)

    def read(self) -> tuple[Mapping[str, Any], bytes] | None:
        if not (stored := self.slot.get(f"checkpoints/{self.slot.key}", "checkpoint")):
            return None
        self.curve[:] = stored.about["curve"]
        self.started -= stored.about["seconds"]
        self.trace.include(stored.about["used"])
        print(f"{self.slot.label} resumes after epoch {stored.about['state']['epoch']}.", file=sys.stderr, flush=True)
        return stored.about["state"], stored.files["tensors.safetensors"]

    def write(self, state: Mapping[str, Any], tensors: bytes) -> None:
        seconds = time.monotonic() - self.started
        about = {"state": state, "curve": self.curve, "seconds": seconds, "used": self.trace.used()}
        stored = Stored(about, {"tensors.safetensors": tensors})
        self.slot.put(f"checkpoints/{self.slot.key}", stored, "checkpoint")
