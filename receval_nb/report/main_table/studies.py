"""The studies of a main table, and the tidy frames computed from them. Nothing is pooled over datasets."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError, require_choice, require_int
from receval_nb.metrics.definitions import METRICS, canonical, record
from receval_nb.report.checklist.questions import checklist_of
from receval_nb.report.checklist_answers import Checklist
from receval_nb.report.request import Request
from receval_nb.results import Results
from receval_nb.results.claims import against_rivals
from receval_nb.results.comparisons import contrast, in_order_of_score
from receval_nb.results.labels import name_of
from receval_nb.results.slices import Key

_CLAIMED = ["rival", "metric", "difference", "low", "high", "p", "verdict"]
_REVERSED = {"better": "worse", "worse": "better"}


@dataclass(frozen=True, eq=False)
class Studies:
    """Each dataset's request, the model or column that is judged on all, and how the author wants the tables."""

    requests: Mapping[str, Request]
    focus: str
    metrics: Sequence[str] = ()
    has_intervals: bool = False
    digits: int | None = None
    #: The models that come first, in this order.
    order: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        requests: Mapping[str, Request],
        focus: str,
        spread: str,
        digits: int | None,
        order: Sequence[str],
        labels: Mapping[str, str],
    ) -> "Studies":
        """Check the arguments of `rv.across`, and give each request the common focus."""
        require_choice("spread", spread, ("sd", "interval"))
        if len({each.results.study.stage for each in requests.values()}) > 1:
            raise InputError("Some of the studies have validation scores and some test scores. Compare one kind.")
        models = list(dict.fromkeys(model for each in requests.values() for model in each.results.models))
        if focus:
            columns = (column for each in requests.values() for column in each.results.grid_columns)
            require_choice("focus", focus, list(dict.fromkeys([*models, *columns])))
        elif len(named := {each.subject for each in requests.values() if each.subject}) == 1:
            (focus,) = named
        for model in order:
            require_choice("A model in order", model, models)
        for name in labels:
            require_choice("A model or dataset in labels", name, [*models, *requests])
        shown = {
            str(labels.get(name, name)): _labelled(each.with_focus(focus), labels) for name, each in requests.items()
        }
        if len(shown) < len(requests):
            raise InputError("labels gives two datasets one name. Give each its own.")
        places = digits if digits is None else require_int("digits", digits, 1)
        return cls(shown, focus, (), spread == "interval", places, list(order))

    def on_metrics(self, metrics: str | Iterable[str] | None) -> "Studies":
        given = [canonical(metric) for metric in ([metrics] if isinstance(metrics, str) else metrics or [])]
        for metric in given:
            require_choice("A metric", metric.partition("@")[0], [each.name for each in METRICS])
        return replace(self, metrics=list(dict.fromkeys(given)))

    def with_each(self, change: Callable[[Request], Request]) -> "Studies":
        return replace(self, requests={name: change(each) for name, each in self.requests.items()})

    def by_task(self) -> list["Studies"]:
        tasks = {name: each.study.measures.task for name, each in self.results.items()}
        return [
            replace(self, requests={name: each for name, each in self.requests.items() if tasks[name] == task})
            for task in dict.fromkeys(tasks.values())
        ]

    @cached_property
    def results(self) -> dict[str, Results]:
        return {name: each.results for name, each in self.requests.items()}

    @cached_property
    def names(self) -> dict[str, str]:
        """Each model's name on the page. A model whose name differs between datasets gets all its names."""
        names: dict[str, dict[str, None]] = {}
        for results in self.results.values():
            for model in results.models:
                names.setdefault(model, {})[name_of(results, model)] = None
        return {model: " or ".join(own) for model, own in names.items()}

    def marked(self, dataset: str) -> str:
        """Return a dataset's name, with a mark if it is simulated or if the scores are on validation data."""
        name = f"{dataset} (simulated)" if self.results[dataset].study.origin.simulated else dataset
        return f"{name} (validation)" if self.is_validation else name

    @property
    def is_validation(self) -> bool:
        return any(each.study.is_validation for each in self.results.values())

    def arranged(self, models: Iterable[str]) -> list[str]:
        listed = list(models)
        return list(dict.fromkeys([*(model for model in self.order if model in listed), *listed]))

    def with_marks(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Add the marks that a reader of the CSV file needs, where any dataset has them."""
        marks = {
            "simulated": {name: each.study.origin.simulated for name, each in self.results.items()},
            "sampled": {name: each.study.sampled for name, each in self.results.items()},
            "target_time_known": {name: each.study.knows_target_time for name, each in self.results.items()},
        }
        return frame.assign(
            **{mark: frame["dataset"].map(holds) for mark, holds in marks.items() if any(holds.values())}
        )

    @cached_property
    def checklists(self) -> dict[str, Checklist]:
        return {name: checklist_of(each) for name, each in self.requests.items()}

    @cached_property
    def claims(self) -> pd.DataFrame:
        judged = {name: each.deciding for name, each in self.requests.items() if each.subject == self.focus != ""}
        rows = [[name, *claim[_CLAIMED]] for name, claim in judged.items() if claim is not None]
        return pd.DataFrame(rows, columns=["dataset", *_CLAIMED])

    @cached_property
    def scores(self) -> pd.DataFrame:
        return with_datasets(
            (name, _scores(each, self.focus, metric))
            for name, each in self.requests.items()
            for metric in _metrics_for(each.results, self.metrics)
        )

    def by(self, key: Key, models: Sequence[str], **options: Any) -> pd.DataFrame:
        """Return `Results.by` for each dataset. Verdicts are on each model against the focus, or else the first."""
        for model in models:
            require_choice("A model", model, list(self.names))
        best = [model for each in self.results.values() for model in in_order_of_score(each)[:2]]
        chosen = list(models) or self.arranged([*best, self.focus])
        tables = {}
        for name, request in self.requests.items():
            if present := [model for model in chosen if model in request.results.models]:
                baseline = self.focus if self.focus in present else present[0]
                tables[name] = request.results.only(present).by(key, baseline, margin=request.margin, **options)
        return with_datasets(tables.items())


def with_datasets(tables: Iterable[tuple[str, pd.DataFrame]]) -> pd.DataFrame:
    """Join tables, each under its dataset's name in a first column."""
    table = pd.concat([each.assign(dataset=name) for name, each in tables], ignore_index=True)
    return table[["dataset", *table.columns[:-1]]]


def _labelled(request: Request, labels: Mapping[str, str]) -> Request:
    runs = [replace(run, shown_as=str(labels.get(run.model, ""))) for run in request.results.runs]
    return replace(request, results=request.results.copy_with(runs=runs))


def _metrics_for(results: Results, wanted: Sequence[str]) -> list[str]:
    """Return the wanted metrics that suit the task; or, if none does, its usual two and the primary one."""
    if fitting := [metric for metric in wanted if record(metric).task == results.study.measures.task]:
        return fitting
    k = results.primary.partition("@")[2] or max(results.study.measures.cutoffs, default="")
    return list(dict.fromkeys([*([f"recall@{k}", f"ndcg@{k}"] if k else ["auc", "gauc"]), results.primary]))


def _scores(request: Request, focus: str, metric: str) -> pd.DataFrame:
    """Return each model's score and verdict: for the focus that of its claim, and for others that against the focus."""
    results = request.results
    table = results.summary(metric)
    by_seed = [results.values(model, metric).mean(axis=1) for model in table["model"]]
    table["sd"] = [means.std(ddof=1) if len(means) > 1 else math.nan for means in by_seed]
    verdicts: dict[str, str] = {}
    if focus in results.models:
        rivals = against_rivals(results, focus, metric, request.margin)
        variants = contrast(results, [(focus, each) for each in results.variants(focus)], metric, request.margin)
        for others, tests in ((rivals["rival"], rivals), (variants["baseline"], variants)):
            verdicts |= {model: _REVERSED.get(word, word) for model, word in zip(others, tests["verdict"], strict=True)}
        if len(claim := request.claim_on(metric)):
            verdicts[focus] = claim["verdict"].item()
    table["verdict"] = [verdicts.get(model, "") for model in table["model"]]
    return results.marked(table[["model", "metric", "value", "sd", "low", "high", "seeds", "verdict"]])
