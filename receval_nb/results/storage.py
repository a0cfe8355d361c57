"""Results as a folder of outcomes. docs/formats.md describes it."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from receval_nb.common.errors import InputError
from receval_nb.io.files import FAULTS, file_hash, read_json, write_json
from receval_nb.io.ids import TEXT
from receval_nb.protocols.study import Study
from receval_nb.results.outcomes import Outcomes
from receval_nb.results.run import Failure, Run
from receval_nb.results.run_file import read_run, run_bytes
from receval_nb.results.traits import Traits

FORMAT = 2
MANIFEST = "outcomes.json"
#: Where a report's folder keeps the outcomes of its own results.
OF_REPORT = "outcomes/main"
_LABELS = ("model", "description", "preset", "reconstruction", "variant_of", "choice")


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
    for name, table in tables.items():
        (folder / name).write_bytes(table.to_parquet(index=False))
    runs = {f"run_{number}.parquet": run for number, run in enumerate(results.runs)}
    for name, run in runs.items():
        (folder / name).write_bytes(run_bytes(run))
    manifest = {
        "format": FORMAT,
        "test": results.test,
        "study": asdict(results.study),
        "cells": dict(results.cells),
        "failures": [asdict(failure) for failure in results.failures],
        "runs": {name: {label: getattr(run, label) for label in _LABELS} for name, run in runs.items()},
        "hashes": {name: file_hash(folder / name) for name in [*tables, *runs]},
    }
    write_json(folder / MANIFEST, manifest)
    return [*tables, *runs, MANIFEST]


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
        return _arguments(folder, manifest, checked)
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
        traits = Traits(table("traits.parquet"), items["training_events"], titles)
    users = queries["user_number"].to_numpy()
    runs = [
        replace(read_run((folder / Path(name).name).read_bytes(), "", checked=checked), **labels)
        for name, labels in manifest["runs"].items()
    ]
    return {
        "study": Study.from_dict(manifest["study"]),
        "users": users,
        "user_ids": pd.Index(queries["user"].iloc[np.unique(users, return_index=True)[1]]).rename(None),
        "runs": _with_report_s_provenance(runs, folder) if manifest["format"] == 1 else runs,
        "failures": [Failure(**failure) for failure in manifest.get("failures", [])],
        "spared": queries["spared"].to_numpy() if "spared" in queries else None,
        "traits": traits,
        "cells": {model: tuple(cell) for model, cell in manifest["cells"].items()},
    }


def _with_report_s_provenance(runs: list[Run], folder: Path) -> list[Run]:
    """Format 1 kept provenance for the whole report, in the `results.json` above the outcomes."""
    try:
        stored = read_json(folder.parents[1] / "results.json")["provenance"]
        known = {key: stored[key] for key in ("versions", "scoring_code", "model_code")}
    except (*FAULTS, IndexError):
        return runs
    return [replace(run, provenance=known) for run in runs]
