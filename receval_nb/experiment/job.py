"""`Job`: one model under one seed, trained or taken from the store once, and scored on some splits."""

import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from receval_nb.common.cautions import Caution, records_of
from receval_nb.common.versions import revision, versions
from receval_nb.io.files import content_hash
from receval_nb.models.outside.outside_model import OutsideModel, Trained
from receval_nb.models.outside.workspace import Workspace, shared_workspace
from receval_nb.protocols.interface import is_deterministic
from receval_nb.protocols.split import Split
from receval_nb.results.run import Run, run_label
from receval_nb.scoring import loop
from receval_nb.scoring.scorer import Scorer
from receval_nb.store.entries import Stored
from receval_nb.store.identity import Identity
from receval_nb.store.store import Fit, Slot, StoredCheckpoint, scoring_hash
from receval_nb.store.tracing import Trace, Used


class Done(NamedTuple):
    """For each split's fingerprint, the run or its error."""

    runs: dict[str, Run | Exception]
    used: Used
    unsent: dict[str, Stored]
    was_loaded: bool
    fit: Fit | None
    #: For the fit and the scoring together.
    seconds: float = 0.0


@dataclass(frozen=True)
class Job:
    name: str
    model: Any
    seed: int
    trained: Split
    tested: Sequence[Split] = ()
    #: None for a model that cannot be hashed.
    identity: Identity | None = None
    #: Its place in the store; or None, to store nothing.
    slot: Slot | None = None
    #: The fit, if it is at hand already.
    fit: Fit | None = None
    #: Whether the runs keep each query's top items.
    listed: bool = True
    #: Under `refit`, the first fit's place in the store.
    first_slot: Slot | None = None

    @property
    def label(self) -> str:
        return run_label(self.name, self.seed, is_deterministic(self.model))

    def do(self, tick: loop.Tick | None = None) -> Done:
        if isinstance(self.model, OutsideModel):
            return self._do_outside(self.model)
        slot = self.slot
        fit = self._fitted(tick)
        runs: dict[str, Run | Exception] = {}
        used = dict(fit.about["used"])
        started = time.monotonic()
        for split in self.tested:
            began = time.monotonic()
            try:
                with self._trace() as trace:
                    trace.include(used)
                    scorer = Scorer(self.name, fit.model, split.train)
                    outcome, cautions = loop.checked_outcome(scorer, split.test, tick, listed=self.listed)
                    used = trace.used()
            except Exception as error:  # the model may fail under one protocol alone
                runs[split.fingerprint] = error
                continue
            runs[split.fingerprint] = run = self._make_run(
                fit, split, outcome, cautions, used, time.monotonic() - began
            )
            if slot:
                slot.save_run(split, run, used, listed=self.listed)
        seconds = fit.about["seconds"] + (time.monotonic() - started) / max(len(self.tested), 1)
        unsent = {key: each for place in (self.first_slot, slot) if place for key, each in place.entries.unsent.items()}
        return Done(runs, used, unsent, fit.was_loaded, fit, seconds)

    def _do_outside(self, model: OutsideModel) -> Done:
        """A program trains once, and predicts for each split."""
        store = self.slot.entries.folder if self.slot else None
        with shared_workspace(store.parent if store else None) as workspace:
            first = self.trained.first_fit if model.needs_first_fit else None
            first_files = model.train(first, self.seed, {}, workspace) if first else {}
            started = time.monotonic()
            trained = Trained(self.trained, self.seed, model.train(self.trained, self.seed, first_files, workspace))
            return self._predict_outside(model, trained, workspace, time.monotonic() - started)

    def _predict_outside(self, model: OutsideModel, trained: Trained, workspace: Workspace, seconds: float) -> Done:
        runs: dict[str, Run | Exception] = {}
        for split in self.tested:
            try:
                run = model.run(trained, split, workspace)
            except Exception as error:  # the others still run
                runs[split.fingerprint] = error
                continue
            hashes = {"code": self.identity.code, "settings": self.identity.settings} if self.identity else {}
            runs[split.fingerprint] = run = replace(
                run,
                model=self.name,
                seed=self.seed,
                deterministic=model.deterministic,
                seconds=seconds if model.can_run_again else None,
                provenance={**run.provenance, **hashes, "scoring_code": scoring_hash()},
            )
            if self.slot:
                self.slot.save_run(split, run, {}, listed=self.listed)
        return Done(runs, {}, self.slot.entries.unsent if self.slot else {}, False, None)

    def _fitted(self, tick: loop.Tick | None) -> Fit:
        return self.fit or (self.slot and self.slot.load_fit(self.name, self.model, self.trained)) or self._train(tick)

    def _about_first_fit(self, tick: loop.Tick | None) -> Mapping[str, Any]:
        if not self.trained.first_fit:
            return {"curve": (), "used": {}}
        return replace(self, trained=self.trained.first_fit, slot=self.first_slot)._fitted(tick).about

    def _trace(self) -> Trace:
        return Trace(self.identity, self.slot.entries.folder if self.slot else None)

    def _make_run(
        self, fit: Fit, split: Split, outcome: Any, cautions: list[Caution], used: Used, seconds: float
    ) -> Run:
        provenance = {name: fit.about[name] for name in ("versions", "device", "revision")}
        provenance["scoring_code"] = scoring_hash()
        if self.identity:
            imported = sorted(state for key, state in used.items() if key.startswith("source:"))
            provenance |= {"code": content_hash(self.identity.code, imported), "settings": self.identity.settings}
        warnings = [*fit.about["warnings"], *getattr(fit.model, "warnings", ()), *cautions]
        return Run(
            model=self.name,
            seed=self.seed,
            deterministic=is_deterministic(self.model),
            fingerprint=split.fingerprint,
            outcome=outcome,
            curve=tuple(fit.about["curve"]),
            epochs=tuple(fit.about["epochs"]),
            warnings=tuple(dict.fromkeys(map(Caution.of, warnings))),
            losses=fit.about["losses"],
            scoring_seconds=seconds,
            seconds=fit.about["seconds"],
            parameters=fit.about["parameters"],
            provenance=provenance,
        )

    def _train(self, tick: loop.Tick | None) -> Fit:
        first = self._about_first_fit(tick)
        with self._trace() as trace:
            if self.trained.first_fit:
                trace.include(first["used"])
            started = time.monotonic()
            checkpoint = StoredCheckpoint(self.slot, trace) if self.slot else None
            fitted, curve = loop.fit(self.trained, self.name, self.model, self.seed, tick, checkpoint, first["curve"])
            seconds = time.monotonic() - (checkpoint.started if checkpoint else started)
            used = trace.used()
        parameters = _parameter_count(fitted)
        about = {
            "curve": curve,
            "epochs": getattr(fitted, "validated_at", []),
            "losses": getattr(fitted, "losses_by_epoch", {}),
            "seconds": seconds,
            "parameters": parameters,
            "warnings": records_of(list(getattr(fitted, "warnings", ()))),
            "versions": versions(*(["torch"] if "torch" in sys.modules and parameters else [])),
            "revision": revision(),
            "device": getattr(getattr(fitted, "runs_on", None), "type", ""),
            "used": used,
        }
        fit = Fit(fitted, about)
        return fit._replace(is_stored=bool(self.slot and self.slot.save_fit(self.name, self.model, self.trained, fit)))


def _parameter_count(fitted: Any) -> int | None:
    """Count the parameters of the torch modules that the model is or holds."""
    held = [fitted, *getattr(fitted, "__dict__", {}).values()]
    modules = [each for each in held if hasattr(type(each), "named_parameters")]
    sizes = {id(parameter): parameter.numel() for module in modules for parameter in module.parameters()}
    return sum(sizes.values()) if modules else None
