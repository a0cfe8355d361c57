"""The studies that are compared, and the tidy frames computed from them. Nothing is pooled over datasets."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError, require_choice
from receval_nb.io.paths import located
from receval_nb.metrics.records import METRICS, canonical, record
from receval_nb.report.folder import reports_in, stored_results
from receval_nb.report.reopening import stored_focus, stored_tuning
from receval_nb.results import Margin, Results, Tuning

CLAIMED = ["rival", "metric", "difference", "low", "high", "p", "verdict"]


@dataclass(frozen=True, eq=False)
class OneDataset:
    """One dataset's results, and what its own report or experiment adds to them."""

    results: Results
    focus: str = ""
    variants: Sequence[str] | None = None
    margin: Margin = None
    tuning: Tuning | None = None
    #: What weakens the claim of its report.
    caveats: Sequence[str] = ()
    #: The column that a grid's others are compared with, if there is one of this name.
    reference: str = "none"

    @property
    def task(self) -> str:
        return self.results.study.measures.task

    def variants_of(self, focus: str) -> list[str]:
        if focus not in self.results.models:
            return []
        return (
            list(self.variants) if focus == self.focus and self.variants is not None else self.results.variants(focus)
        )

    def rivals_of(self, focus: str) -> list[str]:
        return [model for model in self.results.models if model not in (focus, *self.variants_of(focus))]

    def can_judge(self, focus: str) -> bool:
        return focus in self.results.models and bool(self.rivals_of(focus))

    def claim(self, focus: str, metric: str = "") -> pd.Series | None:
        """The focus against its rivals; or, for a column of a grid, against its reference on the mean over rows."""
        results = self.results
        if self.can_judge(focus):
            return results.claim(focus, metric, rivals=self.rivals_of(focus), margin=self.margin).iloc[0][CLAIMED]
        others = [column for column in self.columns if column != focus]
        if focus not in self.columns or not others:
            return None
        reference = self.reference if self.reference in others else others[0]
        gains = results.grid.gains(reference, metric, margin=self.margin)
        return gains.assign(rival=reference, p=gains["p_adjusted"])[gains["column"] == focus].iloc[0][CLAIMED]

    @cached_property
    def columns(self) -> list[str]:
        return self.results.grid.columns if self.results.has_grid else []

    def metrics(self, wanted: Sequence[str]) -> list[str]:
        """Those of the wanted ones that suit its task; or, if none does, its usual two and its primary one."""
        if fitting := [metric for metric in wanted if record(metric).task == self.task]:
            return fitting
        k = self.results.primary.partition("@")[2]
        return list(dict.fromkeys([*([f"recall@{k}", f"ndcg@{k}"] if k else ["auc", "gauc"]), self.results.primary]))

    def scores(self, focus: str, metric: str) -> pd.DataFrame:
        """The focus's verdict is its claim. A rival's, or a variant's, is on it against the focus."""
        results = self.results
        table = results.summary(metric)
        by_seed = [results.values(model, metric).mean(axis=1) for model in table["model"]]
        table["sd"] = [means.std(ddof=1) if len(means) > 1 else math.nan for means in by_seed]
        verdicts: dict[str, str] = {}
        for family in filter(None, (self.rivals_of(focus), self.variants_of(focus))) if focus in results.models else ():
            tests = results.only([focus, *family]).compare(focus, metric, margin=self.margin)
            verdicts |= dict(zip(tests["model"], tests["verdict"], strict=True))
        if self.can_judge(focus) and (claim := self.claim(focus, metric)) is not None:
            verdicts[focus] = claim["verdict"]
        table["verdict"] = [verdicts.get(model, "") for model in table["model"]]
        return table[["model", "metric", "value", "sd", "low", "high", "seeds", "verdict"]]


def checked_metrics(metrics: str | Iterable[str] | None) -> list[str]:
    given = [canonical(metric) for metric in ([metrics] if isinstance(metrics, str) else metrics or [])]
    for metric in given:
        require_choice("A metric", metric.partition("@")[0], [each.name for each in METRICS])
    return list(dict.fromkeys(given))


def gathered(given: Any) -> dict[str, OneDataset]:
    """Unnamed studies are named after their data; or, where two share it, after their folders."""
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
    if isinstance(source, Results):
        return OneDataset(source)
    if isinstance(getattr(source, "results", None), Results) and hasattr(source, "split"):
        return OneDataset(source.results, source.focus, tuning=source.tuning)
    if not isinstance(source, str | PathLike):
        raise InputError(f"A study is an experiment, its results or a report's folder, not a {type(source).__name__}.")
    path = located(source)
    results = Results.load(path)
    if not (stored := stored_results(path)):
        return OneDataset(results)
    analyses = stored["analyses"]
    column = analyses["grid_best"]["arguments"]["column"] if "grid_best" in analyses else ""
    variants = analyses["ablations"]["only"][1:] if "ablations" in analyses else []
    reference = analyses["grid_effects"]["arguments"]["reference"] if "grid_effects" in analyses else "none"
    focus = stored_focus(stored) or column
    tuning = stored_tuning(path, stored)
    return OneDataset(results, focus, variants, stored["margin"], tuning, stored.get("caveats", ()), reference)
