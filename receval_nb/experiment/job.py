"""`Job`: one model under one seed, trained or taken from the store once, and scored on some folds."""

import sys
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from receval_nb.common.cautions import Caution, records_of
from receval_nb.common.errors import DataWarning
from receval_nb.common.versions import installation, revision, versions
from receval_nb.models.outside.outside_model import OutsideModel, Trained
from receval_nb.models.outside.workspace import Files, Workspace
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.interface import fresh_copy, is_deterministic, recommends, with_scoring_options
from receval_nb.results.run import Ranks, Run
from receval_nb.scoring import loop
from receval_nb.scoring.new_users import is_of_new_user
from receval_nb.scoring.scorer import Scorer
from receval_nb.store import saved_models
from receval_nb.store.entries import Stored
from receval_nb.store.identity import Identity, state_hash
from receval_nb.store.store import Slot, StoredCheckpoint, is_own_network, scoring_hash

Listener = Callable[[loop.EpochEnd], object]


class Fit(NamedTuple):
    """A trained model, or the files that a program saved. `about` has its curve, seconds, warnings and provenance."""

    model: Any
    about: Mapping[str, Any]
    is_stored: bool = False
    was_loaded: bool = False


class FirstFit(NamedTuple):
    """What a refit takes from the fit that had a validation part: its validation values, or a program's files."""

    curve: Sequence[float] = ()
    files: Files | None = None


class Scoring(NamedTuple):
    """One of the models that a fit serves. They differ only in `options` that act in scoring."""

    name: str
    options: Mapping[str, Any]
    identity: Identity


class Done(NamedTuple):
    #: For each tested fold, the run or its error.
    runs: list[Run | Exception]
    #: What a worker could not store, since it does not see the folder.
    unsent: dict[str, Stored]
    was_loaded: bool
    as_first_fit: FirstFit
    #: None if it stayed on a worker.
    fit: Fit | None
    #: The epochs that ended on a worker.
    epochs: Sequence[loop.EpochEnd] = ()


@dataclass(frozen=True)
class Job:
    name: str
    label: str
    model: Any
    identity: Identity
    seed: int
    #: The seed of the fit whose validation values a refit is told. Without a refit, it is the same as `seed`.
    first_seed: int
    trained: Fold
    #: The folds to score, and for each the model that scores it.
    tested: Sequence[Fold]
    scorings: Sequence[Scoring]
    #: Its place in the store; or None, to store nothing.
    slot: Slot | None
    #: Whether the runs keep each query's top items.
    listed: bool
    #: The fit, if it is at hand already.
    fit: Fit | None = None
    first_fit: FirstFit = FirstFit()  # noqa: RUF009 - it is immutable
    workspace: Workspace | None = None

    @property
    def stores_runs(self) -> bool:
        return not is_own_network(self.model, self.identity)

    @property
    def needs_first_fit(self) -> bool:
        """Whether it is a refit of a model that may ask to validate. Of the built-in ones, only networks do."""
        may_validate = hasattr(self.model, "first_steps") or not self.identity.is_built_in
        return bool(self.trained.first_fit) and may_validate

    @property
    def _reads_friends(self) -> bool:
        """Built-in models state whether they read the links between friends. Any other model is taken to."""
        states_it = self.identity.is_built_in or isinstance(self.model, OutsideModel)
        may_read = getattr(self.model, "reads_friends", False) if states_it else True
        return may_read and len(self.trained.train.friend_index.edges.users) > 0

    def run_key(self, fold: Fold, scoring: Scoring) -> tuple[object, ...]:
        """Return what decides a run, beside its fit. Lists answer only the cut-offs that they were made for."""
        cutoffs = fold.study.measures.cutoffs if recommends(self.model) else ()
        return fold.scored_hash, scoring.identity, scoring_hash(), self.listed, cutoffs

    def do(self, on_epoch: Listener, tick: loop.Tick | None = None) -> Done:
        fit = self.fit or self._fitted(on_epoch)
        runs: list[Run | Exception] = []
        for fold, scoring in zip(self.tested, self.scorings, strict=True):
            try:
                run = self._run(fit._replace(model=with_scoring_options(fit.model, scoring.options)), fold, tick)
            except Exception as error:  # the model may fail under one protocol alone
                runs.append(error)
                continue
            identity = scoring.identity
            hashes = {"code": identity.code, "settings": identity.settings, "scoring_code": scoring_hash()}
            runs.append(run := replace(run, model=scoring.name, provenance={**run.provenance, **hashes}))
            if self.slot and self.stores_runs:
                self.slot.save_run(self.run_key(fold, scoring), run)
        return Done(runs, self.slot.entries.unsent if self.slot else {}, fit.was_loaded, self._as_first_fit(fit), fit)

    def _fitted(self, on_epoch: Listener) -> Fit:
        slot = self.slot
        if slot and is_own_network(self.model, self.identity):
            start = self._start_of_training()
            slot = slot.narrowed(start) if start else None
        if slot and (stored := slot.get("fit")):
            try:
                return Fit(self._loaded(stored.files), stored.about, is_stored=True, was_loaded=True)
            except Exception as error:  # whatever the model's own `load` raises
                message = f"The stored fit of {self.label} cannot be loaded ({error!r}) and is being redone."
                warnings.warn(message, DataWarning, stacklevel=2)
        fit = self._train(slot, on_epoch)
        files = self._saved(fit) if slot else None
        return fit._replace(is_stored=bool(slot and files is not None and slot.save_fit(Stored(fit.about, files))))

    def _start_of_training(self) -> str:
        """Return a hash of a network after its first two steps; or nothing, if it has a training loop of its own.

        The weights alone would miss a value from a file that acts only after a warm-up.
        """
        model = fresh_copy(self.name, self.model)
        weights = model.first_steps(self.trained.train, self.seed)
        return weights and weights + state_hash(model)

    def _train(self, slot: Slot | None, on_epoch: Listener) -> Fit:
        started = time.monotonic()
        checkpoint = StoredCheckpoint(slot) if slot and slot.is_lasting else None
        fitted, curve = loop.fit(
            self.trained, self.name, self.model, self.seed, on_epoch, checkpoint, self.first_fit.curve
        )
        parameters = _parameter_count(fitted)
        about = {
            "curve": curve,
            "epochs": getattr(fitted, "validated_at", []),
            "losses": getattr(fitted, "losses_by_epoch", {}),
            "seconds": time.monotonic() - (checkpoint.started if checkpoint else started),
            "parameters": parameters,
            "warnings": records_of(list(getattr(fitted, "warnings", ()))),
            "versions": versions(*(["torch"] if "torch" in sys.modules and parameters else [])),
            "revision": revision(),
            "device": getattr(getattr(fitted, "runs_on", None), "type", ""),
        }
        return Fit(fitted, about)

    def _loaded(self, files: Files) -> Any:
        return saved_models.loaded(self.name, self.model, files, self.trained.train)

    def _saved(self, fit: Fit) -> Files | None:
        if not saved_models.is_storable(fit.model):
            return None
        try:
            files = saved_models.saved(fit.model)
            if not self.identity.is_built_in:
                saved_models.require_round_trip(self.name, fit.model, self._loaded(files), self.trained)
        except Exception as error:  # whatever the model's own `save` and `load` raise
            message = (
                f"The fit of {self.label} could not be cached ({error!r}). save(folder) must write into that folder "
                "all that load(folder) needs."
            )
            warnings.warn(message, DataWarning, stacklevel=2)
            return None
        return files

    def _run(self, fit: Fit, fold: Fold, tick: loop.Tick | None) -> Run:
        started = time.monotonic()
        scorer = Scorer(self.name, fit.model, fold.train, max(fold.study.measures.cutoffs, default=1))
        outcome, cautions = loop.checked_outcome(scorer, fold.scored, tick, listed=self.listed)
        all_warnings = [*fit.about["warnings"], *getattr(fit.model, "warnings", ()), *cautions]
        has_own_curve = self.first_seed == self.seed
        provenance = {name: fit.about[name] for name in ("versions", "device", "revision")}
        return Run(
            model=self.name,
            seed=self.seed,
            deterministic=is_deterministic(self.model),
            fingerprint=fold.fingerprint,
            outcome=outcome,
            needs_known_user=scorer.needs_known_user,
            curve=tuple(fit.about["curve"]) if has_own_curve else (),
            epochs=tuple(fit.about["epochs"]) if has_own_curve else (),
            warnings=tuple(dict.fromkeys(map(Caution.of, all_warnings))),
            losses=fit.about["losses"],
            scoring_seconds=time.monotonic() - started,
            seconds=fit.about["seconds"],
            parameters=fit.about["parameters"],
            provenance=provenance
            | {"installed_from": installation(), "sealed": True, "reads_friends": self._reads_friends},
        )

    def _as_first_fit(self, fit: Fit) -> FirstFit:
        return FirstFit(curve=fit.about["curve"])


class OutsideJob(Job):
    """The job of a program, or of files of predictions. Its fit is a set of files."""

    @property
    def needs_first_fit(self) -> bool:
        return bool(self.trained.first_fit) and self.model.needs_first_fit

    def _train(self, slot: Slot | None, on_epoch: Listener) -> Fit:
        started = time.monotonic()
        files = self.model.train(self.trained, self.seed, self.first_fit.files or {}, self.workspace)
        seconds = time.monotonic() - started if self.model.can_run_again else None
        return Fit(files, {"seconds": seconds})

    def _loaded(self, files: Files) -> Files:
        return files

    def _saved(self, fit: Fit) -> Files | None:
        return fit.model if self.model.can_run_again else None

    def _run(self, fit: Fit, fold: Fold, tick: loop.Tick | None) -> Run:
        run = self.model.run(Trained(self.trained, self.seed, fit.model), fold, self.workspace)
        needs_known_user = self.model.needs_known(fit.model)
        if (
            needs_known_user
            and isinstance(run.outcome, Ranks)
            and (is_new := is_of_new_user(fold.train, fold.scored)).any()
        ):
            of_known = None if is_new.all() else run.outcome.only(~is_new)
            run = replace(
                run, outcome=loop.with_new_users_by_popularity(of_known, fold.train, fold.scored, listed=True)
            )
        return replace(
            run,
            needs_known_user=needs_known_user,
            model=self.name,
            seed=self.seed,
            deterministic=self.model.deterministic,
            seconds=fit.about["seconds"],
            provenance={**run.provenance, "reads_friends": self._reads_friends},
        )

    def _as_first_fit(self, fit: Fit) -> FirstFit:
        return FirstFit(files=None if self.tested else fit.model)


def _parameter_count(fitted: Any) -> int | None:
    """Count the parameters of the torch modules that the model is or holds."""
    held = [fitted, *getattr(fitted, "__dict__", {}).values()]
    modules = [each for each in held if hasattr(type(each), "named_parameters")]
    sizes = {id(parameter): parameter.numel() for module in modules for parameter in module.parameters()}
    return sum(sizes.values()) if modules else None
