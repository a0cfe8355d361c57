"""`rv.Command`: a program from any code base as a member of an experiment."""

import copy
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError, examples, raise_all, require_flag
from receval_nb.io.files import PathLike, content_hash, located, study_folder
from receval_nb.models.outside.exports import QUERIES, asked_in, export_queries, export_training
from receval_nb.models.outside.file_states import file_states, program_states
from receval_nb.models.outside.outside_model import READING, OutsideModel, Trained
from receval_nb.models.outside.program import last_lines, run_program
from receval_nb.models.outside.same_answers import answered, are_same_answers, read_answers
from receval_nb.models.outside.workspace import Files, Workspace, read_files, write_files
from receval_nb.predictions.truth import read_truth
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.interface import ModelInfo
from receval_nb.results.run import Run
from receval_nb.scoring.batch_check import IF_ANSWERS_VARY, watched_rows
from receval_nb.scoring.scorer import spare_queries

#: A doubled brace, or a placeholder.
_BRACES = re.compile(r"\{\{|\}\}|\{([A-Za-z_]\w*)\}")
#: The placeholders that the kit fills in each step.
_FILLED = {"train": ("split", "seed", "model", "first_fit"), "predict": ("model", "queries", "out", "split", "seed")}
_OURS = {name for names in _FILLED.values() for name in names}
_ASKED_ALONE = 64
_TWO_STEPS = (
    'A command has two steps, and each is a list of words: train=["python", "train.py", "{split}", "{seed}", '
    '"{model}"], predict=["python", "predict.py", "{model}", "{queries}", "{out}"]. For a script that cannot be split, '
    "use split.export and rv.Predictions."
)


class Command(OutsideModel):
    """A program from another code base, as a model of an experiment. It trains in one step and predicts in another.

    Both steps run in the study's folder, without a shell. Only the second gets the test queries.

    Parameters
    ----------
    train : list of str
        The program and its arguments. `{split}` stands for a folder of training and validation data, `{seed}` for the
        seed, and `{model}` for an empty folder in which to save the trained model. Under `refit`, `{first_fit}` stands
        for the folder that this step saved without the validation part. `{{` and `}}` stand for a brace.
    predict : list of str
        The same for the step that reads the folder `{model}` and the file `{queries}`, and writes predictions to the
        file `{out}`, as `rv.score` reads them. It may use `{split}` and `{seed}` too.
    depends : path or list of paths
        All files and folders that its results rest on. Only a program that states them is served from the cache.
    name : str
        The model's name. The default is that of its training script.
    model_info : ModelInfo, optional
        Its published name and citation.
    deterministic : bool
        Whether it needs no seed, and so runs once.
    timeout : float, optional
        The most seconds that one step may take.
    **options
        Each fills the placeholder of its name, and can be searched. `complete`, `encoding`, `ranks`, `codes`,
        `duplicates` and `invalid` are passed to `rv.score`.
    """

    def __init__(
        self,
        train: Sequence[Any] = (),
        predict: Sequence[Any] = (),
        *,
        depends: Iterable[PathLike] | PathLike = (),
        name: str = "",
        model_info: ModelInfo | None = None,
        deterministic: bool = False,
        timeout: float | None = None,
        **options: Any,
    ) -> None:
        if not all(isinstance(step, list | tuple) and step for step in (train, predict)):
            raise InputError(_TWO_STEPS)
        if timeout is not None and (not isinstance(timeout, int | float) or not timeout > 0):
            raise InputError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
        require_flag("deterministic", deterministic)
        self._steps = {"train": list(map(_template, train)), "predict": list(map(_template, predict))}
        self._timeout = timeout
        self._depends = [depends] if isinstance(depends, str | os.PathLike) else list(depends)
        self._reading = {option: options.pop(option) for option in READING if option in options}
        self.options = options
        self.deterministic = deterministic
        self.model_info = model_info or ModelInfo()
        program, *arguments = self._steps["train"]
        scripts = [word for word in arguments if re.fullmatch(r"[^{}-][^{}]*\.\w{1,2}", word)]
        self.label = name or Path([*scripts, program][0]).stem
        self._require_placeholders()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.label}>"

    def with_options(self, options: Mapping[str, Any]) -> Self:
        other = copy.copy(self)
        other.options = {**self.options, **options}
        other._require_placeholders()
        return other

    @property
    def states_inputs(self) -> bool:
        return bool(self._depends)

    @property
    def needs_first_fit(self) -> bool:
        return "first_fit" in self._placeholders("train")

    def cache_key(self) -> object:
        """Return the arguments, the files that they name, all files under `depends`, and the Python packages."""
        unfilled = {name: f"{{{name}}}" for name in self._placeholders(*self._steps) if name not in self.options}
        steps = [self._arguments(step, unfilled) for step in self._steps]
        states = [program_states(arguments, study_folder()) for arguments in steps]
        return steps, states, file_states(self._depends), self._reading_key(), self.deterministic

    def train(self, fold: Fold, seed: int, first_fit: Files, workspace: Workspace) -> Files:
        self._require_ready(fold)
        with workspace.step() as aside:
            folders = {"model": write_files({}, aside / "model"), "first_fit": write_files(first_fit, aside / "first")}
            folders["split"] = _training_export(fold, workspace, aside)
            self._run_step("train", {**folders, "seed": seed}, self._log("train", fold, seed, workspace))
            return read_files(folders["model"])

    def run(self, trained: Trained, fold: Fold, workspace: Workspace) -> Run:
        with workspace.step() as for_few, workspace.step() as for_all:
            few = watched_rows(fold.scored, min(_ASKED_ALONE, spare_queries(len(fold.scored))))
            asked, alone = self._predict(trained, fold, few, workspace, for_few)
            _, out = self._predict(trained, fold, None, workspace, for_all)
            run, *others = self._scored(fold, out)
            if others:
                raise InputError(f"{self.label} wrote several seeds into one file. Write only those of its {{seed}}.")
            read = partial(read_answers, truth=read_truth(fold), asked=asked_in(asked), reading=self._reading)
            first, among_all = read(alone), read(out)
            if not are_same_answers(first, among_all, fold.train.task):
                with workspace.step() as for_repeat:
                    repeated = read(self._predict(trained, fold, few, workspace, for_repeat)[1])
                raise InputError(self._why_answers_differ(first, repeated, among_all, len(few), fold.train.task))
        return replace(run, provenance={**run.provenance, "sealed": True})

    def _why_answers_differ(
        self, alone: pd.Series, repeated: pd.Series, among_all: pd.Series, n_asked: int, task: str
    ) -> str:
        """Explain a failed check, from the answers to a few queries: alone, alone again, and among all queries."""
        if not answered(alone) == answered(repeated) == answered(among_all):
            return (
                f"{self.label} leaves queries unanswered, and not the same ones each time. Of {n_asked} queries, it "
                f"answered {len(answered(alone))} when given only those, and {len(answered(among_all))} when given all "
                "test queries. Write predictions for every row of {queries}: look for a limit on the rows, a last "
                "batch that is dropped, errors that are skipped, or processes that each write only their share."
            )
        if not are_same_answers(alone, repeated, task):
            return (
                f"{self.label} gives other answers when it is run twice on the same queries, so it cannot be checked "
                f"for leaks. In the step that predicts, draw no random numbers, and turn off dropout. {IF_ANSWERS_VARY}"
            )
        return (
            f"{self.label} answers a few queries differently alone than among all others. Those can hold a query's "
            "answer, so that is a leak. In the step that predicts, answer each query from its own row: learn nothing "
            "from the file of queries, and draw no random numbers."
        )

    def _predict(
        self, trained: Trained, fold: Fold, rows: Array | None, workspace: Workspace, aside: Path
    ) -> tuple[Path, Path]:
        """Return the files of queries and of predictions. The step gets a new copy of the model, and so no memory."""
        key = content_hash("queries", fold.fingerprint, rows)
        queries = workspace.export(key, partial(export_queries, fold, rows), aside / "queries") / QUERIES
        paths = {"model": write_files(trained.files, aside / "model"), "queries": queries}
        paths["out"] = out = aside / "predictions.csv"
        if "split" in self._placeholders("predict"):
            paths["split"] = _training_export(trained.fold, workspace, aside)
        log = self._log("predict", fold, trained.seed, workspace)
        self._run_step("predict", {**paths, "seed": trained.seed}, log)
        if not out.exists() or not out.stat().st_size:
            raise InputError(f"{self.label} ended without writing predictions to {{out}}. {last_lines(log)}")
        return queries, out

    def _run_step(self, step: str, ours: Mapping[str, Any], log: Path) -> None:
        run_program(self.label, self._arguments(step, ours), study_folder(), log, self._timeout)

    def _log(self, step: str, fold: Fold, seed: int, workspace: Workspace) -> Path:
        own = content_hash(fold.fingerprint, self._steps, repr(self.options))[:8]
        return workspace.log("-".join([*re.findall(r"\w+", self.label[:60]), f"seed{seed}", own, f"{step}.log"]))

    def _placeholders(self, *steps: str) -> list[str]:
        return [name for step in steps for word in self._steps[step] for name in _BRACES.findall(word) if name]

    def _arguments(self, step: str, ours: Mapping[str, Any]) -> list[str]:
        values = {**self.options, **ours}
        return [
            _BRACES.sub(lambda found: _word(values[found[1]]) if found[1] else found[0][0], word)
            for word in self._steps[step]
        ]

    def _require_ready(self, fold: Fold) -> None:
        if unfilled := [name for name in self._placeholders(*self._steps) if name not in (*_OURS, *self.options)]:
            raise InputError(
                f"{self.label} has the placeholder {{{unfilled[0]}}}. Give it a value: {unfilled[0]}=... "
                "For a brace itself, double it."
            )
        self._require_depends()

    def _require_depends(self) -> None:
        if missing := [path for path in self._depends if not located(path).exists()]:
            raise InputError(f"{self.label} depends on {examples(missing)}, which cannot be found. Check the path.")

    def _require_placeholders(self) -> None:
        needed = {"train": ["split", "model"], "predict": ["model", "queries", "out"]}
        faults = []
        for step, names in needed.items():
            own = self._placeholders(step)
            faults += [
                f"The {step} step of {self.label} has no {{{name}}}. Add it." for name in names if name not in own
            ]
            foreign = sorted(_OURS.intersection(own).difference(_FILLED[step]))
            faults += [f"The {step} step of {self.label} is not given {{{name}}}. Remove it." for name in foreign]
        if not self.deterministic and "seed" not in self._placeholders("train"):
            faults.append(
                f"The train step of {self.label} has no {{seed}}, so all seeds would be one run. Add it, or set "
                "deterministic=True."
            )
        for name in self.options:
            if name in _OURS:
                faults.append(f"The kit fills {{{name}}}. Give this option of {self.label} another name.")
            elif name not in self._placeholders(*self._steps):
                faults.append(f"The arguments of {self.label} have no {{{name}}}. Add it.")
        raise_all(faults)


def _training_export(fold: Fold, workspace: Workspace, aside: Path) -> Path:
    key = content_hash("training", fold.fingerprint, fold.training_hash)
    return workspace.export(key, partial(export_training, fold), aside / "split")


def _template(value: Any) -> str:
    """Return an argument as a template. Only a string has placeholders, so other values' braces are escaped."""
    if not isinstance(value, str):
        return _word(value).replace("{", "{{").replace("}", "}}")
    if "" in _BRACES.findall(value) and re.search("[{}]", _BRACES.sub("", value)):
        raise InputError(f"The argument {value!r} has both single and doubled braces. Double each of its own braces.")
    return value


def _word(value: Any) -> str:
    return json.dumps(value) if isinstance(value, list | tuple | dict) else str(value)
