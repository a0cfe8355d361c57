"""A hash of everything that can change what a model computes: its parameters, its code, its libraries.

When in doubt this hashes too much or gives up. A needless rerun costs minutes; a stale run is a wrong result.
"""

import datetime
import dis
import enum
import functools
import importlib.metadata
import importlib.util
import logging
import os
import re
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from receval_nb.common.files import content_hash, file_hash

PACKAGE = Path(__file__).parents[1]
_MODELS = "receval_nb.models"
_SCORING_CODE = ["metrics", "common/arrays.py", "protocols/inputs.py", "protocols/friends.py"]
_SCORING_CODE += ["runs/interface.py", "runs/run.py", "runs/scoring.py", "runs/ranks"]
_PLAIN = (bool, int, float, complex, bytes, range, np.generic, np.dtype, re.Pattern, datetime.date, datetime.timedelta)
# Set by the interpreter and by dataclasses, and either constant or derived from the rest of the class.
_CLASS_NOISE = re.compile(
    r"__(dict|weakref|slotnames|annotat\w*|dataclass\w*|firstlineno|doc|orig_bases|parameters|repr)__|_abc_impl"
)


class UnhashableError(Exception):
    """The model holds something whose content cannot be seen."""


def model_hash(model: Any) -> str:
    try:
        return content_hash(*_Walk().parts(model))
    except RecursionError:
        raise UnhashableError("a structure that is nested too deeply") from None


@functools.cache
def scoring_hash() -> str:
    """A hash of all code between a model's scores and its stored outcome."""
    return _hash_files(PACKAGE / name for name in _SCORING_CODE)


@functools.cache
def library_versions() -> tuple[str, ...]:
    return tuple(importlib.metadata.version(name) for name in ("numpy", "scipy", "scikit-learn", "pandas"))


@functools.cache
def models_hash(module: str = "") -> str:
    """A hash of one of our models' files and the model files that it imports, however indirectly.

    Any other module may reach any model by its name, and stands for all of them.
    """
    if not module.startswith(f"{_MODELS}.") or module == f"{_MODELS}.names":
        return _hash_files([PACKAGE / "models"])
    found, waiting = set(), [module]
    while waiting:
        path = PACKAGE.parent.joinpath(*waiting.pop().split("."))
        path = path if path.is_dir() else path.with_suffix(".py")
        if path not in found:
            found.add(path)
            for file in path.rglob("*.py") if path.is_dir() else [path]:
                waiting += re.findall(rf"(?:from|import) ({re.escape(_MODELS)}[\w.]*)", file.read_text("utf-8"))
    return _hash_files(sorted(found))


def _hash_files(paths: Iterable[Path]) -> str:
    files = [file for path in paths for file in (sorted(path.rglob("*.py")) if path.is_dir() else [path])]
    return content_hash(*map(file_hash, files))


def describe(model: Any) -> str:
    """The class and its plain parameters. Anything that might be a path is left out, for blind review."""
    shown = {
        name: value
        for name, value in getattr(model, "__dict__", {}).items()
        if not name.startswith("_") and re.fullmatch(r"[\w .,+'()\[\]-]{1,60}", repr(value)) and _is_simple(value)
    }
    return f"{type(model).__name__}({', '.join(f'{name}={value!r}' for name, value in shown.items())})"


def _is_simple(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_simple, value))
    return value is None or isinstance(value, bool | int | float | str)


class _Walk:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[int, Any]] = {}

    def parts(self, value: Any) -> Iterator[Any]:
        yield type(value).__name__
        if isinstance(value, str | os.PathLike):
            yield str(value)
            yield from _file_content(value)
        elif value is None or value is Ellipsis or isinstance(value, (*_PLAIN, enum.Enum)):
            yield repr(value)
        elif isinstance(value, tuple):
            for entry in (len(value), *value):
                yield from self.parts(entry)
        elif id(value) in self._seen:
            yield self._seen[id(value)][0]
        else:
            self._seen[id(value)] = len(self._seen), value  # held, so that its id is not used again
            for entry in self._contents(value):
                yield from [entry] if isinstance(entry, np.ndarray) and entry is value else self.parts(entry)

    def _contents(self, value: Any) -> list[Any]:
        if isinstance(value, np.ndarray):
            return [value.dtype.str, value if value.dtype.kind in "biufc" else value.tolist()]
        if isinstance(value, pd.DataFrame):
            return [value.index, *(entry for name, column in value.items() for entry in (name, column.to_numpy()))]
        if isinstance(value, pd.Series | pd.Index):
            return [value.to_numpy(), getattr(value, "index", None)]
        if sparse.issparse(value):
            return [value.shape, *(getattr(value.tocsr(), name) for name in ("data", "indices", "indptr"))]
        if isinstance(value, list | set | frozenset | dict):
            entries = value.items() if isinstance(value, dict) else value
            listed = sorted(entries, key=repr) if isinstance(value, set | frozenset) else list(entries)
            return [tuple(listed), getattr(value, "__dict__", None), getattr(value, "default_factory", None)]
        if isinstance(value, types.ModuleType):
            return self._module(value)
        if isinstance(value, types.CodeType):
            return [value.co_code, value.co_names, value.co_consts]
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, types.MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, functools.cached_property):
            return [value.func]
        if isinstance(value, logging.Logger | types.MemberDescriptorType):
            return []
        if isinstance(value, np.random.Generator):
            return [value.bit_generator.state]
        if isinstance(value, type | types.FunctionType | types.BuiltinFunctionType | np.ufunc):
            return self._definition(value)
        if wrapped := getattr(value, "__wrapped__", None):
            return [wrapped]
        if not is_library(type(value).__module__) or _top(type(value).__module__) in (
            "receval_nb",
            "sklearn",
            "types",
        ):
            slots = [
                name
                for base in type(value).__mro__
                for name, entry in vars(base).items()
                if isinstance(entry, types.MemberDescriptorType)
            ]
            if hasattr(value, "__dict__") or not is_library(type(value).__module__):
                return [type(value), getattr(value, "__dict__", None), [getattr(value, name, None) for name in slots]]
        raise UnhashableError(f"a {type(value).__module__}.{type(value).__qualname__}")

    def _definition(self, value: Any) -> list[Any]:
        home = getattr(value, "__module__", None) or "builtins"
        named = [getattr(value, "__qualname__", value.__name__), sys.modules.get(home)]
        cells = [cell.cell_contents for cell in getattr(value, "__closure__", None) or () if cell != types.CellType()]
        if is_library(home):
            bound = getattr(value, "__self__", None)
            return [*named, bound, getattr(value, "__wrapped__", None) or cells]
        if isinstance(value, type):
            return [*named, value.__bases__, {k: v for k, v in vars(value).items() if not _CLASS_NOISE.fullmatch(k)}]
        # The code that is loaded counts too: the file may have been edited since it was imported.
        names = sorted(_names(value.__code__))
        used = {name: value.__globals__[name] for name in names if name in value.__globals__}
        own_modules = [
            each for each in used.values() if isinstance(each, types.ModuleType) and not is_library(each.__name__)
        ]
        reached = [{name: vars(module)[name] for name in names if name in vars(module)} for module in own_modules]
        imported = [_source_hash(name) for name in _imports(value.__code__)]
        return [*named, value.__code__, value.__defaults__, value.__kwdefaults__, cells, used, reached, imported]

    def _module(self, module: types.ModuleType) -> list[Any]:
        if module.__name__ == "__main__":
            return []
        if is_library(module.__name__):
            return [module.__name__, _source_hash(module.__name__)]
        homes = (
            each if isinstance(each, types.ModuleType) else sys.modules.get(getattr(each, "__module__", ""))
            for each in vars(module).values()
        )
        # A package's own submodules are left out: which of them are loaded depends on what ran before.
        own = {
            each.__name__: each
            for each in homes
            if each and not is_library(each.__name__) and not each.__name__.startswith(f"{module.__name__}.")
        }
        return [module.__name__, _source_hash(module.__name__), dict(sorted(own.items()))]


def _top(module: str) -> str:
    return module.partition(".")[0]


def _origin(module: str) -> Path | None:
    """Where a top-level module or package lives, found without importing it."""
    try:
        spec = importlib.util.find_spec(_top(module))
    except (ImportError, ValueError):
        return None
    places = spec and (spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else None))
    return Path(next(iter(places))) if places else None


@functools.cache
def is_library(module: str) -> bool:
    """Ours, Python's own, or installed from a package index: code that changes only with its version."""
    if _top(module) == "receval_nb" or _top(module) in sys.stdlib_module_names:
        return module != "__main__"
    origin, roots = _origin(module), [sysconfig.get_path(name) for name in ("purelib", "platlib")]
    return bool(origin and any(origin.is_relative_to(root) for root in roots) and _version(_top(module)))


@functools.cache
def _version(top: str) -> str:
    """Empty for a package installed from a folder or from git, whose code can change under one version."""
    if top in sys.stdlib_module_names:
        return sys.version
    found = [importlib.metadata.distribution(name) for name in _distributions().get(top, [])]
    moving = any(re.search("dir_info|vcs_info", each.read_text("direct_url.json") or "") for each in found)
    from_conda = all((each.read_text("INSTALLER") or "").strip() == "conda" for each in found)
    return "" if moving and not from_conda else ",".join(each.version for each in found)


_distributions = functools.cache(importlib.metadata.packages_distributions)


def _source_hash(module: str) -> str:
    """A library's version, or the hash of all source files in the user's module or package."""
    if _top(module) == "receval_nb":
        return sys.version + models_hash(module)
    if is_library(module):
        return _version(_top(module))
    origin = _origin(module)
    files = [] if origin is None else sorted(origin.rglob("*.py")) if origin.is_dir() else [origin]
    return content_hash(*map(file_hash, files))


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


def _names(code: types.CodeType) -> set[str]:
    return {name for each in _codes(code) for name in each.co_names}


def _imports(code: types.CodeType) -> list[str]:
    return [
        op.argval
        for each in _codes(code)
        for op in dis.get_instructions(each)
        if op.opname == "IMPORT_NAME" and op.argval
    ]


def _file_content(value: str | os.PathLike[str]) -> list[Any]:
    """If the value names a file, its hash; if it is a path to a folder, its files' sizes and times."""
    try:
        path = Path(value)
        if path.is_file():
            return [file_hash(path)]
        if isinstance(value, os.PathLike) or (os.sep in value.strip(os.sep) and path.is_dir()):
            return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(path.rglob("*"))]
    except (OSError, ValueError):
        pass
    return []
