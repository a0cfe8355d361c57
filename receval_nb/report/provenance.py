"""The methods paragraph, and all that is needed to get the same numbers again."""

import platform
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import pandas as pd

from receval_nb.report.blind import scrub
from receval_nb.report.section import Block, Section, Text
from receval_nb.report.tables import Cell, Table
from receval_nb.results import Results
from receval_nb.runs.identity import models_hash, scoring_hash

_LIBRARIES = ("receval", "numpy", "scipy", "pandas", "scikit-learn", "pyarrow")


def methods_section(results: Results, baseline: str, margin: Any, more: Sequence[str]) -> Section:
    study = results.study
    usual = "0.001" if study.measures.task == "click" else "1% of the baseline's score"
    statistics = (
        "Intervals and two-sided tests use Student's t, with a variance that covers both the sample of users and "
        "the seeds; with two to four seeds, the degrees of freedom are capped at one less than their number. "
        f"Each model is compared with {baseline}, with Holm's correction over the models on each metric. A model is "
        "better or worse if the adjusted p is under 0.05, and equivalent if two one-sided tests, adjusted the "
        f"same way, put the difference within {usual if margin is None else margin}."
    )
    data = ["The data is simulated."] if study.origin.simulated else []
    return Section(
        "methods",
        "Methods",
        [" ".join([*data, study.design, study.measures.describe()]), statistics, *more],
        study.origin.simulated,
    )


def provenance(results: Results, command: str) -> dict[str, Any]:
    trained = ["torch"] if "torch" in sys.modules and any(run.curve for run in results.runs) else []
    models = {
        model: {
            "description": "; ".join(dict.fromkeys(scrub(run.description) for run in results.of(model))),
            "deterministic": results.of(model)[0].deterministic,
            "seeds": [run.seed for run in results.of(model)],
        }
        for model in results.models
    }
    return {
        "files": [
            {"name": scrub(source.name), "bytes": source.bytes, "sha256": source.sha256}
            for source in results.study.origin.sources
        ],
        "fingerprint": results.study.fingerprint,
        "scoring_code": scoring_hash(),
        "model_code": models_hash(),
        "versions": {"python": platform.python_version()} | {name: version(name) for name in (*_LIBRARIES, *trained)},
        "models": models,
        "command": command,
    }


def provenance_section(record: dict[str, Any], simulated: bool) -> Section:
    hashes = [(file["name"], file["sha256"]) for file in record["files"]]
    hashes += [("Split fingerprint", record["fingerprint"]), ("Scoring code", record["scoring_code"])]
    hashes += [("Built-in models' code", record["model_code"])]
    models = [
        (name, model["description"], "none needed" if model["deterministic"] else ", ".join(map(str, model["seeds"])))
        for name, model in record["models"].items()
    ]
    blocks: list[Block] = []
    if record["command"]:
        placeholder = " Replace path/to with the place of your copy." if "path/to" in record["command"] else ""
        blocks += [f"This command reproduces the numbers.{placeholder}", Text("command", [record["command"]])]
    blocks += [
        Table(
            "hashes",
            "SHA-256 of each input, after decompression, and of the split and the code that scored it.",
            ["What", "SHA-256"],
            [[Cell(name), Cell(digest, kind="hash")] for name, digest in hashes],
            pd.DataFrame(hashes, columns=["name", "sha256"]),
            simulated,
        ),
        Table(
            "models",
            "The models, their settings and their seeds.",
            ["Model", "Settings", "Seeds"],
            [list(map(Cell, row)) for row in models],
            pd.DataFrame(models, columns=["model", "settings", "seeds"]),
            simulated,
        ),
        "Versions: " + ", ".join(f"{name} {number}" for name, number in record["versions"].items()) + ".",
    ]
    return Section("provenance", "Provenance", blocks, simulated)
