"""Which sections a report has, in which order, and in which other section each one stands."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from receval_nb.report.checklist.questions import checklist_of, question_sections
from receval_nb.report.labels import glossary
from receval_nb.report.page import Rendered
from receval_nb.report.request import Request
from receval_nb.report.section import Section
from receval_nb.report.sections import (
    curves,
    data,
    finding,
    focus,
    grid,
    leaks,
    methods,
    other_protocols,
    periods,
    placebos,
    power,
    provenance,
    published,
    scores,
    slices,
    training,
)

Placed = TypeVar("Placed", Section, Rendered)


class Entry(NamedTuple):
    """A section without a function is made from the others, or by users."""

    make: Callable[[Request], Section | None] | None = None
    under: str = ""


#: By their ids, in the page's order.
CONTENTS = {
    "finding": Entry(),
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
    "question_rivals": Entry(),
    "models": Entry(published.models_section, "question_rivals"),
    "known_scores": Entry(published.known_scores_section, "question_rivals"),
    "published": Entry(published.published_section, "question_rivals"),
    "question_tuning": Entry(),
    "tuning": Entry(training.tuning_section, "question_tuning"),
    "question_training": Entry(),
    "training": Entry(training.training_section, "question_training"),
    "question_size": Entry(),
    "power": Entry(power.power_section, "question_size"),
    "question_leaks": Entry(),
    "periods": Entry(periods.periods_section, "question_leaks"),
    "shortcuts": Entry(leaks.shortcuts_section, "question_leaks"),
    "robustness": Entry(other_protocols.robustness_section, "question_leaks"),
    "alternative": Entry(other_protocols.alternative_section, "question_leaks"),
    "question_data": Entry(),
    "audit": Entry(leaks.audit_section, "question_data"),
    "data": Entry(
        lambda request: data.data_section(request.split or request.results.study, request.data_figures), "question_data"
    ),
    "notes": Entry(),
    "methods": Entry(),
    "departures": Entry(published.departures_section, "methods"),
    "provenance": Entry(provenance.provenance_section),
}


def make_section(request: Request, name: str, report: str = "") -> Section | None:
    make = CONTENTS[name].make
    section = make and make(request)
    return section and stamped(section, request, report)


def all_sections(request: Request, made: Sequence[Section | None] | None = None, report: str = "") -> list[Section]:
    """Return the sections that are `made`, or else all, with the finding, questions and methods that sum them up."""
    body = in_order(filter(None, [make_section(request, name) for name in CONTENTS] if made is None else made))
    checklist = checklist_of(request)
    summing_up = [
        finding.finding_section(request, body, checklist),
        *question_sections(request, checklist),
        methods.methods_section(request, body),
    ]
    return in_order([*body, *(stamped(section, request, report) for section in summing_up)])


def stamped(section: Section, request: Request, report: str) -> Section:
    """Return the section with the marks of its study, its place on the page, and the id of its report."""
    study = request.results.study
    return replace(
        section,
        simulated=study.origin.simulated,
        knows_target_time=study.knows_target_time,
        glossary=glossary(request.results),
        under=CONTENTS.get(section.id, Entry()).under,
        report=report,
    )


def in_order(sections: Iterable[Placed]) -> list[Placed]:
    """Sort sections as the page has them. Those with other ids stand at "notes", in the order they were given."""
    return sorted(sections, key=lambda each: list(CONTENTS).index(each.id if each.id in CONTENTS else "notes"))
