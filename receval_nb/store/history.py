"""The history of a cache: a record of each `validate` and `run`, with the outcomes that they gave."""

import datetime
import io
import json
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.errors import InputError
from receval_nb.io.files import PathLike, content_hash, located, plain
from receval_nb.metrics.definitions import direction
from receval_nb.protocols.split import Split
from receval_nb.protocols.split_info import SplitInfo
from receval_nb.results import Results
from receval_nb.results.outcome_files import read_run, run_bytes
from receval_nb.results.run import Ranks, Run
from receval_nb.store.entries import Entries, Stored

_COLUMNS = ["date", "dataset", "model", "settings", "seeds", "validation", "seconds", "tested", "metric", "code"]


@dataclass
class _Version:
    """One model at one state of its code and settings, on one split."""

    about: dict[str, Any]
    #: By stage and seed, the hash of each outcome. By stage, the fingerprint of its split.
    outcomes: dict[tuple[str, int], str] = field(default_factory=dict)
    fingerprints: dict[str, str] = field(default_factory=dict)
    test_sets: set[str] = field(default_factory=set)

    def on(self, stage: str) -> dict[int, str]:
        return {seed: outcome for (own, seed), outcome in self.outcomes.items() if own == stage}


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
        versions = dict(enumerate(_versions(entries)))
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
        split = _required(entries, f"splits/{fingerprint}")
        users = np.load(io.BytesIO(split.files["users.npy"]))
        runs = [
            replace(read_run(_required(entries, f"outcomes/{outcome}").files["run"], name), seed=seed, **_own(each))
            for name, each in chosen.items()
            for seed, outcome in each.on(stage).items()
        ]
        return Results(SplitInfo.from_dict(split.about), users, "#" + pd.RangeIndex(users.max() + 1).astype(str), runs)


def history(cache: PathLike = "data/cache") -> History:
    """List all that was validated or tested with a cache. It shows no test score.

    Parameters
    ----------
    cache
        The experiments' folder.

    Returns
    -------
    History
        A frame of date, dataset, model, settings, seeds, the validation score, the seconds of training, whether it was
        tested, the metric, and a hash of the code. The trials of a search and the runs of a check are not listed.
    """
    if not located(cache).is_dir():
        raise InputError(f"There is no cache at {cache}. Name the folder that your experiments have as their cache.")
    rows = [
        each.about | {"seeds": sorted({seed for _, seed in each.outcomes}), "tested": "test" in each.fingerprints}
        for each in _versions(Entries(located(cache) / "history"))
    ]
    table = History(
        pd.DataFrame(rows, columns=_COLUMNS).astype({"validation": float, "seconds": float, "tested": bool})
    )
    table["date"], table._folder = pd.to_datetime(table["date"]), located(cache) / "history"
    return table


def record(cache: Path, split: Split, results: Results) -> Results:
    """Add results to the history. Return them with the number of each model's versions that met this test."""
    entries = Entries(cache / "history")
    try:
        entries.folder.mkdir(exist_ok=True)
    except OSError:  # the store has warned that the cache cannot be written
        return results
    np.save(users := io.BytesIO(), results.users)
    stored = {f"splits/{split.fingerprint}": Stored(plain(split.study.to_dict()), {"users.npy": users.getvalue()})}
    for run in results.runs:
        outcome = run.outcome.compact() if isinstance(run.outcome, Ranks) else run.outcome
        stored[f"outcomes/{_outcome_hash(run)}"] = Stored({}, {"run": run_bytes(replace(run, outcome=outcome))})
    now, first = datetime.datetime.now(datetime.UTC), split.for_choosing
    call = {
        "stage": split.study.stage,
        "fingerprint": split.fingerprint,
        "test_set": _test_set(split),
        "training": content_hash(first.training_hash, first.validation_hash),
        "models": [_about(results, model) | {"date": f"{now:%Y-%m-%d %H:%M:%S}"} for model in results.models],
    }
    # No file is ever changed, so processes that write at once lose nothing.
    stored[f"calls/{now:%Y%m%d%H%M%S%f}-{uuid.uuid4().hex}"] = Stored(json.loads(json.dumps(plain(call))), {})
    if not all(entries.has(key) or entries.put(key, each, "history") for key, each in stored.items()):
        return results
    tested = [each for each in _versions(entries) if call["test_set"] in each.test_sets]
    looks = {model: _looks(tested, results, model) for model in results.models}
    return results.copy_with(runs=[replace(run, looks=looks[run.model] or None) for run in results.runs])


def _about(results: Results, model: str) -> dict[str, Any]:
    runs, tuning = results.of(model), results.tuning
    # A tested model's validation score is known if it stopped by it, or was tuned.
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
        "settings": runs[0].settings,
        "hashes": [runs[0].provenance.get(part) for part in ("code", "settings")],
        "code": runs[0].provenance.get("code", "")[:8],
        "deterministic": runs[0].deterministic,
        "outcomes": [(0 if run.deterministic else run.seed, _outcome_hash(run)) for run in runs],
        "validation": np.mean(scores) if scores else None,
        "metric": results.primary,
        "seconds": sum(run.seconds or 0 for run in runs),
    }


def _versions(entries: Entries) -> list[_Version]:
    """Replay the calls. The same code and settings are a new version if they give another outcome."""
    versions: list[_Version] = []
    alike: dict[str, list[_Version]] = {}
    for call, about in _calls(entries):
        outcomes = {(call["stage"], seed): outcome for seed, outcome in about["outcomes"]}
        earlier = alike.setdefault(content_hash(call["training"], about["model"], about["hashes"]), [])
        fitting = (each for each in reversed(earlier) if all(each.outcomes.get(k, v) == v for k, v in outcomes.items()))
        if (version := next(fitting, None)) is None:
            versions.append(version := _Version(about))
        earlier[:] = [*(each for each in earlier if each is not version), version]
        if call["stage"] == "validation":
            version.about["validation"] = about["validation"]
        else:
            version.test_sets.add(call["test_set"])
        version.outcomes |= outcomes
        version.fingerprints[call["stage"]] = call["fingerprint"]
    return versions


def _calls(entries: Entries) -> Iterator[tuple[Mapping[str, Any], dict[str, Any]]]:
    for key in entries.keys("calls/*"):
        if call := entries.get(key, "record in the history"):
            yield from ((call.about, about) for about in call.about["models"])


def _looks(tested: list[_Version], results: Results, model: str) -> int:
    """Count the versions that have the model's name or class. Those that share any outcome are one."""
    key = _about(results, model)["key"]
    others = {_outcome_hash(run) for run in results.runs if run.model != model}
    distinct: list[set[str]] = []
    for each in tested:
        outcomes = set(each.on("test").values())
        if each.about["model"] == model or (each.about["key"] == key != "" and not outcomes & others):
            joined = outcomes.union(*(known for known in distinct if known & outcomes))
            distinct = [*(known for known in distinct if not known & outcomes), joined]
    return len(distinct)


def _test_set(split: Split) -> str:
    """Return a hash of who is asked and of the answers. Protocols that give other inputs still share it."""
    test, train = split.test, split.train
    items = test.queries.items if test.targets is None else test.targets.flat
    return content_hash(list(train.user_ids[test.queries.users]), list(train.item_ids[items]), test.labels)


def _outcome_hash(run: Run) -> str:
    own = run.outcome
    return content_hash(run.fingerprint, *((own.above, own.tied) if isinstance(own, Ranks) else (own.scores,)))[:32]


def _own(version: _Version) -> dict[str, Any]:
    return {name: version.about[name] for name in ("deterministic", "settings")}


def _required(entries: Entries, key: str) -> Stored:
    if not (stored := entries.get(key, "outcome in the history")):
        raise InputError(f"The history in {entries.folder} has lost an outcome. Run that version again.")
    return stored
