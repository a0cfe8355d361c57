"""Rechecking a saved report, without the data, the models or torch."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from receval_nb.common.errors import InputError, raise_all
from receval_nb.common.words import count
from receval_nb.io.files import FAULTS, PathLike, content_hash, file_hash, inside, located, plain
from receval_nb.report.saved.folder import RESULTS, reports_in, stored_results
from receval_nb.report.saved.results_file import numbers_record, stored_report, stored_request, study_record
from receval_nb.results.outcome_files import FORMAT
from receval_nb.stats.intervals import VERSION
from receval_nb.upgrade.reports import changed_analyses, version_of_test

_MOST_NAMED = 8
_DAMAGE = (*FAULTS, AttributeError, IndexError)
_EARLIER_TEST = (
    " Its intervals and verdicts come from an earlier test, and were checked by hash alone. `receval redraw` gives "
    "today's."
)

Rows = Sequence[Mapping[str, Any]]


def verify(folder: PathLike) -> str:
    """Recompute a report's numbers from its stored outcomes, and check every file against its hash.

    That shows that a folder is as it was written and agrees with itself. Only running its command again shows that
    the outcomes are real. Of a report that an earlier test judged, the scores are recomputed, and not the p-values.

    Parameters
    ----------
    folder
        A report's folder, or a batch's.

    Returns
    -------
    str
        What was checked. If anything differs, an `InputError` names it.
    """
    path = located(folder)
    if not stored_results(path) and (entries := reports_in(path)):
        return _verify_all(entries)
    stored = stored_report(path)
    if stored["format"] not in range(1, FORMAT + 1) or version_of_test(stored) not in range(1, VERSION + 1):
        raise InputError(f"{path} has a format or a test that this receval does not know. Upgrade it.")
    faults: list[str] = []
    try:
        faults += _changed_since_written(path, stored)
        changed = changed_analyses(stored)
        wrong = [] if "across" in stored else list(_wrong_numbers(path, stored, changed))
    except _DAMAGE as error:
        cause = (
            str(error) if isinstance(error, InputError) else f"{path / RESULTS} is damaged ({error!r}). Run it again."
        )
        raise InputError(*faults, cause) from None
    more = [f"{count(len(wrong) - _MOST_NAMED, 'more number')} differ."] if len(wrong) > _MOST_NAMED else []
    raise_all([*faults, *wrong[:_MOST_NAMED], *more])
    if "across" in stored:
        return "Verified by hash alone. For the numbers, verify each dataset's own report."
    hashed = f"and {count(len(stored['files']), 'file')} and the rest of {RESULTS} with their hashes."
    if changed is None:
        rows = count(len(stored["summary"]), "row")
        return f"Verified: {rows} of scores agree with the stored outcomes, {hashed}{_EARLIER_TEST}"
    rows = count(sum(map(len, _tables(stored, without=changed).values())), "row")
    message = f"Verified: {rows} of scores and comparisons agree with the stored outcomes, {hashed}"
    if outdated := sorted(changed & set(stored["analyses"])):
        message += f" Checked by hash alone, since an earlier rule made them: {', '.join(outdated)}."
    return message


def _verify_all(entries: list[Path]) -> str:
    lines, faults = [], []
    for entry in entries:
        try:
            lines.append(f"{entry.name}: {verify(entry)}")
        except InputError as error:
            faults += [f"{entry.name}: {fault}" for fault in error.faults]
    raise_all(faults)
    return "\n".join(lines)


def _changed_since_written(folder: Path, stored: Mapping[str, Any]) -> Iterator[str]:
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


def _wrong_numbers(folder: Path, stored: Mapping[str, Any], changed: set[str] | None) -> Iterator[str]:
    request = stored_request(folder, checked=False)
    for key, value in plain(study_record(request.results)).items():
        if stored.get(key, value) != value:
            yield f"{RESULTS}: {key} is not what the outcomes give."
    if changed is None:
        scores = plain(request.summary[["model", "metric", "value", "seeds"]].to_dict("records"))
        yield from _wrong_rows("summary", stored["summary"], scores)
        return
    written, computed = (_tables(each, without=changed) for each in (stored, plain(numbers_record(request))))
    # An earlier release did not have all of today's analyses.
    for name in dict.fromkeys([*computed, *written]) if stored["test"] == VERSION else written:
        yield from _wrong_rows(name, written.get(name, []), computed.get(name, []))


def _tables(record: Mapping[str, Any], *, without: set[str]) -> dict[str, Rows]:
    analyses = {f"analysis {name}": each["rows"] for name, each in record["analyses"].items() if name not in without}
    return {"summary": record["summary"], "comparisons": record["comparisons"], **analyses}


def _wrong_rows(name: str, written: Rows, computed: Rows) -> Iterator[str]:
    if len(written) != len(computed):
        yield f"{name}, there are {count(len(written), 'row')}, but the outcomes give {len(computed):,}."
        return
    for stored_row, computed_row in zip(written, computed, strict=True):
        keys = ("protocol", "condition", "group", "model", "column", "placebo", "metric")
        row = f"{name}, row {', '.join(str(computed_row[key]) for key in keys if key in computed_row)}"
        for key, value in computed_row.items():
            if key not in stored_row or not _agree(stored_row[key], value):
                yield f"{row}: {key} is {stored_row.get(key)!r}, but the outcomes give {value!r}."


def _agree(first: object, second: object) -> bool:
    """Compare two values. Floats may differ in their last digits, as they do between machines."""
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=1e-7, abs_tol=1e-12)
    return first == second
