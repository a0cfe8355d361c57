"""`rv.Command`: a program from any code base as a member of an experiment."""

import copy
import json
import os
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from receval_nb.common.errors import InputError, examples, raise_all, require_flag
from receval_nb.io.files import PathLike, content_hash, located, study_folder
from receval_nb.models.outside.file_states import file_states, program_states
from receval_nb.models.outside.outside_model import READING, OutsideModel
from receval_nb.models.outside.program import last_lines, run_program
from receval_nb.protocols.interface import ModelInfo
from receval_nb.protocols.split import Split
from receval_nb.results.run import Run

_PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}")
_OURS = ("split", "seed", "out")


class Command(OutsideModel):
    """A program that trains on an exported split and writes predictions. It runs without a shell, once for each seed.

    arguments
        The program and its arguments. `{split}` stands for the export's folder, which lacks the test answers; `{seed}`
        for the seed; and `{out}` for the file to write, as `rv.score` reads it. It runs in the study's folder.
    name, model_info, deterministic
        Its name; what it is, as an `rv.ModelInfo`; and whether it needs no seeds.
    timeout
        The most seconds that one run may take.
    depends
        Files and folders that its results rest on, beside those that the arguments name and the code under its
        script's folder. A change in any of them makes it run again.
    options
        Each fills the placeholder of its name, and can be searched. `complete`, `encoding`, `ranks`, `codes`,
        `duplicates` and `invalid` are passed to `rv.score`.
    """

    def __init__(
        self,
        arguments: Sequence[Any],
        *,
        name: str = "",
        model_info: ModelInfo | None = None,
        deterministic: bool = False,
        timeout: float | None = None,
        depends: Iterable[PathLike] | PathLike = (),
        **options: Any,
    ) -> None:
        if not isinstance(arguments, list | tuple) or not arguments:
            raise InputError('A command is a list of words, like ["python", "train.py", "{split}", "{seed}", "{out}"].')
        if timeout is not None and (not isinstance(timeout, int | float) or not timeout > 0):
            raise InputError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
        require_flag("deterministic", deterministic)
        self._arguments = [_word(each) for each in arguments]
        self._timeout = timeout
        self._depends = [depends] if isinstance(depends, str | os.PathLike) else list(depends)
        self._reading = {option: options.pop(option) for option in READING if option in options}
        self.options = options
        self.deterministic = deterministic
        self.model_info = model_info or ModelInfo()
        scripts = [word for word in self._arguments[1:] if re.fullmatch(r"[^{}-][^{}]*\.\w{1,2}", word)]
        self.label = name or Path([*scripts, self._arguments[0]][0]).stem
        self._require_placeholders()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.label}>"

    def with_options(self, options: Mapping[str, Any]) -> Self:
        other = copy.copy(self)
        other.options = {**self.options, **options}
        other._require_placeholders()
        return other

    def cache_key(self) -> object:
        """Its arguments, the files that they name, the code under its script's folder, and its Python's packages."""
        arguments = self._filled({name: f"{{{name}}}" for name in self._placeholders if name not in self.options})
        states = program_states(arguments, study_folder()), file_states(self._depends)
        return arguments, states, self._reading_key(), self.deterministic

    def run(self, split: Split, seed: int, logs: Path | None) -> Run:
        if unfilled := [name for name in self._placeholders if name not in (*_OURS, *self.options)]:
            raise InputError(f"{self.label} has the placeholder {{{unfilled[0]}}}. Give it a value: {unfilled[0]}=...")
        if missing := [path for path in self._depends if not located(path).exists()]:
            raise InputError(f"{self.label} depends on {examples(missing)}, which cannot be found. Check the path.")
        logs = logs or Path(tempfile.mkdtemp(prefix="receval-logs-"))
        logs.mkdir(parents=True, exist_ok=True)
        own = content_hash(split.fingerprint, self._arguments, repr(self.options))[:8]
        log = logs / "-".join([*re.findall(r"\w+", self.label[:60]), f"seed{seed}", f"{own}.log"])
        with tempfile.TemporaryDirectory(prefix="receval-", ignore_cleanup_errors=True) as aside:
            out = Path(aside, "predictions.csv")
            folder = split.export(Path(aside, "split"), test_answers=False)
            arguments = self._filled({"split": folder, "seed": seed, "out": out})
            run_program(self.label, arguments, study_folder(), log, self._timeout)
            if not out.exists() or not out.stat().st_size:
                raise InputError(f"{self.label} ended without writing predictions to {{out}}. {last_lines(log)}")
            run, *others = self._scored(split, out)
        if others:
            raise InputError(f"{self.label} wrote several seeds into one file. Write only those of its {{seed}}.")
        return run

    @property
    def _placeholders(self) -> list[str]:
        return [name for word in self._arguments for name in _PLACEHOLDER.findall(word)]

    def _filled(self, ours: Mapping[str, Any]) -> list[str]:
        values = {**self.options, **ours}
        return [_PLACEHOLDER.sub(lambda found: _word(values[found[1]]), word) for word in self._arguments]

    def _require_placeholders(self) -> None:
        needed = ["split", "out", *([] if self.deterministic else ["seed"]), *self.options]
        remedies = {"seed": " Without it, all seeds would be one run: add it, or set deterministic=True."}
        raise_all(
            [
                f"The arguments of {self.label} have no {{{name}}}.{remedies.get(name, ' Add it.')}"
                for name in needed
                if name not in self._placeholders
            ]
        )


def _word(value: Any) -> str:
    return json.dumps(value) if isinstance(value, list | tuple | dict) else str(value)
