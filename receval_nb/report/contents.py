"""Which sections a report has, and in which order."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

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

#: Each section's id and its function, in the page's order. Those without one are made from the others, or by users.
CONTENTS: dict[str, Callable[[Request], Section | None] | None] = {
    "finding": None,
    "main": None,
    "scores": scores.scores_section,
    "grid": grid.grid_section,
    "focus": focus.focus_section,
    "significance": scores.significance_section,
    "published": published.published_section,
    "periods": periods.periods_section,
    "audit": leaks.audit_section,
    "shortcuts": leaks.shortcuts_section,
    "robustness": other_protocols.robustness_section,
    "alternative": other_protocols.alternative_section,
    "placebos": placebos.placebo_section,
    "power": power.power_section,
    "t_test": scores.t_test_section,
    "slices": slices.slices_section,
    "tuning": training.tuning_section,
    "curves": curves.curves_section,
    "training": training.training_section,
    "data": lambda request: data.data_section(request.split or request.results.study),
    "notes": None,
    "departures": published.departures_section,
    "methods": None,
    "provenance": provenance.provenance_section,
}


def make_section(request: Request, name: str, report: str = "") -> Section | None:
    make = CONTENTS[name]
    section = make and make(request)
    return section and stamped(section, request, report)


def all_sections(request: Request, made: Sequence[Section | None] | None = None, report: str = "") -> list[Section]:
    """Return the sections that are `made`, or else all, with the finding and the methods that sum them up."""
    body = in_order(filter(None, [make_section(request, name) for name in CONTENTS] if made is None else made))
    summing_up = finding.finding_section(request, body), methods.methods_section(request, body)
    return in_order([*body, *(stamped(section, request, report) for section in summing_up)])


def stamped(section: Section, request: Request, report: str) -> Section:
    """Return the section with the marks of its study, and the id of its report."""
    study = request.results.study
    return replace(section, simulated=study.origin.simulated, knows_target_time=study.knows_target_time, report=report)


def in_order(sections: Iterable[Placed]) -> list[Placed]:
    """Sort sections as the page has them. Those with other ids stand at "notes", in the order they were given."""
    return sorted(sections, key=lambda each: list(CONTENTS).index(each.id if each.id in CONTENTS else "notes"))
