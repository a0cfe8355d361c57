"""What a notebook's file says: its name, its parameters and their defaults."""

import ast
import re
import symtable
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

from receval_nb.common.errors import InputError
from receval_nb.io.files import read_json
from receval_nb.notebook.kit_parameters import Parameter, taken_by, with_cell


def shipped_notebooks() -> dict[str, Path]:
    """Return the kit's own notebooks by name, from the checkout or from the installed package."""
    package = Path(__file__).parents[1]
    folder = package / "notebooks" if (package / "notebooks").is_dir() else package.parent / "notebooks"
    return {path.stem: path for path in sorted(folder.glob("*.ipynb"))}


def code_cells(notebook: Path, tag: str = "") -> list[str]:
    """Return the source of each code cell, or of each that has this tag."""
    try:
        cells = [cell for cell in read_json(notebook)["cells"] if cell["cell_type"] == "code"]
        return ["".join(cell["source"]) for cell in cells if not tag or tag in cell["metadata"].get("tags", [])]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{notebook} is not a readable notebook ({error}).") from None


def assignments(source: str) -> dict[str, Any]:
    """Return the names that a cell sets, with None for a value that is not written out.

    papermill's own reader would miss the second of these, for its second `=`.

    >>> assignments("a = list()\\nb = ['blocks=2']")
    {'a': None, 'b': ['blocks=2']}
    """
    found: dict[str, Any] = {}
    for statement in _statements(source):
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                found[name] = None
                with suppress(ValueError, TypeError):
                    found[name] = ast.literal_eval(value)
    return found


def bound_names(source: str) -> set[str]:
    """Return the variables that a cell binds in any way, outside its functions and classes.

    >>> sorted(bound_names("for name in 'ab': x, y = 1, 2\\ndef f(): z = 3"))
    ['f', 'name', 'x', 'y']
    """
    with suppress(SyntaxError):  # such a cell never ran
        symbols = symtable.symtable(TransformerManager().transform_cell(source), "cell", "exec").get_symbols()
        return {each.get_name() for each in symbols if each.is_assigned() or each.is_imported()}
    return set()


def declared(notebook: Path) -> dict[str, Any]:
    """Return the names and defaults in a notebook's parameters cell."""
    return assignments(next(iter(code_cells(notebook, "parameters")), ""))


def accepted(notebook: Path) -> dict[str, Parameter]:
    """Return all parameters that a notebook takes, whether its parameters cell shows them or not."""
    return with_cell(taken_by(_name_given_to_start(notebook)), declared(notebook))


def _name_given_to_start(notebook: Path) -> str | None:
    """Return the name in the notebook's call of `rv.start`, or "" if that is no literal; or None, without the call."""
    statements = (statement for source in code_cells(notebook) for statement in _statements(source))
    for node in (node for statement in statements for node in ast.walk(statement)):
        match node:
            case ast.Call(ast.Attribute(attr="start") | ast.Name("start"), [name, ast.Call(ast.Name("globals"))]):
                return str(name.value) if isinstance(name, ast.Constant) else ""
    return None


def _statements(source: str) -> Iterator[ast.stmt]:
    with suppress(SyntaxError):  # such a cell never ran
        yield from ast.parse(TransformerManager().transform_cell(source)).body


def default_folder(notebook: str, values: Mapping[str, Any]) -> Path:
    """Return the folder for a report that was given none. It names the data, so that another log gets another.

    >>> default_folder("click", {"events": "data/shop/events.csv.gz"}).as_posix()
    'reports/click_shop_events'
    """
    data = values.get("events") or values.get("truth") or ""
    while isinstance(data, dict | list) and data:
        data = data.get("path", next(iter(data.values()))) if isinstance(data, dict) else data[0]
    words = [values.get("name") or values.get("dataset") or ""]
    if not words[0] and isinstance(data, str | Path) and data:
        path = Path(data).absolute()
        inside = path.parent.is_relative_to(Path.cwd()) and path.parent not in (Path.cwd(), Path.cwd() / "data")
        words = [path.parent.name if inside else "", re.sub(r"(\.[a-zA-Z]\w*)+$", "", path.name)]
    return Path("reports", "_".join([notebook, *re.findall(r"[\w.+-]*\w", " ".join(map(str, words)))])[:100])
