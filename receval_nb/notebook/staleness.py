"""Noticing that a cell is about to use something that was made before an edit.

Each variable has a version. That of a plain value follows from the value. That of any other object follows from the
statement that made it, and from the versions of what that statement read. Running a cell again unchanged therefore
outdates nothing.
"""

import ast
import os
import types
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from IPython.core.error import InputRejected

from receval_nb.common.errors import DataWarning, InputError
from receval_nb.datasets.dataset import Dataset
from receval_nb.experiment.experiment import Experiment
from receval_nb.experiment.progress import is_watched
from receval_nb.io.files import content_hash
from receval_nb.notebook.notebook_parameters import Parameters
from receval_nb.protocols.click import Click
from receval_nb.protocols.next_item import NextItem
from receval_nb.protocols.split import Split
from receval_nb.report import Report
from receval_nb.report.across.paper import Paper
from receval_nb.results import Results

_STEPS = (Dataset, NextItem, Click, Split, Experiment, Results, Report, Paper)
#: What a statement read through `given` is known by this prefix, since not every variable is a parameter.
_GIVEN = "given."
_LONGEST_PLAIN = 10_000
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


class StaleError(InputError, InputRejected):
    """IPython does not run a cell that is rejected with this."""


class Made(NamedTuple):
    version: str
    statement: str
    #: The version that each variable had when this statement read it.
    inputs: Mapping[str, str | None]


class Outdated(NamedTuple):
    """A variable, and the one that has changed since it was made."""

    name: str
    source: str


class Versions:
    """It is one of IPython's `ast_transformers`, which see each cell before it runs, and each body of `%%time`."""

    def __init__(self, namespace: Mapping[str, Any], is_parameter: Callable[[str], bool]) -> None:
        self._namespace = namespace
        self._is_parameter = is_parameter
        #: In the order in which they were made.
        self._made: dict[str, Made] = {}
        #: Each statement of the running cell, with what its variables held before.
        self._running: list[tuple[ast.stmt, dict[str, Any]]] = []

    def visit(self, cell: ast.Module) -> ast.Module:
        """Refuse the cell if a person is there to run another. A batch runs as it is written, with a warning."""
        if advice := next(self._advice_on(cell.body), ""):
            if is_watched():
                raise StaleError(advice)
            warnings.warn(advice, DataWarning, stacklevel=1)
        self._running += [(each, {name: self._namespace.get(name) for name in _written(each)}) for each in cell.body]
        return cell

    def finish_cell(self, consulted: Iterable[str], *, failed: bool) -> None:
        """Record the statements that ran. `consulted` are the parameters that they read through `given`."""
        running, self._running = self._running, []
        for statement, before in running:
            replaced = {name: old for name, old in before.items() if self._namespace.get(name) is not old}
            if replaced or not failed:
                self.record(statement, consulted)
            for name, old in replaced.items():
                if isinstance(old, Report) and isinstance(new := self._namespace.get(name), Report):
                    new._expect_sections_of(old)

    def record(self, statement: ast.stmt, consulted: Iterable[str] = ()) -> None:
        written = _written(statement)
        read = _read(statement)
        if isinstance(statement, _DEFINITIONS):  # its methods read these later, as the model runs
            read |= set(filter(self._is_parameter, _loaded(ast.walk(statement)) - _local(statement)))
        if any(isinstance(self._namespace.get(name), Parameters) for name in read):
            read |= {_GIVEN + name for name in consulted}
        holds_scores = any(isinstance(self._namespace.get(name), Results | Report | Paper) for name in written)
        inputs = {name: self._version(name, with_runs=holds_scores) for name in sorted(read)}
        version = content_hash(ast.dump(statement), inputs)
        for name in written & read & set(self._made):  # as in `data = filtered(data)`
            inputs = {**self._made[name].inputs, **inputs}
        inputs = {name: then for name, then in inputs.items() if name.removeprefix(_GIVEN) not in written}
        is_simple = isinstance(statement, (ast.Assign, ast.AnnAssign, ast.AugAssign, *_DEFINITIONS))
        is_followed = is_simple and not (holds_scores and _is_alias(statement))  # as `before = results` keeps them
        for name in written:
            self._made.pop(name, None)
            self._made[name] = Made(version, ast.unparse(statement).splitlines()[0], inputs if is_followed else {})

    def _version(self, name: str, *, with_runs: bool = False) -> str | None:
        """`with_runs`, an experiment's version also follows the results that it last gave."""
        variable = name.removeprefix(_GIVEN)
        if variable not in self._namespace or (variable != name and not self._is_parameter(variable)):
            return None
        value = self._namespace[variable]
        made = self._made[variable].version if variable in self._made else ""
        if isinstance(value, Dataset):
            return f"{made}{value.origin.sources}"
        if isinstance(value, Experiment) and with_runs and value._latest:
            return f"{made}{value._latest.outcome_hash}"
        return "" if isinstance(value, types.ModuleType | Parameters) else _outline(value, made)

    def _advice_on(self, statements: Iterable[ast.stmt]) -> Iterator[str]:
        """Yield what to run first, for each outdated variable that the statements would hand to the kit."""
        fresh: set[str] = set()
        for statement in statements:
            read = _read(statement)
            if any(map(self._is_kits, read)) and not _is_alias(statement):
                for name in filter(self._is_checked, sorted(read - fresh)):
                    if (outdated := self._outdated(name, set(fresh))) and not self._is_superseded(name, outdated):
                        yield self._advice(outdated)
            fresh |= _written(statement)

    def _is_step(self, name: str) -> bool:
        return isinstance(self._namespace.get(name), _STEPS)

    def _is_kits(self, name: str) -> bool:
        value = self._namespace.get(name)
        return self._is_step(name) or (isinstance(value, types.ModuleType) and value.__name__ == "receval_nb")

    def _is_checked(self, name: str) -> bool:
        """A user's own analysis of a step, such as a frame of earlier scores, may be as old as it likes."""
        return self._is_step(name) or not any(map(self._is_step, self._sources(name)))

    def _is_superseded(self, name: str, outdated: Outdated) -> bool:
        """Whether a step is kept on purpose: a later one of its type was made from the changed variable, and holds."""
        later = list(self._made)[list(self._made).index(name) + 1 :]
        return self._is_step(name) and any(
            type(self._namespace.get(other)) is type(self._namespace[name])
            and outdated.source in self._sources(other)
            and not self._outdated(other, set())
            for other in later
        )

    def _sources(self, name: str) -> set[str]:
        """Return all variables behind this one."""
        found: set[str] = set()
        waiting = [name]
        while waiting:
            made = self._made.get(waiting.pop())
            new = {source.removeprefix(_GIVEN) for source in (made.inputs if made else ())} - found
            found |= new
            waiting += new
        return found

    def _outdated(self, name: str, passed: set[str]) -> Outdated | None:
        """Return the earliest variable behind this one that was made before one of its inputs changed."""
        if name in passed or name not in self._made:
            return None
        passed.add(name)
        inputs = self._made[name].inputs
        for source in inputs:
            if self._version(source) and (earlier := self._outdated(source.removeprefix(_GIVEN), passed)):
                return earlier
        holds_scores = isinstance(self._namespace.get(name), Results | Report | Paper)
        for source, then in inputs.items():
            is_deleted = source not in self._namespace and not source.startswith(_GIVEN)
            if not is_deleted and self._version(source, with_runs=holds_scores) != then:
                return Outdated(name, source.removeprefix(_GIVEN))
        return None

    def _advice(self, outdated: Outdated) -> str:
        statement = self._made[outdated.name].statement
        start = statement if len(statement) <= 50 else f"{statement[:50]}..."
        return (
            f"`{outdated.name}` was made before `{outdated.source}` changed. "
            f"Run the cell with `{start}` again, and the cells after it."
        )


def _outline(value: Any, made: str, depth: int = 6) -> str:
    """Return a plain value as text. Any other object in it stands as its type, with the version of its statement."""
    if isinstance(value, str | int | float | range | os.PathLike | None):
        return repr(value)
    if type(value) in (list, tuple, set, dict) and len(value) <= _LONGEST_PLAIN and depth:
        entries = value.items() if isinstance(value, dict) else value
        return content_hash([_outline(entry, made, depth - 1) for entry in entries])
    return f"{type(value).__name__} {made}"


def _is_alias(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Name)


def _written(statement: ast.stmt) -> set[str]:
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {node.id for node in names if not isinstance(node.ctx, ast.Load)} - _local(statement)


def _read(statement: ast.stmt) -> set[str]:
    """Return the variables that a statement reads as it runs. The bodies of functions run later."""
    read = _loaded(_outside_functions(statement))
    if isinstance(statement, _DEFINITIONS):
        return read
    if isinstance(statement, ast.AugAssign):
        return read | _written(statement)
    return read - _local(statement) - (_written(statement) if hasattr(statement, "body") else set())


def _outside_functions(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, ast.FunctionDef) and child in node.body):
            yield from _outside_functions(child)


def _loaded(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}


def _local(statement: ast.stmt) -> set[str]:
    """Return the variables of the statement's comprehensions, and the arguments of its functions."""
    nodes = list(ast.walk(statement))
    targets = (node.target for node in nodes if isinstance(node, ast.comprehension))
    looped = {node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)}
    return looped | {node.arg for node in nodes if isinstance(node, ast.arg)}
