"""A report's files, and its `results.json`. docs/formats.md describes them."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from receval_nb.common.errors import DataWarning
from receval_nb.common.words import listing
from receval_nb.io.files import content_hash, file_hash, plain, write_json
from receval_nb.report import folder
from receval_nb.report.basis import Basis
from receval_nb.report.citations import methods_files
from receval_nb.report.page import render_page
from receval_nb.report.section import Figure, Section
from receval_nb.report.tables import Table

FORMAT = 2
#: `verify` draws a report's tables and finding again. A release that words them anew raises this number, and then
#: checks those of earlier reports by hash.
WORDING = 1


def save(target: Path, title: str, basis: Basis, sections: Sequence[Section]) -> None:
    files = _files(title, basis, sections)
    with folder.staged(target) as stage:
        names = {name: name if name == folder.PAGE else folder.free_name(target, name) for name in files}
        for name, content in files.items():
            (stage / name).parent.mkdir(exist_ok=True)
            (stage / names[name]).write_bytes(content)
        written = [*names.values(), *basis.ledger.write(stage)]
        record = plain(
            {"format": FORMAT, "wording": WORDING, "title": title, **record_of(basis, sections), "files": written}
        )
        hashes = {
            "keys": {key: content_hash(value) for key, value in record.items()},
            "files": {name: file_hash(stage / name) for name in written},
        }
        write_json(stage / folder.RESULTS, record | {"hashes": hashes})
    if renamed := [new for name, new in names.items() if new != name]:
        said = f"{target} holds files of yours with the names of ours. They are untouched; ours are {listing(renamed)}."
        warnings.warn(said, DataWarning, stacklevel=3)


def _files(title: str, basis: Basis, sections: Sequence[Section]) -> dict[str, bytes]:
    simulated = basis.results.study.origin.simulated
    methods = next(section for section in sections if section.id == "methods")
    texts = {folder.PAGE: render_page(title, [section.rendered for section in sections], simulated=simulated)}
    texts |= methods_files(basis.results, [str(block) for block in methods.blocks])
    files = {name: text.encode() for name, text in texts.items()}
    for block in (block for section in sections for block in section.blocks):
        if isinstance(block, Table):
            files[f"tables/{block.name}.csv"] = block.csv().encode()
            files[f"tables/{block.name}.tex"] = block.latex().encode()
        elif isinstance(block, Figure):
            files[f"figures/{block.name}.png"] = block.png
            files[f"figures/{block.name}.pdf"] = block.pdf()
    return files


def record_of(basis: Basis, sections: Sequence[Section]) -> dict[str, Any]:
    study = basis.results.study
    size = study.origin.steps[-1]
    return {
        **{key: value for section in sections for key, value in section.record.items()},
        "dataset": {
            "name": study.origin.name,
            "simulated": study.origin.simulated,
            "users": size.users,
            "items": size.items,
            "events": size.events,
            "credit": study.origin.credit,
            "steps": [asdict(step) for step in study.origin.steps],
            "notes": study.origin.notes,
            "facts": dict(study.facts),
        },
        "protocol": dict(study.protocol),
        "metrics": basis.results.metrics,
        "primary": basis.results.primary,
        "baseline": basis.baseline,
        "margin": basis.margin,
        "test": basis.results.test,
        "focus": {"model": basis.focus, "variants": basis.variants},
        "grid": {"reference": basis.reference_column, "focus": basis.focus_column},
        "audit": study.audit,
        "summary": basis.summary.to_dict("records"),
        "comparisons": basis.comparisons.to_dict("records"),
        "analyses": basis.ledger.records,
    }
