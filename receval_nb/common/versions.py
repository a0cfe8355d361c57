"""The versions of the kit and of its libraries, for provenance."""

import importlib.metadata
import json
import platform
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any


@cache
def revision() -> str:
    """Return the git commit of the checkout, or the one that pip installed from; "" if unknown, as for a wheel."""
    root = Path(__file__).parents[2]
    with suppress(OSError, subprocess.SubprocessError):
        if (root / ".git").exists():
            commit = _git(root, "rev-parse", "--short=12", "HEAD")
            return commit + (", with changes" if _git(root, "status", "--porcelain", "receval_nb") else "")
    return _origin().get("vcs_info", {}).get("commit_id", "")[:12]


@cache
def installation() -> str:
    """Return the kind of source that the kit was installed from, without its URL, which may identify the authors."""
    kinds = {"vcs_info": "a git repository", "dir_info": "a folder of its source", "archive_info": "a wheel or archive"}
    return next((words for key, words in kinds.items() if key in _origin()), "a package index")


def _origin() -> dict[str, Any]:
    return json.loads(importlib.metadata.distribution("receval").read_text("direct_url.json") or "{}")


def _git(root: Path, *words: str) -> str:
    return subprocess.run(["git", *words], cwd=root, capture_output=True, text=True, check=True).stdout.strip()


def versions(*others: str) -> dict[str, str]:
    """Return the versions of Python, the kit, the libraries that every run uses, and any others."""
    names = ("receval", "numpy", "scipy", "pandas", "scikit-learn", "pyarrow", *others)
    return {"python": platform.python_version()} | {name: _version(name) for name in names}


_version = cache(importlib.metadata.version)
