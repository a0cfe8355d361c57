"""Results as a folder of outcomes, with a Parquet file for each run. docs/formats.md describes them."""

import io
import json
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from receval_nb.common.cautions import Caution, records_of
from receval_nb.common.errors import InputError
from receval_nb.io.files import FAULTS, content_hash, file_hash, read_json, write_json
from receval_nb.io.ids import TEXT
from receval_nb.protocols.interface import ModelInfo
from receval_nb.protocols.study import Study
from receval_nb.results import migration
from receval_nb.results.outcomes import Outcomes
from receval_nb.results.query_features import Traits
from receval_nb.results.run import Clicks, Failure, Ranks, Run
from receval_nb.results.tuning import Trial

FORMAT = 3
MANIFEST = "outcomes.json"
#: Where a report's folder keeps the outcomes of its own results.
OF_REPORT = "outcomes/main"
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
)
_LABELS = (
    "model",
    "key",
    "settings",
    "description",
    "preset",
    "reconstruction",
    "searchable",
    "is_outside",
    "diversity",
    "variant_of",
    "choice",
)


def write_results(results: Outcomes, folder: Path) -> list[str]:
    """Write the outcomes, and return the files' names."""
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
    for name, table in tables.items():
        (folder / name).write_bytes(table.to_parquet(index=False, compression="zstd", use_dictionary=False))
    runs = {f"run_{number}.parquet": run for number, run in enumerate(results.runs)}
    for name, run in runs.items():
        (folder / name).write_bytes(run_bytes(run))
    manifest = {
        "format": FORMAT,
        "test": results.test,
        "study": results.study.to_dict(),
        "cells": dict(results.cells),
        "failures": [asdict(failure) for failure in results.failures],
        "runs": {name: _labels(run) for name, run in runs.items()},
        "hashes": {name: file_hash(folder / name) for name in [*tables, *runs]},
    }
    write_json(folder / MANIFEST, manifest)
    return [*tables, *runs, MANIFEST]


def _labels(run: Run) -> dict[str, Any]:
    records = {"info": asdict(run.info), "tried": [trial._asdict() for trial in run.tried]}
    return {label: getattr(run, label) for label in _LABELS} | records


def _labelled_run(content: bytes, labels: dict[str, Any], checked: bool) -> Run:
    records: dict[str, Any] = {
        "info": ModelInfo(**labels["info"]),
        "tried": tuple(Trial(**trial) for trial in labels["tried"]),
    }
    return replace(read_run(content, "", checked=checked), **labels | records)


def read_results(folder: Path, *, checked: bool = True) -> dict[str, Any]:
    """The arguments of `Results`. If `checked`, a file that was changed is refused."""
    if not (folder / MANIFEST).is_file():
        raise InputError(
            f"{folder} holds no stored outcomes. They lie in a report's folder, under outcomes/, unless it was "
            "published without them. Run the report's command again to make them."
        )
    try:
        manifest = read_json(folder / MANIFEST)
        if manifest["format"] > FORMAT:
            raise InputError(f"{folder} was written by a newer receval. Upgrade to read it.")
        for name, expected in manifest["hashes"].items():
            if Path(name).name != name or (checked and file_hash(folder / name) != expected):
                raise ValueError(f"{name} was changed")
        return _arguments(folder, migration.current_outcomes(manifest), checked)
    except InputError:
        raise
    except FAULTS as error:
        raise InputError(f"The outcomes in {folder} are damaged ({error}). Run the report's command again.") from None


def _arguments(folder: Path, manifest: dict[str, Any], checked: bool) -> dict[str, Any]:
    def table(name: str) -> pd.DataFrame:
        with (folder / name).open("rb") as stream:
            return pd.read_parquet(stream)

    queries = table("queries.parquet").astype({"user": TEXT})
    traits = None
    if "traits.parquet" in manifest["hashes"]:
        items = table("items.parquet").astype({"item": TEXT}).set_index("item")
        titles = pd.Index(items["title"]).rename(None) if "title" in items else None
        targets = queries["target"].to_numpy() if "target" in queries else None
        traits = Traits(table("traits.parquet"), items["training_events"], titles, targets)
    users = queries["user_number"].to_numpy()
    runs = [
        _labelled_run((folder / Path(name).name).read_bytes(), labels, checked)
        for name, labels in manifest["runs"].items()
    ]
    return {
        "study": Study.from_dict(manifest["study"]),
        "users": users,
        "user_ids": pd.Index(queries["user"].iloc[np.unique(users, return_index=True)[1]]).rename(None),
        "runs": migration.current_runs(runs, folder, manifest["format"]),
        "failures": [Failure(**failure) for failure in manifest.get("failures", [])],
        "spared": queries["spared"].to_numpy() if "spared" in queries else None,
        "traits": traits,
        "cells": {model: tuple(cell) for model, cell in manifest["cells"].items()},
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
    # Queries are numbered in order. All else is plain, which every reader of Parquet knows.
    encodings = {"query.list.element": "DELTA_BINARY_PACKED"} if "query" in arrays else None
    stream = io.BytesIO()
    pq.write_table(table, stream, compression="zstd", use_dictionary=False, column_encoding=encodings)
    return stream.getvalue()


def read_run(content: bytes, model: str, *, checked: bool = True) -> Run:
    """Raises one of `FAULTS` if the file is damaged or, if `checked`, was changed."""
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
