"""`Job`: one model under one seed, trained or taken from the store once, and scored on some splits."""

import sys
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from receval_nb.common.errors import DataWarning
from receval_nb.common.revision import revision
from receval_nb.experiment import scoring, weights
from receval_nb.experiment.identity import Identity, kit_hash
from receval_nb.experiment.scorer import Scorer
from receval_nb.experiment.store import Store, Stored
from receval_nb.experiment.tracing import Trace, Used, changed
from receval_nb.io.files import content_hash
from receval_nb.protocols.interface import is_deterministic
from receval_nb.protocols.split import Split
from receval_nb.results.run import Run, run_label, versions
from receval_nb.results.run_file import run_bytes


def scoring_hash() -> str:
    """A hash of all code between a model's scores and its outcome."""
    return kit_hash(
        "common/arrays.py", "experiment/scorer.py", "experiment/scoring.py", "experiment/twins.py", "experiment/ranks"
    )


class Fit(NamedTuple):
    """A trained model. `about` has its curve, seconds, parameters, warnings, provenance, and all that it `used`."""

    model: Any
    about: Mapping[str, Any]
    is_stored: bool = False
    was_loaded: bool = False


class Done(NamedTuple):
    """For each split's fingerprint, the run or its error."""

    runs: dict[str, Run | Exception]
    used: Used
    unsent: dict[str, Stored]
    was_loaded: bool
    fit: Fit | None


@dataclass(frozen=True)
class Job:
    name: str
    model: Any
    seed: int
    trained: Split
    tested: Sequence[Split] = ()
    #: None for a model that cannot be hashed.
    identity: Identity | None = None
    #: The store's folder, and the hash of all that decides the fit; or None, to store nothing.
    folder: Path | None = None
    key: str = ""
    #: The fit, if it is at hand already.
    fit: Fit | None = None

    @property
    def label(self) -> str:
        return run_label(self.name, self.seed, is_deterministic(self.model))

    def run_key(self, split: Split) -> str:
        return "runs/" + content_hash(self.key, split.fingerprint, scoring_hash())

    def do(self, tick: scoring.Tick | None = None) -> Done:
        store = Store(self.folder) if self.folder else None
        fit = self.fit or (store and self._load(store)) or self._train(store, tick)
        runs: dict[str, Run | Exception] = {}
        used = dict(fit.about["used"])
        for split in self.tested:
            try:
                with Trace(self.identity, self.folder) as trace:
                    trace.include(used)
                    scorer = Scorer(self.name, fit.model, split.train)
                    outcome, doubts = scoring.checked_outcome(scorer, split.test, tick)
                    used = trace.used()
            except Exception as error:  # the model may fail under one protocol alone
                runs[split.fingerprint] = error
                continue
            runs[split.fingerprint] = run = self._run(fit, split, outcome, doubts, used)
            if store:
                store.put(
                    self.run_key(split), Stored({"used": used}, {"run.parquet": run_bytes(run)}), f"run of {self.label}"
                )
        return Done(runs, used, store.unsent if store else {}, fit.was_loaded, fit)

    def _run(self, fit: Fit, split: Split, outcome: Any, doubts: list[str], used: Used) -> Run:
        provenance = {"versions": fit.about["versions"], "device": fit.about["device"], "scoring_code": scoring_hash()}
        provenance["revision"] = fit.about.get("revision", "")
        if self.identity:
            imported = sorted(state for key, state in used.items() if key.startswith("module:"))
            provenance |= {"code": content_hash(self.identity.code, imported), "settings": self.identity.settings}
        return Run(
            model=self.name,
            seed=self.seed,
            deterministic=is_deterministic(self.model),
            fingerprint=split.fingerprint,
            outcome=outcome,
            curve=tuple(fit.about["curve"]),
            epochs=tuple(fit.about["epochs"]),
            warnings=tuple(dict.fromkeys([*fit.about["warnings"], *_warnings(fit.model), *doubts])),
            seconds=fit.about["seconds"],
            parameters=fit.about["parameters"],
            provenance=provenance,
        )

    def _load(self, store: Store) -> Fit | None:
        stored = store.get(f"fits/{self.key}", f"fit of {self.label}")
        if not stored or changed(stored.about["used"]):
            return None
        try:
            model = weights.loaded(self.name, self.model, stored.files, self.trained.train)
        except Exception as error:  # whatever the model's own `load` raises
            warnings.warn(
                f"The stored fit of {self.label} cannot be loaded ({error!r}) and is being redone.",
                DataWarning,
                stacklevel=2,
            )
            return None
        return Fit(model, stored.about, is_stored=True, was_loaded=True)

    def _train(self, store: Store | None, tick: scoring.Tick | None) -> Fit:
        with Trace(self.identity, self.folder) as trace:
            checkpoint = _Checkpoint(store, f"checkpoints/{self.key}", self.label, trace)
            fitted, curve = scoring.fit(
                self.trained, self.name, self.model, self.seed, tick, checkpoint if store else None
            )
            seconds = checkpoint.seconds
            used = trace.used()
        parameters = weights.parameter_count(fitted)
        about = {
            "curve": curve,
            "epochs": getattr(fitted, "validated_at", []),
            "seconds": seconds,
            "parameters": parameters,
            "warnings": _warnings(fitted),
            "versions": versions(*(["torch"] if "torch" in sys.modules and parameters else [])),
            "revision": revision(),
            "device": getattr(getattr(fitted, "runs_on", None), "type", ""),
            "used": used,
        }
        is_stored = store is not None and weights.is_storable(fitted) and self._keep(store, fitted, about)
        if store and is_stored:
            store.remove(checkpoint.key)
        return Fit(fitted, about, is_stored)

    def _keep(self, store: Store, fitted: Any, about: Mapping[str, Any]) -> bool:
        try:
            files = weights.saved(fitted)
            if self.identity and self.identity.homes:
                again = weights.loaded(self.name, self.model, files, self.trained.train)
                weights.require_round_trip(self.name, fitted, again, self.trained)
        except Exception as error:  # whatever the model's own `save` and `load` raise
            said = (
                f"The fit of {self.label} could not be cached ({error!r}). save(folder) must write into that folder "
                "all that load(folder) needs."
            )
            warnings.warn(said, DataWarning, stacklevel=2)
            return False
        return store.put(f"fits/{self.key}", Stored(about, files), f"fit of {self.label}")


@dataclass
class _Checkpoint:
    """A trainer's state after its last whole epoch, with the kit's own: the curve, the seconds, and what was used."""

    store: Store | None
    key: str
    label: str
    trace: Trace
    curve: list[float] = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def read(self) -> tuple[Mapping[str, Any], bytes] | None:
        stored = self.store and self.store.get(self.key, f"checkpoint of {self.label}")
        if not stored or changed(stored.about["used"]):
            return None
        self.curve[:] = stored.about["curve"]
        self.started -= stored.about["seconds"]
        self.trace.include(stored.about["used"])
        print(f"{self.label} resumes after epoch {stored.about['state']['epoch']}.", file=sys.stderr, flush=True)
        return stored.about["state"], stored.files["tensors.safetensors"]

    def write(self, state: Mapping[str, Any], tensors: bytes) -> None:
        assert self.store
        about = {"state": state, "curve": self.curve, "seconds": self.seconds, "used": self.trace.used()}
        self.store.put(self.key, Stored(about, {"tensors.safetensors": tensors}), f"checkpoint of {self.label}")


def _warnings(fitted: Any) -> list[str]:
    return [str(warning) for warning in getattr(fitted, "warnings", ())]
