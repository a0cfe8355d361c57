"""The first call in every notebook: it checks the parameters, however the notebook was started."""

import os
import re
import warnings
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from receval_nb import parameters
from receval_nb.common.errors import DataWarning, InputError, require_choice
from receval_nb.common.words import listing
from receval_nb.datasets.catalog import load
from receval_nb.datasets.dataset import Dataset
from receval_nb.datasets.logs import read_log
from receval_nb.protocols.click import Click
from receval_nb.protocols.next_item import NextItem
from receval_nb.report.blind import command_line
from receval_nb.report.folder import clear

#: The batch runner sets this to the path of the notebook that it runs.
NOTEBOOK_VARIABLE = "RECEVAL_NOTEBOOK"

_INJECTED = "# Parameters\n"
_READING = ("friends", "categories", "layout", "time_unit", "date_order", "encoding")


@dataclass(frozen=True)
class Parameters:
    """A notebook's checked parameters. `changed` has those that differ from the notebook's defaults."""

    values: Mapping[str, Any]
    changed: Mapping[str, Any]
    command: str

    def __repr__(self) -> str:
        return self.command

    def protocol(self, kind: type[NextItem | Click] | str) -> NextItem | Click:
        """`rv.NextItem` or `rv.Click`, or a task's name, with each option taken from the parameter of its name."""
        if isinstance(kind, str):
            require_choice("task", kind, ("ranking", "click"))
            kind = Click if kind == "click" else NextItem
        own = {field.name for field in fields(kind)}
        others = {field.name for each in (NextItem, Click) for field in fields(each)} - own
        if unused := [name for name in self.changed if name in others]:
            raise InputError(f"{listing(unused)} cannot apply under the {kind.__name__} protocol. Leave it unset.")
        return kind(**{name: value for name, value in self.values.items() if name in own})

    def data(self) -> Dataset:
        """The log at `events`, through `rv.read_log`; or, if `dataset` is a name, through `rv.load`."""
        values = self.values
        options = {
            name: values[name] for name in _READING if values.get(name) is not None and not _is_blank(values[name])
        }
        options |= {
            name.removesuffix("_column"): value
            for name, value in values.items()
            if name.endswith("_column") and value is not None
        }
        if values.get("dataset"):
            if unused := [name for name, value in options.items() if value != "auto"]:
                raise InputError(f"{listing(unused)} cannot apply to the dataset {values['dataset']}. Leave it unset.")
            return load(
                values["dataset"], values["events"] or None, simulated=values["simulated"], cache=values.get("cache")
            )
        if _is_blank(values["events"]) or values["events"] is None:
            raise InputError(
                "Set the parameter events to your log, for example: -p events events.csv. "
                "To try the kit on real ratings first, set dataset to movielens_demo."
            )
        return read_log(values["events"], name=values.get("name") or None, simulated=values["simulated"], **options)

    def predictions(self) -> dict[str, list[Any]]:
        """The `predictions` of the chosen `models`, and of each the files at the positions in `seeds`."""
        given, seeds = self.values["predictions"], self.values["seeds"]
        if not self.values["truth"] or not isinstance(given, dict) or not given:
            raise InputError(
                'Set truth and predictions, for example: -p truth truth.csv -p predictions "{mine: run.csv}".'
            )
        chosen = {}
        for model in self.values["models"] or given:
            require_choice("A model", str(model), list(map(str, given)))
            files = given[model] if isinstance(given[model], list) else [given[model]]
            if len(files) > 1 and seeds:
                if not set(seeds) <= set(range(len(files))):
                    raise InputError(f"{model} has files for seeds 0 to {len(files) - 1}, so seeds cannot be {seeds}.")
                files = [files[seed] for seed in seeds]
            chosen[str(model)] = files
        return chosen


def start(name: str, namespace: MutableMapping[str, Any]) -> Parameters:
    """Check the parameters of the notebook `name`, and correct their types in `namespace`: its `globals()`.

    papermill only warns about an unknown parameter, and passes `[10, 20]` and `false` as text; this
    refuses the first and converts the others. A typed-in relative path starts from the working folder.
    One written in the notebook starts there too, or from its parent if that folder is `notebooks`.
    In a batch run, the results of an earlier run in `out_dir` are removed, so that a failure leaves none.
    """
    # IPython keeps the source of the cells run so far. papermill's cell follows the parameters cell.
    cells = list(namespace.get("In", []))
    injected = max((i for i, cell in enumerate(cells) if i and (cell + "\n").startswith(_INJECTED)), default=0)
    shipped = parameters.shipped_notebooks()
    usual = parameters.declared(shipped[name]) if name in shipped else {}
    own = cells[injected - 1] if injected else next((cell for cell in reversed(cells) if _declares(cell)), "")
    defaults = parameters.assignments(own) if injected else usual | parameters.assignments(own)
    typed_in = list(parameters.assignments(cells[injected])) if injected else []
    given = {key: namespace[key] for key in [*defaults, *typed_in] if key in namespace}
    values = parameters.typed(given, defaults)

    here = Path.cwd()
    study = here.parent if here.name == "notebooks" else here
    values = parameters.anchored(values, study) | parameters.anchored({key: values[key] for key in typed_in}, here)
    namespace.update(values)
    if injected and values.get("out_dir"):
        clear(Path(values["out_dir"]))
    warnings.formatwarning = _short_warning

    notebook = Path(os.environ.get(NOTEBOOK_VARIABLE) or shipped.get(name, f"{name}.ipynb"))
    ours = notebook in shipped.values()
    unchanged = parameters.anchored(usual if ours else defaults if injected else {}, study)
    changed = {key: value for key, value in values.items() if key not in unchanged or not _same(value, unchanged[key])}
    return Parameters(values, changed, command_line(name if ours else notebook, changed, study))


def _declares(cell: str) -> bool:
    return {"out_dir", "baseline"} <= set(re.findall(r"^(\w+)\b[^=\n]*=", cell, re.MULTILINE))


def _is_blank(value: Any) -> bool:
    return isinstance(value, str) and not value


def _same(value: Any, default: Any) -> bool:
    return type(value) is type(default) and value == default


def _short_warning(message: Any, category: type[Warning], filename: str, lineno: int, line: str | None = None) -> str:
    return f"{'Warning' if category is DataWarning else category.__name__}: {message}\n"
