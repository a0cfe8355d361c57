"""Keeping paths, user names and host names out of reports, which go to blind review."""

import getpass
import json
import os
import re
import shlex
import socket
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

from receval_nb.parameters import is_path

_ABSOLUTE = re.compile(r"""(?<![\w/:.~<\-)\]])(?:/|[A-Za-z]:\\)(?:[^\s/\\"'<>]+[/\\])+([^\s/\\"'<>]*)""")
# Accounts that identify nobody, and are ordinary words besides.
_COMMON = {"root", "user", "admin", "jovyan", "runner", "ubuntu", "localhost", "test", "data", "main"}


def command_line(notebook: str | Path, changed: Mapping[str, Any], study: Path) -> str:
    """The `receval run` command for these parameters. A path outside the study's folder keeps only its name."""
    words = ["receval", "run", notebook if isinstance(notebook, str) else _shown_path(notebook, study)]
    for name, value in changed.items():
        if name not in ("out_dir", "cache", "about"):
            plain = _plain(value, study, paths=is_path(name))
            words += ["-p", name, plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)]
    return shlex.join([*words, "--out", f"reports/{PurePath(words[2]).stem}"])


def scrub(text: str) -> str:
    """Free text, such as a cell's printed output, without this machine's paths and names."""
    for folder in (Path.cwd(), Path.home()):
        if len(folder.parts) > 1:
            text = re.sub(rf"(?<![\w.]){re.escape(str(folder))}(?![\w.-])", "/path/to", text)
    text = _ABSOLUTE.sub(r"path/to/\1", text)
    for name in _private_names():
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "anonymous", text, flags=re.IGNORECASE)
    return text


def _private_names() -> list[str]:
    try:
        account = getpass.getuser()
    except (OSError, KeyError):
        account = ""
    names = [socket.gethostname(), account, Path.home().name]
    return [name for name in names if len(name) > 2 and name.lower() not in _COMMON]


def _shown_path(path: str | os.PathLike[str], study: Path) -> str:
    whole = study / path
    inside = whole.is_relative_to(study) and ".." not in whole.parts and len(study.parts) > 2
    return scrub(whole.relative_to(study).as_posix() if inside else f"path/to/{whole.name}")


def _plain(value: Any, study: Path, *, paths: bool) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(entry, study, paths=paths) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry, study, paths=paths) for entry in value]
    if isinstance(value, os.PathLike) or (isinstance(value, str) and value and (paths or Path(value).is_absolute())):
        return _shown_path(value, study)
    return value if value is None or isinstance(value, str | int | float) else f"<your {type(value).__name__}>"
