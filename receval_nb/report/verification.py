"""Rechecking a saved report, without the data, the models or torch."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from receval_nb.common.errors import InputError, raise_all
from receval_nb.common.words import count
from receval_nb.io.files import FAULTS, content_hash, file_hash, plain
from receval_nb.io.paths import PathLike, located
from receval_nb.report import redrawing
from receval_nb.report.folder import RESULTS, reports_in, stored_results
from receval_nb.report.ledger import StoredLedger, inside
from receval_nb.report.saving import FORMAT, WORDING
from receval_nb.results import storage
from receval_nb.stats.intervals import VERSION

_MOST_NAMED = 5
_FORMAT_1 = (
    " The report has format 1, so its tables and finding were checked by hash alone, and its verdicts by the earlier "
    "test, which claims too much in large families. rv.Results.load gives today's."
)


def verify(folder: PathLike) -> str:
    """Recompute each number, table and the finding from the stored outcomes, and check all else against its hash.

    The folder is a report's, or a batch's. Returns what was checked, or raises an `InputError` that names each
    difference. It shows that a folder is as it was written and agrees with itself; only running its command again
    shows that the outcomes are real.
    """
    path = located(folder)
    if not stored_results(path) and (entries := reports_in(path)):
        return _verify_all(entries)
    if not (stored := stored_results(path)):
        raise InputError(f"{path} has no readable {RESULTS} of receval's. Give the folder of one finished report.")
    if stored["format"] not in range(1, FORMAT + 1):
        raise InputError(f"{path} has format {stored['format']!r}, and this receval reads up to {FORMAT}. Upgrade it.")
    try:
        faults = list(_changed(path, stored))
        records = [] if "across" in stored else _records(stored)
    except (*FAULTS, AttributeError) as error:
        raise InputError(f"{path / RESULTS} is damaged ({error!r}). Run the report's command again.") from None
    if "across" in stored:
        raise_all(faults)
        return "Verified by hash alone. For the numbers, verify each dataset's own report."
    is_first = stored["format"] == 1
    ledger = StoredLedger(path, 1 if is_first else VERSION)
    for name, record in records:
        try:
            differences = list(_differences(record["rows"], plain(ledger.recompute(record).to_dict("records"))))
        except (*FAULTS, AttributeError, IndexError) as error:
            faults.append(str(error) if isinstance(error, InputError) else f"{name} cannot be recomputed ({error!r}).")
            continue
        faults += [f"{name}, {difference}" for difference in differences[:_MOST_NAMED]]
        if len(differences) > _MOST_NAMED:
            faults.append(f"{name} differs in {count(len(differences) - _MOST_NAMED, 'more place')}.")
    if not is_first and not faults:
        try:
            if stored["wording"] != WORDING:
                raise InputError(f"{path} was worded by another receval, so its tables cannot be checked. Upgrade.")
            faults += redrawing.differences(path, stored, ledger)
        except (*FAULTS, AttributeError, IndexError) as error:
            faults.append(str(error) if isinstance(error, InputError) else f"The tables cannot be redrawn ({error!r}).")
    raise_all(list(dict.fromkeys(faults)))
    rows = count(sum(len(record["rows"]) for _, record in records), "row")
    checked = f"{rows} of scores and comparisons" + ("" if is_first else ", the tables and the finding")
    said = (
        f"Verified: {checked} agree with the stored outcomes, and {count(len(stored['files']), 'file')} and the rest "
        f"of {RESULTS} with their hashes."
    )
    return said + (_FORMAT_1 if is_first else "")


def _verify_all(entries: list[Path]) -> str:
    said, faults = [], []
    for entry in entries:
        try:
            said.append(f"{entry.name}: {verify(entry)}")
        except InputError as error:
            faults += [f"{entry.name}: {fault}" for fault in error.faults]
    raise_all(faults)
    return "\n".join(said)


def _records(stored: Mapping[str, Any]) -> list[tuple[str, Any]]:
    own = {"of": {"outcomes": storage.OF_REPORT}, "only": None}
    asked = {"baseline": stored["baseline"], "margin": stored["margin"]}
    return [
        ("summary", own | {"method": "summary", "arguments": {}, "rows": stored["summary"]}),
        ("comparisons", own | {"method": "compare", "arguments": asked, "rows": stored["comparisons"]}),
        *stored["analyses"].items(),
    ]


def _changed(folder: Path, stored: Mapping[str, Any]) -> Iterator[str]:
    hashes = stored["hashes"]
    for key in dict.fromkeys([*stored, *hashes["keys"]]):
        if key != "hashes" and (key not in stored or hashes["keys"].get(key) != content_hash(stored[key])):
            yield f"{RESULTS}: {key} was changed after it was written."
    missing = [name for name in stored["files"] if not inside(folder, name).is_file()]
    if missing:
        yield f"{count(len(missing), 'file')} of the report cannot be found, such as {missing[0]}."
    for name in stored["files"]:
        if name not in missing and file_hash(folder / name) != hashes["files"].get(name):
            yield f"{name} was changed after it was written."


def _differences(stored: list[dict[str, Any]], computed: list[dict[str, Any]]) -> Iterator[str]:
    if len(stored) != len(computed):
        yield f"there are {count(len(stored), 'row')}, but the outcomes give {len(computed):,}."
        return
    for theirs, ours in zip(stored, computed, strict=True):
        row = ", ".join(
            str(ours[key]) for key in ("protocol", "group", "model", "column", "placebo", "metric") if key in ours
        )
        if missing := [key for key in ("value", "difference", "p", "verdict") if key in ours and key not in theirs]:
            yield f"row {row}: {missing[0]} is missing."
        for key, value in theirs.items():
            numbers = isinstance(value, float) and isinstance(ours[key], float)
            if not (math.isclose(value, ours[key], rel_tol=1e-7, abs_tol=1e-12) if numbers else value == ours[key]):
                yield f"row {row}: {key} is {value!r}, but the outcomes give {ours[key]!r}."
