"""Noticing that a cell is about to use something that was made before an edit.

Each variable gets a version: a hash of the statement that set it, and of the versions of what that statement read.
Running a cell again unchanged therefore outdates nothing.
"""

import ast
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from IPython.core.error import InputRejected

from receval_nb.common.errors import DataWarning, InputError
from receval_nb.experiment.progress import is_watched
from receval_nb.io.files import content_hash
from receval_nb.store.packages import is_kit

#: The steps of the kit's notebooks. A value under any other name, such as earlier results, may be as old as it likes.
_LISTS = ("models", "field")
_STEPS = ("data", "protocol", "split", "experiment", "results", "report")
#: What a statement read through `given` is known by this prefix, since not every variable is a parameter.
_GIVEN = "given."


class StaleError(InputError, InputRejected):
    """IPython does not run a cell that is rejected with this."""


class Made(NamedTuple):
    version: str
    statement: str
    #: The version that each variable had when this statement read it.
    inputs: Mapping[str, str | None]


class Versions:
    """It is one of IPython's `ast_transformers`, which see each cell before it runs."""

    def __init__(self, namespace: Mapping[str, Any], is_parameter: Callable[[str], bool]) -> None:
        self._namespace = namespace
        self._is_parameter = is_parameter
        self._made: dict[str, Made] = {}

    def record(self, statements: Iterable[ast.stmt], consulted: Iterable[str] = ()) -> None:
        """After a cell has run. `consulted` are the parameters that it read through `given`."""
        for statement in statements:
            read, written = _names(statement)
            if "given" in read:
                read |= {_GIVEN + name for name in consulted}
            inputs = {name: self._version(name) for name in sorted(read)}
            version = content_hash(ast.dump(statement), inputs)
            if not isinstance(statement, ast.Assign | ast.AnnAssign | ast.FunctionDef | ast.ClassDef):
                self._made |= {name: self._made[name]._replace(inputs={}) for name in written & set(self._made)}
                continue
            for name in written & set(inputs) & set(self._made):  # as in `data = filtered(data)`
                inputs = {**self._made[name].inputs, **inputs}
            inputs = {name: then for name, then in inputs.items() if name.removeprefix(_GIVEN) not in written}
            for name in written:
                if name not in _STEPS or self._is_step(name):
                    files = (
                        getattr(getattr(self._namespace.get(name), "origin", None), "sources", "")
                        if name == "data"
                        else ""
                    )
                    self._made[name] = Made(f"{version}{files}", ast.unparse(statement).splitlines()[0], inputs)

    def visit(self, cell: ast.Module) -> ast.Module:
        """Refuse the cell if a person is there to run another. A batch runs as it is written, with a warning."""
        fresh: set[str] = set()
        for statement in cell.body:
            read, written = _names(statement)
            kept_for_later = isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Name)
            for name in sorted(read - fresh):
                if not kept_for_later and self._is_step(name) and (advice := self._advice(name, set(fresh))):
                    if is_watched():
                        raise StaleError(advice)
                    warnings.warn(advice, DataWarning, stacklevel=1)
                    return cell
            fresh |= written
        return cell

    def _is_step(self, name: str) -> bool:
        return name in _LISTS or (name in _STEPS and is_kit(type(self._namespace.get(name)).__module__))

    def _version(self, name: str) -> str | None:
        variable = name.removeprefix(_GIVEN)
        if variable not in self._made or (variable != name and not self._is_parameter(variable)):
            return None
        return self._made[variable].version

    def _advice(self, name: str, passed: set[str]) -> str:
        """About the earliest outdated statement behind this variable; or nothing."""
        if name in passed or name not in self._made:
            return ""
        passed.add(name)
        made = self._made[name]
        for source in made.inputs:
            if self._version(source) and (advice := self._advice(source.removeprefix(_GIVEN), passed)):
                return advice
        for source, then in made.inputs.items():
            if self._version(source) != then:
                start = made.statement if len(made.statement) <= 50 else f"{made.statement[:50]}..."
                return (
                    f"`{name}` was made before `{source.removeprefix(_GIVEN)}` changed. "
                    f"Run the cell with `{start}` again, and the cells after it."
                )
        return ""


def _names(statement: ast.stmt) -> tuple[set[str], set[str]]:
    """The variables that a statement reads as it runs, and those that it sets."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        bases = (node for base in getattr(statement, "bases", ()) for node in ast.walk(base))
        return {node.id for node in bases if isinstance(node, ast.Name)}, {statement.name}
    nodes = list(ast.walk(statement))
    loops = (node.target for node in nodes if isinstance(node, ast.comprehension))
    local = {node.id for target in loops for node in ast.walk(target) if isinstance(node, ast.Name)}
    local |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    names = [node for node in nodes if isinstance(node, ast.Name) and node.id not in local]
    written = {node.id for node in names if not isinstance(node.ctx, ast.Load)}
    read = {node.id for node in names if isinstance(node.ctx, ast.Load)}
    return read - written if hasattr(statement, "body") else read, written
