"""`rv.across`, and the `Paper` that it returns."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from receval_nb.common.errors import InputError, require_choice, require_int
from receval_nb.common.words import count
from receval_nb.io.files import PathLike, located
from receval_nb.report.across import conclusion, option_curves, paper_tables
from receval_nb.report.across.groups import group_section, list_measures, list_table, scores_by_group
from receval_nb.report.across.studies import OneDataset, checked_metrics, gathered
from receval_nb.report.labels import what_it_is
from receval_nb.report.saved import writing
from receval_nb.report.saved.folder import INDEX, is_page
from receval_nb.report.section import Section
from receval_nb.report.tables import Cell, Table
from receval_nb.results.comparisons import in_order_of_score
from receval_nb.results.slices import Key

Metrics = str | Iterable[str] | None


def across(
    studies: Any,
    *,
    focus: str = "",
    metrics: Metrics = None,
    spread: str = "sd",
    title: str = "",
    digits: int | None = None,
    order: Sequence[str] = (),
    labels: Mapping[str, str] | None = None,
) -> "Paper":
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
    digits, order, labels
        The number of decimals; the models that come first in the tables; and other names for models and datasets.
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
    models = list(dict.fromkeys(model for each in opened.values() for model in each.results.models))
    for model in order:
        require_choice("A model in order", model, models)
    for name in labels or ():
        require_choice("A model or dataset in labels", name, [*models, *opened])
    if labels:
        renamed = {str(labels.get(name, name)): each.labelled(labels) for name, each in opened.items()}
        if len(renamed) < len(opened):
            raise InputError("labels gives two datasets one name. Give each its own.")
        opened = renamed
    layout = paper_tables.Layout(
        spread == "interval", digits if digits is None else require_int("digits", digits, 1), list(order)
    )
    return Paper(
        opened, focus, checked_metrics(metrics), layout, title or f"Results on {count(len(opened), 'dataset')}"
    )


class Paper:
    """The main table and its conclusion. Each dataset is tested by itself, with today's test; nothing is pooled."""

    def __init__(
        self, studies: dict[str, OneDataset], focus: str, metrics: list[str], layout: paper_tables.Layout, title: str
    ) -> None:
        self._studies = studies
        self.focus = focus
        self.title = title
        self._layout = layout
        self._groups: dict[str, Section] = {}
        self._id = uuid.uuid4().hex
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

    def checklist(self) -> pd.DataFrame:
        """The six questions on each dataset: dataset, question, status, answer."""
        return pd.DataFrame(self.conclusion().record["checklists"], columns=["dataset", "question", "status", "answer"])

    def by(
        self,
        key: Key,
        *,
        models: Sequence[str] = (),
        metric: str = "",
        groups: int = 4,
        edges: Sequence[float] | None = None,
    ) -> pd.DataFrame:
        """`Results.by` on each dataset, against the focus. By default, for the focus and each dataset's two best."""
        known = list(paper_tables.names_in(self._studies))
        for model in models:
            require_choice("A model", model, known)
        best = [model for each in self._studies.values() for model in in_order_of_score(each.results)[:2]]
        chosen = list(models) or self._layout.arranged([*best, self.focus])
        return scores_by_group(self._studies, key, chosen, self.focus, metric=metric, groups=groups, edges=edges)

    def slices(self, key: Key, **options: Any) -> Section:
        """Add the scores in groups, as a table and a figure for each dataset. It takes the arguments of `by`."""
        name = key.replace("_", " ") if isinstance(key, str) else str(getattr(key, "name", None) or "group")
        section = group_section(self._studies, name, self.by(key, **options), self._layout.digits)
        self._groups[name] = replace(section, report=self._id)
        return self._groups[name]

    def beyond_accuracy(self, k: int = 10) -> pd.DataFrame:
        """`Results.beyond_accuracy` on each dataset whose results have their lists."""
        return list_measures(self._studies, k)

    def options(self) -> pd.DataFrame:
        """The primary score at each setting of a numeric option, from grids and from tuning."""
        return option_curves.option_scores(self._studies, self.focus)

    def conclusion(self) -> Section:
        """Where the focus wins, loses or cannot be told apart, with a forest plot."""
        return self.sections[0]

    def main_table(self) -> Section:
        """Models by datasets and metrics. Ranking and click studies each get a table."""
        return self.sections[1]

    @property
    def sections(self) -> list[Section]:
        """All that `save` writes, in the page's order."""
        return [*self._usual_sections[:2], *self._groups.values(), *self._usual_sections[2:]]

    @cached_property
    def _usual_sections(self) -> list[Section]:
        studies = self._studies
        checklists = {name: each.checklist(self.focus) for name, each in studies.items()}
        mains = [
            replace(
                table,
                notes=conclusion.concern_notes({name: checklists[name] for name in table.frame["dataset"].unique()}),
            )
            for table in self._by_task(paper_tables.main_table, "main")
        ]
        parts = {
            "Ablations": self._by_task(paper_tables.ablation_table, "ablations"),
            "Datasets": [paper_tables.dataset_table(studies), paper_tables.protocol_table(studies)],
            "Beyond accuracy": [list_table(studies, self.beyond_accuracy())],
            "Cost of training": [paper_tables.cost_table(studies, self._layout)],
            "Scores against an option": option_curves.option_figures(studies, self.options()),
        }
        made = [
            conclusion.conclusion_section(studies, self.focus, self.claims(), checklists),
            Section("main", "Main table", mains, shown=len(mains)),
        ]
        for title, blocks in parts.items():
            if present := list(filter(None, blocks)):
                made.append(Section(title.lower().replace(" ", "_"), title, present))
        about = {
            shown: next(what_it_is(each.results, model) for each in studies.values() if model in each.results.models)
            for model, shown in paper_tables.names_in(studies).items()
        }
        glossary = {name: (f"model-{number}", sentence) for number, (name, sentence) in enumerate(about.items())}
        rows = [[Cell(name, anchor=anchor), Cell(sentence)] for name, (anchor, sentence) in glossary.items()]
        frame = pd.DataFrame(about.items(), columns=["model", "summary"])
        made.append(
            Section(
                "what_models_are",
                "What the models are",
                [Table("what_models_are", "The models.", ["Model", "What it is"], rows, frame)],
            )
        )
        return [replace(section, report=self._id, glossary=glossary) for section in made]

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
        has_real = not all(each.results.study.origin.simulated for each in self._studies.values())
        record = {
            **self.conclusion().record,
            "dataset": {
                "name": ", ".join(self._studies),
                "simulated": self.simulated,
                "partly_real": self.simulated and has_real,
            },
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
            made.append(make(f"{name}_{task}" if made else name, studies, scores, self.focus, self._layout))
        return made
