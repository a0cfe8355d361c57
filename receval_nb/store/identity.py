"""What can be known of a model before it runs: hashes of its settings and of the code that it reaches.

The code is hashed as it is loaded, not as it is on disk, and without comments or docstrings. What a model finds only
as it runs, such as a file, is left to `tracing`.
"""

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
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from receval_nb.io.files import content_hash, file_hash
from receval_nb.protocols.friends import FriendIndex
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.interface import ModelInfo
from receval_nb.store.packages import KIT, is_kit, is_users, library_version

#: The parts of the kit whose code is part of a fit.
_TRAINS = re.compile(r"receval_nb\.(models|nn|protocols|common\.arrays)\b")
# Set by the interpreter and by dataclasses, and either idle or derived from the rest of the class.
_CLASS_NOISE = re.compile(r"__(dict|weakref|slotnames|annotat\w*|dataclass\w*|firstlineno|doc|repr)__|_abc_impl")
_LONGEST_LIST_OF_PATHS = 100


class UnhashableError(Exception):
    """The model holds something whose content cannot be seen."""


@dataclass(frozen=True)
class Identity:
    code: str
    settings: str
    libraries: str
    #: The user's modules that define some of the code, and those among them that were hashed whole.
    homes: frozenset[str]
    whole: frozenset[str]
    #: Text that may name a file or a folder.
    paths: frozenset[str]


def identify(model: Any) -> Identity:
    """A model's `cache_key()`, if it has one, stands for its attributes."""
    walk = _Walk()
    stated = callable(getattr(model, "cache_key", None))
    walk.add([type(model), model.cache_key() if stated else model, Train, Queries, FriendIndex], "settings")
    versions = {name: library_version(name) for name in sorted({"numpy", "scipy", *walk.libraries})}
    if "pandas" in versions:  # it holds ids and does no arithmetic, so a patch changes no fit
        versions["pandas"] = versions["pandas"].rpartition(".")[0]
    code, settings = (walk.digests[part].hexdigest() for part in ("code", "settings"))
    sources = {getattr(sys.modules.get(home), "__file__", "") for home in walk.homes}
    return Identity(
        code, settings, content_hash(versions), *map(frozenset, (walk.homes, walk.whole, walk.paths - sources))
    )


def module_hash(module: types.ModuleType) -> str:
    walk = _Walk()
    walk.add(module, "code")
    return walk.digests["code"].hexdigest()


@functools.cache
def kit_hash(*parts: str) -> str:
    """A hash of the code in these files and folders of the kit."""
    files = []
    for part in parts:
        found = sorted(KIT.glob(part if part.endswith(".py") else f"{part}/**/*.py"))
        if not found:
            raise FileNotFoundError(f"receval has no code at {part}, so the store's key would leave it out.")
        files += found
    return content_hash([_steps(compile(file.read_bytes(), file.name, "exec"))[0] for file in files])


class _Walk:
    def __init__(self) -> None:
        self.digests = {"code": hashlib.sha256(), "settings": hashlib.sha256()}
        self.libraries, self.homes, self.whole, self.paths = (set[str]() for _ in range(4))
        self._seen: dict[int, tuple[int, Any]] = {}

    def add(self, value: Any, part: str) -> None:
        waiting = [(value, part, True)]
        while waiting:
            value, part, may_be_path = waiting.pop()
            if isinstance(value, type | types.FunctionType | types.ModuleType):
                part = "code"
            if isinstance(value, str | os.PathLike) and may_be_path:
                self.paths.add(os.fsdecode(value))
            text, inside = self._opened(value)
            kind = (
                "" if isinstance(value, types.ModuleType | os._Environ) else type(value).__name__
            )  # see `Trace._swap`
            self.digests[part].update(f"{kind} {len(inside)} {text};".encode(errors="replace"))
            waiting += [(each, part, may_be_path and len(inside) <= _LONGEST_LIST_OF_PATHS) for each in inside]

    def _opened(self, value: Any) -> tuple[str, list[Any]]:
        """What a value says for itself, and the values inside it."""
        if value is None or type(value) in (bool, int, float, complex, str) or isinstance(value, os.PathLike):
            return repr(value), []
        if type(value) is bytes:
            return content_hash(memoryview(value)), []
        if type(value) in (tuple, set, frozenset):
            return "", list(value) if type(value) is tuple else sorted(value, key=repr)
        if id(value) in self._seen:
            return str(self._seen[id(value)][0]), []
        self._seen[id(value)] = len(self._seen), value  # held, so that its id is not used again
        if type(value) is list:
            return "", value
        if type(value) in (dict, types.MappingProxyType):
            return "", [
                each
                for key, entry in value.items()
                for each in (repr(key).encode() if type(key) is str else key, entry)
            ]
        if type(value) is np.ndarray:
            return (
                (f"{value.dtype} {content_hash(value)}", [])
                if value.dtype.kind in "biufc"
                else (str(value.dtype), [value.tolist()])
            )
        if value is os.environ:  # the variables that are read are traced
            return "environment", []
        if isinstance(value, ModelInfo):  # it moves no number
            return "", []
        if isinstance(value, types.ModuleType):
            return value.__name__, self._namespace(value)
        if isinstance(value, type | types.FunctionType | types.BuiltinFunctionType):
            return value.__qualname__, self._definition(value)
        return "", _state(value)

    def _is_source(self, module: str) -> bool:
        """Whether this module's code is hashed. Otherwise its version is noted."""
        if is_users(module):
            self.homes.add(module)
            return True
        if not is_kit(module):
            self.libraries.add(module.partition(".")[0])
        return bool(_TRAINS.match(module))

    def _namespace(self, module: types.ModuleType) -> list[Any]:
        """A package's own submodules are left out: which of them are loaded depends on what ran before."""
        if not self._is_source(module.__name__) or is_kit(module.__name__):
            return []
        self.whole.add(module.__name__)
        if (file := getattr(module, "__file__", None)) and not file.endswith(".py"):
            return [file_hash(Path(file))]
        public = {name: value for name, value in sorted(vars(module).items()) if not name.startswith("__")}
        return [
            {
                name: value
                for name, value in public.items()
                if value is not sys.modules.get(f"{module.__name__}.{name}", self)
            }
        ]

    def _definition(self, value: Any) -> list[Any]:
        is_function = isinstance(value, types.FunctionType)
        home = (is_function and value.__globals__.get("__name__")) or value.__module__ or "builtins"
        cells = [cell.cell_contents for cell in (is_function and value.__closure__) or () if cell != types.CellType()]
        if not self._is_source(home) or isinstance(value, types.BuiltinFunctionType):
            return [home.encode(), getattr(value, "__self__", None), getattr(value, "__wrapped__", None) or cells]
        if isinstance(value, type):
            return [
                value.__bases__,
                {name: each for name, each in vars(value).items() if not _CLASS_NOISE.fullmatch(name)},
            ]
        digest, steps = _steps(value.__code__)
        for operation, argument in steps:
            if operation == "IMPORT_NAME" and argument and not is_users(argument):
                self._is_source(argument)
            elif operation == "LOAD_CONST" and isinstance(argument, str) and ("/" in argument or "." in argument):
                self.paths.add(argument)
        wanted = dict.fromkeys(argument for operation, argument in steps if operation in ("LOAD_GLOBAL", "LOAD_NAME"))
        used = [value.__globals__[name] for name in wanted if name in value.__globals__]
        attributes = dict.fromkeys(
            argument for operation, argument in steps if operation in ("LOAD_ATTR", "LOAD_METHOD")
        )
        return [
            digest,
            value.__defaults__,
            value.__kwdefaults__,
            cells,
            used,
            list(_reached([*used, *cells], attributes)),
        ]


def _reached(values: Iterable[Any], names: Iterable[str]) -> Iterator[Any]:
    """What a function may read through modules, as in `package.config.RATE`: the user's submodules, and settings."""
    for module in (each for each in values if isinstance(each, types.ModuleType)):
        for name in names:
            found = vars(module).get(name)
            if isinstance(found, types.ModuleType) and found.__name__ == f"{module.__name__}.{name}":
                yield from [found] if is_users(found.__name__) else []
                yield from _reached([found], names)
            elif isinstance(found, bool | int | float | str) or (is_kit(module.__name__) and callable(found)):
                yield found


def _state(value: Any) -> list[Any]:
    """Any other object is what pickle would keep of it."""
    if isinstance(value, logging.Logger | logging.Handler) or (
        isinstance(value, io.IOBase) and not value.closed and value.writable()
    ):
        return []
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property | functools.cached_property):
        return [getattr(value, name, None) for name in ("fget", "fset", "func")]
    if isinstance(value, classmethod | staticmethod) or (
        callable(value) and "__wrapped__" in getattr(value, "__dict__", {})
    ):
        return [value.__wrapped__]
    try:
        if hasattr(type(value), "detach") and hasattr(type(value), "requires_grad"):  # its pickle holds an address
            return [str(value.dtype), value.requires_grad, value.detach().cpu().double().numpy()]
        reducer = copyreg.dispatch_table.get(type(value))
        kept: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception as error:  # whatever an object's own pickling raises
        raise UnhashableError(f"a {type(value).__module__}.{type(value).__qualname__}") from error
    if isinstance(kept, str):
        return [type(value), kept.encode()]
    return [list(each) if isinstance(each, Iterator) else each for each in kept]


@functools.lru_cache(maxsize=4096)
def _steps(code: types.CodeType) -> tuple[str, list[tuple[str, Any]]]:
    """A hash of the code, and its operations with their arguments, those of the functions inside it included."""
    own: list[tuple[str, Any]] = []
    inner: list[tuple[str, Any]] = []
    for step in dis.get_instructions(code):
        argument = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        if isinstance(argument, types.CodeType):
            argument, steps = _steps(argument)
            inner += steps
        if step.opname == "STORE_NAME" and argument in ("__doc__", "__firstlineno__"):
            own.pop()
        elif step.opname != "NOP":
            own.append((step.opname, sorted(argument, key=repr) if isinstance(argument, frozenset) else argument))
    signature = [code.co_varnames, code.co_argcount, code.co_kwonlyargcount, code.co_exceptiontable]
    return content_hash(repr([signature, own])), own + inner
