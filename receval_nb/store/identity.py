"""Hashes of a model's settings and of the code that it reaches, as that is loaded and not as it is on disk."""

import copyreg
import dis
import functools
import hashlib
import io
import logging
import os
import re
import sys
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from receval_nb.io.files import content_hash, file_hash
from receval_nb.protocols.friends import FriendIndex
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.interface import ModelInfo
from receval_nb.store.packages import is_kit, is_users, library_version

#: The parts of the kit whose code is part of a fit.
_TRAINS = re.compile(r"receval_nb\.(models|nn|protocols|common\.arrays)\b")
# Set by the interpreter and by dataclasses, and either idle or derived from the rest of the class.
_CLASS_NOISE = re.compile(r"__(dict|weakref|slotnames|annotat\w*|dataclass\w*|firstlineno|doc|repr)__|_abc_impl")
_CODE_FIELDS = ("code", "names", "varnames", "freevars", "argcount", "kwonlyargcount", "exceptiontable")


class Identity(NamedTuple):
    code: str
    settings: str
    libraries: str
    #: Whether the model and all its settings are the kit's own.
    is_built_in: bool
    #: The type of a setting whose content cannot be seen, if there is one.
    unhashable: str


def identify(model: Any) -> Identity:
    """A model's `cache_key()` stands for its attributes. If the user wrote it, the plain ones still count."""
    settings = model.cache_key() if callable(getattr(model, "cache_key", None)) else model
    attributes = getattr(model, "__dict__", {}) if has_own_key(model) else {}
    walk = _Walk()
    walk.add([type(model), settings, {name: value for name, value in attributes.items() if _is_plain(value)}])
    walk.add([Train, Queries, FriendIndex])
    versions = {name: library_version(name) for name in sorted({"numpy", "scipy", *walk.libraries})}
    if "pandas" in versions:  # it holds ids and does no arithmetic, so a patch changes no fit
        versions["pandas"] = versions["pandas"].rpartition(".")[0]
    hashes = (walk.digests[part].hexdigest() for part in ("code", "settings"))
    return Identity(next(hashes), next(hashes), content_hash(versions), walk.is_built_in, walk.unhashable)


def state_hash(model: Any) -> str:
    """Return a hash of all that a model holds, such as its modules' attributes and buffers, but for its data."""
    walk = _Walk(opaque=(Train, FriendIndex))
    walk.add(vars(model))
    return content_hash([digest.hexdigest() for digest in walk.digests.values()])


def has_own_key(model: Any) -> bool:
    method = getattr(model, "cache_key", None)
    return callable(method) and not is_kit(getattr(method, "__module__", None) or "")


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))
    return value is None or isinstance(value, int | float | str | np.number | os.PathLike | types.FunctionType)


class _Walk:
    """It hashes a value and all that it holds. Classes, functions and modules, with what they use, count as code."""

    def __init__(self, opaque: tuple[type, ...] = ()) -> None:
        #: Values of these types count by their type alone.
        self._opaque = opaque
        self.digests = {"code": hashlib.sha256(), "settings": hashlib.sha256()}
        self.libraries = set[str]()
        self.is_built_in = True
        self.unhashable = ""
        # For each part, so that the hash of the code does not depend on the settings.
        self._seen: dict[str, dict[int, tuple[int, Any]]] = {"code": {}, "settings": {}}

    def add(self, value: Any) -> None:
        waiting = [(value, "settings")]
        while waiting:
            value, part = waiting.pop()
            if part == "settings" and isinstance(value, type | types.FunctionType | types.ModuleType):
                part = "code"
                package = (getattr(value, "__module__", None) or value.__name__).partition(".")[0]
                self.is_built_in &= is_kit(package) or package in ("numpy", "copyreg", "builtins", "pathlib")
            # A lazy module changes its class.
            kind = "module" if isinstance(value, types.ModuleType) else type(value).__name__
            text, inside = self._opened(value, part)
            self.digests[part].update(f"{kind} {len(inside)} {text};".encode(errors="replace"))
            waiting += [(each, part) for each in inside]

    def _opened(self, value: Any, part: str) -> tuple[str, list[Any]]:
        """Return what a value says for itself, and the values inside it."""
        if value is None or type(value) in (bool, int, float, complex, str) or isinstance(value, os.PathLike):
            return repr(value), []
        if isinstance(value, self._opaque):
            return "", []
        if type(value) is bytes:
            return content_hash(memoryview(value)), []
        if type(value) in (tuple, set, frozenset):
            return "", list(value) if type(value) is tuple else sorted(value, key=repr)
        if id(value) in (seen := self._seen[part]):
            return str(seen[id(value)][0]), []
        seen[id(value)] = len(seen), value  # held, so that its id is not used again
        if type(value) is list:
            return "", value
        if type(value) in (dict, types.MappingProxyType):
            return "", [each for pair in value.items() for each in pair]
        if type(value) is np.ndarray and value.dtype.kind in "biufc":
            return f"{value.dtype} {content_hash(value)}", []
        if isinstance(value, types.CodeType):
            return "", _compiled(value, None)
        if isinstance(value, types.ModuleType):
            return value.__name__, self._namespace(value)
        if isinstance(value, type | types.FunctionType | types.BuiltinFunctionType):
            return value.__qualname__, self._definition(value)
        try:
            return "", _state(value)
        except Exception:  # whatever an object's own pickling raises
            if part == "settings":
                self.unhashable = type(value).__name__
            return "", []

    def _is_source(self, module: str) -> bool:
        """Whether this module's code is hashed. Otherwise its version is noted."""
        if is_users(module):
            self.is_built_in = False
            return True
        if not is_kit(module):
            self.libraries.add(module.partition(".")[0])
        return bool(_TRAINS.match(module))

    def _namespace(self, module: types.ModuleType) -> list[Any]:
        """A package's own submodules are left out: which of them are loaded depends on what ran before."""
        if not self._is_source(module.__name__) or is_kit(module.__name__):
            return []
        if (file := getattr(module, "__file__", None)) and not file.endswith(".py"):
            return [file_hash(Path(file))]
        names = [name for name in sorted(vars(module)) if f"{module.__name__}.{name}" not in sys.modules]
        return [{name: vars(module)[name] for name in names if not name.startswith("__")}]

    def _definition(self, value: Any) -> list[Any]:
        is_function = isinstance(value, types.FunctionType)
        home = (is_function and value.__globals__.get("__name__")) or value.__module__ or "builtins"
        cells = [cell.cell_contents for cell in (is_function and value.__closure__) or () if cell != types.CellType()]
        if not self._is_source(home) or isinstance(value, types.BuiltinFunctionType):
            return [home, getattr(value, "__self__", None), getattr(value, "__wrapped__", None) or cells]
        if isinstance(value, type):
            members = {name: each for name, each in vars(value).items() if not _CLASS_NOISE.fullmatch(name)}
            return [value.__bases__, members]
        steps = _steps(value.__code__)
        names = dict.fromkeys(name for operation, name in steps if operation in ("LOAD_GLOBAL", "LOAD_NAME"))
        used = [*(value.__globals__[name] for name in names if name in value.__globals__), *cells]
        used += self._imported_inside(steps, value.__globals__)
        members = dict.fromkeys(name for operation, name in steps if operation.endswith(("ATTR", "METHOD", "FROM")))
        compiled = _compiled(value.__code__, value.__doc__)
        return [compiled, value.__defaults__, value.__kwdefaults__, used, list(_reached(used, members))]

    def _imported_inside(self, steps: list[tuple[str, Any]], namespace: dict[str, Any]) -> Iterator[Any]:
        """Yield the user's modules that a function imports as it runs."""
        for (_, level), (_, members), (operation, name) in zip(steps, steps[1:], steps[2:], strict=False):
            if operation == "IMPORT_NAME" and (level or (not is_kit(name) and self._is_source(name))):
                try:
                    yield __import__(name, namespace, None, members, level)
                except Exception:  # an optional library, or a fault that the run will show
                    yield None


def _compiled(code: types.CodeType, docstring: str | None) -> list[Any]:
    """Return what decides a function's work, which its line numbers and the words of its docstring do not."""
    constants = tuple(None if each is docstring else each for each in code.co_consts)
    return [constants, *(getattr(code, f"co_{name}") for name in _CODE_FIELDS)]


@functools.lru_cache(maxsize=4096)
def _steps(code: types.CodeType) -> list[tuple[str, Any]]:
    """Return each operation with its argument, those of the functions inside it included."""
    own = [(step.opname, step.argval) for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    return own + [step for inner in code.co_consts if isinstance(inner, types.CodeType) for step in _steps(inner)]


def _reached(values: Iterable[Any], names: Iterable[str]) -> Iterator[Any]:
    """Yield what a function may read through modules, as in `package.config.RATE`."""
    for module in (each for each in values if isinstance(each, types.ModuleType)):
        for name in filter(vars(module).__contains__, names):
            found = vars(module)[name]
            if isinstance(found, types.ModuleType) and found.__name__ == f"{module.__name__}.{name}":
                yield from [found] if is_users(found.__name__) else []
                yield from _reached([found], names)
            elif is_kit(module.__name__) or is_users(module.__name__):
                yield found


def _state(value: Any) -> list[Any]:
    """Any other object is what pickle would keep of it."""
    is_output = isinstance(value, io.IOBase) and not value.closed and value.writable()
    if is_output or value is os.environ or isinstance(value, ModelInfo | logging.Logger | logging.Handler):
        return []
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property | functools.cached_property):
        return [getattr(value, name, None) for name in ("fget", "fset", "func")]
    is_wrapper = callable(value) and "__wrapped__" in getattr(value, "__dict__", {})
    if is_wrapper or isinstance(value, classmethod | staticmethod):
        return [value.__wrapped__]
    if hasattr(type(value), "detach") and hasattr(type(value), "requires_grad"):  # a tensor's pickle holds an address
        return [str(value.dtype), value.requires_grad, value.detach().cpu().double().numpy()]
    reducer = copyreg.dispatch_table.get(type(value))
    kept: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(kept, str):
        return [type(value), kept]
    return [list(each) if isinstance(each, Iterator) else each for each in kept]
