"""A cell's source, as statements."""

import ast
from pathlib import Path
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

from receval_nb.common.errors import InputError
from receval_nb.io.files import read_json


def statements(source: str) -> list[ast.stmt]:
    """Nothing for a cell that Python cannot read, since that never ran."""
    try:
        return ast.parse(TransformerManager().transform_cell(source)).body
    except (SyntaxError, ValueError):
        return []


def code_cells(notebook: Path) -> list[tuple[str, list[str]]]:
    """Each one's source and tags."""
    try:
        cells = [cell for cell in read_json(notebook)["cells"] if cell["cell_type"] == "code"]
        return [("".join(cell["source"]), cell["metadata"].get("tags", [])) for cell in cells]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{notebook} is not a readable notebook ({error}).") from None


def assignments(source: str) -> dict[str, Any]:
    """The names that a cell sets. A value that is not written out is None.

    >>> assignments("a: str | None = 'x'\\nb = list(a)  # c = 2")
    {'a': 'x', 'b': None}
    """
    found = [name for statement in statements(source) for name in _targets(statement)]
    return dict.fromkeys(found) | literals(source)


def literals(source: str) -> dict[str, Any]:
    """The names that a cell sets to a value that is written out."""
    found: dict[str, Any] = {}
    for statement in statements(source):
        try:
            found |= {name: ast.literal_eval(statement.value) for name in _targets(statement)}  # type: ignore[attr-defined]
        except (ValueError, TypeError):
            continue
    return found


def only_sets_values(source: str) -> bool:
    """Whether a cell only sets names, and changes those as with `models += [...]` and `models.append(...)`.

    >>> only_sets_values("a = []\\na += [1]\\na.append(2)"), only_sets_values("a = 1\\nb.append(a)")
    (True, False)
    """
    assigned = assignments(source)
    return all(_targets(each) or _changed_name(each) in assigned for each in statements(source))


def _changed_name(statement: ast.stmt) -> str:
    match statement:
        case ast.AugAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Subscript(value=ast.Name(id=name))]):
            return name
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name)))):
            return name
    return ""


def is_all_literals(source: str) -> bool:
    return len(literals(source)) == len(statements(source))


def _targets(statement: ast.stmt) -> list[str]:
    if not isinstance(statement, ast.Assign | ast.AnnAssign) or statement.value is None:
        return []
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    return [target.id for target in targets if isinstance(target, ast.Name)]
