"""The works that the kit cites, as BibTeX."""

import re
from pathlib import Path


def entries_in(bibtex: str) -> dict[str, str]:
    """Return each entry by its key.

    >>> entries_in("@book{a, title={A}}\\n@misc{b2, title={B}}")
    {'a': '@book{a, title={A}}', 'b2': '@misc{b2, title={B}}'}
    """
    starts = list(re.finditer(r"^\s*@\w+\s*\{\s*([\w:./+-]+)\s*,", bibtex, re.MULTILINE))
    stops = [*(start.start() for start in starts[1:]), len(bibtex)]
    return {start[1]: bibtex[start.start() : stop].strip() for start, stop in zip(starts, stops, strict=False)}


_ENTRIES = entries_in(Path(__file__).with_suffix(".bib").read_text(encoding="utf-8"))


def reference(*keys: str) -> str:
    """Return these entries of references.bib."""
    return "\n\n".join(_ENTRIES[key] for key in keys)
