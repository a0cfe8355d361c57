"""An output folder. It holds a finished report exactly when it has `results.json`, which arrives last.

The kit removes and replaces only files that it wrote, and that are still as it wrote them.
"""

import itertools
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from filelock import FileLock, Timeout

from receval_nb.common.errors import InputError
from receval_nb.io.files import FAULTS, content_hash, file_hash, read_json, write_json, write_text

RESULTS = "results.json"
PAGE = "report.html"
INDEX = "index.html"
#: `receval run` sets this to the folder that it has locked for the notebook's kernel.
LOCKED_VARIABLE = "RECEVAL_LOCKED"
#: The name under which papermill writes a notebook for `receval run`, and which it notes in the metadata.
RUNNING = "running.ipynb"

#: The first line of the `error.txt` that a failed run leaves.
FAILED = "receval could not finish this run.\n"

_STAGE = ".receval-stage"
_LISTED = rf"{PAGE}|(tables|figures|methods|outcomes(/\w+)?)/[\w-][\w.-]*"


@contextmanager
def locked(folder: Path, *, patience: float = 30) -> Iterator[None]:
    """Make the folder, and keep other runs out of it."""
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
        yield
    finally:
        lock.release()


@contextmanager
def staged(folder: Path, *, ids: bool) -> Iterator[Path]:
    """A place to write a report, which then takes that of the folder's earlier one."""
    with locked(folder):
        set_aside(folder, ids=ids)
        stage = folder / _STAGE
        stage.mkdir()
        try:
            yield stage
            for name in [*stored_results(stage)["files"], RESULTS]:
                _move(stage, folder, name)
        finally:
            _abandon(folder)


def set_aside(folder: Path, *, ids: bool = True) -> None:
    """Move the folder's report to `previous/`, where it cannot pass for the result of the run that now starts.

    Without `ids`, all that the kit wrote earlier and that may hold ids leaves the folder.
    """
    _move_to_previous(folder)
    if not ids:
        _move_ids_out(folder)


def _move_ids_out(folder: Path) -> None:
    """Move earlier reports and failed runs to `previous/` beside the folder, or beside its batch's."""
    earlier = [each for each in folder.glob("previous*") if _is_ours(each) and stored_results(each).get("ids", True)]
    failed = [path for path in executed_notebooks(folder) if ".failed." in path.name]
    top = folder.parent if is_page(folder.parent / INDEX) else folder
    outside = top.parent / "previous" / folder.relative_to(top.parent)
    for path in [*earlier, *failed, *error_files(folder)]:
        outside.mkdir(parents=True, exist_ok=True)
        moved = shutil.move(path, outside / free_name(outside, path.name))
        print(f"{path.name} may hold ids, so it has moved out of the report's folder, to {moved}.", file=sys.stderr)


def error_files(folder: Path) -> list[Path]:
    return [path for path in folder.glob("error*.txt") if path.read_bytes().startswith(FAILED.encode())]


def _move_to_previous(folder: Path) -> None:
    _abandon(folder)
    places = (folder / f"previous{number or ''}" for number in itertools.count())
    previous = next(place for place in places if not place.exists() or _is_ours(place))
    if not stored_results(folder):
        _follow(folder, previous)  # in case an earlier move was killed
    if stored_results(folder).get("failures") and stored_results(previous):
        discard(folder)
    elif stored_results(folder) or is_page(folder / PAGE):
        discard(previous)
        _move(folder, previous, RESULTS if stored_results(folder) else PAGE)
        _follow(folder, previous)
        for name in _unlisted(folder):
            _move(folder, previous, name)


def discard(folder: Path) -> None:
    """Remove the folder's report."""
    stored = stored_results(folder)
    _remove(folder, [*([RESULTS] if stored else []), *_intact(folder, stored), *_unlisted(folder)])


def stored_results(folder: Path) -> dict[str, Any]:
    """The folder's `results.json`, or nothing if it is absent or not one of ours."""
    try:
        stored = read_json(folder / RESULTS)
    except (OSError, ValueError):
        return {}
    return stored if isinstance(stored, dict) and {"format", "provenance", "files"} <= set(stored) else {}


def reports_in(batch: Path) -> list[Path]:
    """The folders of a batch's entries, in the order of its index. An entry that failed is among them."""
    if not is_page(index := batch / INDEX):
        return []
    linked = re.findall(r'href="([^"/]+)/report\.html"', index.read_text(encoding="utf-8"))
    present = sorted(path.parent for name in (RESULTS, "error.txt") for path in batch.glob(f"*/{name}"))
    return list(dict.fromkeys([*(batch / unquote(name) for name in linked if unquote(name)[0] != "."), *present]))


def free_name(folder: Path, name: str) -> str:
    """The name; or, if a file has it, one like `data.receval.tex`."""
    path = PurePosixPath(name)
    others = (str(path.with_suffix(f".receval{number or ''}{path.suffix}")) for number in itertools.count())
    return next(each for each in itertools.chain([name], others) if not os.path.lexists(folder / each))


def write_page(path: Path, page: str) -> None:
    """Write a page under the name that links lead to. If it is a report's own, record its new hash."""
    if not is_page(path):
        _back_up(path)
    write_text(path, page)
    if path.name == PAGE and (stored := stored_results(path.parent)):
        stored["hashes"]["files"][PAGE] = file_hash(path)
        write_json(path.parent / RESULTS, stored)


def is_page(path: Path) -> bool:
    return path.is_file() and b'name="generator" content="receval' in path.read_bytes()[:2000]


def cells_hash(notebook: Any) -> str:
    return content_hash(["".join(cell["source"]) for cell in notebook["cells"]])


def executed_notebooks(folder: Path) -> Iterator[Path]:
    """Those that `receval run` left here, and that nobody has edited since."""
    for path in sorted(folder.glob("*.ipynb")):
        with suppress(*FAULTS):
            notebook = read_json(path)
            metadata = notebook["metadata"]
            unedited = metadata.get("receval_cells") in (None, cells_hash(notebook))
            if Path(metadata["papermill"]["output_path"]).name == RUNNING and unedited:
                yield path


def _is_ours(previous: Path) -> bool:
    return (
        bool(stored_results(previous))
        or is_page(previous / PAGE)
        or (previous.is_dir() and not any(previous.iterdir()))
    )


def _unlisted(folder: Path) -> list[str]:
    """The files of a report that `results.json` does not vouch for."""
    notebooks = [path.name for path in executed_notebooks(folder)]
    return [PAGE, *notebooks] if is_page(folder / PAGE) else notebooks


def _intact(folder: Path, stored: dict[str, Any]) -> list[str]:
    hashes = stored.get("hashes", {}).get("files", {})
    present = [name for name in hashes if re.fullmatch(_LISTED, name) and (folder / name).is_file()]
    return [name for name in present if file_hash(folder / name) == hashes[name]]


def _follow(folder: Path, previous: Path) -> None:
    """Move the files that belong to the `results.json` in `previous`."""
    for name in _intact(folder, stored_results(previous)):
        if not (previous / name).exists():
            _move(folder, previous, name)


def _abandon(folder: Path) -> None:
    """Undo a save that did not get as far as moving its `results.json` in."""
    stage = folder / _STAGE
    _remove(folder, [name for name in _intact(folder, stored_results(stage)) if not (stage / name).exists()])
    shutil.rmtree(stage, ignore_errors=True)


def _move(source: Path, target: Path, name: str) -> None:
    (target / name).parent.mkdir(parents=True, exist_ok=True)
    _back_up(target / name)
    shutil.move(source / name, target / name)
    _remove(source, [name])


def _remove(folder: Path, names: list[str]) -> None:
    """Remove files, and the folders that they leave empty."""
    for name in names:
        (folder / name).unlink(missing_ok=True)
        for parent in PurePosixPath(name).parents[:-1]:
            with suppress(OSError):
                (folder / parent).rmdir()


def _back_up(path: Path) -> None:
    """For the few names that must be ours, such as `results.json`."""
    if path.exists():
        backups = (path.with_name(f"{path.name}.bak{number or ''}") for number in itertools.count())
        path.rename(next(backup for backup in backups if not backup.exists()))
