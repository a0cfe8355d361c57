"""An output folder. A new report is written aside, and then takes the place of the earlier one, which is kept.

A file is the kit's if the kit wrote it and nobody has changed it since. No other file is ever moved or replaced.
"""

import html
import os
import re
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from filelock import FileLock, Timeout

from receval_nb.common.errors import DataWarning, InputError, examples
from receval_nb.common.words import listing
from receval_nb.io.files import FAULTS, content_hash, file_hash, read_json, write_json, write_text
from receval_nb.upgrade.reports import has_ids

RESULTS = "results.json"
PAGE = "report.html"
INDEX = "index.html"
ERROR = "error.txt"
#: The first line of `error.txt`. `receval run` writes the file before it starts, and a saved report removes it.
FAILED = "receval could not finish this run.\n"
#: `receval run` sets this to the folder that it has locked for the notebook's kernel.
LOCKED_VARIABLE = "RECEVAL_LOCKED"

_PREVIOUS = "previous"
_STAGE = ".receval-stage"
#: A report may come from a stranger, so a name in its list of files is used only if it has this form.
_REPORT_FILE = rf"{PAGE}|(tables|figures|methods|outcomes(/\w+)?)/[\w-][\w.-]*"
#: The names that a study's report is likely to need. Before the study has run, its exact names are not known.
_LIKELY_FILE = (
    r"outcomes/\w+/\w+\.(json|parquet)|methods/(methods\.tex|references\.bib)"
    r"|tables/(ablations|audit|beyond_accuracy|checklist|convergence|costs|data|funnel|grid_\w+|hashes|lead_over_\w+"
    r"|models|parts|periods|placebos|power|published|rivals|robustness|scores(_at_\d+)?|significance|slices|t_test\w*"
    r"|training|tuning|verdicts|what_models_are)\.(csv|tex)"
    r"|figures/(activity|calibration|differences|grid_\w+|(learning|losses)_\d+|long_tail|\w+_by_cutoff|overview"
    r"|periods|robustness|roc|time)\.(png|pdf)"
)


@contextmanager
def locked(folder: Path, *, patience: float = 30) -> Iterator[None]:
    """Make the folder, keep other runs out of it, and finish a save that was killed."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"The output folder cannot be made ({error}). Choose another.") from None
    lock = FileLock(folder / ".receval.lock")
    try:
        if os.environ.get(LOCKED_VARIABLE) != str(folder.resolve()):
            lock.acquire(timeout=patience)
    except Timeout:
        raise InputError(f"Another run is writing to {folder}. Wait for it, or choose another folder.") from None
    try:
        _move_into_place(folder)
        yield
    finally:
        lock.release()


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder to write a report in, with `results.json` last, and then move the report into place."""
    with locked(folder):
        stage = folder / _STAGE
        try:
            stage.mkdir()
            yield stage
            _require_free(folder, _report_files(stage))
        except BaseException as error:
            shutil.rmtree(stage, ignore_errors=True)
            if not isinstance(error, OSError):
                raise
            kept = "The earlier report there is whole and unchanged. " if stored_results(folder) else ""
            raise InputError(
                f"The report could not be written to {folder}: {error.strerror or error}. {kept}"
                "Make room, or save to another folder."
            ) from None
        _move_into_place(folder)
        forget_failure(folder)
        tidy_previous(folder)


def require_room_for_report(folder: Path, *names: str) -> None:
    """Before a study runs, raise an error if a user's file has one of these names, or one that a report needs."""
    present = [path.relative_to(folder).as_posix() for path in [*folder.glob("*/*"), *folder.glob("outcomes/*/*")]]
    likely = [name for name in present if re.fullmatch(_LIKELY_FILE, name) and (folder / name).is_file()]
    _require_free(folder, [RESULTS, PAGE, *likely, *_listed(folder), *names])


def _require_free(folder: Path, names: Iterable[str]) -> None:
    ours = {*_report_files(folder), *_failure_files(folder)}
    names = sorted(set(names) - ours)
    taken = [name for name in names if os.path.lexists(folder / name)]
    subfolders = {_PREVIOUS, *(PurePosixPath(name).parts[0] for name in names if "/" in name)}
    taken += [name for name in sorted(subfolders) if os.path.lexists(folder / name) and not (folder / name).is_dir()]
    if taken:
        raise InputError(
            f"{folder} holds {examples(taken, 5)}, which you made or changed, and the report needs that name. "
            "Move or rename what is yours, or choose another folder."
        )


def _move_into_place(folder: Path) -> None:
    """Move the folder's report to `previous/N`, and the staged one in. If this is killed, the next call goes on."""
    stage = folder / _STAGE
    if stored_results(stage):
        earlier, is_cleared = stage / "earlier", stage / "cleared"
        if not is_cleared.exists():
            _move_report(folder, earlier)
            if earlier.exists():
                earlier.rename(_next_number_in(folder / _PREVIOUS))
            is_cleared.touch()
        _move_report(stage, folder)
    shutil.rmtree(stage, ignore_errors=True)


def set_aside(folder: Path) -> None:
    """Move the folder's report, if it has one, to `previous/N`."""
    if _report_files(folder):
        _move_report(folder, _next_number_in(folder / _PREVIOUS))


def tidy_previous(folder: Path) -> None:
    """Tidy the earlier reports in `previous/`.

    The newest is deleted if it is identical to the current report. If the current report has no ids, any earlier one
    that may have ids or paths is moved out of the folder, so that it is not sent along.
    """
    names = _report_files(folder)
    for newest in _numbered(folder / _PREVIOUS)[-1:]:
        if _report_files(newest) == names and all(file_hash(newest / n) == file_hash(folder / n) for n in names):
            _remove(folder, [(newest / name).relative_to(folder).as_posix() for name in names])
    if _is_private(folder):
        return
    resolved = folder.resolve()
    shared = resolved.parent if is_page(resolved.parent / INDEX) else resolved
    outside = shared.parent / _PREVIOUS / resolved.relative_to(shared.parent)
    for earlier in filter(_is_private, [*sorted(folder.glob(f"{_PREVIOUS}*")), *_numbered(folder / _PREVIOUS)]):
        try:
            _move_report(earlier, place := _next_number_in(outside))
            _remove(folder, [(earlier / RESULTS).relative_to(folder).as_posix()])
            message = f"An earlier report may hold ids or paths, so it has moved out of the folder, to {place}."
        except OSError as error:
            message = f"{earlier} may hold ids or paths, and could not be moved ({error}). Do not send it along."
        warnings.warn(message, DataWarning, stacklevel=1)


def forget_failure(folder: Path) -> None:
    """Remove what a failed run left."""
    _remove(folder, _failure_files(folder))


def failure_in(folder: Path) -> str | None:
    """Return why the last run in this folder did not finish, or None if it did."""
    with suppress(*FAULTS):
        if (text := (folder / ERROR).read_text(encoding="utf-8")).startswith(FAILED):
            return text.removeprefix(FAILED).strip()
    return None


def stored_results(folder: Path) -> dict[str, Any]:
    """Return the folder's `results.json`, or nothing if it is absent or not one of ours."""
    try:
        stored = read_json(folder / RESULTS)
    except (OSError, ValueError):
        return {}
    return stored if isinstance(stored, dict) and {"format", "provenance", "files"} <= set(stored) else {}


def reports_in(batch: Path) -> list[Path]:
    """Return the folders of a batch's reports, in the order of its index. A batch with a failed entry is refused."""
    if not is_page(index := batch / INDEX):
        return []
    if failed := [entry.name for entry in sorted(batch.iterdir()) if failure_in(entry) is not None]:
        raise InputError(
            f"In the last run of {batch}, {listing(failed)} did not finish, and any report there may be an earlier "
            "run's. Run it again with --only, or name the other entries' folders one by one."
        )
    linked = re.findall(r'href="([^"/]+)/report\.html"', index.read_text(encoding="utf-8"))
    present = sorted(path.parent for path in batch.glob(f"*/{RESULTS}"))
    return list(dict.fromkeys([*(batch / unquote(name) for name in linked if unquote(name)[0] != "."), *present]))


def require_room_for_index(batch: Path) -> None:
    if (index := batch / INDEX).exists() and not is_page(index):
        raise InputError(f"{index} is yours, and the batch's page needs the name. Move it, or choose another folder.")


def batch_title(batch: Path) -> str:
    return html.unescape(re.findall("<title>(.*?)</title>", (batch / INDEX).read_text(encoding="utf-8"), re.DOTALL)[0])


def write_page(folder: Path, page: str) -> None:
    """Replace the page of the report that has just been saved, and record its new hash."""
    write_text(folder / PAGE, page)
    if stored := stored_results(folder):
        stored["hashes"]["files"][PAGE] = file_hash(folder / PAGE)
        write_json(folder / RESULTS, stored)


def is_page(path: Path) -> bool:
    return path.is_file() and b'name="generator" content="receval' in path.read_bytes()[:2000]


def cells_hash(notebook: Any) -> str:
    """Hash a notebook's cells. An executed notebook stores the hash as `receval_cells`, to detect later edits."""
    return content_hash(["".join(cell["source"]) for cell in notebook["cells"]])


def _executed_notebooks(folder: Path) -> dict[str, Any]:
    """Return the metadata, by name, of each notebook that `receval run` left here and that nobody has edited."""
    found = {}
    for path in sorted(folder.glob("*.ipynb")):
        with suppress(*FAULTS):
            notebook = read_json(path)
            metadata = notebook["metadata"]
            if "receval_cells" in metadata:
                is_ours = metadata["receval_cells"] == cells_hash(notebook)
            else:  # format 1
                is_ours = Path(metadata["papermill"]["output_path"]).name == "running.ipynb"
            if is_ours:
                found[path.name] = metadata
    return found


def _is_private(folder: Path) -> bool:
    """Whether the report may hold ids, or has a notebook with papermill's record of paths."""
    has_paths = any("papermill" in metadata for metadata in _executed_notebooks(folder).values())
    return has_paths or has_ids(stored_results(folder))


def _listed(folder: Path) -> dict[str, str]:
    hashes = stored_results(folder).get("hashes", {}).get("files", {})
    return {
        name: each for name, each in hashes.items() if re.fullmatch(_REPORT_FILE, name) and (folder / name).is_file()
    }


def _report_files(folder: Path) -> list[str]:
    """Return the kit's own files of the report here, with `results.json` last."""
    names = {name for name, expected in _listed(folder).items() if file_hash(folder / name) == expected}
    names |= {name for name in _executed_notebooks(folder) if ".failed." not in name}
    if not stored_results(folder):  # a notebook that saves no report still gets a page
        return sorted(names | {PAGE} if is_page(folder / PAGE) else names)
    return [*sorted(names), RESULTS]


def _failure_files(folder: Path) -> list[str]:
    notebooks = [name for name in _executed_notebooks(folder) if ".failed." in name]
    is_unmarked = any("receval_cells" not in _executed_notebooks(folder)[name] for name in notebooks)  # format 1
    return [*notebooks, ERROR] if is_unmarked or failure_in(folder) is not None else notebooks


def _numbered(parent: Path) -> list[Path]:
    return sorted((path for path in parent.glob("*") if path.name.isdecimal()), key=lambda path: int(path.name))


def _next_number_in(parent: Path) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    return parent / str(max((int(path.name) for path in _numbered(parent)), default=0) + 1)


def _move_report(source: Path, target: Path) -> None:
    for name in _report_files(source):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source / name, target / name)
        _remove(source, [name])


def _remove(folder: Path, names: list[str]) -> None:
    """Remove files, and the folders that they leave empty."""
    for name in names:
        (folder / name).unlink(missing_ok=True)
        for parent in PurePosixPath(name).parents[:-1]:
            with suppress(OSError):
                (folder / parent).rmdir()
