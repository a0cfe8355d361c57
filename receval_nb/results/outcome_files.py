"""Results as a folder of outcomes, with a Parquet file for each run. docs/formats.md describes them."""

import io
import json
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from receval_nb.common.cautions import Caution, records_of
from receval_nb.common.errors import InputError
from receval_nb.io.files import FAULTS, content_hash, file_hash, inside, read_json, write_json
from receval_nb.io.ids import TEXT
from receval_nb.protocols.interface import ModelInfo
from receval_nb.protocols.split_info import SplitInfo
from receval_nb.results.outcomes import Conditions, Outcomes
from receval_nb.results.query_features import QueryFeatures
from receval_nb.results.run import Clicks, Failure, Ranks, Run
from receval_nb.results.tuning import Trial, Tuning
from receval_nb.upgrade import reports as earlier

Opened = TypeVar("Opened", bound=Outcomes)

FORMAT = 5
MANIFEST = "outcomes.json"
#: Where a report's folder keeps the outcomes of its own results.
OF_REPORT = "outcomes/main"
#: Level 9 saves up to a tenth of the bytes of the default level. Higher ones save little more, and are far slower.
_PARQUET: dict[str, Any] = {"compression": "zstd", "compression_level": 9, "use_dictionary": False}
#: The fields of a `Run` that its own Parquet file holds.
_STORED = (
    "seed",
    "deterministic",
    "fingerprint",
    "curve",
    "epochs",
    "warnings",
    "seconds",
    "parameters",
    "provenance",
    "losses",
    "scoring_seconds",
    "needs_known_user",
)
#: The fields that depend on the study and not on the fit. The manifest holds them.
_LABELS = (
    "model",
    "key",
    "settings",
    "description",
    "preset",
    "reconstruction",
    "searchable",
    "is_built_in",
    "is_outside",
    "diversity",
    "variant_of",
    "choice",
    "looks",
    "unreadable_records",
)


def write_results(results: Outcomes, report: Path) -> list[str]:
    """Write the outcomes into a report's folder, each check's beside the study's own. Return the files' names."""
    by_subfolder: dict[str, Outcomes] = {}
    checks = {}
    for name, check in results.checks.items():
        subfolders = {label: f"other_{len(by_subfolder) + number}" for number, label in enumerate(check.results, 1)}
        by_subfolder |= {subfolder: check.results[label] for label, subfolder in subfolders.items()}
        checks[name] = check._replace(results=subfolders)._asdict()
    names = [f"{OF_REPORT}/{name}" for name in _write(results, report / OF_REPORT, checks)]
    for subfolder, other in by_subfolder.items():
        names += [f"outcomes/{subfolder}/{name}" for name in _write(other, report / "outcomes" / subfolder, {})]
    return names


def _write(results: Outcomes, folder: Path, checks: dict[str, Any]) -> list[str]:
    folder.mkdir(parents=True, exist_ok=True)
    queries = pd.DataFrame({"user": results.user_ids[results.users], "user_number": results.users})
    tables = {"queries.parquet": queries if results.spared is None else queries.assign(spared=results.spared)}
    if results.traits is not None:
        tables["traits.parquet"] = results.traits.queries
        tables["items.parquet"] = results.traits.popularity.rename_axis("item").reset_index(name="training_events")
        if results.traits.titles is not None:
            tables["items.parquet"]["title"] = results.traits.titles
        if results.traits.targets is not None:
            tables["queries.parquet"]["target"] = results.traits.targets
        events = results.traits.events
        if events is not None and (results.traits.targets is None or len(events.columns) > 2):
            tables["targets.parquet"] = events
        if results.traits.all_user_ids is not None and folder.name == Path(OF_REPORT).name:
            tables["ids.parquet"] = pd.DataFrame({"id": results.traits.all_user_ids})
    for name, table in tables.items():
        (folder / name).write_bytes(table.to_parquet(index=False, **_PARQUET))
    runs = {f"run_{number}.parquet": run for number, run in enumerate(results.runs)}
    for name, run in runs.items():
        (folder / name).write_bytes(run_bytes(run))
    manifest = {
        "format": FORMAT,
        "study": results.study.to_dict(),
        "cells": dict(results.cells),
        "focus": results.focus,
        "tuning": results.tuning and results.tuning.record,
        "checks": checks,
        "unsuited": results.unsuited,
        "failures": [asdict(failure) for failure in results.failures],
        "runs": {name: _labels(run) for name, run in runs.items()},
        "hashes": {name: file_hash(folder / name) for name in [*tables, *runs]},
    }
    write_json(folder / MANIFEST, manifest)
    return [*tables, *runs, MANIFEST]


def _labels(run: Run) -> dict[str, Any]:
    records = {"info": asdict(run.info), "tried": [trial._asdict() for trial in run.tried]}
    return {label: getattr(run, label) for label in _LABELS} | records


def _labelled_run(content: bytes, labels: dict[str, Any], stored_format: int, checked: bool) -> Run:
    run = read_run(content, "", checked=checked)
    records: dict[str, Any] = {
        "info": ModelInfo(**labels["info"]),
        "tried": tuple(Trial(**trial) for trial in labels["tried"]),
        "warnings": earlier.run_warnings(run.warnings, labels, stored_format),
    }
    return replace(run, **labels | records)


def read_results(kind: type[Opened], folder: Path, *, checked: bool = True) -> Opened:
    """Open a folder of outcomes, with those of its checks. If `checked`, a file that was changed is refused."""
    try:
        manifest = _manifest(folder, checked)
        checks = {}
        for name, check in manifest["checks"].items():
            places = {label: inside(folder.parent, place) for label, place in check["results"].items()}
            opened = {
                label: kind(**_constructor_arguments(place, _manifest(place, checked), checked))
                for label, place in places.items()
            }
            checks[name] = Conditions(**check | {"results": opened})
        return kind(**_constructor_arguments(folder, manifest, checked), checks=checks)
    except InputError:
        raise
    except FAULTS as error:
        raise InputError(f"The outcomes in {folder} are damaged ({error}). Run the report's command again.") from None


def _manifest(folder: Path, checked: bool) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        raise InputError(
            f"{folder} holds no stored outcomes. They lie in a report's folder, under outcomes/, unless it was "
            "published without them. Run the report's command again to make them."
        )
    manifest = read_json(folder / MANIFEST)
    if manifest["format"] > FORMAT:
        raise InputError(f"{folder} was written by a newer receval. Upgrade to read it.")
    for name, expected in manifest["hashes"].items():
        if Path(name).name != name or (checked and file_hash(folder / name) != expected):
            raise ValueError(f"{name} was changed")
    return earlier.current_outcomes(manifest, folder)


def _constructor_arguments(folder: Path, manifest: dict[str, Any], checked: bool) -> dict[str, Any]:
    def table(name: str) -> pd.DataFrame:
        with (folder / name).open("rb") as stream:
            return pd.read_parquet(stream)

    queries = table("queries.parquet").astype({"user": TEXT})
    traits = None
    if "traits.parquet" in manifest["hashes"]:
        items = table("items.parquet").astype({"item": TEXT}).set_index("item")
        titles = pd.Index(items["title"]).rename(None) if "title" in items else None
        targets = queries["target"].to_numpy() if "target" in queries else None
        all_user_ids = None
        if "ids.parquet" in manifest["hashes"]:
            all_user_ids = earlier.user_ids(pd.Index(table("ids.parquet")["id"]), items.index, manifest["format"])
        events = table("targets.parquet").astype({"item": TEXT}) if "targets.parquet" in manifest["hashes"] else None
        traits = QueryFeatures(table("traits.parquet"), items["training_events"], titles, targets, all_user_ids, events)
    users = queries["user_number"].to_numpy()
    runs = [
        _labelled_run((folder / Path(name).name).read_bytes(), labels, manifest["format"], checked)
        for name, labels in manifest["runs"].items()
    ]
    return {
        "study": SplitInfo.from_dict(manifest["study"]),
        "users": users,
        "user_ids": pd.Index(queries["user"].iloc[np.unique(users, return_index=True)[1]]).rename(None),
        "runs": runs,
        "failures": [Failure(**failure) for failure in manifest["failures"]],
        "spared": queries["spared"].to_numpy() if "spared" in queries else None,
        "traits": traits,
        "cells": {model: tuple(cell) for model, cell in manifest["cells"].items()},
        "focus": manifest["focus"],
        "tuning": manifest["tuning"] and Tuning.from_record(manifest["tuning"]),
        "unsuited": manifest["unsuited"],
    }


def run_bytes(run: Run) -> bytes:
    values = {field.name: getattr(run.outcome, field.name) for field in fields(run.outcome)}
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    stored = {name: getattr(run, name) for name in _STORED} | {"warnings": records_of(run.warnings)}
    stored |= {} if values.get("depth") is None else {"depth": int(values["depth"])}
    about = {
        "format": FORMAT,
        "run": stored,
        "shapes": {name: array.shape for name, array in arrays.items()},
        "checksum": content_hash("", stored, *arrays.values()),
    }
    columns = {name: pa.LargeListArray.from_arrays([0, a.size], a.ravel()) for name, a in arrays.items()}
    table = pa.table(columns, metadata={"receval": json.dumps(about)})
    # Query numbers rise, so delta encoding shrinks them. Other columns use the plain encoding, which all readers know.
    encodings = {"query.list.element": "DELTA_BINARY_PACKED"} if "query" in arrays else None
    stream = io.BytesIO()
    pq.write_table(table, stream, column_encoding=encodings, **_PARQUET)
    return stream.getvalue()


def read_run(content: bytes, model: str, *, checked: bool = True) -> Run:
    """Read a run's Parquet file. Raise one of `FAULTS` if it is damaged or, with `checked`, if it was changed."""
    table = pq.ParquetFile(pa.BufferReader(content)).read()
    about = json.loads(table.schema.metadata[b"receval"])
    arrays = {
        column: table[column].combine_chunks().flatten().to_numpy(zero_copy_only=False).reshape(shape)
        for column, shape in about["shapes"].items()
    }
    if checked and about["checksum"] != content_hash("", about["run"], *arrays.values()):
        raise ValueError("its checksum differs")
    stored: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in about["run"].items()
    }
    stored["warnings"] = tuple(map(Caution.of, stored.get("warnings", ())))
    outcome = Clicks(**arrays) if "labels" in arrays else Ranks(**arrays, depth=stored.pop("depth", None))
    return Run(model=model, outcome=outcome, **stored)
