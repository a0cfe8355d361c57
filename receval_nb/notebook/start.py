"""The first call in every notebook: it checks the parameters, however the notebook was started."""

import sys
import warnings
from collections.abc import MutableMapping, Sequence
from pathlib import Path
from typing import Any

from IPython import get_ipython

from receval_nb.common.errors import DataWarning, InputError
from receval_nb.experiment.progress import is_watched
from receval_nb.io.files import study_folder
from receval_nb.notebook import cells
from receval_nb.notebook.notebook_parameters import Parameters
from receval_nb.notebook.parameter_types import require_output_apart
from receval_nb.notebook.staleness import Versions
from receval_nb.report.saved import folder

_watch: "_Watch | None" = None


def start(name: str, namespace: MutableMapping[str, Any]) -> Parameters:
    """Check the parameters of the notebook `name`, and correct their types in `namespace`: its `globals()`.

    papermill only warns about an unknown parameter, and passes `[10, 20]` and `false` as text; this
    refuses the first and converts the others. A typed-in relative path starts from the working folder.
    One written in the notebook starts there too, or from its parent if that folder is `notebooks`.
    From here on, a cell that would use something made before an edit says which cell to run first.
    In a batch run, the report in `out_dir` moves to `previous/`, so that it cannot pass for this run's.
    """
    global _watch
    warnings.formatwarning = _short_warning
    shell = get_ipython()
    is_live = shell is not None and namespace is shell.user_ns
    if is_live and _watch and _watch.given.name == name:
        return _watch.given

    given = Parameters(name, namespace)
    history = list(namespace.get("In", [""]))  # IPython keeps the source of the cells run so far, from 1
    injected = _injected(history)
    for number, source in enumerate(history):
        if number != injected:
            given.take_in(source, main=number + 1 == injected, settle=False)
    if injected:
        given.take_typed({key: namespace[key] for key in cells.assignments(history[injected])})
    namespace.update(given.values)
    if injected and given.values.get("out_dir"):
        require_output_apart(given.values)
        with folder.locked(out_dir := Path(given.values["out_dir"])):
            folder.set_aside(out_dir, ids=given.values.get("ids") is not False)
    if is_live:
        sys.path += [path for path in [str(study_folder())] if path not in sys.path]
        _watch = _watch or _Watch(shell, given, history[:-1])
        _watch.given = given
    return given


def _injected(history: Sequence[str]) -> int | None:
    """The place of papermill's cell. It has this header, values alone, and follows the parameters cell."""
    if is_watched() or _watch:
        return None
    fitting = [number for number in range(2, len(history)) if _is_like_papermill_s(history[number])]
    fitting = [number for number in fitting if cells.assignments(history[number - 1])]
    after_ours = [number for number in fitting if "out_dir" in cells.assignments(history[number - 1])]
    return next(iter(after_ours or fitting[::-1]), None)


def _is_like_papermill_s(source: str) -> bool:
    header, *lines = source.strip().split("\n")
    plain = all(line and not line.startswith("#") for line in lines)
    return header == "# Parameters" and plain and len(cells.assignments(source)) == len(cells.statements(source)) > 0


class _Watch:
    """Follows the cells of a live kernel."""

    def __init__(self, shell: Any, given: Parameters, history: Sequence[str]) -> None:
        self.given = given
        self._versions = Versions(shell.user_ns, lambda name: self.given.is_parameter(name))
        for statement in (statement for source in history for statement in cells.statements(source)):
            self._versions.record(statement)
        self._is_starting = True
        shell.ast_transformers.append(self._versions)
        shell.events.register("post_run_cell", self._after)

    def _after(self, result: Any) -> None:
        consulted = self.given.consulted
        self.given.consulted = set()
        if result is None or result.error_before_exec:
            return
        try:
            self.given.take_in(result.info.raw_cell)
        except InputError as error:  # the call that reads the parameter will raise it
            warnings.warn(str(error), DataWarning, stacklevel=1)
        if self._is_starting:  # this cell began before the watch did
            self._is_starting = False
            for statement in cells.statements(result.info.raw_cell):
                self._versions.record(statement, consulted)
        self._versions.finish_cell(consulted, failed=not result.success)


def _short_warning(message: Any, category: type[Warning], filename: str, lineno: int, line: str | None = None) -> str:
    return f"{'Warning' if category is DataWarning else category.__name__}: {message}\n"
