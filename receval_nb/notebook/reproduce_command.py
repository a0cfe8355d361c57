"""The command that gives a notebook's numbers again, where one does."""

import ast
import json
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

from receval_nb.common.words import shell_line
from receval_nb.experiment.workers import EXECUTOR_VARIABLE
from receval_nb.notebook import cells, parameter_types
from receval_nb.report.anonymise import scrub

#: They move no number.
_LEFT_OUT = ("out_dir", "cache", "refresh", "about", "ids", "source")


def ran_as_written(notebook: Path, history: Sequence[str], names: Collection[str]) -> bool:
    """Whether the kernel has run this file's cells up to the current one, and else only cells that set parameters."""
    written = [_code(source) for source, tags in cells.code_cells(notebook) if not _is_tagged(tags)]
    own = [_code(source) for source, tags in cells.code_cells(notebook) if _is_tagged(tags)]
    ran = [_code(source) for source in history if not _only_sets(source, names)]
    ran = [code for code in ran if code not in own]
    if not ran or not set(ran) <= set(written):
        return False
    return set(filter(None, written[: written.index(ran[-1])])) <= set(ran)


def command_for(notebook: Path, values: Mapping[str, Any], history: Sequence[str], study: Path) -> str:
    """Nothing if a value, such as a model object, cannot be typed and is not the notebook's own."""
    source = parameter_types.parameters_cell(notebook)
    defaults = parameter_types.anchored(parameter_types.accepted(notebook), study)
    changed = parameter_types.differing({name: value for name, value in values.items() if name in defaults}, defaults)
    for name in [name for name, value in changed.items() if not _can_be_typed(value) and name not in _LEFT_OUT]:
        last_set_by = next((cell for cell in reversed(history) if name in cells.assignments(cell)), "")
        if _code(last_set_by) != _code(source):
            return ""
        del changed[name]
    shipped = notebook.resolve() in (path.resolve() for path in parameter_types.shipped_notebooks().values())
    return command_line(notebook.stem if shipped else notebook, changed, study)


def command_line(notebook: str | Path, changed: Mapping[str, Any], study: Path) -> str:
    """The `receval run` command for these parameters. A path outside the study's folder keeps only its name."""
    words = ["receval", "run", notebook if isinstance(notebook, str) else _shown_path(notebook, study)]
    for name, value in changed.items():
        if name not in _LEFT_OUT:
            plain = _plain(value, study, paths=parameter_types.is_path(name))
            words += [
                "-p",
                name,
                str(plain) if isinstance(plain, str | None) else json.dumps(plain, ensure_ascii=False),
            ]
    if os.environ.get(EXECUTOR_VARIABLE, "1") != "1":  # each run then has one thread, and sums round by that
        words += ["--jobs", "2"]
    return shell_line([*words, "--out", f"reports/{PurePath(words[2]).stem}"])


def _code(source: str) -> str:
    return "".join(map(ast.dump, cells.statements(source)))


def _is_tagged(tags: Collection[str]) -> bool:
    return "parameters" in tags or "injected-parameters" in tags


def _only_sets(source: str, names: Collection[str]) -> bool:
    return cells.only_sets_values(source) and all(name in names for name in cells.assignments(source))


def _can_be_typed(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(isinstance(key, str) and _can_be_typed(entry) for key, entry in value.items())
    if isinstance(value, list | tuple):
        return all(map(_can_be_typed, value))
    return isinstance(value, str | int | float | os.PathLike | None)


def _shown_path(path: str | os.PathLike[str], study: Path) -> str:
    whole = study / path
    inside = whole.is_relative_to(study) and ".." not in whole.parts and len(study.parts) > 2
    return scrub(whole.relative_to(study).as_posix() if inside else f"path/to/{whole.name}")


def _plain(value: Any, study: Path, *, paths: bool) -> Any:
    if isinstance(value, Mapping):
        return {
            key: _plain(entry, study, paths=paths and (key == "path" or "path" not in value))
            for key, entry in value.items()
        }
    if isinstance(value, list | tuple):
        return [_plain(entry, study, paths=paths) for entry in value]
    if isinstance(value, os.PathLike) or (isinstance(value, str) and value and (paths or Path(value).is_absolute())):
        return _shown_path(value, study)
    return value
