"""The cache key of a model: hashes of its settings and of the code that it uses, as loaded and not as on disk."""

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
_TRAINING_CODE = re.compile(r"receval_nb\.(models|nn|protocols|common\.arrays)\b")
# The interpreter and dataclasses set these. They do not affect a fit, or they follow from the rest of the class.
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
    """Hash a model's code, settings and libraries.

    If the model has a `cache_key()`, that is hashed in place of its attributes. With a `cache_key()` that the user
    wrote, plain attributes such as numbers and strings are hashed too, in case it forgets one.
    """
    settings = model.cache_key() if callable(getattr(model, "cache_key", None)) else model
    attributes = getattr(model, "__dict__", {}) if has_own_key(model) else {}
    hasher = _Hasher()
    hasher.add([type(model), settings, {name: value for name, value in attributes.items() if _is_plain(value)}])
    hasher.add([Train, Queries, FriendIndex])
    versions = {name: library_version(name) for name in sorted({"numpy", "scipy", *hasher.libraries})}
    if "pandas" in versions:  # it holds ids and does no arithmetic, so a patch changes no fit
        versions["pandas"] = versions["pandas"].rpartition(".")[0]
    hashes = (hasher.digests[part].hexdigest() for part in ("code", "settings"))
    return Identity(next(hashes), next(hashes), content_hash(versions), hasher.is_built_in, hasher.unhashable)


def state_hash(model: Any) -> str:
    """Return a hash of all that a model holds, such as its modules' attributes and buffers, except its data."""
    hasher = _Hasher(opaque=(Train, FriendIndex))
    hasher.add(vars(model))
    return content_hash([digest.hexdigest() for digest in hasher.digests.values()])


def has_own_key(model: Any) -> bool:
    method = getattr(model, "cache_key", None)
    return callable(method) and not is_kit(getattr(method, "__module__", None) or "")


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))
    return value is None or isinstance(value, int | float | str | np.number | os.PathLike | types.FunctionType)


class _Hasher:
    """Hashes values recursively. Classes, functions and modules count as "code", and the rest as "settings"."""

    def __init__(self, opaque: tuple[type, ...] = ()) -> None:
        #: Values of these types count by their type alone.
        self._opaque = opaque
        self.digests = {"code": hashlib.sha256(), "settings": hashlib.sha256()}
        self.libraries = set[str]()
        self.is_built_in = True
        self.unhashable = ""
        # Visited objects are kept apart for each hash, so that the hash of the code does not depend on the settings.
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
            text, children = self._text_and_children(value, part)
            self.digests[part].update(f"{kind} {len(children)} {text};".encode(errors="replace"))
            waiting += [(each, part) for each in children]

    def _text_and_children(self, value: Any, part: str) -> tuple[str, list[Any]]:
        """Return the text that is hashed for a value itself, and the values inside it that remain to be hashed."""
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
            return "", _pickled_state(value)
        except Exception:  # whatever an object's own pickling raises
            if part == "settings":
                self.unhashable = type(value).__name__
            return "", []

    def _hashes_source_of(self, module: str) -> bool:
        """Whether this module's code is hashed. For a library, its name is noted so that its version is hashed."""
        if is_users(module):
            self.is_built_in = False
            return True
        if not is_kit(module):
            self.libraries.add(module.partition(".")[0])
        return bool(_TRAINING_CODE.match(module))

    def _namespace(self, module: types.ModuleType) -> list[Any]:
        """Return the contents of a user's module. Submodules are left out, since imports elsewhere add them."""
        if not self._hashes_source_of(module.__name__) or is_kit(module.__name__):
            return []
        if (file := getattr(module, "__file__", None)) and not file.endswith(".py"):
            return [file_hash(Path(file))]
        names = [name for name in sorted(vars(module)) if f"{module.__name__}.{name}" not in sys.modules]
        return [{name: vars(module)[name] for name in names if not name.startswith("__")}]

    def _definition(self, value: Any) -> list[Any]:
        is_function = isinstance(value, types.FunctionType)
        home = (is_function and value.__globals__.get("__name__")) or value.__module__ or "builtins"
        cells = [cell.cell_contents for cell in (is_function and value.__closure__) or () if cell != types.CellType()]
        if not self._hashes_source_of(home) or isinstance(value, types.BuiltinFunctionType):
            return [home, getattr(value, "__self__", None), getattr(value, "__wrapped__", None) or cells]
        if isinstance(value, type):
            members = {name: each for name, each in vars(value).items() if not _CLASS_NOISE.fullmatch(name)}
            return [value.__bases__, members]
        instructions = _instructions(value.__code__)
        names = dict.fromkeys(name for operation, name in instructions if operation in ("LOAD_GLOBAL", "LOAD_NAME"))
        used = [*(value.__globals__[name] for name in names if name in value.__globals__), *cells]
        used += self._imported_inside(instructions, value.__globals__)
        members = dict.fromkeys(
            name for operation, name in instructions if operation.endswith(("ATTR", "METHOD", "FROM"))
        )
        compiled = _compiled(value.__code__, value.__doc__)
        return [compiled, value.__defaults__, value.__kwdefaults__, used, list(_module_attributes(used, members))]

    def _imported_inside(self, instructions: list[tuple[str, Any]], namespace: dict[str, Any]) -> Iterator[Any]:
        """Yield the user's modules that a function imports as it runs."""
        for (_, level), (_, members), (operation, name) in zip(
            instructions, instructions[1:], instructions[2:], strict=False
        ):
            if operation == "IMPORT_NAME" and (level or (not is_kit(name) and self._hashes_source_of(name))):
                try:
                    yield __import__(name, namespace, None, members, level)
                except Exception:  # an optional library, or a fault that the run will show
                    yield None


def _compiled(code: types.CodeType, docstring: str | None) -> list[Any]:
    """Return a function's bytecode, constants and names, without its line numbers and its docstring."""
    constants = tuple(None if each is docstring else each for each in code.co_consts)
    return [constants, *(getattr(code, f"co_{name}") for name in _CODE_FIELDS)]


@functools.lru_cache(maxsize=4096)
def _instructions(code: types.CodeType) -> list[tuple[str, Any]]:
    """Return each operation with its argument, those of the functions inside it included."""
    own = [(step.opname, step.argval) for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    return own + [
        step for inner in code.co_consts if isinstance(inner, types.CodeType) for step in _instructions(inner)
    ]


def _module_attributes(values: Iterable[Any], names: Iterable[str]) -> Iterator[Any]:
    """Yield what a function may read through modules, as in `package.config.RATE`."""
    for module in (each for each in values if isinstance(each, types.ModuleType)):
        for name in filter(vars(module).__contains__, names):
            found = vars(module)[name]
            if isinstance(found, types.ModuleType) and found.__name__ == f"{module.__name__}.{name}":
                yield from [found] if is_users(found.__name__) else []
                yield from _module_attributes([found], names)
            elif is_kit(module.__name__) or is_users(module.__name__):
                yield found


def _pickled_state(value: Any) -> list[Any]:
    """Return what pickle would store of an object. Output streams, loggers and the like have no state here."""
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
