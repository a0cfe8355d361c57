"""Which sections a report has, and in which order."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from receval_nb.report.basis import Basis
from receval_nb.report.page import Rendered
from receval_nb.report.section import Section
from receval_nb.report.sections import checks, claims, curves, data, grid, provenance, scores, slices, training

Recipe = Callable[[Basis], Section | None]
Placed = TypeVar("Placed", Section, Rendered)

#: Each section's id, and how every report makes it. Those without a recipe are added on request, or by `Report`.
CONTENTS: dict[str, Recipe | None] = {
    "finding": None,
    "main": None,
    "scores": scores.scores_section,
    "grid": grid.grid_section,
    "focus": claims.focus_section,
    "significance": scores.significance_section,
    "published": None,
    "audit": checks.audit_section,
    "shortcuts": None,
    "robustness": None,
    "alternative": None,
    "placebos": None,
    "power": checks.power_section,
    "t_test": scores.t_test_section,
    "slices": slices.slices_section,
    "tuning": None,
    "curves": curves.curves_section,
    "training": training.training_section,
    "data": lambda basis: data.data_section(basis.split or basis.results.study),
    "notes": None,
    "departures": None,
    "methods": None,
    "provenance": provenance.provenance_section,
}


def in_order(sections: Iterable[Placed]) -> list[Placed]:
    """Sections with other ids stand at "notes", in the order they were given."""
    return sorted(sections, key=lambda each: list(CONTENTS).index(each.id if each.id in CONTENTS else "notes"))
