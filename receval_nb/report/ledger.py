"""A report's analyses, each recorded with how it was computed, so that `verify` can compute it again."""

from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any

import pandas as pd

from receval_nb.common.errors import require_choice
from receval_nb.results import Placebos, Results, Robustness, Shortcuts, storage
from receval_nb.results.run import Failure
from receval_nb.results.slices import own_column

#: All that a stored report can ask to have called.
METHODS = ["summary", "compare", "power", "by", "beyond_accuracy", "claim", "t_test"]
METHODS += ["grid.effects", "grid.against_best", "grid.gains", "grid.power"]
_CONTROLS = {kind.__name__: kind for kind in (Placebos, Robustness, Shortcuts)}

Subject = Results | Placebos | Robustness | Shortcuts


class Ledger:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.records: dict[str, dict[str, Any]] = {}
        self._places: dict[str, Results | pd.Series] = {storage.OF_REPORT: results}

    def compute(
        self, name: str, method: str, *, of: Subject | None = None, only: list[str] | None = None, **arguments: Any
    ) -> pd.DataFrame:
        """Call a method of the report's results, of `only` some of their models, or `of` something else."""
        subject = self.results if of is None else of
        if "key" in arguments and not isinstance(arguments["key"], str):
            arguments["key"] = own_column(arguments["key"])
        rows = _call(subject, method, only, arguments)
        source: dict[str, Any] = (
            {"outcomes": self._place(subject)}
            if isinstance(subject, Results)
            else {type(subject).__name__: {label: self._place(each) for label, each in subject.results.items()}}
        )
        plain = {
            key: {"column": self._place(value)} if isinstance(value, pd.Series) else value
            for key, value in arguments.items()
        }
        self.records[name] = {
            "of": source,
            "only": only,
            "method": method,
            "arguments": plain,
            "rows": rows.to_dict("records"),
        }
        return rows

    @property
    def failures(self) -> list[Failure]:
        """Of all results that the records refer to."""
        results = [each for each in self._places.values() if isinstance(each, Results)]
        return list(dict.fromkeys(failure for each in results for failure in each.failures))

    def write(self, folder: Path, *, ids: bool) -> list[str]:
        """Store all that the records refer to, and return the files' names."""
        names = []
        for place, content in self._places.items():
            if isinstance(content, Results):
                kept = content if ids else content.without_ids()
                names += [f"{place}/{name}" for name in storage.write_results(kept, folder / place)]
            else:
                if not ids:
                    content = content.reindex(self.results.user_ids).set_axis(self.results.without_ids().user_ids)
                numeric = pd.api.types.is_numeric_dtype(content)
                values = content if numeric else content.astype(object).map(str, na_action="ignore")
                (folder / place).write_bytes(values.to_frame("value").to_parquet())
                names.append(place)
        return names

    def _place(self, content: Results | pd.Series) -> str:
        for place, known in self._places.items():
            if known is content or (
                _runs(known) and _runs(known) == _runs(content) and _about(known) == _about(content)
            ):
                return place
        place = f"outcomes/other_{len(self._places)}" + ("" if isinstance(content, Results) else ".parquet")
        self._places[place] = content
        return place


def _about(results: Any) -> tuple[Any, ...]:
    return results.study, results.failures


def _runs(content: Results | pd.Series) -> list[tuple[str, int]]:
    return [(run.model, id(run.outcome)) for run in content.runs] if isinstance(content, Results) else []


class StoredLedger:
    """The records of a saved report, and its outcomes as they now are. `test` is the version that it was made with."""

    def __init__(self, folder: Path, test: int) -> None:
        self._folder = folder
        self._test = test
        self._opened: dict[str, Results] = {}

    def results(self, place: str) -> Results:
        if place not in self._opened:
            stored = storage.read_results(inside(self._folder, place), checked=False)
            self._opened[place] = Results(**stored, test=self._test)
        return self._opened[place]

    def subject(self, record: Mapping[str, Any]) -> Any:
        ((kind, places),) = record["of"].items()
        if kind == "outcomes":
            return self.results(places)
        return _CONTROLS[kind]({label: self.results(place) for label, place in places.items()}, {})

    def arguments(self, record: Mapping[str, Any]) -> dict[str, Any]:
        arguments = dict(record["arguments"])
        if isinstance(arguments.get("key"), dict):
            with inside(self._folder, arguments["key"]["column"]).open("rb") as stream:
                arguments["key"] = pd.read_parquet(stream)["value"]
        return arguments

    def recompute(self, record: Mapping[str, Any]) -> pd.DataFrame:
        return _call(self.subject(record), record["method"], record["only"], self.arguments(record))


def inside(folder: Path, name: str) -> Path:
    """A report may come from a stranger, so the names in it must not lead out of its folder."""
    if not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise ValueError(f"{name!r} lies outside the report's folder")
    return folder / name


def _call(subject: Any, method: str, only: list[str] | None, arguments: Mapping[str, Any]) -> pd.DataFrame:
    require_choice("An analysis", method, METHODS)
    return attrgetter(method)(subject if only is None else subject.only(only))(**arguments)
