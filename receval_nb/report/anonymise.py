"""Keeping paths, user names and host names out of reports, which go to blind review."""

import getpass
import re
import socket
from pathlib import Path
from typing import Any

_WORD = r"""(?:[^\s/\\"'<>]|(?<=\w)'(?=\w))"""
# A folder's name may have a few words. The last is no number, so that "/a/b has 3/4" keeps its fraction.
_FOLDER = rf"{_WORD}+(?: (?!\d+/\d){_WORD}+){{0,4}}[/\\]"
_ABSOLUTE = re.compile(rf"""(?<![\w/:.~<\-)\]])(?:/|[A-Za-z]:\\)(?:{_FOLDER})+([^\s/\\"'<>]*)""")
# Accounts that identify nobody, and are ordinary words besides.
_COMMON = {"root", "user", "admin", "jovyan", "runner", "ubuntu", "localhost", "test", "data", "main"}
# Images and styles have slashes that start no path.
_ENCODED = re.compile(r"(base64,[\w+/=]+|<style.*?</style>)", re.DOTALL)


def scrub(text: str) -> str:
    """Remove this machine's paths and names from free text, such as a cell's printed output."""
    for folder in (Path.cwd(), Path.home()):
        if len(folder.parts) > 1:
            text = re.sub(rf"(?<![\w.]){re.escape(str(folder))}(?![\w.-])", "/path/to", text)
    text = _ABSOLUTE.sub(r"path/to/\1", text)
    for name in _private_names():
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "anonymous", text, flags=re.IGNORECASE)
    return text


def scrub_notebook(part: Any) -> Any:
    """Return a notebook, or a part of its JSON, with all text scrubbed. Pictures and styles are kept."""
    if isinstance(part, dict):
        return {key: entry if key.startswith("image/") else scrub_notebook(entry) for key, entry in part.items()}
    if isinstance(part, list):
        return [scrub_notebook(entry) for entry in part]
    if isinstance(part, str):
        return "".join(piece if place % 2 else scrub(piece) for place, piece in enumerate(_ENCODED.split(part)))
    return part


def _private_names() -> list[str]:
    try:
        account = getpass.getuser()
    except (OSError, KeyError):
        account = ""
    names = [socket.gethostname(), account, Path.home().name]
    return [name for name in names if len(name) > 2 and name.lower() not in _COMMON]
