"""The tables of any check that has no section of its own."""

from receval_nb.report.request import Request
from receval_nb.report.section import Section
from receval_nb.report.sections.user_sections import frame_table

_SHOWN_ELSEWHERE = ("robustness", "robustness_claims", "placebos", "convergence", "periods")


def other_checks_section(request: Request) -> Section | None:
    tables = [
        frame_table(name, table, f"The results of the check on {name.replace('_', ' ')}.")
        for name, table in request.check_tables.items()
        if name not in _SHOWN_ELSEWHERE
    ]
    return Section("other_checks", "Other checks", tables) if tables else None
