"""The studies that are compared, and the tidy frames computed from them. Nothing is pooled over datasets."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError, require_choice
from receval_nb.io.files import located
from receval_nb.metrics.definitions import METRICS, canonical, record
from receval_nb.report.checklist.questions import checklist_of
from receval_nb.report.checklist_answers import Checklist
from receval_nb.report.report import Report
from receval_nb.report.request import Request
from receval_nb.report.saved.folder import reports_in, stored_results
from receval_nb.report.saved.results_file import stored_request
from receval_nb.results import Focus, Results

CLAIMED = ["rival", "metric", "difference", "low", "high", "p", "verdict"]


@dataclass(frozen=True, eq=False)
class OneDataset:
    """One dataset's results, with what its own report or experiment asked of them."""

    request: Request
    folder: Path | None = None

    @property
    def results(self) -> Results:
        return self.request.results

    @property
    def task(self) -> str:
        return self.results.study.measures.task

    @property
    def own_focus(self) -> str:
        """The model, or the column of a grid, that its own report judges."""
        return self.request.focus.model or self.request.focus_column

    def focus_on(self, model: str) -> Focus:
        return self.request.focus if model == self.request.focus.model else Focus.of(self.results, model)

    def checklist(self, focus: str) -> Checklist:
        """Answer the six questions for this focus; or, if the study lacks it, for what its own report judges."""
        request = self.request
        if focus in self.results.models and focus != request.focus.model:
            request = request.asking(focus=self.focus_on(focus), analyses={})
        elif focus in self.results.grid_columns and (focus != request.focus_column or not request.is_column_named):
            request = request.with_grid(request.reference_column, focus, is_named=True).asking(focus=Focus())
        return checklist_of(request)

    def labelled(self, labels: Mapping[str, str]) -> "OneDataset":
        """Return the same study, with these names for its models on the page."""
        runs = [replace(run, shown_as=str(labels.get(run.model, ""))) for run in self.results.runs]
        return replace(self, request=self.request.asking(results=self.results._copy_with(runs=runs), analyses={}))

    def claim(self, focus: str, metric: str = "") -> pd.Series | None:
        """Test the focus against its rivals; or a column of a grid against its reference, on the mean over rows."""
        results, margin = self.results, self.request.margin
        if rivals := self.focus_on(focus).rivals:
            return results.claim(focus, metric, rivals=rivals, margin=margin).iloc[0][CLAIMED]
        if focus not in results.grid_columns or len(results.grid_columns) < 2:
            return None
        reference = self.request.with_grid(self.request.reference_column, focus).reference_column
        gains = results.grid.gains(reference, metric, named=focus, margin=margin)
        return gains.assign(rival=reference, p=gains["p_adjusted"])[gains["column"] == focus].iloc[0][CLAIMED]

    def metrics(self, wanted: Sequence[str]) -> list[str]:
        """Return the wanted metrics that suit its task; or, if none does, its usual two and its primary one."""
        if fitting := [metric for metric in wanted if record(metric).task == self.task]:
            return fitting
        k = self.results.primary.partition("@")[2] or max(self.results.study.measures.cutoffs, default="")
        return list(dict.fromkeys([*([f"recall@{k}", f"ndcg@{k}"] if k else ["auc", "gauc"]), self.results.primary]))

    def scores(self, focus: str, metric: str) -> pd.DataFrame:
        """Return each model's score. The focus's verdict is its claim. Another's is on it against the focus."""
        results = self.results
        table = results.summary(metric)
        by_seed = [results.values(model, metric).mean(axis=1) for model in table["model"]]
        table["sd"] = [means.std(ddof=1) if len(means) > 1 else math.nan for means in by_seed]
        verdicts: dict[str, str] = {}
        _, variants, rivals = self.focus_on(focus)
        for family in filter(None, (rivals, variants)):
            tests = results.only([focus, *family]).compare(focus, metric, margin=self.request.margin)
            verdicts |= dict(zip(tests["model"], tests["verdict"], strict=True))
        if rivals and (claim := self.claim(focus, metric)) is not None:
            verdicts[focus] = claim["verdict"]
        table["verdict"] = [verdicts.get(model, "") for model in table["model"]]
        return table[["model", "metric", "value", "sd", "low", "high", "seeds", "verdict"]]


def checked_metrics(metrics: str | Iterable[str] | None) -> list[str]:
    given = [canonical(metric) for metric in ([metrics] if isinstance(metrics, str) else metrics or [])]
    for metric in given:
        require_choice("A metric", metric.partition("@")[0], [each.name for each in METRICS])
    return list(dict.fromkeys(given))


def gathered(given: Any) -> dict[str, OneDataset]:
    """Open the studies. Unnamed ones are named after their data; or, where two share it, after their folders."""
    if isinstance(given, Mapping):
        studies = {str(name): _opened(each) for name, each in given.items()}
    else:
        listed = [given] if isinstance(given, str | PathLike) or not isinstance(given, Iterable) else given
        sources = [source for each in listed for source in _entries(each)]
        opened = list(map(_opened, sources))
        names = [each.results.study.origin.name for each in opened]
        names = [
            source.name if names.count(name) > 1 and isinstance(source, Path) else name
            for name, source in zip(names, sources, strict=True)
        ]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"Two studies are called {twice[0]!r}. Name each: {{'A': ...}} in Python, or A=FOLDER.")
        studies = dict(zip(names, opened, strict=True))
    if not studies:
        raise InputError("There is nothing to compare. Give report folders, or results by the names of their datasets.")
    return studies


def _entries(source: Any) -> list[Any]:
    if not isinstance(source, str | PathLike):
        return [source]
    path = located(source)
    return [path] if stored_results(path) else reports_in(path) or [path]


def _opened(source: Any) -> OneDataset:
    if isinstance(source, Report):
        return OneDataset(source._request)
    if isinstance(source, Results):
        return OneDataset(Request(source))
    if isinstance(getattr(source, "results", None), Results) and hasattr(source, "split"):
        return OneDataset(source.report()._request)
    if not isinstance(source, str | PathLike):
        raise InputError(f"A study is an experiment, its results or a report's folder, not a {type(source).__name__}.")
    path = located(source)
    if not path.is_dir():
        raise InputError(f"There is no folder {path}. Check the path, or run the study that saves its report there.")
    if "analyses" not in stored_results(path):
        return OneDataset(Request(Results.load(path)), folder=path)
    return OneDataset(stored_request(path), path)
