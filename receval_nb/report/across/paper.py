"""`rv.across`, and the `Paper` that it returns."""

import uuid
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError, require_choice
from receval_nb.common.words import count
from receval_nb.io.files import PathLike, located
from receval_nb.report.across import conclusion, option_curves, paper_tables
from receval_nb.report.across.studies import OneDataset, checked_metrics, gathered
from receval_nb.report.saved import writing
from receval_nb.report.saved.folder import INDEX, is_page
from receval_nb.report.section import Section

Metrics = str | Iterable[str] | None


def across(studies: Any, *, focus: str = "", metrics: Metrics = None, spread: str = "sd", title: str = "") -> "Paper":
    """Several datasets' results as a paper reports them, from their outcomes alone.

    studies
        A mapping from each dataset's name to its experiment, results or report folder; or a list of these, in
        which a batch's folder stands for its reports.
    focus
        The model, or the column of a grid, to judge. By default, the one that the studies name, if they agree.
    metrics
        The main table's. By default, Recall and NDCG at the primary cut-off, or AUC and gAUC.
    spread
        What stands beside each mean: its "sd" over seeds, or its 95% "interval" over users and seeds.
    """
    require_choice("spread", spread, ("sd", "interval"))
    opened = gathered(studies)
    known = list(
        dict.fromkeys(name for each in opened.values() for name in (*each.results.models, *each.results.grid_columns))
    )
    if focus:
        require_choice("focus", focus, known)
    elif len(named := {each.own_focus for each in opened.values() if each.own_focus}) == 1:
        (focus,) = named
    return Paper(
        opened, focus, checked_metrics(metrics), spread, title or f"Results on {count(len(opened), 'dataset')}"
    )


class Paper:
    """The main table and its conclusion. Each dataset is tested by itself, with today's test; nothing is pooled."""

    def __init__(self, studies: dict[str, OneDataset], focus: str, metrics: list[str], spread: str, title: str) -> None:
        self._studies = studies
        self.focus = focus
        self.title = title
        self._intervals = spread == "interval"
        self._scores = self._table(metrics)

    def __repr__(self) -> str:
        return f"<Paper on {', '.join(self._studies)}>\n{self.conclusion()!r}"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.conclusion()._repr_mimebundle_(**options)

    def table(self, metrics: Metrics = None) -> pd.DataFrame:
        """All scores: dataset, model, metric, value, sd, low, high, seeds, verdict.

        The focus's verdict is on its claim to beat every rival. Any other model's is on it against the focus.
        """
        return self._scores.copy() if metrics is None else self._table(checked_metrics(metrics))

    def claims(self) -> pd.DataFrame:
        """The verdict on the focus in each dataset: dataset, rival, metric, difference, low, high, p, verdict."""
        return conclusion.claims(self._studies, self.focus)

    def options(self) -> pd.DataFrame:
        """The primary score at each setting of a numeric option, from grids and from tuning."""
        return option_curves.option_scores(self._studies, self.focus)

    def conclusion(self) -> Section:
        """Where the focus wins, loses or cannot be told apart, with a forest plot."""
        return self.sections[0]

    def main_table(self) -> Section:
        """Models by datasets and metrics. Ranking and click studies each get a table."""
        return self.sections[1]

    @cached_property
    def sections(self) -> list[Section]:
        """All that `save` writes, in the page's order."""
        studies = self._studies
        mains = self._by_task(paper_tables.main_table, "main")
        parts = {
            "Ablations": self._by_task(paper_tables.ablation_table, "ablations"),
            "Datasets": [paper_tables.dataset_table(studies), paper_tables.protocol_table(studies)],
            "Cost of training": [paper_tables.cost_table(studies)],
            "Scores against an option": option_curves.option_figures(studies, self.options()),
        }
        made = [
            conclusion.conclusion_section(studies, self.focus, self.claims()),
            Section("main", "Main table", mains, shown=len(mains)),
        ]
        for title, blocks in parts.items():
            if present := list(filter(None, blocks)):
                made.append(Section(title.lower().replace(" ", "_"), title, present))
        own_id = uuid.uuid4().hex
        return [replace(section, report=own_id) for section in made]

    @property
    def simulated(self) -> bool:
        """Whether any of the data is."""
        return any(each.results.study.origin.simulated for each in self._studies.values())

    def save(self, out_dir: PathLike) -> None:
        """Write `report.html`, `tables/main.tex` and the other tables and figures, and `results.json`."""
        target = located(out_dir or ".").resolve()
        for folder in (each.folder.resolve() for each in self._studies.values() if each.folder):
            if target == folder or (target == folder.parent and is_page(target / INDEX)):
                raise InputError(
                    f"{target} holds the reports that are compared. Save the comparison in another folder."
                )
        record = {
            **self.conclusion().record,
            "dataset": {"name": ", ".join(self._studies), "simulated": self.simulated},
            "across": {
                "focus": self.focus,
                "table": self._scores.to_dict("records"),
                "claims": self.claims().to_dict("records"),
            },
            "provenance": {
                "fingerprints": {name: each.results.study.fingerprint for name, each in self._studies.items()}
            },
        }
        writing.save(out_dir, self.title, self.sections, record, {}, lambda _: [])

    def _table(self, metrics: list[str]) -> pd.DataFrame:
        scores = [
            each.scores(self.focus, metric).assign(dataset=name)
            for name, each in self._studies.items()
            for metric in each.metrics(metrics)
        ]
        table = pd.concat(scores, ignore_index=True)
        return table[["dataset", *table.columns[:-1]]]

    def _by_task(self, make: Any, name: str) -> list[Any]:
        made: list[Any] = []
        for task in dict.fromkeys(each.task for each in self._studies.values()):
            studies = {dataset: each for dataset, each in self._studies.items() if each.task == task}
            scores = self._scores[self._scores["dataset"].isin(studies)]
            made.append(
                make(f"{name}_{task}" if made else name, studies, scores, self.focus, intervals=self._intervals)
            )
        return made
