"""Writing a measured table into docs/performance.md, between its two markers."""

import os
import platform
import re
from pathlib import Path

PAGE = Path(__file__).absolute().parents[1] / "docs/performance.md"


def write_table(name: str, header: list[str], rows: list[list[str]]) -> None:
    table = "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
    opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
    before, rest = PAGE.read_text(encoding="utf-8").split(opening)
    PAGE.write_text(f"{before}{opening}\n{table}\n\n{_machine()}\n{closing}{rest.split(closing)[1]}", encoding="utf-8")


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"Machine: {os.cpu_count()} cores of {found[1] if found else platform.processor()}."
