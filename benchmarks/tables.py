"""Writing a measured table into a page of the docs, between its two markers."""

import os
import platform
import re
from pathlib import Path

DOCS = Path(__file__).absolute().parents[1] / "docs"


def write_table(
    name: str, header: list[str], rows: list[list[str]], *, page: str = "performance.md", timed: bool = True
) -> None:
    table = "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
    if timed:
        table += f"\n\n{_machine()}"
    opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
    before, rest = (DOCS / page).read_text(encoding="utf-8").split(opening)
    (DOCS / page).write_text(f"{before}{opening}\n{table}\n{closing}{rest.split(closing)[1]}", encoding="utf-8")


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"Machine: {os.cpu_count()} cores of {found[1] if found else platform.processor()}."
