"""A saved report, made again from its outcomes: without the data, the models or training."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError
from receval_nb.io.files import FAULTS
from receval_nb.io.ids import TEXT
from receval_nb.io.paths import PathLike, located
from receval_nb.report.folder import RESULTS, stored_results
from receval_nb.report.ledger import StoredLedger, inside
from receval_nb.report.report import Report
from receval_nb.results import Results, Tuning, storage
from receval_nb.stats.intervals import VERSION


def reopen(folder: PathLike) -> Report:
    """The report in a folder, with today's test and wording, to change or to save elsewhere.

    It lacks what needs the data or the models: the figures on the data, and the sections that a notebook added.
    """
    path = located(folder)
    if not (stored := stored_results(path)):
        raise InputError(f"{path} has no readable {RESULTS} of receval's. Give the folder of one finished report.")
    Results.load(path)  # it refuses outcomes that are absent or were changed
    try:
        return reopened(path, stored, StoredLedger(path, VERSION))
    except InputError:
        raise
    except FAULTS as error:
        raise InputError(f"The report in {path} is damaged ({error!r}). Run its command again.") from None


def reopened(folder: Path, stored: Mapping[str, Any], ledger: StoredLedger) -> Report:
    analyses = stored["analyses"]
    report = Report(
        ledger.results(storage.OF_REPORT),
        baseline=stored["baseline"],
        margin=stored["margin"],
        title=stored["title"],
        command=stored["provenance"].get("command", ""),
    )
    if focus := stored_focus(stored):
        report.focus(focus, variants=analyses["ablations"]["only"][1:] if "ablations" in analyses else [])
    if "grid_effects" in analyses:
        reference = analyses["grid_effects"]["arguments"]["reference"]
        report.grid(reference=reference, focus=analyses["grid_best"]["arguments"]["column"])
    report.power(stored.get("power_baseline", ""))
    groupings = stored.get("groupings", [name[3:] for name in analyses if name.startswith("by ")])
    report.slices({name: ledger.arguments(analyses[f"by {name}"])["key"] for name in groupings})
    for name in ("robustness", "placebos", "shortcuts"):
        if name in analyses:
            getattr(report, name)(replace(ledger.subject(analyses[name]), skipped=stored.get(f"untried_{name}", {})))
    if other := stored.get("alternative"):
        names = [other.get("own_name", "this protocol"), other["name"]]
        report.beside(ledger.subject(analyses["alternative_summary"]), names=names, text=other.get("text", ""))
    report.published(stored.get("published", {}), stored.get("published_text", ""))
    report.departures(*stored.get("departures", []))
    report.tuning(stored_tuning(folder, stored))
    return report


def stored_focus(stored: Mapping[str, Any]) -> str:
    """The model that a saved report judges, if any."""
    judged = [record for name, record in stored["analyses"].items() if name in ("rivals", "ablations")]
    return judged[0]["arguments"]["baseline"] if judged else ""


def stored_tuning(folder: Path, stored: Mapping[str, Any]) -> Tuning | None:
    if not (search := stored.get("tuning")):
        return None
    file = next((name for name in stored["files"] if re.fullmatch(r"tables/tuning(\.receval\d*)?\.csv", name)), "")
    trials = pd.read_csv(
        inside(folder, file), dtype={"model": TEXT}, keep_default_na=False, na_values={"validation": ""}
    )
    trials = trials.assign(
        model=[name if name in search["chosen"] else name[1:] for name in trials["model"]],  # `Table.csv` adds a '
        options=trials["options"].map(json.loads),
    )
    fingerprint = stored["provenance"]["fingerprint"]
    heirs = search.get("heirs", {})
    return Tuning(
        {}, search["searched"], search["chosen"], trials, search["trials"], search["metric"], fingerprint, heirs
    )
