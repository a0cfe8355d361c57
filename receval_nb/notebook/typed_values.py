"""Giving the values of a command line, a batch file or papermill the types of their parameters.

A parameter's type is its default's. One whose default is None takes any value.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from receval_nb.common.errors import InputError, raise_all, suggest
from receval_nb.io.table_spec import is_described

_PATHS = (
    r"events|friends|categories|attributes|item_features|candidates|codes|metadata|cache|truth|predictions|reports"
    r"|.*_(dir|file|path)"
)
#: The parameters that list names, and the keys inside a parameter that hold text, however much it looks like numbers.
_LISTS_OF_NAMES = (
    "(period_)?models|names|order|labels|robustness|placebos|convergence|refresh|deterministic|ignore|where"
)
_KEYS_OF_TEXT = ("name", "variant_of", "command", "path", "where")
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL", "None")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_MOST_CHARACTERS = 500_000
_MOST_LEVELS = 50


class Unquoted(str):
    """A value as it was typed. Whether `1.10` is a number or a name depends on the parameter that it is for."""


class _Loader(yaml.SafeLoader):
    """YAML that guesses no types, and whose keys are unique."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [("tag:yaml.org,2002:merge", re.compile("<<$")), ("!unquoted", re.compile(""))]
    }

    def construct_document(self, node: Any) -> Any:
        """Refuse a document that its aliases make huge, before any of it is built."""
        waiting, size = [(node, 0)], 0
        while waiting:
            each, level = waiting.pop()
            size += 1 + len(each.value)
            if size > _MOST_CHARACTERS or level > _MOST_LEVELS:
                raise yaml.YAMLError(
                    f"with its aliases written out, it has over {_MOST_CHARACTERS:,} characters or {_MOST_LEVELS} "
                    "levels. Use fewer aliases inside one another."
                )
            if isinstance(each, yaml.MappingNode):
                keys = [key.value for key, _ in each.value if isinstance(key, yaml.ScalarNode)]
                if len(set(keys)) < len(keys):
                    twice = next(key for key, times in Counter(keys).items() if times > 1)
                    raise yaml.MarkedYAMLError(problem=f"{twice!r} is given twice", problem_mark=each.start_mark)
                waiting += [(child, level + 1) for pair in each.value for child in pair]
            elif isinstance(each, yaml.SequenceNode):
                waiting += [(child, level + 1) for child in each.value]
        return super().construct_document(node)


_Loader.add_constructor("!unquoted", lambda _, node: Unquoted(node.value))


def parse_yaml(text: str, where: str) -> Any:
    """Return lists and mappings of text, in which all that had no quotes is `Unquoted`."""
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{where} is not valid YAML: {' '.join(str(error).split())}") from None


def typed(given: Mapping[str, Any], defaults: Mapping[str, Any], *, in_cell: bool = False) -> dict[str, Any]:
    """Return the values in their parameters' types. Unknown names and unfit values are refused together.

    A whole number that was written `in_cell` may stand for text, since Python does not take `007` for 7.

    >>> typed(parse_yaml("{ks: '10,20', mask: false, name: 1.10}", ""), {"ks": [5], "mask": True, "name": ""})
    {'ks': [10, 20], 'mask': False, 'name': '1.10'}
    """
    values, faults = {}, []
    for name, value in given.items():
        try:
            if name not in defaults:
                raise InputError(f"There is no parameter {name!r}. {suggest(name, defaults)}")
            values[str(name)] = _typed(name, value, defaults[name], in_cell)
        except InputError as error:
            faults += error.faults
    raise_all(faults)
    return values


def is_path(name: str) -> bool:
    return bool(re.fullmatch(_PATHS, name))


def with_paths(values: Mapping[str, Any], change: Callable[[Path], str]) -> dict[str, Any]:
    """Return the parameters with this change made to each path among them."""

    def changed(value: Any) -> Any:
        if is_described(value):
            return value | {"path": changed(value["path"])}
        if isinstance(value, dict):
            return {key: changed(entry) for key, entry in value.items()}
        if isinstance(value, list):
            return [changed(entry) for entry in value]
        return change(Path(value)) if isinstance(value, str | os.PathLike) and value else value

    return {name: changed(value) if is_path(name) else value for name, value in values.items()}


def anchored(values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Return the parameters with each relative path made absolute from `folder`."""

    def absolute(given: Path) -> str:
        path = (folder / given.expanduser()).absolute()
        tidy = Path(os.path.normpath(path))
        return str(tidy if tidy.resolve() == path.resolve() else path)

    return with_paths(values, absolute)


def _typed(name: str, value: Any, default: Any, in_cell: bool) -> Any:
    is_list = isinstance(default, list | tuple)
    is_text = isinstance(default, str) and not is_path(name)
    if isinstance(value, str) and not is_text:
        if re.fullmatch(r"\{.*:.*\}|\[.*,.*\]" if is_path(name) else r"\s*[\[{].*", value, re.DOTALL):
            value = parse_yaml(value, f"The value of {name}")
        elif is_list or (default is not None and not is_path(name)):
            value = parse_yaml(f"[{value}]" if is_list else value, f"The value of {name}")
    lists_text = is_list and bool(default) and all(isinstance(entry, str) for entry in default)
    lists_names = bool(re.fullmatch(_LISTS_OF_NAMES, name)) and not isinstance(default, int | float)
    value = _read(name, value, is_text or is_path(name) or lists_text or lists_names, in_cell)
    if default is None or (is_path(name) and not is_list):
        return value
    if is_list:
        is_numeric = bool(default) and isinstance(default[0], int | float)
        if isinstance(value, dict) and not is_numeric:
            return value
        entries = list(value) if isinstance(value, list | tuple | range) else [] if value is None else [value]
        return [_fitted(f"Each of {name}", entry, default[0]) for entry in entries] if is_numeric else entries
    if value is None and (is_text or type(default) is int):
        return "" if is_text else None
    return _fitted(name, value, default)


def _read(name: str, value: Any, is_text: bool, in_cell: bool) -> Any:
    """Turn what is `Unquoted` into text, or else into the number, flag or None that it spells."""
    if type(value) is dict:
        is_passed_on = is_text and (name in ("labels", "where") or (is_path(name) and not is_described(value)))
        return {
            str(key) if isinstance(key, Unquoted) else key: _read(
                name if is_passed_on else str(key), entry, is_passed_on or key in _KEYS_OF_TEXT, in_cell
            )
            for key, entry in value.items()
        }
    if type(value) is list:
        return [_read(name, entry, is_text, in_cell) for entry in value]
    if isinstance(value, Unquoted):
        if value in _WORDS and (not is_text or _WORDS[value] is None):
            return _WORDS[value]
        if not is_text and re.fullmatch(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?", value):
            return int(value) if value.lstrip("+-").isdigit() else float(value)
        return str(value)
    if is_text and name != "where" and isinstance(value, int | float):
        if in_cell and type(value) is int:
            return str(value)
        remedy = "Put it in quotes." if in_cell else "To papermill, pass it with -r, or in quotes with -y."
        raise InputError(f"{name} must be text, but arrived as {value!r}, which may not be what was typed. {remedy}")
    return value


def _fitted(name: str, value: Any, default: Any) -> Any:
    if isinstance(default, float) and type(value) is int:
        return float(value)
    if not isinstance(value, type(default)) or isinstance(value, bool) != isinstance(default, bool):
        kinds = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
        raise InputError(f"{name} must be {kinds.get(type(default), f'like {default!r}')}, not {value!r}.")
    return value
