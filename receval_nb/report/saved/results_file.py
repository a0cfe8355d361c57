"""`results.json` and the outcomes beside it: a request as it is stored, and as it is read back."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError
from receval_nb.io.files import FAULTS, PathLike, inside, located
from receval_nb.report.anonymise import scrub
from receval_nb.report.request import Alternative, Analysis, Request
from receval_nb.report.saved.folder import RESULTS, stored_results
from receval_nb.report.section import Section
from receval_nb.results import Focus, Placebos, Results, Robustness, Shortcuts, Tuning, migration, outcome_files
from receval_nb.results.controls import Convergence, OverTime
from receval_nb.results.outcome_files import OF_REPORT
from receval_nb.results.tuning import TRIAL_COLUMNS
from receval_nb.stats.intervals import VERSION

_CONTROLS = {
    "robustness": Robustness,
    "placebos": Placebos,
    "shortcuts": Shortcuts,
    "convergence": Convergence,
    "periods": OverTime,
}


_NAMES = {kind.__name__: name for name, kind in _CONTROLS.items()}


class ResultsFile:
    """The `record` of a report, and the outcomes and columns that it refers to, each under its place in the folder."""

    def __init__(self, request: Request, sections: Sequence[Section]) -> None:
        self._results = request.results
        self._places: dict[str, Results | pd.Series] = {OF_REPORT: request.results}
        self.record = {
            **{key: value for section in sections for key, value in section.record.items()},
            **study_record(request.results),
            **_request_record(request),
            "summary": request.summary.to_dict("records"),
            "comparisons": request.comparisons.to_dict("records"),
            "analyses": {name: self._analysis_record(*made) for name, made in request.analyses.items()},
        }

    def write_outcomes(self, folder: Path, *, ids: bool) -> list[str]:
        """Write all that the record refers to, and return the files' names."""
        names = []
        for place, content in self._places.items():
            if isinstance(content, Results):
                kept = content if ids else content.without_ids()
                names += [f"{place}/{name}" for name in outcome_files.write_results(kept, folder / place)]
            else:
                content = content if ids else self._by_position(content)
                numeric = pd.api.types.is_numeric_dtype(content)
                values = content if numeric else content.astype(object).map(str, na_action="ignore")
                (folder / place).write_bytes(values.to_frame("value").to_parquet())
                names.append(place)
        return names

    def _by_position(self, column: pd.Series) -> pd.Series:
        """Return a user's column under the names that users and items have in outcomes without ids."""
        is_of_items = column.index.name == "item"
        ids, positions = (
            each.traits.popularity.index if is_of_items and each.traits else each.user_ids
            for each in (self._results, self._results.without_ids())
        )
        return column.reindex(ids).set_axis(positions).rename_axis("item" if is_of_items else "user")

    def _analysis_record(self, analysis: Analysis, rows: pd.DataFrame) -> dict[str, Any]:
        subject = analysis.subject
        source: dict[str, Any] = (
            {"outcomes": self._place_of(subject)}
            if isinstance(subject, Results)
            else {type(subject).__name__: {label: self._place_of(each) for label, each in subject.results.items()}}
        )
        arguments = {
            key: {"column": self._place_of(value)} if isinstance(value, pd.Series) else value
            for key, value in analysis.arguments.items()
        }
        call = {"of": source, "only": analysis.only, "method": analysis.method, "arguments": arguments}
        return call | {"rows": rows.to_dict("records")}

    def _place_of(self, content: Results | pd.Series) -> str:
        unused = f"outcomes/other_{len(self._places)}" + ("" if isinstance(content, Results) else ".parquet")
        place = next((place for place, known in self._places.items() if _identity(known) == _identity(content)), unused)
        self._places.setdefault(place, content)
        return place


def _identity(content: Results | pd.Series) -> object:
    if isinstance(content, pd.Series):
        return id(content)
    return [(run.model, id(run.outcome)) for run in content.runs], content.study, content.failures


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
        "test": results.test,
        "audit": study.audit,
    }


def _request_record(request: Request) -> dict[str, Any]:
    record: dict[str, Any] = {
        "baseline": request.baseline,
        "margin": request.margin,
        "focus": {"model": request.focus.model, "variants": request.focus.variants},
        "grid": {
            "reference": request.reference_column,
            "focus": request.focus_column,
            "named": request.is_column_named,
        },
        "power_baseline": request.power_baseline,
        "groupings": list(request.groupings),
    }
    record |= {f"untried_{name}": checked.skipped for name in _CONTROLS if (checked := getattr(request, name))}
    if request.departures:
        record["departures"] = request.departures
    if other := request.alternative:
        under = {"protocol": dict(other.results.study.protocol), "fingerprint": other.results.study.fingerprint}
        record["alternative"] = {"name": other.name, "own_name": other.own_name, "text": other.text} | under
    if tuning := request.tuning:
        search = {"searched": tuning.spaces, "chosen": tuning.chosen, "rows": tuning.trials.to_dict("records")}
        scrubbed = json.loads(scrub(json.dumps(search, default=str, ensure_ascii=False)))
        counts = {"trials": tuning.budget, "defaults": dict(tuning.defaults)}
        record["tuning"] = counts | {"metric": tuning.metric, "heirs": dict(tuning.heirs)} | scrubbed
    return record


class SavedReport:
    """A report's folder. Its outcomes are read as they now are, and judged by the statistical test of this version."""

    def __init__(self, folder: PathLike, test: int = VERSION) -> None:
        self.folder = located(folder)
        self.stored = stored_results(self.folder)
        self.test = test
        self._opened: dict[str, Results] = {}
        if not self.stored:
            raise InputError(
                f"{self.folder} has no readable {RESULTS} of receval's. Give the folder of one finished report."
            )

    def results(self, place: str = OF_REPORT) -> Results:
        if place not in self._opened:
            arguments = outcome_files.read_results(inside(self.folder, place), checked=False)
            self._opened[place] = Results(**arguments, test=self.test)
        return self._opened[place]

    def analysis(self, record: Mapping[str, Any]) -> Analysis:
        ((kind, places),) = record["of"].items()
        arguments = dict(record["arguments"])
        if isinstance(arguments.get("key"), dict):
            with inside(self.folder, arguments["key"]["column"]).open("rb") as stream:
                arguments["key"] = pd.read_parquet(stream)["value"]
        subject: Any = self.results(places) if kind == "outcomes" else self._controls(_NAMES[kind], places)
        return Analysis(subject, record["method"], record["only"], arguments)

    @cached_property
    def request(self) -> Request:
        stored = migration.current_request(self.stored, self.folder)
        analyses = {name: self.analysis(record) for name, record in stored["analyses"].items()}
        request = Request(
            self.results(),
            baseline=stored["baseline"],
            margin=stored["margin"],
            title=stored["title"],
            command=stored["provenance"].get("command", ""),
            source=stored["provenance"].get("source", ""),
            focus=Focus.of(self.results(), stored["focus"]["model"], stored["focus"]["variants"]),
            focus_column=stored["grid"]["focus"],
            reference_column=stored["grid"]["reference"],
            is_column_named=stored["grid"].get("named", False),
            power_baseline=stored.get("power_baseline", ""),
            groupings={name: analyses[f"by {name}"].arguments["key"] for name in stored["groupings"]},
            published=stored.get("published", {}),
            published_text=stored.get("published_text", ""),
            departures=stored.get("departures", ()),
        )
        for name in _CONTROLS:
            if name in analyses or f"untried_{name}" in stored:
                setattr(request, name, analyses[name].subject if name in analyses else self._controls(name, {}))
        if other := stored.get("alternative"):
            results: Any = analyses["alternative_summary"].subject
            request.alternative = Alternative(results, other["own_name"], other["name"], other["text"])
        if search := stored.get("tuning"):
            trials = pd.DataFrame(search["rows"], columns=TRIAL_COLUMNS).astype({"validation": float})
            budget, fingerprint = search["trials"], request.results.study.fingerprint
            request.tuning = Tuning(
                {},
                search["searched"],
                search["chosen"],
                trials,
                budget,
                search["metric"],
                fingerprint,
                search["heirs"],
                search.get("defaults", {}),
            )
        return request

    def _controls(self, name: str, places: Mapping[str, str]) -> Any:
        results = {label: self.results(place) for label, place in places.items()}
        return _CONTROLS[name](results, self.stored.get(f"untried_{name}", {}))


def stored_request(folder: PathLike) -> Request:
    """Return what was asked of the report in a folder, to be judged by today's test."""
    saved = SavedReport(folder)
    Results.load(saved.folder)  # it refuses outcomes that are absent or were changed
    try:
        return saved.request
    except InputError:
        raise
    except FAULTS as error:
        raise InputError(f"The report in {saved.folder} is damaged ({error!r}). Run its command again.") from None
