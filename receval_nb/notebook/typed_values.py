"""Giving the values of a command line, a batch file or papermill the types of their parameters."""

import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic import ValidationError

from receval_nb.common.errors import InputError, adapter_for, raise_all, suggest
from receval_nb.io.table_spec import is_described
from receval_nb.notebook.kit_parameters import Group, Parameter

#: The keys inside a model or a table's description that hold text, however much it looks like numbers.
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


def typed(given: Mapping[str, Any], parameters: Group, *, in_cell: bool = False) -> dict[str, Any]:
    """Return the values in their parameters' types. Unknown names and unfit values are refused together.

    A whole number that was written `in_cell` may stand for text, since Python does not take `007` for 7.

    >>> parameters = {"ks": Parameter([5]), "mask": Parameter(True, bool), "name": Parameter("", str)}
    >>> typed(parse_yaml("{ks: '10,20', mask: false, name: 1.10}", ""), parameters)
    {'ks': [10, 20], 'mask': False, 'name': '1.10'}
    """
    values, faults = {}, []
    for name, value in given.items():
        try:
            if name not in parameters:
                raise InputError(f"There is no parameter {name!r}. {suggest(name, parameters)}")
            values[str(name)] = _typed(name, value, parameters[name], in_cell)
        except InputError as error:
            faults += error.faults
    raise_all(faults)
    return values


def with_paths(values: Mapping[str, Any], parameters: Group, change: Callable[[Path], str]) -> dict[str, Any]:
    """Return the parameters with this change made to each path among them."""

    def changed(value: Any) -> Any:
        if is_described(value):
            return value | {"path": changed(value["path"])}
        if isinstance(value, dict):
            return {key: changed(entry) for key, entry in value.items()}
        if isinstance(value, list):
            return [changed(entry) for entry in value]
        return change(Path(value)) if isinstance(value, str | os.PathLike) and value else value

    return {name: changed(value) if parameters[name].is_path else value for name, value in values.items()}


def anchored(values: Mapping[str, Any], parameters: Group, folder: Path) -> dict[str, Any]:
    """Return the parameters with each relative path made absolute from `folder`."""

    def absolute(given: Path) -> str:
        path = (folder / given.expanduser()).absolute()
        tidy = Path(os.path.normpath(path))
        return str(tidy if tidy.resolve() == path.resolve() else path)

    return with_paths(values, parameters, absolute)


def _typed(name: str, value: Any, parameter: Parameter, in_cell: bool) -> Any:
    if isinstance(value, str) and not parameter.is_text:
        value = _parsed(name, value, parameter)
    value = _read(name, value, parameter.holds_text, in_cell)
    if parameter.is_list:
        return _as_list(name, value, parameter.default)
    if value is None and (parameter.may_be_none or parameter.is_text):
        return None if parameter.may_be_none else ""
    if parameter.is_text:
        return _fitted(name, value, str)
    if isinstance(parameter.default, dict) and not parameter.is_path:
        return _fitted(name, value, dict)
    return _fitted(name, value, parameter.scalar_kind) if parameter.scalar_kind else value


def _parsed(name: str, text: str, parameter: Parameter) -> Any:
    """Read text as YAML, if it has brackets or stands for a list, a number or a flag. A path may hold brackets."""
    brackets = r"\{.*:.*\}|\[.*,.*\]" if parameter.is_path else r"\s*[\[{].*"
    if re.fullmatch(brackets, text, re.DOTALL) or (parameter.scalar_kind and not parameter.is_path):
        return parse_yaml(text, f"The value of {name}")
    return parse_yaml(f"[{text}]", f"The value of {name}") if parameter.is_list else text


def _as_list(name: str, value: Any, default: Any) -> Any:
    """One value is a list of one. A mapping, such as models by their names, stays as it is."""
    is_numeric = bool(default) and isinstance(default[0], int | float)
    if isinstance(value, dict) and not is_numeric:
        return value
    if value is None:
        return []
    entries = list(value) if isinstance(value, list | tuple | range) else [value]
    return [_fitted(f"Each of {name}", entry, type(default[0])) for entry in entries] if is_numeric else entries


def _read(name: str, value: Any, is_text: bool, in_cell: bool) -> Any:
    """Turn what is `Unquoted` into text, or else into the number, flag or None that it spells."""
    if type(value) is dict:
        # A model's options, and those in a table's description, have types of their own.
        is_all_text = is_text and name != "models" and not is_described(value)
        return {
            str(key) if isinstance(key, Unquoted) else key: _read(
                name if is_all_text else str(key), entry, is_all_text or key in _KEYS_OF_TEXT, in_cell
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
    if is_text and name not in ("where", "predict") and isinstance(value, int | float):
        if in_cell and type(value) is int:
            return str(value)
        remedy = "Put it in quotes." if in_cell else "To papermill, pass it with -r, or in quotes with -y."
        raise InputError(f"{name} must be text, but arrived as {value!r}, which may not be what was typed. {remedy}")
    return value


def _fitted(name: str, value: Any, kind: type) -> Any:
    try:
        return adapter_for(kind).validate_python(value.item() if isinstance(value, np.generic) else value)
    except ValidationError:
        kinds = {bool: "true or false", int: "a whole number", float: "a number", str: "text", dict: "like {a: 1}"}
        raise InputError(f"{name} must be {kinds[kind]}, not {value!r}.") from None
