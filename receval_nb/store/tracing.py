"""What a user's model really uses as it runs: files, folders, modules and environment variables.

Each is noted as "kind:name", with a hash of its state. A stored result holds only while all of them are unchanged.
"""

import functools
import importlib
import os
import re
import sys
import types
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from receval_nb.io.files import content_hash, file_hash, study_folder
from receval_nb.store.identity import Identity, UnhashableError, module_hash
from receval_nb.store.packages import INSTALLED, KIT, is_users

Used = dict[str, str]

#: The state of something that cannot be hashed. It never counts as unchanged.
UNKNOWN = "unknown"
_NOT_DATA = tuple(f"{folder}{os.sep}" for folder in (*INSTALLED, KIT, "/proc", "/sys", "/dev"))
_traces: list["Trace"] = []
_first_seen: dict[str, tuple[Any, str]] = {}


def state(used: str) -> str:
    kind, _, name = used.partition(":")
    try:
        if kind == "module":
            return module_hash(importlib.import_module(name))
        if kind == "variable":
            return content_hash(os.environ.get(name))
        if kind == "study":
            return str(study_folder())
        if kind == "listing":
            return content_hash(sorted(path.name for path in Path(name).iterdir()))
        path = Path(name).expanduser()
        if path.is_dir():
            return content_hash([(str(each), *_stamp(each)) for each in sorted(path.rglob("*")) if each.is_file()])
        return _content(path.absolute(), _stamp(path)) if path.is_file() else "absent"
    except UnhashableError:
        return UNKNOWN
    except Exception:  # such as text that is no path, or a module that no longer imports
        return "absent"


def changed(used: Mapping[str, str]) -> list[str]:
    """In words, all that is no longer as it was."""
    differing = (key.partition(":") for key, then in used.items() if then == UNKNOWN or state(key) != then)
    return list(
        dict.fromkeys(f"the {kind} {name}" if kind in ("module", "variable") else name for kind, _, name in differing)
    )


def edited(modules: Iterable[str]) -> list[str]:
    """The modules whose files were edited after we first saw them, and that have not been loaded again."""
    found = []
    for name in sorted(modules):
        spec = getattr(sys.modules.get(name), "__spec__", None)
        if spec is not None and spec.origin:
            now = state(f"file:{spec.origin}")
            if name not in _first_seen or _first_seen[name][0] is not spec:
                _first_seen[name] = spec, now
            if _first_seen[name][1] != now:
                found.append(name)
    return found


class Trace:
    """Watches from `__enter__` to `__exit__`. A model made of the kit's code alone needs no watching."""

    def __init__(self, identity: Identity | None, store: Path | None) -> None:
        self._identity = identity if identity and identity.homes else None
        self._store = store
        self._used: Used = {}
        self._named: Used = {}
        self._written: set[str] = set()
        self._undo = ExitStack()
        self._noting = False

    def __enter__(self) -> Self:
        if self._identity:
            # Libraries in C open files unseen, so all paths that the model names count, unless it writes to them.
            named = [f"path:{path}" for path in self._identity.paths if not self._is_surrounding(path)]
            self._named = {key: state(key) for key in named}
            self._loaded = set(sys.modules)
            for name in _own_modules():
                self._swap(sys.modules[name], types.ModuleType, _WatchedModule)
            self._swap(os.environ, os._Environ, _WatchedEnvironment)
            _install_hook()
            _traces.append(self)
            self._undo.callback(_traces.remove, self)
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def include(self, earlier: Used) -> None:
        """Go on from a stored fit or a checkpoint, which knows which named paths are outputs."""
        self._used |= earlier
        self._named.clear()

    def used(self) -> Used:
        if not self._identity:
            return {}
        for name in set(_own_modules()) - self._loaded:
            self.note("module", name)
        steady = self._quietly(lambda: {key: then for key, then in self._named.items() if state(key) == then})
        sources = {vars(sys.modules[name]).get("__file__") for name in _own_modules()}
        return {key: then for key, then in (steady | self._used).items() if key.partition(":")[2] not in sources}

    def note(self, kind: str, name: str) -> None:
        assert self._identity
        covered = kind == "module" and name in self._identity.whole
        if not (self._noting or covered or f"{kind}:{name}" in self._used):
            self._used[f"{kind}:{name}"] = self._quietly(lambda: state(f"{kind}:{name}"))

    def opened(self, kind: str, name: str, *, writing: bool) -> None:
        whole = os.path.abspath(name)  # noqa: PTH100
        if self._noting or whole in self._written or f"{whole}{os.sep}".startswith(_NOT_DATA):
            return
        if writing:
            self._written.add(whole)
        elif not (self._store and Path(whole).is_relative_to(self._store)):
            self.note(kind, name)
            if Path(name).is_absolute():  # in a copy of the study, the same code may open another file
                self.note("study", "the study's folder")

    def _quietly(self, look: Callable[[], Any]) -> Any:
        self._noting = True
        try:
            return look()
        finally:
            self._noting = False

    def _is_surrounding(self, path: str) -> bool:
        """A folder around the work changes with every run."""
        whole = os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111
        return any(each and each.is_relative_to(whole) for each in (Path.cwd(), self._store, KIT))

    def _swap(self, target: Any, usual: type, watched: type) -> None:
        if type(target) is usual:
            target.__class__ = watched
            self._undo.callback(setattr, target, "__class__", usual)


class _WatchedModule(types.ModuleType):
    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        for trace in () if name.startswith("__") else _traces:
            trace.note("module", self.__name__)
        return value


class _WatchedEnvironment(os._Environ):
    def __getitem__(self, name: str) -> str:
        reader = next(
            module for module in _callers() if module not in ("os", "collections.abc", "_collections_abc", __name__)
        )
        for trace in _traces if is_users(reader) else ():
            trace.note("variable", name)
        return super().__getitem__(name)


@functools.cache
def _install_hook() -> None:
    """Python cannot remove an audit hook, so there is one, and it idles between traces."""
    sys.addaudithook(_heard)


def _heard(event: str, arguments: tuple[Any, ...]) -> None:
    if (
        not _traces
        or event not in ("open", "os.listdir", "os.scandir", "sqlite3.connect")
        or isinstance(arguments[0], int)
    ):
        return
    name = os.fsdecode(arguments[0] or ".")
    kind = "listing" if event.startswith("os.") else "file"
    writing = event == "open" and bool(arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL))
    if _is_importing():
        if not name.endswith((".py", ".pyc")):
            return
        name = re.sub(r"__pycache__.([^.]*)\..*", r"\1.py", name)
    for trace in _traces:
        trace.opened(kind, name, writing=writing)


def _is_importing() -> bool:
    """Whether Python, or a library that is being imported, is looking around."""
    for module in _callers():
        if module.startswith(("importlib._bootstrap", "importlib.metadata", "_frozen_importlib")):
            return True
        if is_users(module):
            return False
    return False


def _callers() -> Iterable[str]:
    frame: types.FrameType | None = sys._getframe(1)
    while frame:
        yield frame.f_globals.get("__name__") or "__main__"
        frame = frame.f_back


def _own_modules() -> list[str]:
    return [
        name for name, module in list(sys.modules.items()) if isinstance(module, types.ModuleType) and _is_own(module)
    ]


def _is_own(module: types.ModuleType) -> bool:
    known = types.ModuleType.__getattribute__(module, "__dict__")  # a lazy module must not wake up
    name = known.get("__name__", "")
    return str(known.get("__file__")).endswith(".py") and "main__" not in name and is_users(name)


def _stamp(path: Path) -> tuple[int, ...]:
    """The time of the last change of status moves even if a copy puts the time of modification back."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.lru_cache(maxsize=1024)
def _content(path: Path, stamp: tuple[int, ...]) -> str:
    return file_hash(path)
