"""What a program's result rests on, for the store's key: files, the code beside its script, and its packages."""

import functools
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from receval_nb.common.errors import InputError
from receval_nb.io.files import PathLike, file_hash, located

_SCRIPTS = (".py", ".sh", ".r", ".jl", ".js")
_SOURCES = (*_SCRIPTS, ".pyx", ".c", ".cpp", ".cu", ".h", ".yaml", ".yml", ".toml", ".cfg", ".gin")
_MOST_FILES = 20_000
#: A folder with one of these is an environment or a saved report, and no part of the program.
_NOT_CODE = ("pyvenv.cfg", "conda-meta", "report.html")


def file_states(paths: Iterable[PathLike]) -> list[tuple[str, str]]:
    """Return the name and hash of each file, and of all files in each folder. What is missing has no hash."""
    states = []
    for path in map(located, paths):
        files = _files_under(path) if path.is_dir() else [path]
        states += [(file.relative_to(path.parent).as_posix(), _hash(file)) for file in files]
    return states


def program_states(arguments: Sequence[str], folder: Path) -> list[object]:
    """Return the states of the files that the arguments name, of the code under a script's folder, and of packages."""
    named = [folder / word for argument in arguments for word in {argument, argument.partition("=")[2]} if word]
    files = [path for path in sorted(named) if os.path.isfile(path)]  # noqa: PTH113 - it takes any text
    homes = {file.parent for file in files if file.suffix.lower() in _SCRIPTS or _is_script(file)}
    if "-m" in arguments[:-1]:
        module = folder / arguments[arguments.index("-m") + 1].partition(".")[0]
        homes |= {folder} if module.is_dir() or module.with_suffix(".py").is_file() else set()
    code = [
        (file.relative_to(home).as_posix(), _hash(file))
        for home in sorted(homes)
        for file in _files_under(home)
        if file.suffix.lower() in _SOURCES
    ]
    return [[_hash(file) for file in files], code, _packages(executable(arguments[0], folder))]


def executable(program: str, folder: Path) -> str:
    """Return the program's path, from the folder in which it runs or from PATH; or nothing."""
    has_folder = bool(os.path.dirname(program))  # noqa: PTH120 - Path would drop the "." of "./train"
    return shutil.which(folder / Path(program).expanduser() if has_folder else program) or ""


def _is_script(file: Path) -> bool:
    """A program without a suffix, outside an environment's or the system's folder of programs."""
    return not file.suffix and os.access(file, os.X_OK) and file.parent.name not in ("bin", "Scripts")


def _files_under(top: Path) -> Iterator[Path]:
    seen = 0
    for folder, inner, names in os.walk(top):
        inner[:] = sorted(name for name in inner if not name.startswith((".", "__pycache__")))
        if Path(folder) != top and any(mark in (*names, *inner) for mark in _NOT_CODE):
            inner.clear()
            continue
        if (seen := seen + len(names)) > 50 * _MOST_FILES:
            raise InputError(f"{top} holds over a million files. Move the script into a folder of its own.")
        yield from (Path(folder, name) for name in sorted(names))


def _hash(file: Path) -> str:
    if not file.is_file():
        return ""
    state = file.stat()
    return _hash_of_state(file, state.st_size, state.st_mtime_ns, state.st_ctime_ns)


@functools.lru_cache(_MOST_FILES)
def _hash_of_state(file: Path, *state: int) -> str:
    return file_hash(file)


def _packages(program: str) -> list[str]:
    """Return the installed packages of a Python, by their records' folders, whose names hold their versions."""
    if not re.match(r"python|pypy", Path(program).name.lower()):
        return []
    version, *folders = _search_path(program)
    return [version, *sorted(record.name for folder in folders for record in Path(folder).glob("*.*-info"))]


@functools.cache
def _search_path(python: str) -> list[str]:
    asked = "import json, sys; print(json.dumps([sys.version] + [path for path in sys.path if path]))"
    try:
        return json.loads(subprocess.run([python, "-c", asked], capture_output=True, timeout=60, check=True).stdout)
    except (OSError, ValueError, subprocess.SubprocessError):  # running it will say what is wrong
        return [""]
