"""The sections of the page on several datasets."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from receval_nb.report.main_table import beside_published, conclusion, groups, methods, option_curves, paper_tables
from receval_nb.report.main_table.studies import Studies
from receval_nb.report.section import Block, Section
from receval_nb.report.tables import Cell, Table
from receval_nb.results.labels import model_summary


def main_sections(studies: Studies) -> list[Section]:
    """Return the conclusion, the main table, any published scores, and the folded sections after them."""
    first, *others = studies.by_task()
    by_task = {"": first} | {f"_{next(iter(each.results.values())).study.measures.task}": each for each in others}
    mains = [
        replace(paper_tables.main_table(f"main{ending}", each), notes=conclusion.concern_notes(each))
        for ending, each in by_task.items()
    ]
    parts: dict[str, Sequence[Block | None]] = {
        "Ablations": [paper_tables.ablation_table(f"ablations{ending}", each) for ending, each in by_task.items()],
        "Datasets": [paper_tables.dataset_table(studies), paper_tables.protocol_table(studies)],
        "Beyond accuracy": [groups.list_table(studies, groups.list_measures(studies, 10))],
        "Cost of training": [paper_tables.cost_table(studies)],
        "Scores against an option": option_curves.option_figures(studies),
    }
    made = [conclusion.conclusion_section(studies), Section("main", "Main table", mains, shown=len(mains))]
    made += filter(None, [beside_published.published_section(studies)])
    for title, blocks in parts.items():
        if present := list(filter(None, blocks)):
            made.append(Section(title.lower().replace(" ", "_"), title, present))
    about = {
        shown: next(model_summary(each, model) for each in studies.results.values() if model in each.models)
        for model, shown in studies.names.items()
    }
    glossary = {name: (f"model-{number}", sentence) for number, (name, sentence) in enumerate(about.items())}
    rows = [[Cell(name, anchor=anchor), Cell(sentence)] for name, (anchor, sentence) in glossary.items()]
    frame = pd.DataFrame(about.items(), columns=["model", "summary"])
    models = Table("what_models_are", "The models.", ["Model", "What it is"], rows, frame)
    made.append(Section("what_models_are", "What the models are", [models]))
    made.append(methods.shared_methods_section(studies))
    return [replace(section, glossary=glossary, is_validation=studies.is_validation) for section in made]
