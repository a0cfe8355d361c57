"""Rechecking a saved report, without the data, the models or torch."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from receval_nb.common.errors import InputError, raise_all
from receval_nb.common.words import count
from receval_nb.io.files import FAULTS, content_hash, file_hash, plain
from receval_nb.io.paths import PathLike, located
from receval_nb.report.folder import RESULTS, stored_results
from receval_nb.report.ledger import inside, recompute
from receval_nb.report.saving import FORMAT
from receval_nb.results import Results, storage

_MOST_NAMED = 5


def verify(folder: PathLike) -> str:
    """Recompute each number from the stored outcomes, and check all else against its hash.

    Returns what was checked, or raises an `InputError` that names each difference. It shows that a folder is
    as it was written and agrees with itself; only running its command again shows that the outcomes are real.
    """
    path = located(folder)
    if not (stored := stored_results(path)):
        raise InputError(f"{path} has no readable {RESULTS} of receval's. Give the folder of one finished report.")
    if stored["format"] not in range(1, FORMAT + 1):
        raise InputError(f"{path} has format {stored['format']!r}, and this receval reads up to {FORMAT}. Upgrade it.")
    try:
        faults = list(_changed(path, stored))
        records = _records(stored)
    except (*FAULTS, AttributeError) as error:
        raise InputError(f"{path / RESULTS} is damaged ({error!r}). Run the report's command again.") from None
    opened: dict[str, Results] = {}
    for name, record in records.items():
        try:
            differences = list(_differences(record["rows"], plain(recompute(record, path, opened).to_dict("records"))))
        except (*FAULTS, AttributeError, IndexError) as error:
            faults.append(str(error) if isinstance(error, InputError) else f"{name} cannot be recomputed ({error!r}).")
            continue
        faults += [f"{name}, {difference}" for difference in differences[:_MOST_NAMED]]
        if len(differences) > _MOST_NAMED:
            faults.append(f"{name} differs in {count(len(differences) - _MOST_NAMED, 'more place')}.")
    raise_all(list(dict.fromkeys(faults)))
    rows = sum(len(record["rows"]) for record in records.values())
    return (
        f"Verified: {count(rows, 'row')} of scores and comparisons agree with the stored outcomes, and "
        f"{count(len(stored['files']), 'file')} and the rest of {RESULTS} with their hashes."
    )


def _records(stored: Mapping[str, Any]) -> dict[str, Any]:
    own = {"of": {"outcomes": storage.OF_REPORT}, "only": None}
    asked = {"baseline": stored["baseline"], "margin": stored["margin"]}
    return {
        "summary": own | {"method": "summary", "arguments": {}, "rows": stored["summary"]},
        "comparisons": own | {"method": "compare", "arguments": asked, "rows": stored["comparisons"]},
        **stored["analyses"],
    }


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
        for key, value in theirs.items():
            numbers = isinstance(value, float) and isinstance(ours[key], float)
            if not (math.isclose(value, ours[key], rel_tol=1e-7, abs_tol=1e-12) if numbers else value == ours[key]):
                yield f"row {row}: {key} is {value!r}, but the outcomes give {ours[key]!r}."
