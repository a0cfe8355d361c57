"""What a program's result rests on, for the store's key: the content of files, and its Python's packages."""

import functools
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from receval_nb.common.errors import InputError
from receval_nb.io.files import PathLike, file_hash, located

_MOST_FILES = 100_000
#: Folders that change as a program runs or is committed, while the program stays the same.
_BOOKKEEPING = ("__pycache__", ".git", ".ipynb_checkpoints")
_WHERE_PACKAGES_ARE = """
import importlib.util, json, sys
found = importlib.util.find_spec(sys.argv[1]) if sys.argv[1] else None
print(json.dumps([sys.version, list(found.submodule_search_locations) if found else [], [p for p in sys.path if p]]))
"""


def file_states(paths: Iterable[PathLike]) -> list[tuple[str, str]]:
    """Return the name and hash of each file, and of all files under each folder. What is missing has no hash."""
    states = []
    for path in map(located, paths):
        files = list(islice(_files_under(path), _MOST_FILES + 1)) if path.is_dir() else [path]
        if len(files) > _MOST_FILES:
            raise InputError(f"{path} holds over {_MOST_FILES:,} files. In depends, name those that the program reads.")
        states += [(file.relative_to(path.parent).as_posix(), _hash(file)) for file in files]
    return states


def program_states(arguments: Sequence[str], folder: Path) -> list[object]:
    """Return the states of the files that the arguments name, and of the program's packages."""
    named = [folder / word for argument in arguments for word in {argument, argument.partition("=")[2]} if word]
    files = [path for path in sorted(named) if os.path.isfile(path)]  # noqa: PTH113 - it takes any text
    return [[_hash(file) for file in files], package_states(executable(arguments[0], folder))]


def package_states(program: str, source_of: str = "") -> list[object]:
    """Return the versions of a Python and of its packages, and the states of the files of one package."""
    if not re.match(r"python|pypy", Path(program).name.lower()):
        return []
    version, sources, folders = _locations(program, source_of)
    # The name of a record's folder holds the package's version.
    records = sorted(record.name for folder in folders for record in Path(folder).glob("*.*-info"))
    return [version, records, file_states(sources)]


def executable(program: str, folder: Path) -> str:
    """Return the program's path, from the folder in which it runs or from PATH; or nothing."""
    has_folder = bool(os.path.dirname(program))  # noqa: PTH120 - Path would drop the "." of "./train"
    return shutil.which(folder / Path(program).expanduser() if has_folder else program) or ""


def _files_under(top: Path) -> Iterator[Path]:
    visited = set()
    for folder, inner, names in os.walk(top, followlinks=True):
        visited.add(Path(folder).resolve())  # a link may lead back up
        inner[:] = sorted(
            name for name in inner if name not in _BOOKKEEPING and Path(folder, name).resolve() not in visited
        )
        yield from (Path(folder, name) for name in sorted(names))


def _hash(file: Path) -> str:
    if not file.is_file():
        return ""
    state = file.stat()  # the time of the last change of status moves even if a copy puts that of modification back
    return _hash_of_state(file, state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns)


@functools.lru_cache(_MOST_FILES)
def _hash_of_state(file: Path, *state: int) -> str:
    return file_hash(file)


@functools.cache
def _locations(python: str, package: str) -> tuple[str, list[str], list[str]]:
    try:
        done = subprocess.run([python, "-c", _WHERE_PACKAGES_ARE, package], capture_output=True, timeout=60, check=True)
        version, sources, folders = json.loads(done.stdout)
    except (OSError, ValueError, subprocess.SubprocessError):  # running it will say what is wrong
        return "", [], []
    return version, sources, folders
