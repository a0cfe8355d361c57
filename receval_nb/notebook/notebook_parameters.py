"""`Parameters`: what a notebook was given, as it stands now."""

import os
import warnings
from collections.abc import Iterable, Mapping, MutableMapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from receval_nb.common.errors import DataWarning, InputError, closest, require_choice
from receval_nb.common.words import count, listing
from receval_nb.datasets.catalog import load
from receval_nb.datasets.dataset import Dataset
from receval_nb.datasets.logs import read_log
from receval_nb.io.files import study_folder
from receval_nb.models.lookup import is_by_name
from receval_nb.notebook import cells, parameter_types
from receval_nb.notebook.new_study import EXAMPLE_LOG
from receval_nb.notebook.reproduce_command import command_for, command_line, ran_as_written
from receval_nb.protocols.click import Click
from receval_nb.protocols.next_item import NextItem

#: The batch runner sets this to the path of the notebook that it runs.
NOTEBOOK_VARIABLE = "RECEVAL_NOTEBOOK"
#: The variables in which JupyterLab, VS Code and papermill name the notebook's file.
_OWN_PATH = ("__session__", "__vsc_ipynb_file__", "PAPERMILL_INPUT_PATH")


class Parameters:
    """A notebook's parameters. They are variables of the notebook, and are read afresh by each call."""

    def __init__(self, name: str, namespace: MutableMapping[str, Any]) -> None:
        self.name = name
        self._namespace = namespace
        self._shipped = parameter_types.shipped_notebooks().get(name)
        self._usual = parameter_types.declared(self._shipped) if self._shipped else {}
        self._known = parameter_types.accepted(self._shipped) if self._shipped else parameter_types.OPTIONAL
        #: The defaults in the notebook's own parameters cell.
        self._own: dict[str, Any] = {}
        self._names = {name for name in self._known if name in namespace}
        self._typed_in: list[str] = []
        #: The parameters that were read through this object since it was last emptied.
        self.consulted: set[str] = set()

    def __repr__(self) -> str:
        return (
            self.command
            or "No command gives these numbers. For one, save the notebook, restart the kernel and run all."
        )

    @property
    def values(self) -> Mapping[str, Any]:
        return self._values(self._defaults)

    @property
    def changed(self) -> Mapping[str, Any]:
        """Those that differ from the kit's defaults."""
        return parameter_types.differing(self.values, parameter_types.anchored(self._own | self._known, study_folder()))

    @property
    def command(self) -> str:
        """The command that gives this notebook's numbers; or nothing, if the cells that ran are no file's."""
        history = self._namespace.get("In")
        if not history:
            return command_line(
                self.name if self._shipped else Path(f"{self.name}.ipynb"), self.changed, study_folder()
            )
        if running := os.environ.get(NOTEBOOK_VARIABLE):
            return command_for(Path(running), self.values, history, study_folder())
        opened = [self._namespace.get(name) for name in _OWN_PATH]
        files = [Path(each).absolute() for each in (self._shipped, *opened) if each and Path(each).is_file()]
        names = {*self._defaults, *self._typed_in}
        fitting = (file for file in files if ran_as_written(file, history, names))
        return next(filter(None, (command_for(file, self.values, history, study_folder()) for file in fitting)), "")

    def protocol(self, kind: type[NextItem | Click] | str, **stated: Any) -> NextItem | Click:
        """`rv.NextItem` or `rv.Click`, or a task's name, with the `stated` options and any that are parameters."""
        if isinstance(kind, str):
            require_choice("task", kind, ("ranking", "click"))
            kind = Click if kind == "click" else NextItem
        own = [field.name for field in fields(kind)]
        for option in stated:
            require_choice(f"An option of {kind.__name__}", option, own)
        values = self._consult([field.name for each in (NextItem, Click) for field in fields(each)])
        changed = parameter_types.differing(values, parameter_types.OPTIONAL | (self._usual or self._own))
        if unused := [name for name in changed if name not in own]:
            raise InputError(f"{listing(unused)} cannot apply under the {kind.__name__} protocol. Leave it unset.")
        asked = [name for name in stated if name in changed or name in self._typed_in]
        if clashing := [name for name in asked if stated[name] != values[name]]:
            raise InputError(f"{listing(clashing)} is set among the parameters, and otherwise in this call. Keep one.")
        options = {name: value for name, value in values.items() if name in own} | stated
        if not (like := self._consult(["like"]).get("like")):
            return kind(**options)
        if kind is not NextItem:
            raise InputError("like names a next-item protocol, and cannot apply to clicks. Leave it unset.")
        is_chosen = {*changed, *self._typed_in, *(name for name in stated if stated[name] != values.get(name))}
        return NextItem.like(like, **{name: value for name, value in options.items() if name in is_chosen})

    def data(self) -> Dataset:
        """The log at `events`, through `rv.read_log`; or, if `dataset` is a name, through `rv.load`."""
        read = self._consult([*parameter_types.READING, "friends", "categories"])
        options = {
            name.removesuffix("_column").removesuffix("_file"): value
            for name, value in read.items()
            if not _is_blank(value)
        }
        values = self._consult(["events", "dataset", "name", "simulated", "cache"])
        events, simulated = values.get("events"), values.get("simulated", False)
        if values.get("dataset"):
            if unused := [name for name, value in options.items() if not isinstance(value, str) or value != "auto"]:
                raise InputError(f"{listing(unused)} cannot apply to the dataset {values['dataset']}. Leave it unset.")
            if events and Path(str(events)).match(EXAMPLE_LOG):  # the default of a new study's notebook
                events = None
            return load(values["dataset"], events or None, simulated=simulated, cache=values.get("cache"))
        if events is None or _is_blank(events):
            raise InputError(
                "Set the parameter events to your log, for example: -p events events.csv. "
                "To try the kit on real ratings first, set dataset to movielens_demo."
            )
        return read_log(events, name=values.get("name") or None, simulated=simulated, **options)

    def models(self, *own: Any) -> list[Any]:
        """The parameter `models` as a list, however it was written, followed by your `own`."""
        models = self._consult(["models"]).get("models", [])
        if is_by_name(models):
            specs = {name: entry if isinstance(entry, Mapping) else {"model": entry} for name, entry in models.items()}
            models = [{**spec, "name": name} for name, spec in specs.items()]
        return [*(models if isinstance(models, list) else [models]), *own]

    def predictions(self) -> dict[str, list[Any]]:
        """The `predictions` of the chosen `models`, and of each the files at the positions in `seeds`."""
        values = self._consult(["truth", "predictions", "models", "seeds"])
        given, seeds = values["predictions"], values["seeds"]
        if not values["truth"] or not isinstance(given, dict) or not given:
            raise InputError(
                'Set truth and predictions, for example: -p truth truth.csv -p predictions "{mine: run.csv}".'
            )
        chosen = {}
        for model in values["models"] or given:
            require_choice("A model", str(model), list(map(str, given)))
            files = given[model] if isinstance(given[model], list) else [given[model]]
            if len(files) > 1 and seeds:
                if not set(seeds) <= set(range(len(files))):
                    raise InputError(f"{model} has files for seeds 0 to {len(files) - 1}, so seeds cannot be {seeds}.")
                files = [files[seed] for seed in seeds]
            chosen[str(model)] = files
        return chosen

    def reports(self) -> list[Any] | dict[str, Any]:
        """The folders in `reports`, each under its name in `names` if that is set."""
        values = self._consult(["reports", "names"])
        folders, names = values["reports"], [str(name) for name in values["names"]]
        if names and (len(names) != len(folders) or len(set(names)) < len(names)):
            raise InputError(
                f"There are {count(len(folders), 'report')} and the names {listing(names)}. Give each report one name "
                "of its own, or leave names empty."
            )
        return dict(zip(names, folders, strict=True)) if names else folders

    def is_parameter(self, name: str) -> bool:
        """Whether this variable is set, and counts as a parameter."""
        return name in self._namespace and (name in self._names or name in self._usual)

    def take_in(self, source: str, *, main: bool = False, settle: bool = True) -> None:
        """Note the parameters that a cell has set. The `main` cell, which has `out_dir`, may declare new ones.

        With `settle`, its values get their types, and its paths are made absolute.
        """
        assigned = cells.assignments(source)
        if not (main := main or ("out_dir" in assigned and cells.only_sets_values(source))):
            if not (assigned := {name: value for name, value in cells.literals(source).items() if name in self._known}):
                return
        elif len(assigned) > len(self._own) / 2:
            self._names -= set(self._own) - set(self._usual)  # a line that was deleted no longer counts
            self._own = assigned
        self._names |= set(assigned)
        for name in cells.literals(source) if main or cells.is_all_literals(source) else ():
            if name not in self._known and (meant := closest(name, self._known, 0.75)):
                said = f"{name} is no parameter of the kit's, and changes nothing there. Did you mean {meant!r}?"
                warnings.warn(said, DataWarning, stacklevel=1)
        if main and settle:
            self._namespace.update(self._values(assigned))

    def take_typed(self, typed_in: Mapping[str, Any]) -> None:
        """Note the parameters that papermill has set. Their paths start from the working folder."""
        own = {name: value for name, value in typed_in.items() if not name.startswith("PAPERMILL_")}
        self._namespace.update(parameter_types.anchored(parameter_types.typed(own, self._defaults), Path.cwd()))
        self._names |= set(own)
        self._typed_in = list(typed_in)

    @property
    def _defaults(self) -> dict[str, Any]:
        return self._known | self._own | self._usual

    def _values(self, names: Iterable[str]) -> dict[str, Any]:
        given = {name: self._namespace[name] for name in names if self.is_parameter(name)}
        return parameter_types.anchored(parameter_types.typed(given, self._defaults), study_folder())

    def _consult(self, names: Iterable[str]) -> dict[str, Any]:
        self.consulted |= set(names)
        return self._values(names)


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str | list) and not value)
