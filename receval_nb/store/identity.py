"""What can be known of a model before it runs: hashes of its settings and of the code that it reaches.

The code is hashed as it is loaded, not as it is on disk, and without comments or docstrings. What a model finds only
as it runs, such as a file, is left to `tracing`.
"""

import copyreg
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
from typing import Any, NamedTuple

import numpy as np

from receval_nb.io.files import content_hash, file_hash
from receval_nb.protocols.friends import FriendIndex
from receval_nb.protocols.inputs import Queries, Train
from receval_nb.protocols.interface import ModelInfo
from receval_nb.store.bytecode import Code, read_code, source_hash
from receval_nb.store.packages import KIT, is_kit, is_users, library_version

#: The parts of the kit whose code is part of a fit.
_TRAINS = re.compile(r"receval_nb\.(models|nn|protocols|common\.arrays)\b")
# Set by the interpreter and by dataclasses, and either idle or derived from the rest of the class.
_CLASS_NOISE = re.compile(r"__(dict|weakref|slotnames|annotat\w*|dataclass\w*|firstlineno|doc|repr)__|_abc_impl")
_LONGEST_LIST_OF_PATHS = 100
#: Names whose results neither a hash nor the trace can follow.
_UNSEEN = re.compile(r"globals|l?exists|is_?file|is_?dir|getsize|getmtime")
_READS_COMMAND_LINE = {"argv", "parse_args", "parse_known_args"}
_IMPORTS_BY_NAME = {"import_module", "__import__"}
_READS_FILES = re.compile(
    r"open|load\w*|read\w*|from_?(file|pretrained)|genfromtxt|listdir|\w*glob|iterdir|walk|connect"
)


class UnhashableError(Exception):
    """The model holds something whose content cannot be seen."""


@dataclass(frozen=True)
class Identity:
    code: str
    settings: str
    libraries: str
    #: The user's modules that define some of the code.
    homes: frozenset[str]
    #: Text that may name a file or a folder.
    paths: frozenset[str]
    #: What else the user's code names, in the keys of `tracing`: its imports, and environment variables.
    named: frozenset[str]
    #: What the user's code names that the kit cannot follow; and whether its own `cache_key()` answers for that.
    unseen: frozenset[str]
    is_vouched_for: bool
    reads_files: bool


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
        code,
        settings,
        content_hash(versions),
        homes=frozenset(walk.homes),
        paths=frozenset(walk.paths - sources),
        named=frozenset(walk.named),
        unseen=frozenset(walk.unseen),
        is_vouched_for=any(_has_own_key(each) for each in (model, getattr(model, "module", None))),
        reads_files=any(map(_READS_FILES.fullmatch, walk.names)),
    )


def _has_own_key(model: Any) -> bool:
    method = getattr(model, "cache_key", None)
    return callable(method) and not is_kit(method.__module__)


class ModuleFacts(NamedTuple):
    """The hash of a module as it is loaded; and its `named` and `unseen`, as in `Identity`."""

    digest: str
    named: set[str]
    unseen: set[str]


def module_facts(module: types.ModuleType) -> ModuleFacts:
    walk = _Walk()
    walk.add(module, "code")
    return ModuleFacts(walk.digests["code"].hexdigest(), walk.named, walk.unseen)


@functools.cache
def kit_hash(*parts: str) -> str:
    """A hash of the code in these files and folders of the kit."""
    files = []
    for part in parts:
        found = sorted(KIT.glob(part if part.endswith(".py") else f"{part}/**/*.py"))
        if not found:
            raise FileNotFoundError(f"receval has no code at {part}, so the store's key would leave it out.")
        files += found
    return content_hash([source_hash(file) for file in files])


class _Walk:
    def __init__(self) -> None:
        self.digests = {"code": hashlib.sha256(), "settings": hashlib.sha256()}
        self.libraries = set[str]()
        self.homes = set[str]()
        self.paths = set[str]()
        self.named = set[str]()
        self.unseen = set[str]()
        #: The globals and attributes that the user's code reads.
        self.names = set[str]()
        # For each part, so that the hash of the code does not depend on the settings.
        self._seen: dict[str, dict[int, tuple[int, Any]]] = {"code": {}, "settings": {}}

    def add(self, value: Any, part: str) -> None:
        waiting = [(value, part, True)]
        while waiting:
            value, part, may_be_path = waiting.pop()
            if isinstance(value, type | types.FunctionType | types.ModuleType):
                part = "code"
            if isinstance(value, str | os.PathLike) and may_be_path:
                self.paths.add(os.fsdecode(value))
            text, inside = self._opened(value, self._seen[part])
            kind = (
                "" if isinstance(value, types.ModuleType) else type(value).__name__
            )  # a lazy module changes its class
            self.digests[part].update(f"{kind} {len(inside)} {text};".encode(errors="replace"))
            waiting += [(each, part, may_be_path and len(inside) <= _LONGEST_LIST_OF_PATHS) for each in inside]

    def _opened(self, value: Any, seen: dict[int, tuple[int, Any]]) -> tuple[str, list[Any]]:
        """What a value says for itself, and the values inside it."""
        if value is None or type(value) in (bool, int, float, complex, str) or isinstance(value, os.PathLike):
            return repr(value), []
        if type(value) is bytes:
            return content_hash(memoryview(value)), []
        if type(value) in (tuple, set, frozenset):
            return "", list(value) if type(value) is tuple else sorted(value, key=repr)
        if id(value) in seen:
            return str(seen[id(value)][0]), []
        seen[id(value)] = len(seen), value  # held, so that its id is not used again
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
        if value is os.environ:  # the variables that the code names are traced
            return "environment", []
        if hasattr(type(value), "cache_clear") and is_users(getattr(value, "__module__", "builtins")):
            self.unseen.add(f"the cached function {value.__name__}")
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
        code = read_code(value.__code__)
        self.paths.update(text for text in code.texts if "/" in text or "." in text)
        for name in code.arguments("IMPORT_NAME"):
            if name and not is_users(name):
                self._is_source(name)
        if is_users(home):
            self._note_names(code, value.__globals__.get("__package__") or "")
        used = [
            value.__globals__[name] for name in code.arguments("LOAD_GLOBAL", "LOAD_NAME") if name in value.__globals__
        ]
        reached = _reached([*used, *cells], code.arguments("LOAD_ATTR", "LOAD_METHOD"))
        return [code.digest, value.__defaults__, value.__kwdefaults__, cells, used, list(reached)]

    def _note_names(self, code: Code, package: str) -> None:
        """Note what one of the user's functions reaches outside its own values."""
        self.names.update(code.names)
        self.unseen.update(filter(_UNSEEN.fullmatch, code.names))
        for name in code.arguments("IMPORT_NAME"):  # a relative import looks like any other
            self.named.update(f"import:{each.partition('.')[0]}" for each in (name, package) if each)
        if _IMPORTS_BY_NAME & set(code.names) or {"sys", "modules"} <= set(code.names):
            self.named.add("import:*")
        if _READS_COMMAND_LINE & set(code.names):
            self.named.add("argv:the command line")
        for variable in code.environment_variables():
            if variable is None:
                self.unseen.add("environ")
            else:
                self.named.add(f"variable:{variable}")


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
