"""The history of a cache: a record of each `validate` and `run`, with the outcomes that they gave."""

import datetime
import io
import json
import uuid
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from receval_nb.common.errors import DataWarning, InputError
from receval_nb.common.words import count
from receval_nb.io.files import PathLike, content_hash, located, plain
from receval_nb.metrics.definitions import direction
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.split_info import SplitInfo
from receval_nb.results import Results
from receval_nb.results.comparisons import in_order_of_score
from receval_nb.results.outcome_files import read_run, run_bytes
from receval_nb.results.run import Ranks, Run
from receval_nb.store.entries import DamagedEntryError, Entries, Stored
from receval_nb.upgrade.reports import current_study

_COLUMNS = [
    "date",
    "dataset",
    "model",
    "label",
    "settings",
    "seeds",
    "validation",
    "seconds",
    "tested",
    "metric",
    "code",
]
#: A record's file name ends with this many characters of the test set's hash, so a damaged record can still be counted.
_NAME_LENGTH = 16
#: The hashes of the test outcomes of a model or of a grid's column, by the grid's row and the seed.
_Outcomes = dict[tuple[str, int], str]


@dataclass
class _Version:
    """One model at one state of its code and settings, on one split."""

    about: dict[str, Any]
    #: By stage and seed, the hash of each outcome. By stage, the fingerprint of its split.
    outcomes: dict[tuple[str, int], str] = field(default_factory=dict)
    fingerprints: dict[str, str] = field(default_factory=dict)
    test_sets: set[str] = field(default_factory=set)
    #: Its row, if it was a cell of a grid.
    row: str = ""

    def on(self, stage: str) -> dict[int, str]:
        return {seed: outcome for (own, seed), outcome in self.outcomes.items() if own == stage}


class _Records(NamedTuple):
    """All records of a history, merged into versions of models."""

    versions: list[_Version]
    #: For each test of a focus: the test set, and the focus's version, or those of its cells if it is a column.
    focuses: list[tuple[str, list[_Version]]]
    #: The keys of the records that are damaged.
    unreadable: list[str]


class History(pd.DataFrame):
    """A row for each version of a model that was run with a cache, oldest first."""

    _metadata = ["_folder"]  # noqa: RUF012
    _folder: Path

    def results(self, rows: Mapping[str, int]) -> Results:
        """Open some rows as results, to compare them by the usual test.

        Parameters
        ----------
        rows
            The number of each row, under a name of your choice, such as `{"before": 3, "after": 7}`.

        Returns
        -------
        Results
            On validation queries if all the rows were validated, and otherwise on the test if all were tested.
        """
        entries = Entries(self._folder)
        versions = dict(enumerate(_read_records(entries).versions))
        if not rows or not set(rows.values()) <= set(versions):
            raise InputError(
                f"Give a name to some of the rows 0 to {len(versions) - 1}, like {{'before': 0, 'after': 1}}."
            )
        chosen = {name: versions[row] for name, row in rows.items()}
        for stage in ("validation", "test"):
            fingerprint, *others = {each.fingerprints.get(stage) for each in chosen.values()}
            if fingerprint and not others:
                break
        else:
            raise InputError("These rows were not all validated, or all tested, on one split. Validate them on one.")
        fold = _required_entry(entries, f"splits/{fingerprint}")
        users = np.load(io.BytesIO(fold.files["users.npy"]))
        runs = [
            replace(
                read_run(_required_entry(entries, f"outcomes/{outcome}").files["run"], name),
                seed=seed,
                **_run_fields(each),
            )
            for name, each in chosen.items()
            for seed, outcome in each.on(stage).items()
        ]
        study = SplitInfo.from_dict(current_study(fold.about))
        return Results(study, users, "#" + pd.RangeIndex(users.max() + 1).astype(str), runs)


def history(cache: PathLike = "data/cache") -> History:
    """List all that was validated or tested with a cache. It shows no test score.

    Parameters
    ----------
    cache
        The experiments' folder.

    Returns
    -------
    History
        A frame of date, dataset, model, your label, settings, seeds, the validation score, the seconds of training,
        whether it was tested, the metric, and a hash of the code.
        The trials of a search and the runs of a check are not listed.
    """
    if not located(cache).is_dir():
        raise InputError(f"There is no cache at {cache}. Name the folder that your experiments have as their cache.")
    records = _read_records(Entries(located(cache) / "history"))
    if records.unreadable:
        message = (
            f"{count(len(records.unreadable), 'record')} of the history cannot be read, so versions may be missing."
        )
        warnings.warn(message, DataWarning, stacklevel=2)
    rows = [
        each.about | {"seeds": sorted({seed for _, seed in each.outcomes}), "tested": "test" in each.fingerprints}
        for each in records.versions
    ]
    table = History(
        pd.DataFrame(rows, columns=_COLUMNS).astype({"validation": float, "seconds": float, "tested": bool})
    )
    table["date"], table._folder = pd.to_datetime(table["date"]), located(cache) / "history"
    return table


def record(cache: Path, fold: Fold, results: Results, label: str = "") -> Results:
    """Add results to the history, and return them with each model's number of versions on this test set.

    The `label` goes to the focus and to the user's own models. In a study that has neither, it goes to all models.
    """
    entries = Entries(cache / "history")
    try:
        entries.folder.mkdir(exist_ok=True)
    except OSError:  # the store has warned that the cache cannot be written
        return results
    np.save(users := io.BytesIO(), results.users)
    stored = {f"splits/{fold.fingerprint}": Stored(plain(fold.study.to_dict()), {"users.npy": users.getvalue()})}
    for run in results.runs:
        outcome = run.outcome.compact() if isinstance(run.outcome, Ranks) else run.outcome
        stored[f"outcomes/{_outcome_hash(run)}"] = Stored({}, {"run": run_bytes(replace(run, outcome=outcome))})
    now, first = datetime.datetime.now(datetime.UTC), fold.first_fit or fold
    labelled = [*_judged_models(results), *(run.model for run in results.runs if not run.is_built_in)]
    labels = dict.fromkeys(labelled or results.models, label)
    call: dict[str, Any] = {
        "stage": fold.study.stage,
        "fingerprint": fold.fingerprint,
        "test_set": _test_set(fold),
        "training": content_hash(first.training_hash, first.validation_hash),
        "focus": _judged_models(results),
        "models": [
            _model_record(results, model) | {"date": f"{now:%Y-%m-%d %H:%M:%S}", "label": labels.get(model, "")}
            for model in results.models
        ],
    }
    tested = "validation" if fold.study.is_validation else call["test_set"][:_NAME_LENGTH]
    # Only a damaged file is ever replaced, so processes that write at once lose nothing.
    stored[f"calls/{now:%Y%m%d%H%M%S%f}-{uuid.uuid4().hex}-{tested}"] = Stored(json.loads(json.dumps(plain(call))), {})
    for key, each in stored.items():
        if not (entries.get(key, "outcome in the history") or entries.put(key, each, "history")):
            return results
    if fold.study.is_validation:
        return results
    records = _read_records(entries)
    n_versions = {model: _versions_on_test(records, call["test_set"], results, model) for model in results.models}
    # A record whose name does not say what was tested may be of this test set.
    damaged = sum(key.split("-")[2:] in ([], [tested]) for key in records.unreadable)
    runs = [replace(run, looks=n_versions[run.model], unreadable_records=damaged) for run in results.runs]
    return results.copy_with(runs=runs)


def _judged_models(results: Results) -> list[str]:
    """Return the models that the claim is about: the focus, its column's cells, or a user's model that leads."""
    if results.focus in results.models:
        return [results.focus]
    if results.focus:
        return [model for model, (_, column) in results.cells.items() if column == results.focus]
    leader = in_order_of_score(results)[0]
    return [] if results.of(leader)[0].is_built_in else [leader]


def _model_record(results: Results, model: str) -> dict[str, Any]:
    runs, tuning = results.of(model), results.tuning
    # In a test run, the validation score is known from the learning curve or from the tuning, if there was either.
    scores = [direction(results.primary) * max(run.curve) for run in runs if run.curve]
    if results.study.is_validation:
        scores = [results.values(model, results.primary).mean()]
    elif not scores and tuning and model in tuning.chosen:
        trials = tuning.trials[tuning.trials["model"] == model]
        scores = [row.validation for row in trials.itertuples() if row.options == tuning.chosen[model]][:1]
    return {
        "dataset": replace(results.study, stage="test").title,
        "model": model,
        "key": "" if runs[0].variant_of or model in results.cells else runs[0].key,
        "row": results.cells[model][0] if model in results.cells else "",
        "settings": runs[0].settings,
        "hashes": [runs[0].provenance.get(part) for part in ("code", "settings")],
        "code": runs[0].provenance.get("code", "")[:8],
        "deterministic": runs[0].deterministic,
        "outcomes": [(0 if run.deterministic else run.seed, _outcome_hash(run)) for run in runs],
        "validation": np.mean(scores) if scores else None,
        "metric": results.primary,
        "seconds": sum(run.seconds or 0 for run in runs),
    }


def _read_records(entries: Entries) -> _Records:
    records = _Records([], [], [])
    same_settings: dict[str, list[_Version]] = {}
    for key in entries.keys("calls/*"):
        if not (stored := _entry_if_readable(entries, key)):
            records.unreadable.append(key)
            continue
        call, versions = stored.about, {}
        for about in call["models"]:
            earlier = same_settings.setdefault(content_hash(call["training"], about["model"], about["hashes"]), [])
            versions[about["model"]] = _version_of(call, about, earlier, records.versions)
        if call["stage"] == "test" and call.get("focus"):
            records.focuses.append((call["test_set"], [versions[model] for model in call["focus"]]))
    return records


def _version_of(
    call: Mapping[str, Any], about: dict[str, Any], same_settings: list[_Version], versions: list[_Version]
) -> _Version:
    """Add a model's outcomes to its version, and return that. Other outcomes under one seed make a new version."""
    outcomes = {(call["stage"], seed): outcome for seed, outcome in about["outcomes"]}
    version = next((each for each in reversed(same_settings) if _agree(each.outcomes, outcomes)), None)
    if version is None:
        versions.append(version := _Version(about, row=about.get("row", "")))
    same_settings[:] = [*(each for each in same_settings if each is not version), version]
    version.about["label"] = about.get("label") or version.about.get("label", "")
    if call["stage"] == "validation":
        version.about["validation"] = about["validation"]
    else:
        version.test_sets.add(call["test_set"])
    version.outcomes |= outcomes
    version.fingerprints[call["stage"]] = call["fingerprint"]
    return version


def _versions_on_test(records: _Records, test_set: str, results: Results, model: str) -> int:
    """Count the versions on this test set that were ever the focus, or that have this model's name or class."""
    key = _model_record(results, model)["key"]
    rivals = {_outcome_hash(run) for run in results.runs if run.model != model}
    counted = [versions for tested, versions in records.focuses if tested == test_set]
    for version in records.versions:
        is_of_its_class = version.about["key"] == key != "" and not rivals & set(version.on("test").values())
        if test_set in version.test_sets and (version.about["model"] == model or is_of_its_class):
            counted.append([version])
    return _distinct(
        {(each.row, seed): outcome for each in versions for seed, outcome in each.on("test").items()}
        for versions in counted
    )


def _distinct(versions: Iterable[_Outcomes]) -> int:
    """Count distinct versions. Two count as one if they share a seed, and have equal outcomes on all shared seeds."""
    groups: list[_Outcomes] = []
    for outcomes in versions:
        same = next((group for group in groups if group.keys() & outcomes.keys() and _agree(group, outcomes)), None)
        if same is None:
            groups.append(outcomes)
        else:
            same |= outcomes
    return len(groups)


def _agree(first: Mapping[tuple[str, int], str], second: Mapping[tuple[str, int], str]) -> bool:
    return all(first[key] == second[key] for key in first.keys() & second.keys())


def _test_set(fold: Fold) -> str:
    """Return a hash of the test users and targets. Protocols that differ only in the inputs get the same hash."""
    test, train = fold.scored, fold.train
    items = train.item_ids[test.queries.items] if test.targets is None else test.target_ids(train.item_ids)
    return content_hash(list(train.user_ids[test.queries.users]), list(items), test.labels)


def _outcome_hash(run: Run) -> str:
    own = run.outcome
    return content_hash(run.fingerprint, *((own.above, own.tied) if isinstance(own, Ranks) else (own.scores,)))[:32]


def _run_fields(version: _Version) -> dict[str, Any]:
    return {name: version.about[name] for name in ("deterministic", "settings")}


def _entry_if_readable(entries: Entries, key: str) -> Stored | None:
    with suppress(DamagedEntryError):
        return entries.read(key)
    return None


def _required_entry(entries: Entries, key: str) -> Stored:
    if not (stored := _entry_if_readable(entries, key)):
        raise InputError(f"The history in {entries.folder} has lost an outcome. Run that version again.")
    return stored
