"""Which sections a report has, in which order, and in which other section each one stands."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from receval_nb.report.checklist.questions import question_section
from receval_nb.report.finding import finding_section
from receval_nb.report.page import Rendered
from receval_nb.report.request import Request
from receval_nb.report.section import Section
from receval_nb.report.sections import (
    audit,
    curves,
    data,
    focus,
    grid,
    methods,
    other_checks,
    other_protocols,
    placebos,
    power,
    provenance,
    published,
    scores,
    slices,
    training,
    tuning,
)
from receval_nb.results.labels import glossary

Placed = TypeVar("Placed", Section, Rendered)


class Entry(NamedTuple):
    """The function that makes a section, and the id of the section that it is nested under.

    The main table and users' own sections are made elsewhere. Their entries have no function, and only fix the order.
    """

    make: Callable[[Request], Section | None] = lambda _: None
    under: str = ""


#: The sections by their ids, in the page's order.
CONTENTS = {
    "finding": Entry(finding_section),
    "main": Entry(),
    "grid": Entry(grid.grid_section),
    "focus": Entry(focus.focus_section),
    "scores": Entry(scores.scores_section),
    "significance": Entry(scores.significance_section, "scores"),
    "t_test": Entry(scores.t_test_section, "scores"),
    "curves": Entry(curves.curves_section, "scores"),
    "slices": Entry(slices.slices_section, "scores"),
    "parts": Entry(focus.parts_section),
    "placebos": Entry(placebos.placebo_section, "parts"),
    "question_rivals": Entry(partial(question_section, "rivals")),
    "models": Entry(published.models_section, "question_rivals"),
    "known_scores": Entry(published.known_scores_section, "question_rivals"),
    "published": Entry(published.published_section, "question_rivals"),
    "question_tuning": Entry(partial(question_section, "tuning")),
    "tuning": Entry(tuning.tuning_section, "question_tuning"),
    "question_training": Entry(partial(question_section, "training")),
    "training": Entry(training.training_section, "question_training"),
    "question_size": Entry(partial(question_section, "size")),
    "power": Entry(power.power_section, "question_size"),
    "question_leaks": Entry(partial(question_section, "leaks")),
    "periods": Entry(other_protocols.periods_section, "question_leaks"),
    "robustness": Entry(other_protocols.robustness_section, "question_leaks"),
    "question_data": Entry(partial(question_section, "data")),
    "audit": Entry(audit.audit_section, "question_data"),
    "data": Entry(data.section_of_request, "question_data"),
    "other_checks": Entry(other_checks.other_checks_section),
    "notes": Entry(),
    "methods": Entry(methods.methods_section),
    "departures": Entry(published.departures_section, "methods"),
    "provenance": Entry(provenance.provenance_section),
}


def with_study_marks(section: Section, request: Request) -> Section:
    """Mark a section as simulated, as on validation data and so on, and give it its place on the page."""
    study = request.results.study
    return replace(
        section,
        simulated=study.origin.simulated,
        knows_target_time=study.knows_target_time,
        is_validation=study.is_validation,
        glossary=glossary(request.results),
        under=CONTENTS.get(section.id, Entry()).under,
    )


def in_order(sections: Iterable[Placed]) -> list[Placed]:
    """Sort sections as the page has them. Those with other ids stand at "notes", in the order they were given."""
    return sorted(sections, key=lambda each: list(CONTENTS).index(each.id if each.id in CONTENTS else "notes"))
