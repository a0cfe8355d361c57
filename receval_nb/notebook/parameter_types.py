"""Notebook parameters: what a notebook declares, and giving typed-in values the declared types.

A parameter's type is its default's. One whose default is None takes any value.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from receval_nb.common.errors import InputError, raise_all, suggest
from receval_nb.io.files import plain
from receval_nb.io.table_spec import is_described
from receval_nb.notebook import cells
from receval_nb.protocols.click import Click
from receval_nb.protocols.next_item import NextItem

#: The options of `rv.read_log` that only an odd file needs.
READING: dict[str, Any] = {
    **dict.fromkeys(f"{role}_column" for role in ("user", "item", "time", "label", "part", "rating")),
    **dict.fromkeys(("min_rating", "where")),
    "ignore": [],
    **dict.fromkeys(("layout", "time_unit", "date_order"), "auto"),
    **dict.fromkeys(("encoding", "sep", "time_format", "items_file", "attributes", "item_features"), ""),
}
_PROTOCOLS = {"Click": plain(asdict(Click())), "NextItem": plain(asdict(NextItem())) | {"like": ""}}
#: The parameters that a notebook need not declare.
OPTIONAL = READING | _PROTOCOLS["Click"] | _PROTOCOLS["NextItem"]

_PATHS = (
    r"events|friends|categories|attributes|item_features|candidates|codes|metadata|cache|truth|predictions|reports"
    r"|.*_(dir|file|path)"
)
_YAML = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|None|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9]\d*)",
    "float": r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    """YAML without its surprises: `007`, `no` and `12:30` are text, `1e-3` is a number, keys are unique."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(_YAML + tag, re.compile(f"({pattern})$")) for tag, pattern in _SCALARS.items()]
    }

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise yaml.MarkedYAMLError(problem=f"{twice[0]!r} is given twice", problem_mark=node.start_mark)
        return super().construct_mapping(node, deep)


def parse_yaml(text: str, where: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{where} is not valid YAML: {' '.join(str(error).split())}") from None


def shipped_notebooks() -> dict[str, Path]:
    """The kit's own notebooks by name, from the checkout or from the installed package."""
    package = Path(__file__).parents[1]
    folder = package / "notebooks" if (package / "notebooks").is_dir() else package.parent / "notebooks"
    return {path.stem: path for path in sorted(folder.glob("*.ipynb"))}


def parameters_cell(notebook: Path) -> str:
    return next((source for source, tags in cells.code_cells(notebook) if "parameters" in tags), "")


def declared(notebook: Path) -> dict[str, Any]:
    """The names and defaults in a notebook's parameters cell."""
    return cells.assignments(parameters_cell(notebook))


def accepted(notebook: Path) -> dict[str, Any]:
    """The declared parameters, and those that the notebook takes through `given.protocol` and `given.data`."""
    code = "\n".join(source for source, _ in cells.code_cells(notebook))
    optional = dict(READING) if "given.data(" in code else {}
    for named in re.findall(r"given\.protocol\(\s*(?:rv\.)?(\w*)", code):
        for kind in [kind for kind in _PROTOCOLS if kind == named] or _PROTOCOLS:
            optional |= _PROTOCOLS[kind]
    own = declared(notebook)
    return own | {name: default for name, default in optional.items() if name not in own}


def differing(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    def is_usual(name: str, value: Any) -> bool:
        return name in defaults and type(value) is type(defaults[name]) and value == defaults[name]

    return {name: value for name, value in values.items() if not is_usual(name, value)}


def typed(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The given values in their declared types. Unknown names and unfit values are refused together.

    >>> typed({"ks": "[10,20]", "mask": "false", "name": "007"}, {"ks": [5], "mask": True, "name": ""})
    {'ks': [10, 20], 'mask': False, 'name': '007'}
    """
    values, faults = {}, []
    for name, value in given.items():
        try:
            if name not in defaults:
                raise InputError(f"There is no parameter {name!r}. {suggest(name, defaults)}")
            values[name] = _coerce(name, value, defaults[name])
        except InputError as error:
            faults += error.faults
    raise_all(faults)
    return values


def require_output_apart(values: Mapping[str, Any]) -> None:
    """Refuse an `out_dir` that is among the `reports`, since a run first moves that folder's report aside."""
    reports = values.get("reports")
    inputs = [
        Path(each).resolve() for each in (reports if isinstance(reports, list) else [reports]) if isinstance(each, str)
    ]
    if values.get("out_dir") and Path(values["out_dir"]).resolve() in inputs:
        raise InputError(f"{values['out_dir']} holds the reports that are compared. Choose another output folder.")


def is_path(name: str) -> bool:
    return bool(re.fullmatch(_PATHS, name))


def anchored(values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The values, with each relative path made absolute from `folder`."""

    def anchor(value: Any) -> Any:
        if is_described(value):
            return value | {"path": anchor(value["path"])}
        if isinstance(value, dict):
            return {key: anchor(entry) for key, entry in value.items()}
        if isinstance(value, list):
            return [anchor(entry) for entry in value]
        if not isinstance(value, str | os.PathLike) or not value:
            return value
        path = (folder / Path(value).expanduser()).absolute()
        tidy = Path(os.path.normpath(path))
        return str(tidy if tidy.resolve() == path.resolve() else path)

    return {name: anchor(value) if is_path(name) else value for name, value in values.items()}


def _coerce(name: str, value: Any, default: Any) -> Any:
    if is_path(name) or isinstance(default, str):
        return _text(name, value)
    if isinstance(value, str):
        listed = isinstance(default, list | tuple) and not value.lstrip().startswith(("[", "{"))
        is_text = default is None and not re.fullmatch("|".join([*_SCALARS.values(), r"(?s:[\[{].*)"]), value)
        value = value if is_text else parse_yaml(f"[{value}]" if listed else value, f"The value of {name}")
    if isinstance(default, list | tuple):
        if isinstance(value, dict) and not (default and isinstance(default[0], int | float)):
            return value
        entries = list(value) if isinstance(value, list | tuple | range) else [] if value is None else [value]
        numeric = default and isinstance(default[0], int | float)
        return [_fitted(f"Each of {name}", entry, default[0]) for entry in entries] if numeric else entries
    return value if default is None or (value is None and type(default) is int) else _fitted(name, value, default)


def _fitted(name: str, value: Any, default: Any) -> Any:
    if isinstance(default, float) and type(value) is int:
        return float(value)
    if type(value) is not type(default):
        kind = {bool: "true or false", int: "a whole number", float: "a number"}.get(type(default), f"like {default!r}")
        raise InputError(f"{name} must be {kind}, not {value!r}.")
    return value


def _text(name: str, value: Any) -> Any:
    if is_path(name) and isinstance(value, str) and re.fullmatch(r"None|\{.*:.*\}|\[.*,.*\]", value, re.DOTALL):
        return parse_yaml(value, f"The value of {name}")
    if isinstance(value, bool | int | float) or (isinstance(value, list | dict) and not is_path(name)):
        raise InputError(
            f"{name} must be text, but arrived as {value!r}, which may not be what was typed. "
            "Put it in quotes in a batch file, or pass it with -r to papermill."
        )
    return "" if value is None and not is_path(name) else value
