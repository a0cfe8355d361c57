"""`results.json` and the outcomes beside it: a request as it is stored, and as it is read back."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError
from receval_nb.io.files import FAULTS, PathLike, inside, located
from receval_nb.report.main_table.studies import Studies
from receval_nb.report.request import ANALYSES, Request
from receval_nb.report.saved.folder import RESULTS, stored_results
from receval_nb.report.section import Section
from receval_nb.results import Results, outcome_files
from receval_nb.stats.intervals import VERSION
from receval_nb.upgrade.reports import current_report


def report_record(request: Request, sections: Sequence[Section]) -> dict[str, Any]:
    """Return the `results.json` of a report on one dataset."""
    results = request.results
    return {
        **{key: value for section in sections for key, value in section.record.items()},
        **study_record(results),
        "test": VERSION,
        "baseline": request.baseline,
        "margin": request.margin,
        "focus": {
            "model": request.focus,
            "variants": results.variants(request.focus),
            "named": request.focus == results.focus != "",
        },
        "grid": {"reference": request.reference, "focus": request.column, "named": request.is_column_named},
        "power_baseline": request.power_baseline,
        "groupings": _stored_groupings(request),
        "published": request.published,
        "published_text": request.published_text,
        "departures": request.departures,
        "about": request.about,
        **{f"untried_{name}": check.skipped for name, check in results.checks.items()},
        **({"tuning": results.tuning.record} if results.tuning else {}),
        **numbers_record(request),
    }


def numbers_record(request: Request) -> dict[str, Any]:
    """Return the keys that hold rows of numbers."""
    tables = {name: getattr(request, name) for name in ANALYSES} | request.check_tables
    return {
        "summary": request.summary.to_dict("records"),
        "comparisons": request.comparisons.to_dict("records"),
        "analyses": {name: {"rows": table.to_dict("records")} for name, table in tables.items() if len(table)},
    }


def study_record(results: Results) -> dict[str, Any]:
    """Return the keys that only repeat what the outcomes hold."""
    study, origin = results.study, results.study.origin
    size = origin.steps[-1]
    return {
        "dataset": {
            "name": origin.name,
            "simulated": origin.simulated,
            "users": size.users,
            "items": size.items,
            "events": size.events,
            "credit": origin.credit,
            "steps": [asdict(step) for step in origin.steps],
            "notes": origin.notes,
            "facts": dict(study.facts),
        },
        "protocol": dict(study.protocol),
        "metrics": results.metrics,
        "primary": results.primary,
        "audit": study.audit,
    }


def main_table_record(studies: Studies, sections: Sequence[Section]) -> dict[str, Any]:
    """Return the `results.json` of a report on several datasets."""
    simulated = {each.study.origin.simulated for each in studies.results.values()}
    tables = {"table": studies.scores.to_dict("records"), "claims": studies.claims.to_dict("records")}
    return {
        **sections[0].record,
        "dataset": {
            "name": ", ".join(studies.results),
            "simulated": True in simulated,
            "partly_real": len(simulated) > 1,
        },
        "across": {"focus": studies.focus, **tables},
        "provenance": {"fingerprints": {name: each.study.fingerprint for name, each in studies.results.items()}},
    }


def write_outcomes(request: Request, folder: Path) -> list[str]:
    """Write the outcomes and the columns that queries were grouped by, and return the files' names."""
    names = outcome_files.write_results(request.results, folder)
    for column, stored in zip(request.groupings.values(), _stored_groupings(request).values(), strict=True):
        if isinstance(column, pd.Series):
            is_numeric = pd.api.types.is_numeric_dtype(column)
            values = column if is_numeric else column.astype(object).map(str, na_action="ignore")
            (folder / stored["column"]).write_bytes(values.to_frame("value").to_parquet())
            names.append(stored["column"])
    return names


def _stored_groupings(request: Request) -> dict[str, Any]:
    return {
        name: key if isinstance(key, str) else {"column": f"outcomes/column_{number}.parquet"}
        for number, (name, key) in enumerate(request.groupings.items(), 1)
    }


def stored_report(folder: Path) -> dict[str, Any]:
    """Return a report's `results.json` as it was written."""
    if not (stored := stored_results(folder)):
        raise InputError(f"{folder} has no readable {RESULTS} of receval's. Give the folder of one finished report.")
    return stored


def stored_request(folder: PathLike, *, checked: bool = True) -> Request:
    """Return what was asked of the report in a folder. If `checked`, outcomes that were changed are refused."""
    path = located(folder)
    written = stored_report(path)
    results = outcome_files.read_results(Results, path / outcome_files.OF_REPORT, checked=checked)
    try:
        stored = current_report(written)
        return Request(
            results,
            baseline=stored["baseline"],
            margin=stored["margin"],
            command=stored["provenance"].get("command", ""),
            source=stored["provenance"].get("source", ""),
            script=stored["provenance"].get("script", {}),
            focus=stored["focus"]["model"],
            column=stored["grid"]["focus"],
            reference=stored["grid"]["reference"],
            power_baseline=stored["power_baseline"],
            groupings={name: _grouping(path, key) for name, key in stored["groupings"].items()},
            published=stored["published"],
            published_text=stored["published_text"],
            departures=stored["departures"],
            about=stored.get("about", ""),
            folder=path,
        )
    except FAULTS as error:
        raise InputError(f"The report in {path} is damaged ({error!r}). Run its command again.") from None


def _grouping(folder: Path, key: Any) -> str | pd.Series:
    if isinstance(key, str):
        return key
    with inside(folder, key["column"]).open("rb") as stream:
        return pd.read_parquet(stream)["value"]
