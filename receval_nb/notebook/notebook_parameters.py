"""`Parameters`: a notebook's parameters, as they are whenever a cell asks for them."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from dataclasses import dataclass, field, fields
from functools import lru_cache
from pathlib import Path
from typing import Any

from IPython import get_ipython

from receval_nb.common.errors import DataWarning, InputError, closest, require_choice
from receval_nb.common.words import count, listing, shell_line
from receval_nb.datasets.catalog import load
from receval_nb.datasets.dataset import Dataset
from receval_nb.datasets.logs import read_log
from receval_nb.experiment.experiment import Experiment
from receval_nb.models.lookup import is_by_name, listed
from receval_nb.notebook import kit_parameters, notebook_files
from receval_nb.notebook.last_run import LastRun
from receval_nb.notebook.new_study import EXAMPLE_LOG
from receval_nb.notebook.notebook_files import assignments, bound_names, code_cells
from receval_nb.notebook.reproduce_command import command_line
from receval_nb.notebook.typed_values import typed
from receval_nb.protocols.click import Click
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.next_item import NextItem
from receval_nb.report.saved import folder
from receval_nb.results import Results

#: `receval run` sets this to the path of the notebook that it runs.
NOTEBOOK_VARIABLE = "RECEVAL_NOTEBOOK"

#: Parameters that change the report, and nothing that a run gives.
_OF_THE_REPORT = (*kit_parameters.REPORT, "out_dir", "refresh", "explain_user", "show_positions")
_STAGES = ("validation", "test")
_assignments = lru_cache(maxsize=10_000)(assignments)
_bound_names = lru_cache(maxsize=10_000)(bound_names)


@dataclass(frozen=True, repr=False)
class Parameters:
    """A notebook's parameters, which `rv.start` returns. `given["cache"]` is one of them, shown or not.

    It holds no value of its own: each call reads the notebook's variables as they are then.
    """

    name: str
    _namespace: MutableMapping[str, Any]
    #: The parameters that the notebook has passed on so far.
    _used: set[str] = field(default_factory=set)

    def __repr__(self) -> str:
        return self.command or f"<The parameters of {self.name}>"

    def __getitem__(self, name: str) -> Any:
        self._used.add(name)
        return self.values[name]

    @property
    def values(self) -> dict[str, Any]:
        """Every parameter that the notebook takes, by name."""
        return self.defaults | self._set

    @property
    def defaults(self) -> dict[str, Any]:
        """The default of every parameter that the notebook takes, by name."""
        return {name: parameter.default for name, parameter in self._parameters.items()}

    @property
    def command(self) -> str:
        """The command that gives this notebook's numbers, if `receval run` or papermill is running it; or ""."""
        history = self._namespace.get("In", [])
        if not history or _is_interactive():
            return ""
        notebook = os.environ.get(NOTEBOOK_VARIABLE) or self._namespace.get("PAPERMILL_INPUT_PATH")
        if not notebook and (shipped := notebook_files.shipped_notebooks().get(self.name)):
            ran = [source.strip() for source in history[1:] if not _is_injected(source)]
            notebook = shipped if ran == [source.strip() for source in code_cells(shipped)[: len(ran)]] else None
        return command_line(Path(notebook), {name: self.values[name] for name in self.injected}) if notebook else ""

    @property
    def injected(self) -> list[str]:
        """The names that `receval run` or papermill has set."""
        return [] if _is_interactive() else [name for name in self._cells[1] if not name.startswith("PAPERMILL_")]

    @property
    def out_dir(self) -> Path:
        """The report's folder. If the parameter is empty, it is named after the notebook and the data."""
        values = self.values
        return Path(values.get("out_dir") or notebook_files.default_folder(self.name, values)).expanduser()

    @property
    def experiment_options(self) -> dict[str, Any]:
        """The options for `rv.Experiment`. A clash with your files in `out_dir` is refused here, before training."""
        self._warn_of_misspellings()
        if self.out_dir.exists():
            with folder.locked(self.out_dir):
                folder.require_room_for_report(self.out_dir)
        values = self.values
        require_choice("stage", values.get("stage", "test"), _STAGES)
        options = self._chosen(kit_parameters.EXPERIMENT) | {name: values[name] for name in ("seeds", "cache")}
        options.pop("preset", None)
        return options | {"neural": {"preset": values["preset"], **options.get("neural", {})}}

    @property
    def scoring_options(self) -> dict[str, Any]:
        """The options for `rv.score`."""
        self._warn_of_misspellings()
        return self._chosen(kit_parameters.SCORING)

    @property
    def report_options(self) -> dict[str, Any]:
        """The options for `experiment.report` or `rv.Report`. A parameter that was set and never used is refused."""
        passed_on = {*self._used, *self._cells[0], *kit_parameters.REPORT}
        if unused := [name for name in self.injected if name not in passed_on]:
            raise InputError(f"This notebook does not use the parameter {listing(unused)}. Leave it out.")
        self._last_run.require_current(self._deciding_values)
        return self._chosen(["about", "baseline", "margin", "source", "title"]) | {"command": self.command}

    def data(self) -> Dataset:
        """Read the log at `events`; or, if `dataset` is set, that published dataset.

        Returns
        -------
        Dataset
            What `rv.read_log` or `rv.load` gives.
        """
        known, values = kit_parameters.READ_LOG, self.values
        chosen, events, simulated = self._chosen(known), self["events"], values["simulated"]
        if self["dataset"]:
            changed = [name for name, value in chosen.items() if not _is_same(value, known[name].default)]
            if unused := [name for name in changed if name not in ("name", "simulated")]:
                raise InputError(f"{listing(unused)} cannot apply to the dataset {values['dataset']}. Leave it unset.")
            if events and Path(str(events)).match(EXAMPLE_LOG):  # the default of a new study's notebook
                events = None
            return load(values["dataset"], events or None, simulated=simulated, cache=values.get("cache"))
        if _is_blank(events):
            raise InputError(
                f"Set the parameter events to your log, for example: {_setting('events', 'events.csv')}. "
                "To try the kit on real ratings first, set dataset to movielens_demo."
            )
        return read_log(events, **{known[name].argument: value for name, value in chosen.items()})

    def protocol(self, kind: type[NextItem | Click] | str, **stated: Any) -> NextItem | Click:
        """Make the protocol from the parameters that are its options.

        Parameters
        ----------
        kind : type or str
            `rv.NextItem` or `rv.Click`; or the task, "ranking" or "click".
        **stated
            Further options. One that contradicts a parameter that you have changed is refused.

        Returns
        -------
        NextItem or Click
            With the parameter `like`, that named protocol with only the options that you have changed.
        """
        if isinstance(kind, str):
            require_choice("task", kind, ("ranking", "click"))
            kind = Click if kind == "click" else NextItem
        own = [each.name for each in fields(kind)]
        for option in stated:
            require_choice(f"An option of {kind.__name__}", option, own)
        options = self._among([*kit_parameters.RANKING, *kit_parameters.CLICK])
        shown, injected = self._shown, self.injected
        changed = {
            name: value
            for name, value in options.items()
            if name in injected or name not in shown or not _is_same(value, shown[name])
        }
        like, defaults = options.get("like"), self.defaults
        taken = [*own, "like"] if kind is NextItem else own
        if unused := [name for name in changed if name not in taken and not _is_same(changed[name], defaults[name])]:
            raise InputError(f"{listing(unused)} cannot apply under the {kind.__name__} protocol. Leave it unset.")
        if clashing := [name for name in stated if name in changed and stated[name] != changed[name]]:
            raise InputError(f"{listing(clashing)} is set among the parameters, and otherwise in this call. Keep one.")
        options = {name: value for name, value in (changed if like else options).items() if name in own} | stated
        return NextItem.like(like, **options) if like else kind(**options)

    def models(self, *own: Any) -> list[Any]:
        """List the models to run.

        Parameters
        ----------
        *own
            Your own models.

        Returns
        -------
        list
            The parameter `models`, however it was written, followed by your own.
        """
        models = self.values.get("models", [])
        if is_by_name(models):
            specs = {name: entry if isinstance(entry, Mapping) else {"model": entry} for name, entry in models.items()}
            models = [{**spec, "name": name} for name, spec in specs.items()]
        return [*(models if isinstance(models, list) else [models]), *own]

    def name_of(self, model: Any) -> str:
        """Give the name that a model has in an experiment.

        Parameters
        ----------
        model
            An object, a network's class, or a mapping with a "name".

        Returns
        -------
        str
        """
        return listed([model])[0].name

    def run(self, experiment: Experiment) -> Results:
        """Validate or test, as the parameter `stage` says.

        Parameters
        ----------
        experiment
            The notebook's experiment.

        Returns
        -------
        Results
            What its `validate` or its `run` gives.
        """
        require_choice("stage", stage := self.values.get("stage", "test"), _STAGES)
        self._last_run.forget()
        results = experiment.validate() if stage == "validation" else experiment.run()
        self._last_run.finish(results, self._deciding_values)
        return results

    def begin(self, my_models: Callable[[], Any]) -> None:
        """Forget the last run. The cell that runs starts with this, so that no earlier result outlives its failure.

        Parameters
        ----------
        my_models
            The function that makes your own models. It is not called here.
        """
        self._last_run.begin(my_models)

    def results(self, my_models: Callable[[], Any]) -> Results:
        """Give what `run` gave, unless it is out of date.

        Parameters
        ----------
        my_models
            The function that makes your own models. It is not called: its code and all that it uses are compared.

        Returns
        -------
        Results
            If the run did not finish, or if a parameter or your model has changed since, an error names the change.
        """
        return self._last_run.current_results(self._deciding_values, my_models)

    def split(self, data: Dataset, protocol: NextItem | Click) -> Fold:
        """Split the data to look at it, before anything trains.

        Parameters
        ----------
        data, protocol
            As for `rv.Experiment`. A retriever is left out, since it would have to train.

        Returns
        -------
        Split
            Or, if the parameter `stage` is "validation", its `validation_fold`, which has no test query.
        """
        if isinstance(protocol, NextItem) and protocol.rerank is not None:
            protocol = protocol.but(rerank=None, rerank_top=None)
        split = protocol.split(data)
        return split.validation_fold if self.values.get("stage") == "validation" else split

    @property
    def _last_run(self) -> LastRun:
        """The record of the last run. The notebook's namespace holds it, so that it outlasts another `rv.start`."""
        return self._namespace.setdefault("_receval_last_run", LastRun())

    @property
    def _deciding_values(self) -> dict[str, Any]:
        return {name: value for name, value in self.values.items() if name not in _OF_THE_REPORT}

    def predictions(self) -> dict[str, list[Any]]:
        """List the files to score.

        Returns
        -------
        dict
            For each of the chosen `models`, its files in `predictions` at the positions in `seeds`.
        """
        values = self.values
        given, seeds = values["predictions"], values["seeds"]
        if _is_blank(values["truth"]) or not isinstance(given, dict) or not given:
            example = f"{_setting('truth', 'truth.csv')} and {_setting('predictions', {'mine': 'run.csv'})}"
            raise InputError(f"Set truth and predictions, for example: {example}.")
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
        """List the reports to compare.

        Returns
        -------
        list or dict
            The folders in `reports`, each under its name in `names` if that is set.
        """
        folders, names = self["reports"], self["names"]
        if names and (len(names) != len(folders) or len(set(names)) < len(names)):
            raise InputError(
                f"There are {count(len(folders), 'report')} and the names {listing(names)}. Give each report one name "
                "of its own, or leave names empty."
            )
        return dict(zip(names, folders, strict=True)) if names else folders

    @property
    def _cells(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """What the parameters cell set when it last ran, and what papermill's cell after it set."""
        own, after, *_ = self._cells_since_parameters
        return _assignments(own), _assignments(after) if _is_injected(after) else {}

    @property
    def _cells_since_parameters(self) -> list[str]:
        """The sources of the parameters cell and of the cells that ran after it, with empty ones at the end.

        IPython keeps the source of each cell that ran in `In`. The parameters cell is the first to set `out_dir`, or
        else anything; and it has run again where a cell sets most of the same names.
        """
        history = [*self._namespace.get("In", []), "", ""]
        cells = [_assignments(source) for source in history]
        first = [number for number, names in enumerate(cells) if names]
        place = next((number for number in first if "out_dir" in cells[number]), first[0] if first else 0)
        for number in range(place + 1, len(cells)):
            is_from_papermill = number == place + 1 and _is_injected(history[number])
            if 2 * len(cells[number].keys() & cells[place].keys()) > len(cells[place]) and not is_from_papermill:
                place = number
        return history[place:]

    def _require_not_overwritten(self) -> None:
        """A value that a later cell writes out may be meant, so it draws only a warning."""
        own, injected = self._cells
        later = [source for source in self._cells_since_parameters[1:] if not _is_injected(source)]
        last_binding = {name: source for source in later for name in _bound_names(source)}
        for name, value in (own | injected).items():
            now = self._namespace.get(name, value)
            if name not in last_binding or name not in self._known or _is_same(now, value):
                continue
            if not _is_same(now, _assignments(last_binding[name]).get(name)):
                raise InputError(
                    f"Another cell has overwritten the parameter {name}. Give that variable another name, or set the "
                    "value in the parameters cell. Then run the parameters cell again."
                )
            fact = f"Another cell has set the parameter {name} to {now!r}, and that value is used."
            warnings.warn(f"{fact} To undo that, run the parameters cell again.", DataWarning, stacklevel=1)

    @property
    def _shown(self) -> dict[str, Any]:
        shipped = notebook_files.shipped_notebooks().get(self.name)
        return notebook_files.declared(shipped) if shipped else {}

    @property
    def _known(self) -> dict[str, kit_parameters.Parameter]:
        """The parameters that the kit itself gives this notebook."""
        return kit_parameters.with_cell(kit_parameters.taken_by(self.name), self._shown)

    @property
    def _parameters(self) -> dict[str, kit_parameters.Parameter]:
        """All parameters, with those that the user has added to the first cell."""
        return kit_parameters.with_cell({}, self._cells[0]) | self._known

    @property
    def _set(self) -> dict[str, Any]:
        """Other variables do not count, so that a loop over `seed` or a line that was deleted changes no protocol."""
        self._require_not_overwritten()
        own, injected = self._cells
        known = self._known
        names = [*self._shown, *own, *injected] if "In" in self._namespace else self._namespace
        found = {name: self._namespace[name] for name in names if name in self._namespace}
        return found | typed({name: value for name, value in found.items() if name in known}, known, in_cell=True)

    def _among(self, names: Iterable[str]) -> dict[str, Any]:
        values, known = self._set, self._known
        self._used.update(names)
        for name in dict.fromkeys(names):
            is_elsewhere = name not in values and name in self._namespace
            if is_elsewhere and name in known and not _is_same(self._namespace[name], known[name].default):
                message = f"The variable {name} is not set in the parameters cell, so it is not used as a parameter."
                warnings.warn(message, DataWarning, stacklevel=1)
        return {name: values[name] for name in names if name in values}

    def _chosen(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: value for name, value in self._among(names).items() if not _is_blank(value)}

    def _warn_of_misspellings(self) -> None:
        known = self._known
        for name in self._cells[0]:
            if name not in known and (meant := closest(name, known, 0.75)):
                message = f"{name} is no parameter of the kit's, and changes nothing there. Did you mean {meant!r}?"
                warnings.warn(message, DataWarning, stacklevel=1)


def _is_interactive() -> bool:
    """JupyterLab accepts keyboard input for its kernel, and papermill does not."""
    return bool(getattr(getattr(get_ipython(), "kernel", None), "_allow_stdin", False))


def _setting(name: str, value: Any) -> str:
    """Return how to set a parameter where the user is: in a notebook's cell, or on the command line."""
    if _is_interactive():
        return f"{name} = {json.dumps(value)}"
    return shell_line(["-p", name, value if isinstance(value, str) else json.dumps(value)])


def _is_injected(source: str) -> bool:
    return source.startswith("# Parameters\n")


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | dict) and not value)


def _is_same(value: Any, default: Any) -> bool:
    return type(value) is type(default) and value == default
