"""An output folder. It counts as finished exactly when it has `results.json`, which is written last."""

import itertools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from receval_nb.common.errors import InputError
from receval_nb.common.files import content_hash, file_hash, plain, read_json, replacing, write_json, write_text
from receval_nb.report.ledger import Ledger
from receval_nb.report.section import Figure, Section
from receval_nb.report.tables import Table

FORMAT = 1
RESULTS = "results.json"
PAGE = "report.html"


def clear(folder: Path) -> None:
    """Make the folder, and remove what an earlier report wrote there. Anyone else's files are kept."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"The output folder cannot be made ({error}). Choose another.") from None
    written = stored_results(folder).get("files", [])
    if written:
        (folder / RESULTS).unlink()
    for name in written:
        if re.fullmatch(r"(tables|figures|methods|outcomes(/\w+)?)/[\w-]+\.\w+", str(name)):
            (folder / name).unlink(missing_ok=True)
    page = folder / PAGE
    if page.is_file() and b'name="generator" content="receval' in page.read_bytes()[:2000]:
        page.unlink()
    for path in (folder / RESULTS, page):
        if path.exists():
            backups = (path.with_name(f"{path.name}.bak{number or ''}") for number in itertools.count())
            path.rename(next(backup for backup in backups if not backup.exists()))


def stored_results(folder: Path) -> dict[str, Any]:
    """The folder's `results.json`, or nothing if it is absent or not one of ours."""
    try:
        stored = read_json(folder / RESULTS)
    except (OSError, ValueError):
        return {}
    return stored if isinstance(stored, dict) and {"format", "provenance", "files"} <= set(stored) else {}


def write(
    folder: Path, sections: Iterable[Section], texts: Mapping[str, str], results: Mapping[str, Any], ledger: Ledger
) -> None:
    """`texts` are further files by name, among them the page."""
    clear(folder)
    files = {name: text.encode() for name, text in texts.items()}
    for block in (block for section in sections for block in section.blocks):
        if isinstance(block, Table):
            files |= {
                f"tables/{block.name}.csv": block.csv().encode(),
                f"tables/{block.name}.tex": block.latex().encode(),
            }
        elif isinstance(block, Figure):
            files |= {f"figures/{block.name}.png": block.png, f"figures/{block.name}.pdf": block.pdf()}
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        with replacing(folder / name) as stream:
            stream.write(content)
    names = [*files, *ledger.write(folder)]
    content = plain({"format": FORMAT, **results, "analyses": ledger.records, "files": names})
    hashes = {
        "keys": {key: content_hash(value) for key, value in content.items()},
        "files": {name: file_hash(folder / name) for name in names},
    }
    write_json(folder / RESULTS, content | {"hashes": hashes})


def replace_page(folder: Path, page: str) -> None:
    """Put a notebook's fuller page in place of the report's own, and record its hash."""
    write_text(folder / PAGE, page)
    if stored := stored_results(folder):
        stored["hashes"]["files"][PAGE] = file_hash(folder / PAGE)
        write_json(folder / RESULTS, stored)
