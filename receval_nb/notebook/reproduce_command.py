"""The command that gives a notebook's numbers again, and its parameters as a stranger may see them."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from receval_nb.common.words import shell_line
from receval_nb.experiment.workers import EXECUTOR_VARIABLE
from receval_nb.notebook.notebook_files import accepted, shipped_notebooks
from receval_nb.notebook.typed_values import with_paths
from receval_nb.report.anonymise import scrub

#: They move no number, and the last is an id.
_LEFT_OUT = ("out_dir", "cache", "refresh", "version_label", "about", "ids", "source", "explain_user")


def public(notebook: Path, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters that bear on the numbers. A path outside the working folder keeps only its name."""
    kept = {name: value for name, value in parameters.items() if name not in _LEFT_OUT}
    return _without_absolute_paths(with_paths(kept, accepted(notebook), _public_path))


def command_line(notebook: Path, parameters: Mapping[str, Any]) -> str:
    """Return the `receval run` command for a notebook with these parameters."""
    is_shipped = notebook.resolve() in (path.resolve() for path in shipped_notebooks().values())
    words = ["receval", "run", notebook.stem if is_shipped else _public_path(notebook)]
    for name, value in public(notebook, parameters).items():
        words += ["-p", name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)]
    if os.environ.get(EXECUTOR_VARIABLE, "1") != "1":  # each run then has one thread, and sums round by that
        words += ["--jobs", "2"]
    return shell_line(words)


def _public_path(path: Path) -> str:
    here = Path.cwd()
    whole = here / path
    inside = whole.is_relative_to(here) and ".." not in whole.parts and len(here.parts) > 2
    return scrub(whole.relative_to(here).as_posix() if inside else f"path/to/{whole.name}")


def _without_absolute_paths(value: Any) -> Any:
    """Any parameter may hold one, such as a program among the models."""
    if isinstance(value, dict):
        return {key: _without_absolute_paths(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_without_absolute_paths(entry) for entry in value]
    return _public_path(Path(value)) if isinstance(value, str) and Path(value).is_absolute() else value
